//! A revision, rendered for every cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fleet::{Cluster, Discovered, Fleet, Mode};
use crate::karpenter::Role;
use crate::render::{Desired, Manifest, RunCharts};
use crate::source::{Revision, Snapshot};
use crate::words::digest;
use crate::yaml::Diagnostic;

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
}

/// By pool and class, a digest of the part that says how nodes launch.
pub type Launches = BTreeMap<String, String>;

impl Outline {
    /// The objects of a cluster that both have, and that launch nodes in another way here.
    pub fn relaunched<'a>(
        &'a self,
        before: &'a Self,
        name: &str,
    ) -> impl Iterator<Item = &'a String> + use<'a> {
        let (now, then) = (self.launches.get(name), before.launches.get(name));
        now.into_iter()
            .flatten()
            .filter_map(move |(object, digest)| (then?.get(object)? != digest).then_some(object))
    }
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
        let print = |(name, render): (&String, &Result<Arc<Desired>, Diagnostic>)| match render {
            Ok(desired) => (name.clone(), Print::of(desired)),
            Err(fault) => (name.clone(), Print::Broken(fault.to_string())),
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
        let written = renders
            .par_iter()
            .filter(|(name, _)| prints[*name].is_render());
        let outline = Outline {
            revision: revision.clone(),
            launches: written
                .filter_map(|(name, render)| Some((name.clone(), launches(render.as_ref().ok()?))))
                .collect(),
            prints,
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
    fn of(desired: &Desired) -> Self {
        let Desired { fleet, cluster, .. } = desired;
        if cluster.mode == Mode::Observe {
            return Self::Observed;
        }
        let objects = desired.rendered.objects.values().map(|manifest| {
            let ignored = fleet.ignored_paths(cluster, &manifest.id);
            (manifest, ignored)
        });
        let retired = fleet.retire.iter().map(|entry| entry.name.as_str());
        let retired = retired.filter(|name| fleet.retires(cluster, name));
        let (objects, retired) = (Vec::from_iter(objects), Vec::from_iter(retired));
        Self::Render(digest(&(objects, retired, &fleet.name, &cluster.context)))
    }
}
