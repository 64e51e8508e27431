//! The fields of a tree, by path. Requirements and taints go by their `key`.

use crate::model::karpenter::{FieldPath, Step};
use crate::repo::yaml::{Data, Location, Node};

/// Every scalar, list of scalars and empty map.
pub fn of(tree: &Node) -> Vec<(FieldPath, &Node)> {
    let mut leaves = Vec::new();
    collect(tree, FieldPath::default(), &mut leaves);
    leaves
}

fn collect<'a>(node: &'a Node, path: FieldPath, leaves: &mut Vec<(FieldPath, &'a Node)>) {
    match node.data() {
        Data::Null => {}
        Data::Map(fields) if !fields.is_empty() => {
            // The path says it already.
            let omits_key = fields.len() > 1 && matches!(path.steps().last(), Some(Step::Entry(_)));
            for (name, field) in fields {
                if !(omits_key && &**name == "key") {
                    collect(&field.value, path.key(&**name), leaves);
                }
            }
        }
        Data::List(items) if node.depth() > 1 => {
            for (index, item) in items.iter().enumerate() {
                collect(item, path.then(step_to(items, index)), leaves);
            }
        }
        _ => leaves.push((path, node)),
    }
}

fn key(item: &Node) -> Option<&str> {
    item.get("key")?.as_str()
}

fn step_to(items: &[Node], index: usize) -> Step {
    let is_unique = |name: &&str| items.iter().filter(|it| key(it) == Some(name)).count() == 1;
    let name = items.get(index).and_then(key).filter(is_unique);
    name.map_or(Step::Index(index), |name| Step::Entry(name.into()))
}

fn child<'a>(node: &'a Node, step: &Step) -> Option<&'a Node> {
    match step {
        Step::Key(name) => node.get(name),
        Step::Index(index) => node.as_list()?.get(*index),
        Step::Entry(name) => node.as_list()?.iter().find(|item| key(item) == Some(name)),
    }
}

pub fn at<'a>(tree: &'a Node, path: &FieldPath) -> Option<&'a Node> {
    path.steps().iter().try_fold(tree, child)
}

/// The path as [`of`] spells it. Where several entries have the key asked for, their whole list.
pub fn canonical(tree: &Node, path: &FieldPath) -> FieldPath {
    let mut node = Some(tree);
    let respell = |step: &Step| {
        let items = node.and_then(Node::as_list).unwrap_or_default();
        node = node.and_then(|node| child(node, step));
        match step {
            Step::Index(index) => Some(step_to(items, *index)),
            Step::Entry(name) if items.iter().filter(|it| key(it) == Some(name)).count() > 1 => {
                None
            }
            _ => Some(step.clone()),
        }
    };
    path.steps().iter().map_while(respell).collect()
}

/// The tree, and every value in it.
pub fn all_values(tree: &Node) -> Vec<&Node> {
    let (mut nodes, mut next) = (vec![tree], 0);
    while let Some(&node) = nodes.get(next) {
        nodes.extend(node.as_list().unwrap_or_default());
        nodes.extend((node.as_map().into_iter().flatten()).map(|(_, field)| &field.value));
        next += 1;
    }
    nodes
}

/// A list goes by its first item: what a patch puts in it leaves the list's own place as it was.
pub fn place(node: &Node) -> &Location {
    let first = node.as_list().and_then(<[_]>::first);
    first.unwrap_or(node).location()
}

/// The text that a manifest or patch has at a place. All of a patch in a quoted string has one
/// place, so the path is tried first.
pub fn written<'a>(source: &'a Node, path: &FieldPath, place: &Location) -> Vec<&'a str> {
    let mut nearest = source;
    for step in path.steps() {
        let Some(next) = child(nearest, step) else {
            break;
        };
        nearest = next;
    }
    let candidates = match nearest.depth() == 0 && nearest.location() == place {
        true => vec![nearest],
        false => all_values(source),
    };
    let here = candidates.into_iter().filter(|it| it.location() == place);
    here.filter_map(Node::as_str).collect()
}
