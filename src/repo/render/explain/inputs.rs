//! What the expressions and variables in a field read, and where each of those was set.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Place, Setting};
use crate::repo::expression::{self, Expression};
use crate::repo::fleet::Policy;
use crate::repo::render::Desired;
use crate::repo::render::trail::How;
use crate::repo::yaml::Node;

/// Something that an expression reads, such as `values.cpuLimit`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Input {
    pub name: String,
    /// `None` if it is not set, and for `item`.
    pub value: Option<Value>,
    /// Where it was set. None for what a cluster file says of the cluster.
    #[serde(flatten)]
    pub place: Option<Place>,
    /// The lower layers of `values` that set it too, highest first. Maps among them merge into it.
    pub over: Vec<Setting>,
}

pub struct Inputs<'a> {
    desired: &'a Desired,
    policy: Option<&'a Policy>,
}

impl<'a> Inputs<'a> {
    pub fn new(desired: &'a Desired, policy: Option<&'a Policy>) -> Self {
        Self { desired, policy }
    }

    /// The expressions and variables in these texts, and what they read.
    pub fn of<'t>(
        &self,
        texts: impl Iterator<Item = &'t str>,
        how: How,
    ) -> (Vec<String>, Vec<Input>) {
        let substitutes = how != How::Override && self.policy.is_some_and(|it| it.substitute);
        let found = texts.flat_map(|text| holes(text, how != How::Chart, substitutes));
        let (mut expressions, mut inputs) = (Vec::new(), Vec::new());
        for (written, reads) in found {
            if !expressions.contains(&written) {
                expressions.push(written);
            }
            for input in reads.iter().flat_map(|path| self.inputs(path)) {
                if !inputs.contains(&input) {
                    inputs.push(input);
                }
            }
        }
        (expressions, inputs)
    }

    fn inputs(&self, path: &[String]) -> Vec<Input> {
        let name = path.join(".");
        match path.split_first() {
            Some((root, keys)) if root == "values" => vec![self.value(name, keys)],
            Some((root, keys)) if root == "cluster" => vec![self.cluster(name, keys)],
            Some((root, _)) if root == "item" => self.item(name),
            _ => Vec::new(),
        }
    }

    fn value(&self, name: String, keys: &[String]) -> Input {
        let Desired { fleet, cluster, .. } = self.desired;
        let mut merged = expression::map_of::<&str>([]);
        let mut settings = Vec::new();
        for layer in fleet.value_layers(cluster) {
            expression::merge(&mut merged, &expression::from_node(layer));
            settings.extend(follow(layer, keys));
        }
        let whole = expression::to_node(&merged, fleet.document.location()).ok();
        let value = whole.and_then(|whole| follow(&whole, keys));
        let top = settings.pop();
        settings.reverse();
        Input {
            name,
            value: value.map(|setting| setting.value),
            place: top.map(|setting| setting.place),
            over: settings,
        }
    }

    fn cluster(&self, name: String, keys: &[String]) -> Input {
        let Desired { fleet, cluster, .. } = self.desired;
        let whole = serde_json::json!({"name": cluster.name, "labels": cluster.labels});
        let entries = fleet.document.get("clusters").and_then(Node::as_list);
        let is_named =
            |entry: &&Node| entry.get("name").and_then(Node::as_str) == Some(&cluster.name);
        let entry = entries.into_iter().flatten().find(is_named);
        Input {
            name,
            value: keys.iter().try_fold(&whole, |it, key| it.get(key)).cloned(),
            place: entry.and_then(|it| follow(it, keys)).map(|it| it.place),
            over: Vec::new(),
        }
    }

    /// The policy's `forEach`, and what that reads in turn.
    fn item(&self, name: String) -> Vec<Input> {
        let for_each = self.policy.and_then(|policy| policy.for_each.as_ref());
        let item = for_each.map(|node| Input {
            name,
            value: None,
            place: Some(Place(node.location().clone())),
            over: Vec::new(),
        });
        let holes = holes(
            for_each.and_then(Node::as_str).unwrap_or_default(),
            true,
            false,
        );
        let reads = holes.iter().flat_map(|(_, reads)| reads);
        let reads = reads.filter(|path| path.first().is_some_and(|root| root != "item"));
        (item
            .into_iter()
            .chain(reads.flat_map(|path| self.inputs(path))))
        .collect()
    }
}

fn follow(map: &Node, keys: &[String]) -> Option<Setting> {
    let start = (map, map.location());
    let (node, at) = keys.iter().try_fold(start, |(node, _), key| {
        node.field(key)
            .map(|field| (&field.value, field.location()))
    })?;
    Some(Setting {
        value: node.to_json(),
        place: Place(at.clone()),
    })
}

/// Each `${{ }}` and each `${VAR}` as it is written, with the paths that it reads.
fn holes(text: &str, expressions: bool, variables: bool) -> Vec<(String, Vec<Vec<String>>)> {
    let hole = |start: usize| {
        let (rest, is_escaped) = (&text[start..], text[..start].ends_with('$'));
        match rest.strip_prefix("${{") {
            _ if is_escaped => None,
            Some(inside) if expressions => {
                let (source, after) = expression::split_source(inside).ok()?;
                let reads = Expression::compile(source).ok()?.reads();
                Some((rest[..rest.len() - after.len()].into(), reads))
            }
            None if variables => {
                let is_in_name = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
                let name = rest.trim_start_matches(['$', '{', '#']).chars();
                let path = vec!["values".into(), name.take_while(is_in_name).collect()];
                Some((rest[..=rest.find('}')?].into(), vec![path]))
            }
            _ => None,
        }
    };
    (text
        .match_indices("${")
        .filter_map(|(start, _)| hole(start)))
    .collect()
}
