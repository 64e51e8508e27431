//! A tree that is kept as its differences from another.
//!
//! Clusters' renders of one document mostly differ in a few scalars. As trees, each would also have
//! its own copy of every map above those.

use std::iter::Peekable;
use std::slice;

use super::{Data, Node};

/// It counts against the memory budget of the base's file.
#[derive(Debug)]
pub struct Delta {
    base: Node,
    /// By position among the base's keys and values, depth first.
    changes: Box<[(usize, Change)]>,
}

#[derive(Clone, Debug)]
enum Change {
    /// Another scalar in the same place.
    Value(Data),
    Whole(Node),
}

impl Delta {
    pub fn between(base: &Node, tree: &Node) -> Self {
        let mut changes = Vec::new();
        compare(base, tree, 0, &mut changes);
        // Moved to a new allocation, since shrinking in place frees no memory.
        Self::new(base.clone(), changes.drain(..).collect())
    }

    fn new(base: Node, changes: Box<[(usize, Change)]>) -> Self {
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
    pub fn tree(&self) -> Node {
        apply(&self.base, 0, &mut self.changes.iter().peekable())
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

type Changes<'a> = Peekable<slice::Iter<'a, (usize, Change)>>;

fn apply(base: &Node, position: usize, changes: &mut Changes<'_>) -> Node {
    match changes.next_if(|(at, _)| *at == position) {
        Some((_, Change::Value(data))) => return base.with_data(data.clone()),
        Some((_, Change::Whole(node))) => return node.clone(),
        None => {}
    }
    if (changes.peek()).is_none_or(|(at, _)| *at >= position + base.count()) {
        return base.clone();
    }
    let (mut data, mut next) = (base.data().clone(), position + 1);
    let mut update = |child: &mut Node, key: usize| {
        let at = next + key;
        next = at + child.count();
        *child = apply(child, at, changes);
    };
    match &mut data {
        Data::List(items) => items.iter_mut().for_each(|item| update(item, 0)),
        Data::Map(fields) => fields.values_mut().for_each(|it| update(&mut it.value, 1)),
        _ => {}
    }
    base.with_data(data)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::repo::yaml::load;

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
        let (at, spelling) = (node.location(), node.spelling());
        format!(
            "({} {at} {} {spelling:?} {children})",
            node.to_json(),
            at.source_line()
        )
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
            prop_assert_eq!(describe(&Delta::between(&base, &tree).tree()), describe(&tree));
        }
    }

    #[test]
    fn one_scalar_is_one_change() {
        let base = load("a.yaml", BASE.as_bytes()).unwrap().remove(0);
        let tree = edit(&base, &mut 5, &|old| old.with_data(Data::Null));
        let changes = &Delta::between(&base, &tree).changes;
        assert!(matches!(changes[..], [(_, Change::Value(Data::Null))]));
    }
}
