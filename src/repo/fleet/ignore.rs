//! `drift.ignore`: the fields that belong to another writer.

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::{KindName, NamePattern};
use super::{Cluster, MARK_PREFIX, Selector};
use crate::model::karpenter::{FieldPath, ObjectId, Step};

/// Karpenter's lists, besides those whose names end in `SelectorTerms`.
const LISTS: [&str; 13] = [
    "allowedUnsafeSysctls",
    "blockDeviceMappings",
    "budgets",
    "clusterDNS",
    "disks",
    "kubeDNSOverrides",
    "networkInterfaces",
    "networkTags",
    "reasons",
    "requirements",
    "startupTaints",
    "taints",
    "vnetDNSOverrides",
];

/// Maps of plain values, whose keys often have dots.
const FLAT_MAPS: [&str; 5] = ["annotations", "capacity", "labels", "limits", "tags"];

/// A field that belongs to another writer.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    /// The kind of the objects. By default, every kind.
    kind: Option<KindName>,
    /// Their name, or a glob such as `batch-*`. By default, every name.
    name: Option<NamePattern>,
    /// The clusters in which to ignore it. By default, all.
    #[serde(default)]
    clusters: Selector,
    /// A field under `spec`, `metadata.labels` or `metadata.annotations`, and not inside a list: `spec.limits`, or `spec.tags["a.b/c"]`.
    path: IgnoredPath,
}

impl Ignore {
    pub(super) fn covers(&self, cluster: &Cluster, id: &ObjectId) -> bool {
        self.kind.iter().all(|kind| kind.matches(id))
            && self.name.iter().all(|name| name.matches(id))
            && self.clusters.matches(cluster)
    }

    pub(super) fn path(&self) -> &FieldPath {
        &self.path.0
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
struct IgnoredPath(FieldPath);

#[derive(Debug, thiserror::Error)]
enum PathError {
    #[error("{0}")]
    Malformed(String),
    #[error(
        "only a field under `spec`, `metadata.labels` or `metadata.annotations` can be ignored"
    )]
    Outside,
    #[error("Fleetwright's own marks cannot be ignored")]
    Mark,
    #[error("a field inside a list cannot be ignored: ignore the whole of `{0}`")]
    InsideList(FieldPath),
    #[error("a key with dots needs brackets: write `{0}`")]
    DottedKey(FieldPath),
}

impl TryFrom<String> for IgnoredPath {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        let path = text.parse::<FieldPath>();
        let path = path.map_err(|error| PathError::Malformed(error.to_string()))?;
        let mut keys = Vec::new();
        for step in path.steps() {
            match step {
                Step::Key(key) if !keys.last().copied().is_some_and(is_list) => {
                    keys.push(key.as_str())
                }
                _ => return Err(PathError::InsideList(FieldPath::of(&keys))),
            }
        }
        if let Some(map) = keys.iter().position(|key| FLAT_MAPS.contains(key))
            && let (map, key @ [_, _, ..]) = keys.split_at(map + 1)
        {
            return Err(PathError::DottedKey(FieldPath::of(map).key(key.join("."))));
        }
        match keys[..] {
            ["metadata", _, key] if key.starts_with(MARK_PREFIX) => Err(PathError::Mark),
            ["spec", _, ..] | ["metadata", "labels" | "annotations", _] => Ok(Self(path)),
            _ => Err(PathError::Outside),
        }
    }
}

fn is_list(key: &str) -> bool {
    LISTS.contains(&key) || key.ends_with("SelectorTerms")
}
