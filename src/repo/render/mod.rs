//! Each cluster's objects, and where each field came from.
//!
//! ```text
//! values (fleet, overrides, cluster) ─▶ policies ─▶ patches ─▶ manifests
//! ```
//!
//! Objects stay positioned trees until the last step. For each object, one cluster's tree is kept
//! whole. The other clusters keep only their differences from it.

mod cache;
pub mod chart;
mod desired;
mod documents;
mod draft;
mod explain;
mod files;
mod header;
mod kustomize;
mod manifest;
mod patch;
mod policy;
mod substitute;
mod template;
mod trail;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use crate::model::karpenter::ObjectId;
use crate::model::snapshot::Snapshot;
use crate::repo::expression::Scope;
use crate::repo::fleet::{Cluster, Fleet, Policy, Selector};
use crate::repo::yaml::{Budget, Diagnostic, Location, MAX_DEPTH, Node};
use cache::Cache;
use draft::Draft;
use files::Files;
use patch::Patcher;
use values::Layer;

pub use desired::{Ancestry, Desired, RunCharts};
pub use explain::{Input, Origin, explain};
pub use kustomize::put;
pub use manifest::{Manifest, is_mark};
pub use patch::merges_by_key;
pub use patch::propose::ProposedPatch;
pub use template::escape;
pub use trail::How;

/// More than an API server stores.
const MAX_OBJECT_MIB: usize = 2;

/// For one cluster's objects, or for one chart's values. The budget does not see their copies as
/// JSON, nor the findings about them.
const MAX_VALUES: usize = 150_000;

/// What Git wants in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendered {
    pub objects: BTreeMap<ObjectId, Arc<Manifest>>,
    /// How many documents of each other kind the policies held.
    pub skipped: BTreeMap<String, usize>,
    /// Those of the skipped that are of Karpenter's alpha kinds.
    pub alpha: BTreeMap<Location, String>,
    /// What is allowed but may be a slip. None names the cluster, so equal ones can be merged.
    pub notes: Vec<Diagnostic>,
}

/// Renders the clusters of one revision, from any number of threads.
pub struct Renderer {
    files: Files,
    values: Layer,
    policies: Vec<Policy>,
    overrides: Vec<Override>,
    /// The first render of each object from each document.
    bases: Cache<(ObjectId, Location), Base>,
}

/// A tree, and the manifest that it gives.
type Base = (Node, Result<Arc<Manifest>, Diagnostic>);

/// All that rendering a revision has read, so that a cluster can be rendered again with no I/O.
pub struct Sources {
    snapshot: Snapshot,
    charts: chart::Outcomes,
}

impl std::fmt::Debug for Sources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sources").finish_non_exhaustive()
    }
}

impl Sources {
    /// The steps by which an object came to be. They are too large to keep for every cluster.
    fn trail(&self, fleet: &Fleet, cluster: &Cluster, id: &ObjectId) -> Option<trail::Trail> {
        // The revision's own budget may be nearly spent, on the renders that are kept.
        let budget = Budget::default();
        budget.set_clusters(fleet.clusters.len());
        let mut renderer = Renderer::with_budget(&self.snapshot, fleet, budget);
        renderer.files.charts.outcomes = self.charts.clone();
        Some(renderer.draft(cluster).ok()?.objects.remove(id)?.trail)
    }
}

struct Override {
    clusters: Selector,
    values: Layer,
    patches: Vec<Patcher>,
}

impl Renderer {
    /// Reads nothing yet, so a fault in a file fails only the clusters that use the file.
    pub fn new(snapshot: &Snapshot, fleet: &Fleet) -> Self {
        Self::with_budget(snapshot, fleet, fleet.document.location().budget().clone())
    }

    fn with_budget(snapshot: &Snapshot, fleet: &Fleet, budget: Budget) -> Self {
        let overrides = fleet.overrides.iter().map(|entry| Override {
            clusters: entry.clusters.clone(),
            values: Layer::new(entry.values.as_ref()),
            patches: entry.patches.iter().cloned().map(Patcher::new).collect(),
        });
        Self {
            files: Files::new(snapshot.clone(), fleet, budget),
            values: Layer::new(fleet.values.as_ref()),
            policies: fleet.policies.clone(),
            overrides: overrides.collect(),
            bases: Cache::default(),
        }
    }

