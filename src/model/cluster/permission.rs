//! What we need a cluster to allow.

use serde::Serialize;

use super::ApiKind;
use crate::model::karpenter::{Controller, GroupKind, Lease};

/// In the order in which they are worth having.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Observe,
    Manage,
    /// Without it, only Karpenter's version is less exact.
    Version,
    /// Without it, plans and `placement` go by pods alone.
    Workloads,
    /// Without it, prices and instance types come from the repository alone.
    Prices,
}

impl Purpose {
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Version | Self::Workloads | Self::Prices)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    pub purpose: Purpose,
    pub group: String,
    pub resource: String,
    /// Where one object is enough.
    pub name: Option<String>,
    pub verb: &'static str,
}

impl Permission {
    /// For a cluster that serves these pools, classes and overlays.
    pub fn all<'a>(kinds: impl IntoIterator<Item = &'a ApiKind>) -> Vec<Self> {
        const FOLLOW: &[&str] = &["list", "watch"];
        const READ: &[&str] = &["get", "list", "watch"];
        let mut all = Vec::new();
        let mut need =
            |purpose, group: &str, resource: &str, name: Option<&str>, verbs: &[&'static str]| {
                all.extend(verbs.iter().map(|verb| Self {
                    purpose,
                    group: group.into(),
                    resource: resource.into(),
                    name: name.map(Into::into),
                    verb,
                }));
            };
        for ApiKind { kind, plural, .. } in kinds {
            let crd = format!("{plural}.{}", kind.group);
            need(Purpose::Observe, &kind.group, plural, None, READ);
            need(
                Purpose::Observe,
                "apiextensions.k8s.io",
                "customresourcedefinitions",
                Some(&crd),
                READ,
            );
            need(
                Purpose::Manage,
                &kind.group,
                plural,
                None,
                &["create", "patch", "delete"],
            );
        }
        need(
            Purpose::Observe,
            &GroupKind::claim().group,
            "nodeclaims",
            None,
            FOLLOW,
        );
        for resource in ["nodes", "pods", "events"] {
            need(Purpose::Observe, "", resource, None, FOLLOW);
        }
        need(
            Purpose::Observe,
            "coordination.k8s.io",
            "leases",
            Some(Lease::NAME),
            FOLLOW,
        );
        need(Purpose::Version, "apps", "deployments", None, FOLLOW);
        need(
            Purpose::Prices,
            "",
            "services/proxy",
            Some(Controller::METRICS_SERVICE),
            &["get"],
        );
        for (group, resource) in [
            ("apps", "statefulsets"),
            ("apps", "daemonsets"),
            ("batch", "cronjobs"),
            ("policy", "poddisruptionbudgets"),
            ("", "persistentvolumeclaims"),
            ("", "persistentvolumes"),
        ] {
            need(Purpose::Workloads, group, resource, None, &["list"]);
        }
        all
    }
}
