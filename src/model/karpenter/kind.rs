//! The kinds that we deliver, and how one object is named.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const CORE_GROUP: &str = "karpenter.sh";

/// Whether this is one of the versions that Karpenter 1.0 converts with loss, and 1.1 removes.
pub fn is_old_version(api_version: &str) -> bool {
    matches!(
        api_version,
        "karpenter.sh/v1beta1" | "karpenter.k8s.aws/v1beta1"
    )
}

/// The part that a kind plays. Roles sort in the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// A provider's NodeClass.
    Class,
    /// A NodeOverlay.
    Overlay,
    /// A NodePool.
    Pool,
}

/// A kind, whatever its version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "KindNames")]
pub struct GroupKind(ArcIntern<KindNames>);

/// A kind, whatever its version.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "GroupKind")]
pub struct KindNames {
    pub group: String,
    pub kind: String,
}

impl Deref for GroupKind {
    type Target = KindNames;

    fn deref(&self) -> &KindNames {
        &self.0
    }
}

impl GroupKind {
    pub fn new(group: impl Into<String>, kind: impl Into<String>) -> Self {
        Self(ArcIntern::new(KindNames {
            group: group.into(),
            kind: kind.into(),
        }))
    }

    /// From a manifest's `apiVersion` and `kind`.
    pub fn of_manifest(api_version: &str, kind: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        match (group, kind) {
            (CORE_GROUP, "NodePool") => Self::pool(),
            _ => Self::new(group, kind),
        }
    }

    pub fn pool() -> Self {
        static POOL: LazyLock<GroupKind> = LazyLock::new(|| GroupKind::new(CORE_GROUP, "NodePool"));
        POOL.clone()
    }

    pub fn claim() -> Self {
        Self::new(CORE_GROUP, "NodeClaim")
    }

    /// `None` for a kind that we never write. Other projects have a `NodePool` too, so the group
    /// counts. Providers choose their own groups, but all end their class's name alike.
    pub fn role(&self) -> Option<Role> {
        match (self.group.as_str(), self.kind.as_str()) {
            (CORE_GROUP, "NodePool") => Some(Role::Pool),
            (CORE_GROUP, "NodeOverlay") => Some(Role::Overlay),
            (group, kind) if !group.is_empty() && kind.ends_with("NodeClass") => Some(Role::Class),
            _ => None,
        }
    }

    /// The object of this kind with that name.
    pub fn named(&self, name: impl Into<String>) -> ObjectId {
        ObjectId {
            kind: self.clone(),
            name: name.into(),
        }
    }
}

impl Ord for GroupKind {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        (self.role(), &self.kind, &self.group).cmp(&(other.role(), &other.kind, &other.group))
    }
}

impl PartialOrd for GroupKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)
    }
}

/// An object's identity within a cluster: never its file or version. Classes sort before pools.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct ObjectId {
    /// Flattened, so that this also reads a `nodeClassRef`.
    #[serde(flatten)]
    pub kind: GroupKind,
    pub name: String,
}

impl ObjectId {
    pub fn role(&self) -> Option<Role> {
        self.kind.role()
    }

    /// Whether a person could mean it by `web`, `NodePool/web` or `nodepools/web`.
    pub fn is_called(&self, text: &str) -> bool {
        let Some((kind, name)) = text.split_once('/') else {
            return text == self.name;
        };
        let ending = kind.to_lowercase();
        let ending = ending.strip_prefix(&self.kind.kind.to_lowercase());
        name == self.name && matches!(ending, Some("" | "s" | "es"))
    }

    /// A mistyped name must not read as "nothing to report".
    pub fn check_called(
        names: &[String],
        objects: impl Iterator<Item = Self>,
    ) -> Result<(), String> {
        let objects = Vec::from_iter(objects);
        let unknown = names
            .iter()
            .find(|name| !objects.iter().any(|id| id.is_called(name)));
        unknown.map_or(Ok(()), |name| {
            Err(format!("none of these clusters has an object `{name}`"))
        })
    }

    /// Whether a person's list has it. An empty one stands for all.
    pub fn is_among(&self, chosen: &[String]) -> bool {
        chosen.is_empty() || chosen.iter().any(|text| self.is_called(text))
    }

    pub fn is_pool(&self) -> bool {
        self.role() == Some(Role::Pool)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_providers_class_is_a_class() {
        for (api_version, kind) in [
            ("karpenter.k8s.aws/v1", "EC2NodeClass"),
            ("karpenter.azure.com/v1beta1", "AKSNodeClass"),
            ("eks.amazonaws.com/v1", "NodeClass"),
            ("karpenter.k8s.gcp/v1alpha1", "GCENodeClass"),
            ("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass"),
        ] {
            let role = GroupKind::of_manifest(api_version, kind).role();
            assert_eq!(role, Some(Role::Class), "{kind}");
        }
    }

    #[test]
    fn claims_and_other_projects_pools_are_not_delivered() {
        assert_eq!(GroupKind::claim().role(), None);
        let foreign = GroupKind::of_manifest("hypershift.openshift.io/v1beta1", "NodePool");
        assert_eq!(foreign.role(), None);
    }

    #[test]
    fn classes_sort_before_pools_whatever_their_names() {
        let class = GroupKind::new("karpenter.oci.example", "OciNodeClass").named("z");
        assert!(class < GroupKind::pool().named("a"));
    }
}
