//! The inventory: `fleet.yaml` and the cluster files that it names, read and checked.

mod checks;
mod clusters;
mod discovered;
mod file;
mod guardrail;
mod health;
mod ignore;
mod load;
pub mod names;
mod notices;
mod pattern;
mod rollout;
mod saved_catalog;
mod selection;
mod selector;
mod shards;
mod starter;
mod value_file;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use internment::ArcIntern;

use crate::model::karpenter::{Catalog, Catalogs, FieldPath, ObjectId, StringMap};
use crate::model::snapshot::RepoPath;
use crate::repo::yaml::{Diagnostic, Location, Node};

pub use discovered::{Discovered, Found};
pub use file::{Drift, Heal, Mode, Policy, Retire, Target, Via};
pub use guardrail::{Guardrail, Rule};
pub use health::HealthSettings;
pub use rollout::{Approval, LAST_WAVE, OnFailure, Rollout, Wave};
pub use saved_catalog::CatalogIndex;
pub use selection::{Selection, SelectionError};
pub use selector::{NAME_LABEL, Selector};
pub use shards::{Shard, Shards};
pub use starter::starter;
pub use value_file::ValueFile;
pub use window::Window;

/// The name of the one file that is ours.
pub const FLEET_FILE: &str = "fleet.yaml";

/// The prefix of the labels and annotations that we put on objects.
pub const MARK_PREFIX: &str = "fleetwright.dev/";

/// A fleet at one revision.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// A valid label value.
    pub name: String,
    /// In the order written: those of `fleet.yaml`, then those of each cluster file, then the discovered.
    pub clusters: Vec<Cluster>,
    pub discovered: Arc<Discovered>,
    /// A map: the lowest layer of every cluster's values.
    pub values: Option<Node>,
    pub policies: Vec<Policy>,
    pub overrides: Vec<Override>,
    pub drift: Drift,
    pub retire: Vec<Retire>,
    pub checks: checks::Checks,
    pub guardrails: Vec<Guardrail>,
    pub rollout: Option<Rollout>,
    pub health: HealthSettings,
    /// About the guardrails and waves that select no cluster.
    pub notes: Vec<Diagnostic>,
    /// All of `fleet.yaml`, as written.
    pub document: Node,
    pub catalog: Option<Catalog>,
    /// By cluster, from `catalog pull`.
    saved_catalogs: BTreeMap<String, Catalog>,
    /// `fleet.yaml`, the cluster files and the patches, which a policy's folder may also hold.
    pub own_files: BTreeSet<RepoPath>,
}

/// One cluster, with the fleet's defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub name: String,
    /// The kubeconfig context.
    pub context: String,
    pub via: Via,
    pub labels: ArcIntern<StringMap>,
    pub mode: Mode,
    /// A map: the top layer of its values.
    pub values: Option<Node>,
}

/// Values and patches for some of the clusters.
#[derive(Clone, Debug)]
pub struct Override {
    pub clusters: Selector,
    /// A map.
    pub values: Option<Node>,
    pub patches: Vec<Patch>,
}

/// A patch, not yet read: a fault in it concerns only the clusters that it is for.
#[derive(Clone, Debug)]
pub struct Patch {
    pub source: PatchSource,
    pub target: Option<Target>,
    /// Its entry in `fleet.yaml`.
    pub location: Location,
}

#[derive(Clone, Debug)]
pub enum PatchSource {
    File(RepoPath),
    /// A map, a list, or a string of YAML.
    Inline(Node),
}

impl Fleet {
    /// Those that the repository has for a cluster.
    pub fn catalogs(&self, cluster: &str) -> Catalogs<'_> {
        Catalogs {
            given: self.catalog.as_ref(),
            published: None,
            saved: self.saved_catalogs.get(cluster),
        }
    }

    /// The maps of values that apply to a cluster, lowest first.
    pub fn value_layers<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Node> {
        let overrides = self
            .overrides
            .iter()
            .filter(|entry| entry.clusters.matches(cluster));
        let overrides = overrides.flat_map(|entry| &entry.values);
        self.values.iter().chain(overrides).chain(&cluster.values)
    }

    /// The fields of an object that belong to another writer. None is inside a list.
    pub fn ignored_paths(&self, cluster: &Cluster, object: &ObjectId) -> Vec<FieldPath> {
        let rules = self.drift.ignore.iter();
        let rules = rules.filter(|rule| rule.covers(cluster, object));
        let paths: BTreeSet<_> = rules.map(|rule| rule.path().clone()).collect();
        paths.into_iter().collect()
    }

    /// Whether Git consents to removing this pool from the cluster once it is no longer rendered.
    pub fn retires(&self, cluster: &Cluster, pool_name: &str) -> bool {
        let mut entries = self.retire.iter();
        entries.any(|entry| *entry.name == pool_name && entry.clusters.matches(cluster))
    }
}

#[cfg(test)]
mod tests;
