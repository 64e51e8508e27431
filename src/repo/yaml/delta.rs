//! A tree that is kept as its differences from another.
//!
//! Clusters' renders of one document mostly differ in a few scalars. As trees, each would also have
//! its own copy of every map above those.

use super::view::{Change, Changes, View};
use super::{Data, Node};

/// It counts against the memory budget of the base's file.
#[derive(Debug, Hash)]
pub struct Delta {
    base: Node,
    changes: Box<Changes>,
}

impl Delta {
    pub fn between(base: &Node, tree: &Node) -> Self {
        let mut changes = Vec::new();
        compare(base, tree, 0, &mut changes);
        // Moved to a new allocation, since shrinking in place frees no memory.
        Self::new(base.clone(), changes.drain(..).collect())
    }

    fn new(base: Node, changes: Box<Changes>) -> Self {
        let delta = Self { base, changes };
        delta.base.location().budget().add(delta.memory());
        delta
    }

    /// Without its nodes, which count themselves.
    fn memory(&self) -> usize {
        let text = |(_, change): &(usize, Change)| match change {
            Change::Value(Data::String(text)) => 2 * size_of::<usize>() + text.len(),
            _ => 0,
        };
        size_of_val(&*self.changes) + self.changes.iter().map(text).sum::<usize>()
    }

    /// With the same values, places and spellings as the tree that it was made from.
    pub fn view(&self) -> View<'_> {
        View::new(&self.base, &self.changes)
    }
}

impl From<Node> for Delta {
    fn from(base: Node) -> Self {
        Self::new(base, Box::default())
    }
}

impl Clone for Delta {
    fn clone(&self) -> Self {
        Self::new(self.base.clone(), self.changes.clone())
    }
}

impl Drop for Delta {
    fn drop(&mut self) {
        self.base.location().budget().release(self.memory());
    }
}

fn compare(base: &Node, tree: &Node, position: usize, changes: &mut Vec<(usize, Change)>) {
    if base.is_shared_with(tree) {
        return;
    }
    if !base.location().is_identical(tree.location()) || tree.spelling().is_some() {
        return changes.push((position, Change::Whole(tree.clone())));
    }
    let mut next = position + 1;
    match (base.data(), tree.data()) {
        (Data::List(ours), Data::List(theirs)) if ours.len() == theirs.len() => {
            for (ours, theirs) in ours.iter().zip(theirs) {
                compare(ours, theirs, next, changes);
                next += ours.count();
            }
        }
        (Data::Map(ours), Data::Map(theirs))
            if ours.len() == theirs.len()
                && (ours.values().zip(theirs.values()))
                    .all(|(ours, theirs)| ours.key.is_shared_with(&theirs.key)) =>
        {
            for (ours, theirs) in ours.values().zip(theirs.values()) {
                compare(&ours.value, &theirs.value, next + 1, changes);
                next += 1 + ours.value.count();
            }
        }
        (_, Data::List(_) | Data::Map(_)) => changes.push((position, Change::Whole(tree.clone()))),
        (ours, theirs) if ours == theirs && base.spelling().is_none() => {}
        (_, theirs) => changes.push((position, Change::Value(theirs.clone()))),
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, RandomState};

    use itertools::Itertools;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::repo::yaml::{Location, load};

    const BASE: &str = "a: {b: [1.30, {c: x}, [y, z]], d: on}\ne: []\nf: {g: {h: text}}\ni: null\n";

    /// Replaces the value that `skipped` values come before.
    fn edit(node: &Node, skipped: &mut usize, replace: &impl Fn(&Node) -> Node) -> Node {
        *skipped = skipped.wrapping_sub(1);
        if *skipped == usize::MAX {
            return replace(node);
        }
        let mut data = node.data().clone();
        let mut update = |child: &mut Node| *child = edit(child, skipped, replace);
        match &mut data {
            Data::List(items) => items.iter_mut().for_each(update),
            Data::Map(fields) => fields.values_mut().for_each(|it| update(&mut it.value)),
            _ => return node.clone(),
        }
        node.with_data(data)
    }

    fn describe(node: &Node) -> String {
        let children = match node.data() {
            Data::List(items) => Vec::from_iter(items),
            Data::Map(fields) => fields
                .values()
                .flat_map(|it| [&it.key, &it.value])
                .collect(),
            _ => Vec::new(),
        };
        let children = String::from_iter(children.into_iter().map(describe));
        line(node.to_json(), node.location(), node.spelling(), &children)
    }

    fn describe_view(view: View<'_>) -> String {
        let fields = (view.keys().zip(view.fields())).flat_map(|(key, (_, value))| [key, value]);
        let children = String::from_iter(view.items().chain(fields).map(describe_view));
        let has_spelling = view.spelling().is_some() || children.contains("Some(");
        assert!(view.may_have_spelling() || !has_spelling);
        line(view.to_json(), view.location(), view.spelling(), &children)
    }

    fn line(value: Value, at: &Location, spelling: Option<&str>, children: &str) -> String {
        let source = at.source_line();
        format!("({value} {at} {source} {spelling:?} {children})")
    }

    proptest! {
        #![proptest_config(crate::tests::seeded::cases(300))]

        #[test]
        fn seeded_trees_come_back_with_their_places_and_spellings(
            edits in prop::collection::vec((0..15_usize, 0..6_usize, any::<bool>()), 0..5),
        ) {
            let base = load("a.yaml", BASE.as_bytes()).unwrap().remove(0);
            let others = load("a.yaml", b"[1.3, 1.30, true, x, {c: x}, [y, z]]").unwrap().remove(0);
            let mut tree = base.clone();
            for (mut skipped, other, is_in_place) in edits {
                let other = &others.as_list().unwrap()[other];
                tree = edit(&tree, &mut skipped, &|old| match is_in_place {
                    true => old.with_data(other.data().clone()),
                    false => other.clone(),
                });
            }
            let delta = Delta::between(&base, &tree);
            let view = delta.view();
            prop_assert_eq!(describe(&view.to_node()), describe(&tree));
            prop_assert_eq!(describe_view(view), describe(&tree));
            prop_assert_eq!(serde_json::to_value(view).unwrap(), tree.to_json());
            prop_assert!(view == tree.view());
            prop_assert_eq!(view == base.view(), tree.to_json() == base.to_json());
        }
    }

    #[test]
    fn the_hash_covers_the_base_and_the_place_and_value_of_each_change() {
        let hasher = RandomState::new();
        let hash = |(text, mut skipped, value): (&str, usize, Data)| {
            let base = load("a.yaml", text.as_bytes()).unwrap().remove(0);
            let tree = edit(&base, &mut skipped, &|old| old.with_data(value.clone()));
            hasher.hash_one(Delta::between(&base, &tree))
        };
        let deltas = [
            ("[a, b]", 1, Data::Bool(true)),
            ("[a, c]", 1, Data::Bool(true)),
            ("[a, b]", 2, Data::Bool(true)),
            ("[a, b]", 1, Data::Bool(false)),
            ("[a, b]", 1, Data::List(Vec::new())),
        ];
        assert_eq!(deltas.clone().map(hash), deltas.clone().map(hash));
        assert!(deltas.map(hash).iter().all_unique());
    }

    #[test]
    fn one_scalar_is_one_change() {
        let base = load("a.yaml", BASE.as_bytes()).unwrap().remove(0);
        let tree = edit(&base, &mut 5, &|old| old.with_data(Data::Null));
        let changes = &Delta::between(&base, &tree).changes;
        assert!(matches!(changes[..], [(_, Change::Value(Data::Null))]));
    }
}
