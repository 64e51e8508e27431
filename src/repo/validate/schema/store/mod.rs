//! Where schemas come from when no cluster is asked.

mod folder;
mod provider;
mod saved;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Serialize;

use crate::model::karpenter::{Crd, GroupKind, PoolSpec, Provider};
use crate::model::snapshot::Snapshot;
use crate::repo::render::Manifest;
use crate::repo::yaml::{self, Diagnostic};
pub use saved::{Record, SAVED_FOLDER, SavedCopy};

type Crds = BTreeMap<GroupKind, Arc<Crd>>;

/// The schemas of a whole fleet.
#[derive(Clone, Debug)]
pub struct Schemas(Store);

#[derive(Clone, Debug)]
enum Store {
    /// By cluster.
    Saved(BTreeMap<String, Crds>),
    Folder(Crds),
    BuiltIn,
}

/// The schemas of one cluster.
#[derive(Clone, Copy, Debug)]
pub struct ClusterSchemas<'a> {
    source: SchemaSource,
    crds: &'a Crds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SchemaSource {
    Saved,
    Folder,
    BuiltIn,
}

/// What is known of one kind in one cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Crd(Arc<Crd>),
    /// The saved record says that the cluster lacks the kind.
    NotServed,
    /// There is no schema at hand.
    Unavailable,
}

impl Schemas {
    /// What `schemas pull` saved, if it ever ran.
    pub fn saved(snapshot: &Snapshot) -> Result<Option<Self>, Diagnostic> {
        Ok(saved::load(snapshot)?.map(|clusters| Self(Store::Saved(clusters))))
    }

    /// The CRDs anywhere below the snapshot's base, for every cluster alike.
    pub fn from_snapshot_folder(snapshot: &Snapshot) -> Result<Self, Diagnostic> {
        folder::load(snapshot).map(|crds| Self(Store::Folder(crds)))
    }

    pub fn built_in() -> Self {
        Self(Store::BuiltIn)
    }

    /// A cluster that was never pulled gets the built-in schemas.
    pub fn of(&self, cluster: &str) -> ClusterSchemas<'_> {
        let (source, crds) = match &self.0 {
            Store::Saved(clusters) if let Some(crds) = clusters.get(cluster) => {
                (SchemaSource::Saved, crds)
            }
            Store::Folder(crds) => (SchemaSource::Folder, crds),
            Store::Saved(_) | Store::BuiltIn => (SchemaSource::BuiltIn, built_in()),
        };
        ClusterSchemas { source, crds }
    }
}

impl ClusterSchemas<'_> {
    pub fn source(&self) -> SchemaSource {
        self.source
    }

    /// Among the built-in schemas, a pool's depends on its provider.
    pub fn for_manifest(&self, manifest: &Manifest) -> Lookup {
        if self.source == SchemaSource::BuiltIn
            && manifest.id.is_pool()
            && let Some(crd) = provider::pool_crd(Provider::of_pool(PoolSpec(&manifest.spec())))
        {
            return Lookup::Crd(crd);
        }
        self.get(&manifest.id.kind)
    }

    pub fn get(&self, kind: &GroupKind) -> Lookup {
        match (self.crds.get(kind), self.source) {
            (Some(crd), _) => Lookup::Crd(Arc::clone(crd)),
            (None, SchemaSource::Saved) => Lookup::NotServed,
            (None, SchemaSource::Folder | SchemaSource::BuiltIn) => Lookup::Unavailable,
        }
    }
}

/// The newest release that we know, less the rules that would refuse what works on an older one.
/// A test sees to it that each file loads.
pub fn built_in() -> &'static Crds {
    const FILES: [&[u8]; 4] = [
        include_bytes!("../../../../../schemas/crds/aksnodeclass.yaml"),
        include_bytes!("../../../../../schemas/crds/ec2nodeclass.yaml"),
        include_bytes!("../../../../../schemas/crds/nodeoverlay.yaml"),
        include_bytes!("../../../../../schemas/crds/nodepool.yaml"),
    ];
    static CRDS: LazyLock<Crds> = LazyLock::new(|| {
        let documents = FILES.iter().flat_map(|file| yaml::load("built-in", file));
        let crds = documents.flatten().flat_map(|document| read_crd(&document));
        crds.map(|crd| (crd.kind().clone(), crd)).collect()
    });
    &CRDS
}

fn read_crd(document: &yaml::Node) -> Result<Arc<Crd>, Diagnostic> {
    let crd = Crd::try_from(document.to_json());
    crd.map(Arc::new)
        .map_err(|error| document.error(format!("this CRD is malformed: {error}")))
}
