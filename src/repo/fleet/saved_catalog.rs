//! The files that `catalog pull` keeps: each distinct catalogue, and an index of whose it is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::humanize::digest;
use crate::model::karpenter::Catalog;
use crate::model::snapshot::{FileError, Snapshot};
use crate::repo::yaml::{self, Diagnostic, Located};

/// The name of each cluster's file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogIndex<Name = String> {
    pub clusters: BTreeMap<String, Name>,
}

impl CatalogIndex {
    /// Beside `fleet.yaml`. The dot keeps it out of any policy's folder.
    pub const FOLDER: &str = ".fleetwright/catalog";
    pub const FILE: &str = "clusters.yaml";

    pub fn read(snapshot: &Snapshot) -> Result<Self, Diagnostic> {
        let names = read_index(snapshot)?.into_iter();
        let clusters = names.map(|(cluster, name)| (cluster, name.into_inner()));
        Ok(Self {
            clusters: clusters.collect(),
        })
    }

    /// Clusters that agree share a file.
    pub fn name_for(content: &[u8]) -> String {
        format!("offerings-{}.csv", digest(&content))
    }

    pub fn is_name(name: &str) -> bool {
        let digest = name
            .strip_prefix("offerings-")
            .and_then(|it| it.strip_suffix(".csv"));
        digest.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}

/// By cluster.
pub(super) fn load(snapshot: &Snapshot) -> Result<BTreeMap<String, Catalog>, Diagnostic> {
    let (mut files, mut clusters) = (BTreeMap::<String, Catalog>::new(), BTreeMap::new());
    for (cluster, name) in read_index(snapshot)? {
        let catalog = match files.get(name.as_str()) {
            Some(catalog) => catalog.clone(),
            None => read_file(snapshot, &name).map_err(|cause| with_help(name.error(cause)))?,
        };
        files.insert(name.into_inner(), catalog.clone());
        clusters.insert(cluster, catalog);
    }
    Ok(clusters)
}

fn read_index(snapshot: &Snapshot) -> Result<BTreeMap<String, Located<String>>, Diagnostic> {
    let path = snapshot
        .base()
        .join(CatalogIndex::FOLDER)?
        .join(CatalogIndex::FILE)?;
    let documents = match snapshot.read(&path) {
        // A folder that an earlier release pinned has only the files that it asked for.
        Err(FileError::NotFound(_) | FileError::NotSaved(_)) => return Ok(BTreeMap::new()),
        bytes => yaml::load(path.as_str(), &bytes?).map_err(with_help)?,
    };
    let index = documents.first().map(yaml::from_node::<CatalogIndex<_>>);
    Ok(index
        .transpose()
        .map_err(with_help)?
        .map(|it| it.clusters)
        .unwrap_or_default())
}

/// A file that is cut short is still a catalogue, of fewer types. Its digest gives it away.
fn read_file(snapshot: &Snapshot, name: &str) -> Result<Catalog, String> {
    let path = snapshot
        .base()
        .join(CatalogIndex::FOLDER)
        .and_then(|it| it.join(name));
    let bytes = path
        .and_then(|it| snapshot.read(&it))
        .map_err(|error| error.to_string())?;
    let catalog =
        Catalog::of_saved(&bytes).map_err(|error| format!("cannot read `{name}`: {error}"))?;
    match catalog
        .to_saved()
        .is_ok_and(|content| CatalogIndex::name_for(&content) == name)
    {
        true => Ok(catalog),
        false => Err(format!("`{name}` does not match the digest in its name")),
    }
}

fn with_help(fault: Diagnostic) -> Diagnostic {
    let folder = CatalogIndex::FOLDER;
    fault.with_help(format!(
        "restore it from Git, or delete `{folder}` and run `fleetwright catalog pull`"
    ))
}