    /// Renders these clusters, in their order. `run` is given the charts that they turn out to
    /// need, between two passes that run nothing.
    pub fn render_all(
        &mut self,
        clusters: &[&Cluster],
        run: impl FnOnce(&[chart::Job]) -> Vec<chart::Outcome>,
    ) -> Vec<Result<Rendered, Diagnostic>> {
        let first: Vec<_> = clusters.par_iter().map(|it| self.render(it)).collect();
        if !self.files.charts.supply(run) {
            return first;
        }
        let again = |(first, cluster): (Result<_, _>, &&Cluster)| {
            first.or_else(|_: Diagnostic| self.render(cluster))
        };
        first.into_par_iter().zip(clusters).map(again).collect()
    }

    /// All of the cluster's objects, or none. One with a chart needs [`Self::render_all`].
    pub fn render(&self, cluster: &Cluster) -> Result<Rendered, Diagnostic> {
        self.draft(cluster)?
            .finish(|id, tree| self.manifest(id, tree))
    }

    fn into_sources(self) -> Sources {
        Sources {
            // A copy, which does not keep the repository open.
            snapshot: self.files.snapshot().with_files(std::iter::empty()),
            charts: self.files.charts.outcomes,
        }
    }

    fn manifest(&self, id: &ObjectId, tree: &Node) -> Result<Arc<Manifest>, Diagnostic> {
        let own = || Manifest::new(id.clone(), tree);
        let key = (id.clone(), tree.location().clone());
        match self.bases.get(&key, || (tree.clone(), own().map(Arc::new))) {
            (base, manifest) if base == *tree => manifest,
            (_, Ok(base)) => Ok(own()?.relative_to(&base).into()),
            (_, Err(_)) => own().map(Arc::new),
        }
    }

    fn draft(&self, cluster: &Cluster) -> Result<Draft, Diagnostic> {
        let selects = |selector: &Selector| selector.matches(cluster);
        let overrides: Vec<_> = self
            .overrides
            .iter()
            .filter(|entry| selects(&entry.clusters))
            .collect();
        let mut draft = Draft::default();

        let layers = overrides.iter().map(|entry| &entry.values);
        let mut scope = values::scope(
            cluster,
            [&self.values].into_iter().chain(layers),
            &mut draft,
        );
        for policy in self
            .policies
            .iter()
            .filter(|policy| selects(&policy.clusters))
        {
            policy::render(policy, &self.files, &mut scope, &mut draft)?;
        }
        draft.check_complete()?;
        for patcher in overrides.iter().flat_map(|entry| &entry.patches) {
            patcher.apply(&self.files, &mut scope, &mut draft)?;
        }
        let trees = draft.objects.values().map(|object| &object.tree);
        check_count("this cluster's objects", trees)?;
        Ok(draft)
    }
}

fn check_size(tree: &Node, scope: &mut Scope) -> Result<(), Diagnostic> {
    check_limits(tree)?;
    scope.work.spend_on_cluster(tree.size())
}

fn check_count<'a>(what: &str, trees: impl Iterator<Item = &'a Node>) -> Result<(), Diagnostic> {
    let mut count = 0;
    for tree in trees {
        count += tree.count();
        if count > MAX_VALUES {
            let message =
                format!("{what} have more keys and values than the limit of {MAX_VALUES}");
            return Err(tree.error(message));
        }
    }
    Ok(())
}

/// Expressions and patches can make a tree larger and deeper than any file.
fn check_limits(tree: &Node) -> Result<(), Diagnostic> {
    if tree.size() > MAX_OBJECT_MIB << 20 {
        return Err(tree.error(format!(
            "this object is larger than the limit of {MAX_OBJECT_MIB} MiB"
        )));
    }
    if tree.depth() > MAX_DEPTH {
        return Err(tree.error(format!(
            "this object nests deeper than the limit of {MAX_DEPTH} levels"
        )));
    }
    let at = tree.location();
    at.budget().check().map_err(|error| error.or_at(at))
}

#[cfg(test)]
mod tests;
