//! The values behind a field that Helm printed.
//!
//! Helm does not say which it used. So they are found by their content and their keys, among those
//! that the template's line refers to.

use super::{Input, Setting, leaves};
use crate::model::karpenter::{FieldPath, Step};
use crate::repo::yaml::Node;

/// More than this many equally good matches tell nothing.
const MAX_MATCHES: usize = 3;

/// A value that no higher layer overrides.
struct Leaf<'a> {
    path: FieldPath,
    node: &'a Node,
    /// The layers below its own.
    lower: &'a [Node],
}

/// `layers` come lowest first, and `tree` is the object as Helm printed it.
pub fn inputs(layers: &[Node], tree: &Node, path: &FieldPath, field: &Node) -> Vec<Input> {
    let code = template_code(tree, path);
    if !code.contains("{{") {
        return Vec::new();
    }
    let chains = code.split(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    let chains: Vec<Vec<&str>> = chains.map(|it| it.split('.').skip(1).collect()).collect();
    let references = chains.iter().filter_map(|it| it.strip_prefix(&["Values"]));
    let references: Vec<_> = references.filter(|it| !it.is_empty()).collect();
    let is_named = |key: &str| chains.iter().any(|chain| chain.contains(&key));
    let object = tree.get("metadata").and_then(|it| it.get("name")?.as_str());

    let leaves = effective(layers);
    // Higher is better. A dependency's values lie under its name, so a reference may start anywhere.
    let score = |leaf: &Leaf| {
        let keys = keys(&leaf.path);
        let is_below =
            |reference: &&[&str]| keys.windows(reference.len()).any(|it| it == *reference);
        let is_whole = is_whole_of(leaf.node, field);
        let is_part = || field.as_str().is_some_and(|it| is_part_of(leaf.node, it));
        let steps = leaf
            .path
            .steps()
            .iter()
            .rev()
            .zip(path.steps().iter().rev());
        let alike = steps.take_while(|(a, b)| a == b).count();
        let named = keys.iter().filter(|key| is_named(key)).count();
        let is_reachable = match references.is_empty() {
            true => named + alike > 0 || !(is_named("Release") || is_named("Chart")),
            false => references.iter().any(is_below),
        };
        let is_own = object.is_some_and(|name| belongs_to(name, leaf, layers));
        let is_match = is_whole || ((named > 0 || code.contains("include ")) && is_part());
        (is_reachable && is_match).then_some(((named + alike).min(1), is_own, is_whole, alike))
    };
    let best = leaves.iter().filter_map(score).max();
    let found = leaves
        .iter()
        .filter(|leaf| best.is_some() && score(leaf) == best);
    let mut inputs: Vec<_> = found.map(Leaf::input).collect();
    let has_evidence = best.is_some_and(|(evidence, ..)| evidence > 0);
    if inputs.len()
        > if has_evidence {
            MAX_MATCHES.max(references.len())
        } else {
            1
        }
    {
        inputs.clear();
    }
    if inputs.is_empty() {
        // The template computes the field, or gives it a default.
        inputs.extend(references.iter().filter_map(|it| referred_to(it, &leaves)));
    }
    inputs
}

/// The lines of the template that printed the field's key and its value.
fn template_code(tree: &Node, path: &FieldPath) -> String {
    let key = path
        .steps()
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, step)| {
            let Step::Key(name) = step else { return None };
            let parent = leaves::at(tree, &path.steps()[..index].iter().cloned().collect())?;
            Some(&parent.field(name)?.key)
        });
    let lines = key.and_then(|key| key.location().template_lines());
    lines
        .into_iter()
        .flatten()
        .map(|(_, line)| format!("{line}\n"))
        .collect()
}

fn effective(layers: &[Node]) -> Vec<Leaf<'_>> {
    let mut found = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        let (lower, higher) = (&layers[..index], &layers[index + 1..]);
        let leaves = leaves::of(layer).into_iter();
        let leaves = leaves.filter(|(path, _)| !higher.iter().any(|it| overrides(it, path)));
        found.extend(leaves.map(|(path, node)| Leaf { path, node, lower }));
    }
    found
}

/// Maps merge, and anything else replaces.
fn overrides(layer: &Node, path: &FieldPath) -> bool {
    let mut node = layer;
    for step in path.steps() {
        match (node.as_map(), step) {
            (Some(fields), Step::Key(key)) => match fields.get(key) {
                Some(field) => node = &field.value,
                None => return false,
            },
            _ => break,
        }
    }
    true
}

fn keys(path: &FieldPath) -> Vec<&str> {
    let keys = path.steps().iter().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        Step::Index(_) | Step::Entry(_) => None,
    });
    keys.collect()
}

/// Whether the value lies under a key, or in an item, with the object's name.
fn belongs_to(object: &str, leaf: &Leaf, layers: &[Node]) -> bool {
    let steps = leaf.path.steps();
    let name_at = |end: usize| {
        let parent = leaves::at(
            &layers[leaf.lower.len()],
            &steps[..end].iter().cloned().collect(),
        );
        parent?.get("name")?.as_str()
    };
    keys(&leaf.path).contains(&object) || (1..steps.len()).any(|end| name_at(end) == Some(object))
}

fn text(node: &Node) -> String {
    node.as_str()
        .map_or_else(|| node.to_json().to_string(), |it| it.trim_end().into())
}

fn is_whole_of(value: &Node, field: &Node) -> bool {
    let field = text(field);
    let mut whole_and_items = [value]
        .into_iter()
        .chain(value.as_list().unwrap_or_default());
    whole_and_items.any(|it| text(it) == field)
}

fn is_part_of(value: &Node, field: &str) -> bool {
    let value = text(value);
    !value.is_empty() && field.contains(&value)
}

/// `None` for a map, and for a script, which may hold secrets that the field does not show.
fn referred_to(reference: &[&str], leaves: &[Leaf]) -> Option<Input> {
    let is_within = |leaf: &&Leaf| {
        keys(&leaf.path)
            .windows(reference.len())
            .any(|it| it == reference)
    };
    match leaves
        .iter()
        .filter(is_within)
        .min_by_key(|leaf| leaf.path.steps().len())
    {
        Some(leaf) if keys(&leaf.path).ends_with(reference) && !text(leaf.node).contains('\n') => {
            Some(leaf.input())
        }
        Some(_) => None,
        None => Some(Input {
            name: format!(".Values.{}", reference.join(".")),
            value: None,
            place: None,
            over: Vec::new(),
        }),
    }
}

impl Leaf<'_> {
    fn input(&self) -> Input {
        let Setting { value, place } = Setting::of(self.node);
        let lower = self.lower.iter().rev();
        let lower = lower.filter_map(|layer| leaves::at(layer, &self.path));
        Input {
            name: format!(".Values.{}", self.path),
            value: Some(value),
            place: Some(place),
            over: lower.map(Setting::of).collect(),
        }
    }
}
