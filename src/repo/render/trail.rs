//! The steps by which an object came to be, kept so that each of its fields can be explained.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::repo::yaml::{Location, Node};

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    /// Read the object from a file.
    Manifest,
    /// Had Helm render it.
    Chart,
    /// Applied a kustomization's patch.
    Patch,
    /// Applied a kustomization's name prefix or suffix, labels or annotations.
    Metadata,
    /// Applied a kustomization's replacement.
    Replacement,
    /// Filled in what depends on the cluster.
    Expression,
    /// Applied a patch of `overrides`.
    Override,
}

#[derive(Debug)]
pub struct Stage {
    pub how: How,
    /// The entry of `fleet.yaml` or of a kustomization that asked for the step.
    pub entry: Location,
    /// The object after it.
    pub tree: Node,
    /// An override's patch, before its expressions were evaluated.
    pub written: Option<Node>,
    /// A chart's layers of values, lowest first.
    pub values: Option<Arc<[Node]>>,
    before: Trail,
}

/// Cheap to clone and to extend: overlays share their base's steps, and steps their subtrees.
#[derive(Clone, Debug, Default)]
pub struct Trail(Option<Arc<Stage>>);

impl Trail {
    pub fn then(&self, how: How, entry: &Location, tree: &Node) -> Self {
        self.then_from(how, entry, tree, None)
    }

    pub fn then_from(
        &self,
        how: How,
        entry: &Location,
        tree: &Node,
        written: Option<&Node>,
    ) -> Self {
        Self(Some(Arc::new(Stage {
            how,
            entry: entry.clone(),
            tree: tree.clone(),
            written: written.cloned(),
            values: None,
            before: self.clone(),
        })))
    }

    pub fn of_chart(policy: &Location, tree: &Node, values: &Arc<[Node]>) -> Self {
        Self(Some(Arc::new(Stage {
            how: How::Chart,
            entry: policy.clone(),
            tree: tree.clone(),
            written: None,
            values: Some(Arc::clone(values)),
            before: Self::default(),
        })))
    }

    /// First to last.
    pub fn stages(&self) -> Vec<&Stage> {
        let stages = std::iter::successors(self.0.as_deref(), |stage| stage.before.0.as_deref());
        let mut stages: Vec<_> = stages.collect();
        stages.reverse();
        stages
    }
}

/// In a loop, since a long trail would overflow the stack.
impl Drop for Trail {
    fn drop(&mut self) {
        while let Some(mut stage) = self.0.take().and_then(Arc::into_inner) {
            self.0 = stage.before.0.take();
        }
    }
}
