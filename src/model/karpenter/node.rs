//! NodeClaims and Nodes, less the fields that we never use: a fleet has a great many of them.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use internment::ArcIntern;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::condition::{self, Statement, only_ready};
use super::hash::Stamp;
use super::shared::{Entries, Scalar};
use super::{
    CompactTime, ConditionStatus, Conditions, DO_NOT_DISRUPT, GroupKind, NodeLabels, ObjectId,
    POOL_LABEL, Pairs, Quantity, Text, is_cast_ai_key, label,
};

/// The `metadata` of a claim or node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeMetadata {
    pub name: Box<str>,
    pub creation_timestamp: CompactTime,
    pub deletion_timestamp: CompactTime,
    pub labels: NodeLabels,
    pub annotations: Pairs,
}

/// A claim or node as it is read, with its `resourceVersion`. A new version alone is no change.
#[derive(Deserialize)]
pub struct Served<'a, Spec: Default, Status: Default> {
    #[serde(borrow)]
    metadata: ServedMetadata<'a>,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

pub type ServedClaim<'a> = Served<'a, ClaimSpec, ClaimStatus>;
pub type ServedNode<'a> = Served<'a, IgnoredAny, NodeStatus<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServedMetadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    creation_timestamp: CompactTime,
    deletion_timestamp: CompactTime,
    #[serde(borrow)]
    labels: Entries<'a>,
    #[serde(borrow)]
    annotations: Entries<'a>,
}

impl<Spec: Default, Status: Default> Served<'_, Spec, Status> {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// Covers all that a [`Node`] is made from.
impl Hash for ServedNode<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            metadata:
                ServedMetadata {
                    name,
                    resource_version: _,
                    creation_timestamp: created,
                    deletion_timestamp: deleted,
                    labels,
                    annotations,
                },
            spec: IgnoredAny,
            status,
        } = self;
        (name, created, deleted, labels, annotations, status).hash(state);
    }
}

impl From<ServedMetadata<'_>> for NodeMetadata {
    fn from(served: ServedMetadata<'_>) -> Self {
        Self {
            name: served.name.into(),
            creation_timestamp: served.creation_timestamp,
            deletion_timestamp: served.deletion_timestamp,
            labels: served.labels.into(),
            annotations: served.annotations.into(),
        }
    }
}

/// Karpenter's request for one machine.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "ServedClaim<'de>")]
pub struct Claim {
    pub metadata: NodeMetadata,
    /// Without its requests, so that the claims of a pool can share it.
    pub spec: ArcIntern<ClaimSpec>,
    /// Of the pods that it was made for.
    pub requests: Pairs,
    pub status: ClaimStatus,
}

impl From<ServedClaim<'_>> for Claim {
    fn from(mut served: ServedClaim<'_>) -> Self {
        Self {
            metadata: served.metadata.into(),
            requests: std::mem::take(&mut served.spec.resources.requests),
            spec: served.spec.into(),
            status: served.status,
        }
    }
}

/// A claim's `spec`.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    /// `None` on v1beta1, whose references have no group.
    #[serde(deserialize_with = "complete_reference")]
    pub node_class_ref: Option<ObjectId>,
    /// As its pool had it when the claim was made.
    pub termination_grace_period: Option<String>,
    pub expire_after: Option<String>,
    resources: ClaimResources,
    /// How many instance types Karpenter left the provider to choose from, if it listed them.
    #[serde(rename = "requirements", deserialize_with = "count_instance_types")]
    pub types_allowed: Option<u32>,
}

/// A claim's `spec.resources`.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct ClaimResources {
    requests: Pairs,
}

/// A claim's `status`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub node_name: Option<Box<str>>,
    #[serde(rename = "imageID")]
    pub image_id: Option<Text>,
    pub capacity: Pairs,
    pub conditions: Conditions,
}

impl Claim {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn pool(&self) -> Option<&str> {
        self.metadata.labels.get(POOL_LABEL)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.get().is_some()
    }

    pub fn is_launched(&self) -> bool {
        self.status.conditions.is_true("Launched")
    }

    /// Its node's name, which people know it by, or else its own.
    pub fn display_name(&self) -> &str {
        self.status.node_name.as_deref().unwrap_or(self.name())
    }

    /// Launched and not on its way out. Karpenter looks for drift only in these.
    pub fn is_running(&self) -> bool {
        self.is_launched() && !self.is_deleting()
    }

    /// The hash that its pool had when the claim was made.
    pub fn pool_hash(&self) -> Option<Stamp<'_>> {
        Stamp::of(&GroupKind::pool(), &self.metadata.annotations)
    }

    pub fn class_hash(&self, kind: &GroupKind) -> Option<Stamp<'_>> {
        Stamp::of(kind, &self.metadata.annotations)
    }

    /// Why Karpenter has marked it for replacement, if it has.
    pub fn drift_reason(&self) -> Option<&str> {
        let drifted = self
            .status
            .conditions
            .get("Drifted")
            .filter(|_| self.is_drifted())?;
        Some(&drifted.reason)
    }

    /// What it counts for against a limit on that resource.
    pub fn capacity(&self, resource: &str) -> Quantity {
        if resource == "nodes" {
            return Quantity::units(1);
        }
        let capacity = self.status.capacity.get(resource);
        capacity.and_then(Quantity::parse).unwrap_or_default()
    }

    /// Whether Karpenter has marked it for replacement.
    pub fn is_drifted(&self) -> bool {
        self.status.conditions.is_true("Drifted")
    }
}

