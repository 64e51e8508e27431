//! Recognises the other tools that may own an object.

use crate::karpenter::{LiveObject, StringMap};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Plain kubectl is a person, not an owner. But its record goes too: a later `kubectl apply` would
/// remove fields by it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A tool, and how it shows on an object.
#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    /// Keys of labels or annotations. One that ends in `/` stands for the whole prefix.
    marks: &'static [&'static str],
    /// Its value of the `managed-by` label.
    managed_by: Option<&'static str>,
    managers: &'static [&'static str],
}

/// Tools that drive Helm come before Helm, whose marks they share.
const TOOLS: &[Tool] = &[
    Tool {
        name: "Argo CD",
        marks: &[
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/installation-id",
            "argocd.argoproj.io/instance",
        ],
        managed_by: None,
        managers: &["argocd-controller", "argocd-application-controller"],
    },
    Tool {
        name: "Flux",
        marks: &[
            "kustomize.toolkit.fluxcd.io/name",
            "kustomize.toolkit.fluxcd.io/namespace",
            "helm.toolkit.fluxcd.io/name",
            "helm.toolkit.fluxcd.io/namespace",
            "resourceset.fluxcd.controlplane.io/",
        ],
        managed_by: None,
        managers: &["kustomize-controller", "helm-controller", "flux-operator"],
    },
    Tool {
        name: "Rancher Fleet",
        marks: &["objectset.rio.cattle.io/"],
        managed_by: None,
        managers: &["fleetagent"],
    },
    Tool {
        name: "Sveltos",
        marks: &["projectsveltos.io/"],
        managed_by: None,
        managers: &["application/apply-patch"],
    },
    Tool {
        name: "Config Sync",
        marks: &["configsync.gke.io/", "configmanagement.gke.io/"],
        managed_by: Some("configmanagement.gke.io"),
        managers: &["configsync.gke.io"],
    },
    Tool {
        name: "Helm",
        marks: &["meta.helm.sh/"],
        managed_by: Some("Helm"),
        managers: &["helm"],
    },
    Tool {
        name: "Terraform",
        marks: &[],
        managed_by: None,
        managers: &["Terraform", "terraform-provider"],
    },
    Tool {
        name: "a kubectl ApplySet",
        marks: &["applyset.kubernetes.io/part-of"],
        managed_by: None,
        managers: &[],
    },
    Tool {
        name: "EKS",
        marks: &[],
        managed_by: Some("eks"),
        managers: &[],
    },
    Tool {
        name: "Cast AI",
        marks: &[],
        managed_by: None,
        managers: &["kentroller", "castai"],
    },
];

impl Tool {
    /// The tool whose marks or field manager show on an object.
    pub fn owning(live: &LiveObject) -> Option<&'static Self> {
        let metadata = &live.metadata;
        TOOLS.iter().find(|tool| {
            let mut marks = metadata.labels.iter().chain(&metadata.annotations);
            marks.any(|(key, value)| tool.is_mark(key, value)) || tool.has_written(live)
        })
    }

    fn is_mark(&self, key: &str, value: &str) -> bool {
        let names = |mark: &&str| key == *mark || (mark.ends_with('/') && key.starts_with(mark));
        self.marks.iter().any(names) || (key == MANAGED_BY && self.managed_by == Some(value))
    }

    fn has_written(&self, live: &LiveObject) -> bool {
        let mut entries = live.metadata.managed_fields.iter();
        entries.any(|entry| {
            self.managers
                .iter()
                .any(|name| entry.manager.contains(name))
        })
    }
}

/// Takes the former owner's marks off. Those that forbid it to prune stay: they protect the object
/// while that tool lets go.
pub fn strip_marks(live: &LiveObject, labels: &mut StringMap, annotations: &mut StringMap) {
    // Argo CD can track by a label that anyone else uses for other ends.
    if Tool::owning(live).is_some_and(|tool| tool.name == "Argo CD") {
        labels.remove("app.kubernetes.io/instance");
    }
    for marks in [labels, annotations] {
        marks.retain(|key, value| {
            key != LAST_APPLIED && !TOOLS.iter().any(|tool| tool.is_mark(key, value))
        });
    }
}
