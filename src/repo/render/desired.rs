//! What Git wants of one cluster.

use std::sync::Arc;

use super::chart::{Job, Outcome};
use super::{Rendered, Renderer, values};
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::expression::{self, Scope};
use crate::repo::fleet::{Cluster, Fleet};
use crate::repo::yaml::Diagnostic;

/// The edge that runs Helm. It gives the outcome of each job, in order.
pub type RunCharts = fn(&[Job]) -> Vec<Outcome>;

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
    /// `run` is called only if they need a chart.
    pub fn render(
        snapshot: &Snapshot,
        fleet: &Arc<Fleet>,
        clusters: &[&Cluster],
        run: RunCharts,
    ) -> Vec<Result<Self, Diagnostic>> {
        let renders = Renderer::new(snapshot, fleet).render_all(clusters, run);
        let desired = |(rendered, &cluster): (Result<Rendered, _>, &&Cluster)| {
            Ok(Self {
                rendered: rendered?,
                fleet: Arc::clone(fleet),
                cluster: cluster.clone(),
                rejected: None,
                revision: snapshot.revision().clone(),
            })
        };
        renders.into_iter().zip(clusters).map(desired).collect()
    }
}
