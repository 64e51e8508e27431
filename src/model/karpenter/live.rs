//! A pool, class or overlay as a cluster holds it, less the fields that we never use.

use std::collections::BTreeMap;

use internment::ArcIntern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hash::Stamp;
use super::{
    Claim, Condition, ConditionStatus, Conditions, GroupKind, ObjectId, Quantity, Requirement,
    StringMap, label,
};

/// A live NodePool, NodeClass or NodeOverlay.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveObject {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    /// Null where the object has none, as a KWOK class need not.
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub status: Status,
}

/// An object's `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub managed_fields: Vec<ManagedFields>,
    pub owner_references: Vec<Owner>,
}

/// An object with which Kubernetes deletes this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    kind: String,
    name: String,
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// The fields that one client last set, and when.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    pub manager: String,
    pub time: Option<Timestamp>,
    pub subresource: Option<String>,
    /// Large, and the same in most clusters.
    pub fields_v1: ArcIntern<Value>,
}

/// An object's `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Conditions,
    /// For a pool, the capacity that Karpenter counts against its limits.
    pub resources: BTreeMap<String, Value>,
    /// For an EC2NodeClass, the subnets that its terms match.
    pub subnets: Vec<Subnet>,
    /// For a class, the images that new nodes boot from.
    #[serde(alias = "amis")]
    pub images: Vec<Image>,
}

/// An image that a class has resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    #[serde(alias = "sourceImage")]
    pub id: String,
    pub name: Option<String>,
    pub deprecated: bool,
    /// What an instance type needs to boot it. The same in most clusters.
    requirements: ArcIntern<Value>,
}

impl Image {
    /// Whether its requirements allow the architecture.
    pub fn runs_on(&self, arch: &str) -> bool {
        let entries = self.requirements.as_array().into_iter().flatten();
        entries
            .filter_map(|entry| Requirement::deserialize(entry).ok())
            .all(|entry| entry.key != label::ARCH || entry.allows(Some(arch)))
    }
}

impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{} ({name})", self.id),
            None => f.write_str(&self.id),
        }
    }
}

/// A subnet that a class has resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    #[serde(rename = "zoneID")]
    pub zone_id: String,
}

impl LiveObject {
    /// Drops who wrote its status. Entries for `scale` stay: they say who set `spec.replicas`.
    pub fn trim(&mut self) {
        let entries = &mut self.metadata.managed_fields;
        entries.retain(|entry| entry.subresource.as_deref() != Some("status"));
        entries.shrink_to_fit();
    }

    pub fn id(&self) -> ObjectId {
        GroupKind::of_manifest(&self.api_version, &self.kind).named(&self.metadata.name)
    }

    pub fn hash_stamp(&self) -> Option<Stamp<'_>> {
        Stamp::of(&self.id().kind, &self.metadata.annotations)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// When someone last wrote its spec, as far as the server recorded it.
    pub fn spec_written(&self) -> Option<Timestamp> {
        let entries = self.metadata.managed_fields.iter();
        let writers = entries.filter(|entry| entry.fields_v1.get("f:spec").is_some());
        let latest = writers.filter_map(|entry| entry.time).max();
        latest.or(self.metadata.creation_timestamp)
    }

    /// When its spec last changed, if it ever has.
    pub fn spec_edited(&self) -> Option<Timestamp> {
        self.spec_written().filter(|_| self.metadata.generation > 1)
    }

    /// How much of a resource this pool uses. Karpenter's own count freezes while any claim in the
    /// cluster is unlaunched, so the claims are counted too, and the higher figure wins.
    pub fn used(&self, resource: &str, claims: &[&Claim]) -> Quantity {
        let running = claims.iter().filter(|claim| claim.is_running());
        let counted: Quantity = running.map(|claim| claim.capacity(resource)).sum();
        let reported = self.status.resources.get(resource);
        counted.max(reported.and_then(Quantity::from_json).unwrap_or_default())
    }

    /// Of its present spec.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready")
            .is_some_and(|it| it.status == ConditionStatus::True)
    }

    /// The condition, if it speaks of the present spec.
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        let conditions = &self.status.conditions;
        conditions.current(name, self.metadata.generation)
    }
}
