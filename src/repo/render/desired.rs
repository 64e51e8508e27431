//! What Git wants of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::chart::{Job, Outcome};
use super::{Rendered, Renderer, Sources, values};
use crate::model::audit::SyncRun;
use crate::model::intervention::Edit;
use crate::model::karpenter::{Catalogs, ObjectId};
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
    pub rendered: Arc<Rendered>,
    /// `None` unless it was rendered from files.
    pub sources: Option<Arc<Sources>>,
    /// If this is a rollback, the commit that it takes back.
    pub rejected: Option<String>,
    /// It is an automatic rollback, which lowers no limit.
    pub keeps_limits: bool,
    pub ancestry: Ancestry,
    /// `None` in a hub, which records its own writes.
    pub sync_run: Option<SyncRun>,
    /// If given, only these edits are made, and nothing comes from Git.
    pub emergency: Option<BTreeMap<ObjectId, Edit>>,
}

/// What Git says of the commits that a cluster's marks name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ancestry {
    /// Whether the revision has each expedited one.
    pub has: BTreeMap<String, bool>,
    /// Those that the hub's branch lacks, and older ones that `sync` wrote over newer ones.
    pub outside: BTreeSet<String>,
    /// Those of the branch that `sync` wrote ahead of the cluster's own revision.
    pub ahead: BTreeSet<String>,
}

impl Desired {
    pub fn new(
        fleet: &Arc<Fleet>,
        cluster: &Cluster,
        revision: &Revision,
        rendered: Rendered,
    ) -> Self {
        Self {
            fleet: Arc::clone(fleet),
            cluster: cluster.clone(),
            revision: revision.clone(),
            rendered: rendered.into(),
            sources: None,
            rejected: None,
            keeps_limits: false,
            ancestry: Ancestry::default(),
            sync_run: None,
            emergency: None,
        }
    }

    pub fn catalogs(&self) -> Catalogs<'_> {
        self.fleet.catalogs(&self.cluster.name)
    }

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
        let mut renderer = Renderer::new(snapshot, fleet);
        let renders = renderer.render_all(clusters, run);
        let sources = Arc::new(renderer.into_sources());
        let desired = |(rendered, &cluster): (Result<Rendered, _>, &&Cluster)| {
            Ok(Self {
                sources: Some(Arc::clone(&sources)),
                ..Self::new(fleet, cluster, snapshot.revision(), rendered?)
            })
        };
        renders.into_iter().zip(clusters).map(desired).collect()
    }
}
