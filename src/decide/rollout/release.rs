//! A revision, rendered for every cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::humanize::digest;
use crate::model::karpenter::Role;
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::fleet::{Cluster, Discovered, Fleet, Mode};
use crate::repo::render::{Desired, Manifest, RunCharts};
use crate::repo::yaml::Diagnostic;

/// Names a release: its commit, and after a `+` a digest of whatever else it rests on.
pub type Key = String;

/// What one revision wants of each cluster.
#[derive(Debug)]
pub struct Release {
    pub key: Key,
    pub fleet: Arc<Fleet>,
    pub renders: BTreeMap<String, Result<Arc<Desired>, Diagnostic>>,
    pub outline: Arc<Outline>,
}

/// As much of a release as a decision needs.
#[derive(Debug)]
pub struct Outline {
    pub revision: Revision,
    pub prints: BTreeMap<String, Print>,
    /// By cluster that is written to.
    pub launches: BTreeMap<String, Launches>,
    /// Likewise, a digest of each whole object.
    pub contents: BTreeMap<String, BTreeMap<String, String>>,
}

/// By pool and class, a digest of the part that says how nodes launch.
pub type Launches = BTreeMap<String, String>;

impl Outline {
    /// The objects that a cluster gains, loses or has changed since an earlier revision.
    pub fn changed<'a>(&'a self, before: &'a Self, name: &str) -> BTreeSet<&'a String> {
        let both = [self, before].map(|outline| outline.contents.get(name));
        let objects = both.into_iter().flatten().flat_map(BTreeMap::keys);
        let differs = |object: &&String| self.content(name, object) != before.content(name, object);
        objects.filter(differs).collect()
    }

    pub fn content(&self, name: &str, object: &str) -> Option<&String> {
        self.contents.get(name)?.get(object)
    }
}

fn contents(desired: &Desired) -> BTreeMap<String, String> {
    let objects = desired.rendered.objects.values();
    objects.map(|it| (it.id.to_string(), digest(it))).collect()
}

fn launches(desired: &Desired) -> Launches {
    let of_object = |manifest: &Arc<Manifest>| {
        let spec = manifest.tree().get("spec");
        let part = match manifest.id.role()? {
            Role::Pool => spec.and_then(|spec| spec.get("template")),
            Role::Class => spec,
            Role::Overlay => return None,
        };
        Some((manifest.id.to_string(), digest(&part)))
    };
    desired
        .rendered
        .objects
        .values()
        .filter_map(of_object)
        .collect()
}

/// Equal for two revisions that would write the same to a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Print {
    Render(String),
    /// Nothing is written to it.
    Observed,
    Broken(String),
}

impl Release {
    /// `choose` gives each cluster as it is to be rendered, or leaves it out.
    pub fn render(
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
        run: RunCharts,
        choose: impl Fn(&Cluster) -> Option<Cluster>,
    ) -> Result<Self, Diagnostic> {
        let fleet = Arc::new(Fleet::load_with(snapshot, discovered)?);
        let clusters: Vec<_> = fleet.clusters.iter().filter_map(choose).collect();
        let renders = Desired::render(snapshot, &fleet, &Vec::from_iter(&clusters), run);
        let names = clusters.iter().map(|cluster| cluster.name.clone());
        let renders = names.zip(renders.into_iter().map(|render| render.map(Arc::new)));
        Ok(Self::of(snapshot.revision(), fleet, renders.collect()))
    }

    pub fn of(
        revision: &Revision,
        fleet: Arc<Fleet>,
        renders: BTreeMap<String, Result<Arc<Desired>, Diagnostic>>,
    ) -> Self {
        let written = renders.par_iter().filter_map(|(name, render)| {
            let desired = render.as_ref().ok()?;
            (desired.cluster.mode != Mode::Observe).then_some((name, desired))
        });
        let (contents, launches): (BTreeMap<_, _>, _) = written
            .map(|(name, it)| ((name.clone(), contents(it)), (name.clone(), launches(it))))
            .unzip();
        let print = |(name, render): (&String, &Result<Arc<Desired>, Diagnostic>)| {
            let print = match (render, contents.get(name)) {
                (Ok(desired), Some(contents)) => Print::of(desired, contents),
                (Ok(_), None) => Print::Observed,
                (Err(fault), _) => Print::Broken(fault.to_string()),
            };
            (name.clone(), print)
        };
        let prints: BTreeMap<_, _> = renders.par_iter().map(print).collect();
        let key = match revision.id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true if fleet.discovered.0.is_empty() => revision.id.clone(),
            // So a discovered label that changes a render goes through the waves, as a commit does.
            true => format!("{}+{}", revision.id, digest(&fleet.discovered)),
            false => {
                let clusters = fleet.clusters.iter();
                let clusters = clusters.map(|each| json!([each.name, each.context, each.labels]));
                let all = json!([fleet.document.to_json(), Vec::from_iter(clusters), prints]);
                format!("{}+{}", revision.id, digest(&all))
            }
        };
        let outline = Outline {
            revision: revision.clone(),
            prints,
            launches,
            contents,
        };
        Self {
            key,
            fleet,
            renders,
            outline: Arc::new(outline),
        }
    }

    pub fn desired(&self, cluster: &str) -> Option<&Arc<Desired>> {
        self.renders.get(cluster)?.as_ref().ok()
    }
}

impl Print {
    pub fn is_render(&self) -> bool {
        matches!(self, Self::Render(_))
    }

    /// The settings that let a write happen count too, since they can release an old change.
    fn of(desired: &Desired, contents: &BTreeMap<String, String>) -> Self {
        let Desired { fleet, cluster, .. } = desired;
        let objects = desired.rendered.objects.keys();
        let ignored = Vec::from_iter(objects.map(|id| fleet.ignored_paths(cluster, id)));
        let retired = fleet.retire.iter().map(|entry| entry.name.as_str());
        let retired = Vec::from_iter(retired.filter(|name| fleet.retires(cluster, name)));
        let settings = (ignored, retired, &fleet.name, &cluster.context);
        Self::Render(digest(&(contents, settings)))
    }
}
