//! What Git wants of one cluster.

use std::sync::Arc;

use rayon::prelude::*;

use crate::fleet::{Cluster, Fleet};
use crate::render::{Rendered, Renderer};
use crate::source::{Revision, Snapshot};
use crate::yaml::Diagnostic;

/// One cluster's complete render at one revision. A render that failed never becomes one.
#[derive(Clone, Debug)]
pub struct Desired {
    pub fleet: Arc<Fleet>,
    pub cluster: Cluster,
    pub revision: Revision,
    pub rendered: Rendered,
}

impl Desired {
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
                revision: snapshot.revision().clone(),
            })
        };
        clusters.par_iter().map(render).collect()
    }
}
