//! The files that `schemas pull` keeps: a copy of each distinct CRD, and a record of who serves it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Crds, read_crd};
use crate::model::karpenter::Crd;
use crate::model::snapshot::{FileError, RepoPath, Snapshot};
use crate::repo::yaml::{self, Diagnostic, Located, Node};

/// Beside `fleet.yaml`. The dot keeps it out of any policy's folder.
pub const SAVED_FOLDER: &str = ".fleetwright/schemas";

const HEADER: &str = "# Written by `fleetwright schemas pull`. Do not edit.\n";
const DIGEST_DIGITS: usize = 12;
const PULL_AGAIN: &str = "restore it from Git, or run `fleetwright schemas pull`";

/// The names of each cluster's copies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Record {
    pub clusters: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordFile {
    clusters: BTreeMap<String, Vec<Located<String>>>,
}

/// One CRD as a file.
pub struct SavedCopy {
    pub name: String,
    pub text: String,
}

impl Record {
    pub const FILE: &str = "clusters.yaml";

    /// Reads the record alone, so that a pull can fix the copies.
    pub fn read(snapshot: &Snapshot) -> Result<Option<Self>, Diagnostic> {
        let names = |(cluster, names): (String, Vec<Located<String>>)| {
            (
                cluster,
                names.into_iter().map(Located::into_inner).collect(),
            )
        };
        Ok(read_record(snapshot)?.map(|file| Self {
            clusters: file.clusters.into_iter().map(names).collect(),
        }))
    }

    pub fn to_text(&self) -> Result<String, Diagnostic> {
        to_text(self)
    }

    pub fn uses(&self, name: &str) -> bool {
        self.clusters.values().any(|names| names.contains(name))
    }
}

impl SavedCopy {
    pub fn of(crd: &Crd) -> Result<Self, Diagnostic> {
        // The server allows only letters, digits and dashes in a kind, but this becomes a path.
        let name = name_for(&crd.kind().kind, crd.document());
        if !Self::is_name(&name) {
            return Err(Diagnostic::new(format!(
                "the kind {:?} cannot name a file",
                crd.kind().kind
            )));
        }
        let text = to_text(crd.document())?;
        read_copy(&name, &name, text.as_bytes())?;
        Ok(Self { name, text })
    }

    /// Whether a file of this name is one of ours.
    pub fn is_name(name: &str) -> bool {
        let parts = name
            .strip_suffix(".yaml")
            .and_then(|stem| stem.rsplit_once('-'));
        parts.is_some_and(|(kind, digest)| {
            (matches!(kind, "nodepool" | "nodeoverlay") || kind.ends_with("nodeclass"))
                && kind
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
                && digest.len() == DIGEST_DIGITS
                && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }
}

/// The digest is of the content and not its spelling, so a formatter does no harm.
fn name_for(kind: &str, document: &Value) -> String {
    let digest = Sha256::digest(document.to_string());
    let digest = hex::encode(&digest[..DIGEST_DIGITS / 2]);
    format!("{}-{digest}.yaml", kind.to_ascii_lowercase())
}

fn to_text(content: &impl Serialize) -> Result<String, Diagnostic> {
    let text = yaml::to_string(content);
    text.map(|text| format!("{HEADER}{text}"))
        .map_err(|error| Diagnostic::new(format!("cannot write YAML: {error}")))
}

/// Each recorded cluster's CRDs. Clusters that share a copy share the value.
pub fn load(snapshot: &Snapshot) -> Result<Option<BTreeMap<String, Crds>>, Diagnostic> {
    let Some(record) = read_record(snapshot)? else {
        return Ok(None);
    };
    let mut copies = BTreeMap::<&str, Arc<Crd>>::new();
    let mut clusters = BTreeMap::new();
    for (cluster, names) in &record.clusters {
        let mut crds = Crds::new();
        for name in names {
            let crd = match copies.get(name.as_str()) {
                Some(crd) => Arc::clone(crd),
                None => load_copy(snapshot, name)?,
            };
            copies.insert(name, Arc::clone(&crd));
            if let Some(first) = crds.insert(crd.kind().clone(), crd) {
                let message = format!("`{cluster}` has a second schema for {}", first.kind());
                return Err(name.error(message).with_help(PULL_AGAIN));
            }
        }
        clusters.insert(cluster.clone(), crds);
    }
    Ok(Some(clusters))
}

fn path_of(snapshot: &Snapshot, name: &str) -> Result<RepoPath, FileError> {
    snapshot.base().join(SAVED_FOLDER)?.join(name)
}

fn read_record(snapshot: &Snapshot) -> Result<Option<RecordFile>, Diagnostic> {
    let path = path_of(snapshot, Record::FILE)?;
    let bytes = match snapshot.read(&path) {
        Err(FileError::NotFound(_)) => return Ok(None),
        other => other?,
    };
    let record = parse_record(path.as_str(), &bytes).map_err(|error| {
        error.with_help("restore it from Git, or delete it and run `fleetwright schemas pull`")
    });
    record.map(Some)
}

fn parse_record(file: &str, bytes: &[u8]) -> Result<RecordFile, Diagnostic> {
    let record: RecordFile = yaml::from_node(&only_document(file, bytes)?)?;
    let mut names = record.clusters.values().flatten();
    match names.find(|name| !SavedCopy::is_name(name)) {
        Some(name) => Err(name.error(format!("`{}` is not the name of a saved schema", **name))),
        None => Ok(record),
    }
}

fn load_copy(snapshot: &Snapshot, name: &Located<String>) -> Result<Arc<Crd>, Diagnostic> {
    let load = || {
        let path = path_of(snapshot, name)?;
        read_copy(name, path.as_str(), &snapshot.read(&path)?)
    };
    load().map_err(|error| error.or_at(name.location()).with_help(PULL_AGAIN))
}

/// A copy that is cut short can still be a CRD, with fewer rules. Its digest gives it away.
fn read_copy(name: &str, file: &str, bytes: &[u8]) -> Result<Arc<Crd>, Diagnostic> {
    let document = only_document(file, bytes)?;
    let crd = read_crd(&document)?;
    if name_for(&crd.kind().kind, &document.to_json()) != name {
        return Err(document.error("this saved schema does not match the digest in its name"));
    }
    Ok(crd)
}

fn only_document(file: &str, bytes: &[u8]) -> Result<Node, Diagnostic> {
    match yaml::load(file, bytes)?.as_slice() {
        [document] => Ok(document.clone()),
        [] => Err(Diagnostic::new(format!("`{file}` is empty"))),
        [_, second, ..] => Err(second.error("expected only one document")),
    }
}
