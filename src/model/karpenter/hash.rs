//! The hash of a pool's template that Karpenter stamps on the pool and on each of its claims. A
//! claim whose hash is not its pool's is replaced.
//!
//! Karpenter hashes its Go structs with 64-bit FNV-1, so their type and field names are part of it.

use serde::Deserialize;
use serde_json::Value;

use super::{GroupKind, PoolSpec, StringMap, parse_duration};

/// The recipe that this module follows, which every 1.x release uses.
pub const KNOWN_VERSION: &str = "v3";

/// A hash that Karpenter has put on an object or a claim. Only equal versions are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    pub hash: &'a str,
    pub version: &'a str,
}

impl<'a> Stamp<'a> {
    /// The hash of a pool or class of this kind, in annotations.
    pub(super) fn of(kind: &GroupKind, annotations: &'a impl super::Lookup) -> Option<Self> {
        let key = format!("{}/{}-hash", kind.group, kind.kind.to_lowercase());
        Some(Self {
            hash: annotations.lookup(&key)?,
            version: annotations.lookup(&format!("{key}-version"))?,
        })
    }
}

// A field that we do not know may count too, so then we give no hash at all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    #[serde(default)]
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    labels: Option<StringMap>,
    annotations: Option<StringMap>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    taints: Option<Vec<Taint>>,
    startup_taints: Option<Vec<Taint>>,
    node_class_ref: Reference,
    termination_grace_period: Option<String>,
    expire_after: Option<String>,
    #[serde(rename = "requirements")]
    _not_hashed: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    kind: String,
    name: String,
    group: String,
}

/// Of a spec that has its defaults. `None` where it holds something whose hash we cannot tell.
pub fn pool_hash(pool: PoolSpec<'_>) -> Option<String> {
    let template: &Value = &pool.0["template"];
    let Template { metadata, spec } = Template::deserialize(template).ok()?;
    let labels = metadata.labels.as_ref().map(map);
    let annotations = metadata.annotations.as_ref().map(map);
    let metadata = (labels.or(annotations)).map(|_| {
        record(
            "ObjectMeta",
            [("Labels", labels), ("Annotations", annotations)],
        )
    });
    let root = record(
        "NodeClaimTemplate",
        [("ObjectMeta", metadata), ("Spec", Some(spec.hash()?))],
    );
    Some(root.to_string())
}

impl Spec {
    fn hash(&self) -> Option<u64> {
        let nanos = |text| u64::try_from(parse_duration(text)?.as_nanos()).ok();
        let grace = match self.termination_grace_period.as_deref() {
            Some(text) => {
                let nonzero = Some(nanos(text)?).filter(|nanos| *nanos != 0);
                Some(record("Duration", [("Duration", nonzero.map(integer))]))
            }
            None => None,
        };
        let expiry = match self.expire_after.as_deref() {
            Some("Never") | None => None,
            Some(text) => Some(record(
                "NillableDuration",
                [("Duration", Some(integer(nanos(text)?)))],
            )),
        };
        let Reference { kind, name, group } = &self.node_class_ref;
        let class = [
            ("Kind", word(kind)),
            ("Name", word(name)),
            ("Group", word(group)),
        ];
        let fields = [
            ("Taints", self.taints.as_deref().map(taints)),
            ("StartupTaints", self.startup_taints.as_deref().map(taints)),
            ("NodeClassRef", Some(record("NodeClassReference", class))),
            ("TerminationGracePeriod", grace),
            ("ExpireAfter", expiry),
        ];
        Some(record("NodeClaimTemplateSpec", fields))
    }
}

/// Order never matters, and identical items cancel in pairs.
fn taints(list: &[Taint]) -> u64 {
    list.iter().fold(0, |all, Taint { key, value, effect }| {
        all ^ record(
            "Taint",
            [
                ("Key", word(key)),
                ("Value", word(value)),
                ("Effect", word(effect)),
            ],
        )
    })
}

fn map(entries: &StringMap) -> u64 {
    integer(
        entries
            .iter()
            .fold(0, |all, (key, value)| all ^ pair(text(key), text(value))),
    )
}

/// Fields that are not set are skipped.
fn record<const N: usize>(name: &str, fields: [(&str, Option<u64>); N]) -> u64 {
    fields
        .into_iter()
        .fold(text(name), |hash, (field, value)| match value {
            Some(value) => integer(hash ^ pair(text(field), value)),
            None => hash,
        })
}

/// A string field, which counts as unset when empty.
fn word(value: &str) -> Option<u64> {
    (!value.is_empty()).then(|| text(value))
}

fn text(value: &str) -> u64 {
    fnv1(value.bytes())
}

fn integer(value: u64) -> u64 {
    fnv1(value.to_le_bytes())
}

fn pair(first: u64, second: u64) -> u64 {
    fnv1(first.to_le_bytes().into_iter().chain(second.to_le_bytes()))
}

fn fnv1(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}
