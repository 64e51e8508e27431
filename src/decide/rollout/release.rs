//! A revision rendered for every cluster, and the order of such releases.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::humanize::digest;
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::fleet::{Cluster, Discovered, Fleet, Mode};
use crate::repo::render::{Desired, RunCharts};
use crate::repo::yaml::Diagnostic;

/// Names a release: its commit, and after a `+` a digest of whatever else it is made from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReleaseKey(pub String);

/// Equal for two releases that would write the same to a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RenderDigest(pub String);

/// What one revision wants of each cluster.
#[derive(Debug)]
pub struct Release {
    pub key: ReleaseKey,
    pub revision: Revision,
    pub fleet: Arc<Fleet>,
    pub desired: BTreeMap<String, Result<Arc<Desired>, Diagnostic>>,
    pub renders: HashMap<String, Render>,
}

/// What came of rendering one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Render {
    Managed(RenderDigest),
    /// Nothing is written to it.
    Observed,
    Broken(String),
}

/// The releases at hand, and their order.
#[derive(Clone, Debug)]
pub struct History {
    /// The newest whose `fleet.yaml` can be read. A `sync` keeps the one that it began with.
    pub newest: Arc<Release>,
    /// What the branch of a `sync` has moved on to.
    pub moved_to: Option<Arc<Release>>,
    /// When the last look at the branch began.
    pub fetched: Timestamp,
    /// Why a `sync` could not look.
    pub fetch_error: Option<String>,
    pub positions: BTreeMap<ReleaseKey, Position>,
    /// `None` for one that was asked for, and cannot be had.
    pub releases: BTreeMap<ReleaseKey, Option<Arc<Release>>>,
}

/// Where a release is, by ancestry. Dates play no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// It was force-pushed away, or is of another branch.
    Withdrawn,
    /// A higher number is later. The newest has the highest.
    OnBranch(usize),
    /// It is later than the newest that we have, or may be.
    Ahead,
    /// A shallow checkout lacks it.
    NotFetched,
}

/// What the rollout needs of Git.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub releases: BTreeSet<ReleaseKey>,
    /// Of these, only the position.
    pub positions: BTreeSet<ReleaseKey>,
    /// Those that a record names, and so may be wanted later. `None` until every cluster is read.
    pub kept: Option<BTreeSet<ReleaseKey>>,
    pub fetch_after: Option<Timestamp>,
}

impl ReleaseKey {
    pub fn commit(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }
}

/// As people read a commit.
impl fmt::Display for ReleaseKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Revision::shorten(self.commit()))
    }
}

impl Release {
    /// `choose` gives the clusters to render, as they are to be rendered.
    pub fn render(
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
        run: RunCharts,
        choose: impl FnOnce(&Fleet) -> Vec<Cluster>,
    ) -> Result<Self, Diagnostic> {
        let fleet = Arc::new(Fleet::load_with(snapshot, discovered)?);
        let clusters = choose(&fleet);
        let renders = Desired::render(snapshot, &fleet, &Vec::from_iter(&clusters), run);
        let names = clusters.iter().map(|cluster| cluster.name.clone());
        let renders = names.zip(renders.into_iter().map(|render| render.map(Arc::new)));
        Ok(Self::of(snapshot.revision(), fleet, renders.collect()))
    }

    pub fn of(
        revision: &Revision,
        fleet: Arc<Fleet>,
        desired: BTreeMap<String, Result<Arc<Desired>, Diagnostic>>,
    ) -> Self {
        let renders = desired.par_iter();
        let renders: BTreeMap<_, _> = renders
            .map(|(name, it)| (name.clone(), Render::of(it)))
            .collect();
        let key = match revision.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true if fleet.discovered.0.is_empty() => revision.id.clone(),
            // So a discovered label that changes a render goes through the waves, as a commit does.
            true => format!("{}+{}", revision.id, digest(&fleet.discovered)),
            false => {
                let clusters = fleet.clusters.iter();
                let clusters = clusters.map(|each| json!([each.name, each.context, each.labels]));
                let all = json!([fleet.document.to_json(), Vec::from_iter(clusters), renders]);
                format!("{}+{}", revision.id, digest(&all))
            }
        };
        Self {
            key: ReleaseKey(key),
            revision: revision.clone(),
            fleet,
            desired,
            renders: renders.into_iter().collect(),
        }
    }

    pub fn desired_for(&self, cluster: &str) -> Option<&Arc<Desired>> {
        self.desired.get(cluster)?.as_ref().ok()
    }

    pub fn renders_for(&self, cluster: &str) -> Option<&Render> {
        self.renders.get(cluster)
    }

    /// `None` unless it manages the cluster.
    pub fn digest(&self, cluster: &str) -> Option<&RenderDigest> {
        match self.renders.get(cluster)? {
            Render::Managed(digest) => Some(digest),
            Render::Observed | Render::Broken(_) => None,
        }
    }
}

impl Render {
    fn of(render: &Result<Arc<Desired>, Diagnostic>) -> Self {
        match render {
            Ok(desired) if desired.cluster.mode == Mode::Observe => Self::Observed,
            Ok(desired) => Self::Managed(RenderDigest::of(desired)),
            Err(fault) => Self::Broken(fault.to_string()),
        }
    }
}

impl RenderDigest {
    /// The settings that let a write happen count too, since they can release an old change.
    pub fn of(desired: &Desired) -> Self {
        let Desired {
            fleet,
            cluster,
            rendered,
            ..
        } = desired;
        let objects = rendered.objects.iter();
        let objects =
            Vec::from_iter(objects.map(|(id, it)| (it, fleet.ignored_paths(cluster, id))));
        let retired = fleet.retire.iter().map(|entry| entry.name.as_str());
        let retired = Vec::from_iter(retired.filter(|name| fleet.retires(cluster, name)));
        Self(digest(&(objects, retired, &fleet.name, &cluster.context)))
    }
}

impl History {
    pub fn of(newest: Arc<Release>) -> Self {
        Self {
            positions: [(newest.key.clone(), Position::OnBranch(0))].into(),
            releases: [(newest.key.clone(), Some(Arc::clone(&newest)))].into(),
            moved_to: None,
            fetched: Timestamp::MIN,
            fetch_error: None,
            newest,
        }
    }

    pub fn get(&self, key: &ReleaseKey) -> Option<&Arc<Release>> {
        let moved_to = self.moved_to.as_ref().filter(|it| it.key == *key);
        moved_to.or_else(|| self.releases.get(key)?.as_ref())
    }

    pub fn position(&self, key: &ReleaseKey) -> Option<Position> {
        self.positions.get(key).copied()
    }

    pub fn is_on_branch(&self, key: &ReleaseKey) -> bool {
        matches!(self.position(key), Some(Position::OnBranch(_)))
    }

    /// What is at hand of the branch as it is now.
    pub fn tip(&self) -> &Arc<Release> {
        self.moved_to.as_ref().unwrap_or(&self.newest)
    }

    pub fn revision_of(&self, key: &ReleaseKey) -> Revision {
        let bare = || Revision {
            id: key.commit().into(),
            subject: None,
            time: None,
        };
        self.get(key)
            .map_or_else(bare, |release| release.revision.clone())
    }
}
