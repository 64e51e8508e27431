//! Keys that a map sets more than once.

use std::collections::HashMap;

use super::{Diagnostic, Node};

/// The first and the later key of each duplicate, by the map that has it.
#[derive(Default)]
pub struct Duplicates(HashMap<Node, Vec<[Node; 2]>>);

impl Duplicates {
    pub(super) fn record(&mut self, map: &Node, keys: Vec<[Node; 2]>) {
        self.0.insert(map.clone(), keys);
    }

    /// Fails at a duplicate in the map itself, if `matters` says so of its name.
    pub fn refuse_in(&self, map: &Node, matters: impl Fn(&str) -> bool) -> Result<(), Diagnostic> {
        let mut keys = self.0.get(map).into_iter().flatten();
        let found = keys.find(|[key, _]| key.as_str().is_some_and(&matters));
        found.map_or(Ok(()), |keys| Err(duplicate_key(keys)))
    }

    /// The duplicates at any depth of a tree.
    pub fn within(&self, tree: &Node) -> impl Iterator<Item = Diagnostic> {
        let mut pending = Vec::from_iter((!self.0.is_empty()).then_some(tree));
        let nodes = std::iter::from_fn(move || {
            let node = pending.pop()?;
            let fields = node.as_map().into_iter().flatten();
            pending.extend(fields.map(|(_, field)| &field.value));
            pending.extend(node.as_list().unwrap_or_default());
            Some(node)
        });
        (nodes.filter_map(|node| self.0.get(node)).flatten()).map(duplicate_key)
    }
}

pub(super) fn duplicate_key([first, second]: &[Node; 2]) -> Diagnostic {
    let name = second.as_str().unwrap_or_default();
    let mut spellings = second.spelling().into_iter().chain(first.spelling());
    let help = match spellings.find(|spelling| *spelling != name) {
        Some(spelling) => Some(format!("YAML reads `{spelling}` as `{name}`: quote it")),
        None if name == "apiVersion" => Some("put `---` between documents".into()),
        None => None,
    };
    let error = second.error(format!("duplicate key `{name}`"));
    error
        .with_related("first set", first.location())
        .with_help_if(help)
}
