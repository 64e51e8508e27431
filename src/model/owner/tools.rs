//! The other tools that may own an object: how each shows, and how each lets go.

/// A tool, and how it shows on an object.
#[derive(Debug)]
pub struct Tool {
    pub name: &'static str,
    /// Keys of labels or annotations. One that ends in `/` stands for the whole prefix.
    pub marks: &'static [&'static str],
    /// Its value of the `managed-by` label.
    pub managed_by: Option<&'static str>,
    pub managers: &'static [&'static str],
    /// What it calls a set of objects, and the mark that names this object's set.
    pub unit: Option<(&'static str, &'static str)>,
    /// How to make it stop, without deleting the object as it does.
    pub let_go: &'static str,
}

pub const ARGO_CD: &str = "Argo CD";
pub const AKS: &str = "AKS";
pub const EKS: &str = "EKS";
pub const CAST_AI: &str = "Cast AI";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

const UNMARKED: Tool = Tool {
    name: "",
    marks: &[],
    managed_by: None,
    managers: &[],
    unit: None,
    let_go: "",
};

/// Its objects show as Flux's and Helm's, and only the release's name tells them apart.
pub const AKS_DEFAULTS: Tool = Tool {
    name: AKS,
    let_go: "It is one of AKS's defaults: leave it out of Git, and give yours another name",
    ..UNMARKED
};

/// Tools that drive Helm come before Helm, whose marks they share.
pub const TOOLS: &[Tool] = &[
    Tool {
        name: ARGO_CD,
        marks: &[
            "argocd.argoproj.io/tracking-id",
            "argocd.argoproj.io/installation-id",
            "argocd.argoproj.io/instance",
        ],
        managers: &["argocd-controller", "argocd-application-controller"],
        unit: Some(("Application", "argocd.argoproj.io/tracking-id")),
        let_go: "So that it is not pruned, first sync it there with the annotation \
                 `argocd.argoproj.io/sync-options: Prune=false,Delete=false`, then take it out of \
                 the Application",
        ..UNMARKED
    },
    Tool {
        name: "Flux",
        marks: &[
            "helm.toolkit.fluxcd.io/name",
            "helm.toolkit.fluxcd.io/namespace",
        ],
        managers: &["helm-controller"],
        unit: Some(("HelmRelease", "helm.toolkit.fluxcd.io/name")),
        let_go: "So that it is not deleted, first have the chart give it the annotation \
                 `helm.sh/resource-policy: keep`, let that reconcile, then take it out of the chart",
        ..UNMARKED
    },
    Tool {
        name: "Flux",
        marks: &[
            "kustomize.toolkit.fluxcd.io/name",
            "kustomize.toolkit.fluxcd.io/namespace",
        ],
        managers: &["kustomize-controller"],
        unit: Some(("Kustomization", "kustomize.toolkit.fluxcd.io/name")),
        let_go: "So that it is not pruned, first give it the annotation \
                 `kustomize.toolkit.fluxcd.io/prune: disabled` there, let that reconcile, then take \
                 it out of the Kustomization",
        ..UNMARKED
    },
    Tool {
        name: "Flux",
        marks: &["resourceset.fluxcd.controlplane.io/"],
        managers: &["flux-operator"],
        unit: Some(("ResourceSet", "resourceset.fluxcd.controlplane.io/name")),
        let_go: "So that it is not pruned, first give it the annotation \
                 `fluxcd.controlplane.io/prune: disabled` there, let that reconcile, then take it \
                 out of the ResourceSet",
        ..UNMARKED
    },
    Tool {
        name: "Rancher Fleet",
        marks: &["objectset.rio.cattle.io/"],
        managers: &["fleetagent"],
        let_go: "So that it is not deleted, first deploy it there with the annotation \
                 `helm.sh/resource-policy: keep`, then take it out of the bundle",
        ..UNMARKED
    },
    Tool {
        name: "Sveltos",
        marks: &["projectsveltos.io/"],
        managers: &["application/apply-patch"],
        unit: Some(("profile", "projectsveltos.io/owner-name")),
        let_go: "So that it is not withdrawn, first set `stopMatchingBehavior: LeavePolicies` on \
                 the profile, then make the cluster stop matching it",
        ..UNMARKED
    },
    Tool {
        name: "Config Sync",
        marks: &["configsync.gke.io/", "configmanagement.gke.io/"],
        managed_by: Some("configmanagement.gke.io"),
        managers: &["configsync.gke.io"],
        let_go: "So that it is not pruned, first sync it there with the annotation \
                 `configmanagement.gke.io/managed: disabled`, then take it out of that source",
        ..UNMARKED
    },
    Tool {
        name: "Helm",
        marks: &["meta.helm.sh/"],
        managed_by: Some("Helm"),
        managers: &["helm"],
        unit: Some(("release", HELM_RELEASE)),
        let_go: "So that it is not deleted, first upgrade the release with the annotation \
                 `helm.sh/resource-policy: keep` on it, then take it out of the chart",
    },
    Tool {
        name: "Terraform",
        managers: &["Terraform", "terraform-provider"],
        let_go: "So that it is not destroyed, replace its resource with a `removed` block that has \
                 `lifecycle { destroy = false }`, and apply that",
        ..UNMARKED
    },
    Tool {
        name: "a kubectl ApplySet",
        marks: &["applyset.kubernetes.io/part-of"],
        let_go: "So that it is not pruned, run no `kubectl apply --prune` until it has been \
                 adopted and taken out of those files",
        ..UNMARKED
    },
    Tool {
        name: EKS,
        managed_by: Some("eks"),
        let_go: "It is built into Auto Mode: leave it out of Git, and give yours another name",
        ..UNMARKED
    },
    Tool {
        name: CAST_AI,
        managers: &["kentroller", "castai"],
        let_go: "List the fields that it edits under `drift.ignore`",
        ..UNMARKED
    },
];
