//! One cluster's objects while policies add to them and patches change them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::trail::{How, Trail};
use super::values::Written;
use super::{Manifest, Rendered};
use crate::model::karpenter::ObjectId;
use crate::repo::yaml::{Diagnostic, Location, Node};

#[derive(Default)]
pub struct Draft {
    pub objects: BTreeMap<ObjectId, Object>,
    skipped: BTreeMap<String, usize>,
    alpha: BTreeMap<Location, String>,
    notes: BTreeSet<Diagnostic>,
    pub values: Written,
    /// Why it is incomplete, if a policy has been postponed.
    postponed: Option<Diagnostic>,
}

pub struct Object {
    pub tree: Node,
    pub trail: Trail,
    /// The policy that brought it.
    policy: Location,
}

impl Draft {
    pub fn add(
        &mut self,
        id: ObjectId,
        tree: Node,
        trail: &Trail,
        policy: &Location,
    ) -> Result<(), Diagnostic> {
        let object = Object {
            trail: trail.then(How::Expression, policy, &tree),
            tree,
            policy: policy.clone(),
        };
        match self.objects.entry(id) {
            Entry::Occupied(first) => Err(defined_twice(first.key(), first.get(), &object)),
            Entry::Vacant(slot) => {
                slot.insert(object);
                Ok(())
            }
        }
    }

    pub fn skip(&mut self, kind: String) {
        *self.skipped.entry(kind).or_default() += 1;
    }

    pub fn skip_alpha(&mut self, kind: String, location: &Location) {
        let note = Diagnostic::at(location, format!("this {kind} is not delivered"));
        self.note(note.with_help("Karpenter's alpha kinds gave way to NodePool and EC2NodeClass"));
        self.alpha.insert(location.clone(), kind.clone());
        self.skip(kind);
    }

    pub fn note(&mut self, note: Diagnostic) {
        self.notes.insert(note);
    }

    pub fn postpone(&mut self, reason: Diagnostic) {
        self.postponed.get_or_insert(reason);
    }

    pub fn check_complete(&self) -> Result<(), Diagnostic> {
        self.postponed.clone().map_or(Ok(()), Err)
    }

    pub fn finish(
        self,
        manifest: impl Fn(&ObjectId, &Node) -> Result<Arc<Manifest>, Diagnostic>,
    ) -> Result<Rendered, Diagnostic> {
        let objects = self.objects.into_iter();
        let objects =
            objects.map(|(id, object)| manifest(&id, &object.tree).map(|manifest| (id, manifest)));
        Ok(Rendered {
            objects: objects.collect::<Result<_, _>>()?,
            skipped: self.skipped,
            alpha: self.alpha,
            notes: self.notes.into_iter().collect(),
        })
    }
}

fn defined_twice(id: &ObjectId, first: &Object, second: &Object) -> Diagnostic {
    let name = |object: &Object| {
        let name = object
            .tree
            .get("metadata")
            .and_then(|metadata| metadata.get("name"));
        name.unwrap_or(&object.tree).location().clone()
    };
    let error = Diagnostic::at(&name(second), format!("{id} is defined twice"));
    if first.tree.location() != second.tree.location() {
        let help = "give the two policies different `clusters`, or make one of them a patch";
        error
            .with_related("first defined", &name(first))
            .with_help(help)
    } else if first.policy != second.policy {
        error
            .with_related("included", &first.policy)
            .with_related("included again", &second.policy)
    } else {
        error.with_help("under `forEach`, each `item` must give another name")
    }
}
