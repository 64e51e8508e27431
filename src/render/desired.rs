//! What Git wants of one cluster.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Rendered, Renderer, values};
use crate::expression::{self, Scope};
use crate::fleet::{Cluster, Fleet};
use crate::source::{Revision, Snapshot};
use crate::yaml::Diagnostic;

/// One cluster's complete render at one revision. A render that failed never becomes one.
#[derive(Clone, Debug)]
pub struct Desired {
    pub fleet: Arc<Fleet>,
    pub cluster: Cluster,
    pub revision: Revision,
    pub rendered: Rendered,
    /// If this is a rollback, the commit that it takes back.
    pub rejected: Option<String>,
}

impl Desired {
    /// The `cluster` and `values` that its expressions read.
    pub fn scope(&self) -> Scope {
        let mut merged = expression::map_of::<&str>([]);
        for layer in self.fleet.value_layers(&self.cluster) {
            expression::merge(&mut merged, &expression::from_node(layer));
        }
        values::scope_of(&self.cluster, merged)
    }

    /// Renders these clusters of a fleet, in their order. Each succeeds or fails alone.
    pub fn render(
        snapshot: &Snapshot,
        fleet: &Arc<Fleet>,
        clusters: &[&Cluster],
    ) -> Vec<Result<Self, Diagnostic>> {
        let renderer = Renderer::new(snapshot, fleet);
        let render = |&cluster: &&Cluster| {
            Ok(Self {
                rendered: renderer.render(cluster)?,
                fleet: Arc::clone(fleet),
                cluster: cluster.clone(),
                rejected: None,
                revision: snapshot.revision().clone(),
            })
        };
        clusters.par_iter().map(render).collect()
    }
}