/// A machine that has joined the cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "ServedNode<'de>")]
pub struct Node {
    /// Without the annotations that we never read, which are most of them.
    pub metadata: NodeMetadata,
    readiness_changed: CompactTime,
    info: ArcIntern<NodeInfo>,
}

impl From<ServedNode<'_>> for Node {
    fn from(
        Served {
            mut metadata,
            status,
            ..
        }: ServedNode<'_>,
    ) -> Self {
        let is_read = |key: &str, _: &str| key == DO_NOT_DISRUPT || is_cast_ai_key(key);
        metadata.annotations = metadata.annotations.extract(is_read);
        let is_own_name =
            |key: &str, value: &str| key == label::HOSTNAME && *value == *metadata.name;
        let (ready, readiness_changed) = status.ready.map(condition::Served::split).unzip();
        let info = NodeInfo {
            ready,
            hostname_equals_name: !metadata.labels.extract(is_own_name).is_empty(),
            ..status.node_info
        };
        Self {
            metadata: metadata.into(),
            readiness_changed: readiness_changed.unwrap_or_default(),
            info: info.into(),
        }
    }
}

/// A node's `status`.
#[derive(Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus<'a> {
    #[serde(borrow, rename = "conditions", deserialize_with = "only_ready")]
    ready: Option<condition::Served<Scalar<'a>>>,
    node_info: NodeInfo,
}

/// What a kubelet says of itself. Most nodes say the same, and share one copy.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
    os_image: String,
    #[serde(skip)]
    ready: Option<Statement>,
    /// If true, `metadata` omits the `kubernetes.io/hostname` label, so that nodes can share their labels.
    #[serde(skip)]
    hostname_equals_name: bool,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn pool(&self) -> Option<&str> {
        self.metadata.labels.get(POOL_LABEL)
    }

    /// Under any spelling of its key.
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            label::HOSTNAME if self.info.hostname_equals_name => Some(self.name()),
            _ => label::value(&self.metadata.labels, key),
        }
    }

    pub fn all_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let hostname = (label::HOSTNAME, self.name());
        (self.metadata.labels.iter()).chain(self.info.hostname_equals_name.then_some(hostname))
    }

    pub fn kubelet_version(&self) -> Option<&str> {
        Some(self.info.kubelet_version.as_str()).filter(|it| !it.is_empty())
    }

    pub fn os_image(&self) -> Option<&str> {
        Some(self.info.os_image.as_str()).filter(|it| !it.is_empty())
    }

    /// The only condition that we read.
    pub fn ready(&self) -> Option<&Statement> {
        self.info.ready.as_ref()
    }

    pub fn is_ready(&self) -> bool {
        self.ready()
            .is_some_and(|it| it.status == ConditionStatus::True)
    }

    /// When it last became Ready, or stopped being so.
    pub fn readiness_changed(&self) -> Option<Timestamp> {
        self.readiness_changed.get()
    }
}

fn complete_reference<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<ObjectId>, D::Error> {
    Ok(ObjectId::deserialize(Value::deserialize(deserializer)?).ok())
}

fn count_instance_types<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<u32>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Entry<'a> {
        #[serde(borrow)]
        key: Cow<'a, str>,
        #[serde(borrow)]
        operator: Cow<'a, str>,
        values: Option<Vec<IgnoredAny>>,
    }
    let entries = Option::<Vec<Entry<'de>>>::deserialize(deserializer)?.unwrap_or_default();
    let lists = (entries.into_iter())
        .filter(|entry| entry.key == label::INSTANCE_TYPE && entry.operator == "In");
    Ok(lists
        .filter_map(|entry| entry.values?.len().try_into().ok())
        .min())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_share_a_spec_whatever_they_request() {
        let [a, b] = ["1", "2"].map(|cpu| {
            let spec = json!({"expireAfter": "720h", "resources": {"requests": {"cpu": cpu}}});
            Claim::deserialize(json!({"metadata": {"name": cpu}, "spec": spec})).unwrap()
        });
        assert!(std::ptr::eq(&*a.spec, &*b.spec));
        assert_eq!(a.spec.expire_after.as_deref(), Some("720h"));
        assert_eq!(
            [&a, &b].map(|it| it.requests.get("cpu")),
            ["1", "2"].map(Some)
        );
    }

    #[test]
    fn nodes_share_their_readiness_whenever_it_began() {
        let times = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"];
        let [a, b] = times.map(|time| {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": time});
            Node::deserialize(json!({"metadata": {}, "status": {"conditions": [ready]}})).unwrap()
        });
        assert!(a.is_ready() && std::ptr::eq(&*a.info, &*b.info));
        let changed = [a, b].map(|it| it.readiness_changed());
        assert_eq!(changed, times.map(|it| it.parse().ok()));
    }

    #[test]
    fn a_node_has_its_hostname_label_only_as_the_server_gave_it() {
        for hostname in [Some("a"), Some("other"), None] {
            let labels = Value::from_iter(hostname.map(|it| (label::HOSTNAME, it)));
            let node = json!({"metadata": {"name": "a", "labels": labels}});
            let node = Node::deserialize(node).unwrap();
            assert_eq!(node.label(label::HOSTNAME), hostname);
            assert!(
                node.all_labels()
                    .eq(hostname.map(|it| (label::HOSTNAME, it)))
            );
        }
    }
}
