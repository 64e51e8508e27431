//! Where each kind of object is served.

use anyhow::{Context, Result};
use serde_json::Value;

/// A kind of object, and for a namespaced one perhaps its namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub(crate) api_version: &'a str,
    pub(crate) name: &'a str,
    namespace: Option<&'a str>,
}

#[expect(missing_docs, reason = "each constant is named after its kind")]
impl Kind<'static> {
    pub const NODE_POOL: Self = Self::new("karpenter.sh/v1", "NodePool");
    pub const NODE_CLAIM: Self = Self::new("karpenter.sh/v1", "NodeClaim");
    pub const NODE_OVERLAY: Self = Self::new("karpenter.sh/v1alpha1", "NodeOverlay");
    pub const EC2_NODE_CLASS: Self = Self::new("karpenter.k8s.aws/v1", "EC2NodeClass");
    pub const AKS_NODE_CLASS: Self = Self::new("karpenter.azure.com/v1beta1", "AKSNodeClass");
    pub const KWOK_NODE_CLASS: Self = Self::new("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass");
    pub const NODE: Self = Self::new("v1", "Node");
    pub const POD: Self = Self::new("v1", "Pod");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment");
    pub const LEASE: Self = Self::new("coordination.k8s.io/v1", "Lease");
    pub const EVENT: Self = Self::new("v1", "Event");
    pub const CRD: Self = Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
}

impl<'a> Kind<'a> {
    /// Any kind whose plural follows the rules of English.
    pub const fn new(api_version: &'a str, name: &'a str) -> Self {
        Self {
            api_version,
            name,
            namespace: None,
        }
    }

    /// The kind and namespace that an object states.
    pub fn of(object: &'a Value) -> Result<Self> {
        let field = |key| {
            object[key]
                .as_str()
                .with_context(|| format!("no {key} in {object}"))
        };
        Ok(Self {
            namespace: object["metadata"]["namespace"].as_str(),
            ..Self::new(field("apiVersion")?, field("kind")?)
        })
    }

    /// The same kind, within one namespace.
    pub const fn within(self, namespace: &'a str) -> Self {
        Self {
            namespace: Some(namespace),
            ..self
        }
    }

    /// The URL path of the collection.
    pub fn path(self) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let scope = self
            .namespace
            .map(|name| format!("namespaces/{name}/"))
            .unwrap_or_default();
        format!("/{root}/{}/{scope}{}", self.api_version, self.plural())
    }

    /// The URL path of one object.
    pub fn path_of(self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    fn plural(self) -> String {
        let singular = self.name.to_lowercase();
        match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if singular.ends_with('s') => format!("{singular}es"),
            _ => format!("{singular}s"),
        }
    }
}
