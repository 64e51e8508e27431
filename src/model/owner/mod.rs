//! Recognises the other tools that may own an object.

mod tools;

use crate::model::karpenter::{LiveObject, ManagedFields, StringMap};
use tools::{AKS, AKS_DEFAULTS, ARGO_CD, CAST_AI, EKS, HELM_RELEASE, TOOLS, Tool};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Plain kubectl is a person, not an owner. But its record goes too: a later `kubectl apply` would
/// remove fields by it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The prefixes of what people write for another tool to read.
const DIRECTIONS: [&str; 5] = [
    "argocd.argoproj.io/",
    "fluxcd.controlplane.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
];

impl Tool {
    /// The tool whose marks or field manager show on an object.
    fn owning(live: &LiveObject) -> Option<&'static Self> {
        if mark(live, HELM_RELEASE).is_some_and(|name| name.starts_with("aks-managed-")) {
            return Some(&AKS_DEFAULTS);
        }
        let metadata = &live.metadata;
        TOOLS.iter().find(|tool| {
            let mut marks = metadata.labels.iter().chain(&metadata.annotations);
            marks.any(|(key, value)| tool.is_mark(key, value))
                || metadata.managed_fields.iter().any(|it| tool.wrote(it))
        })
    }

    fn is_mark(&self, key: &str, value: &str) -> bool {
        let names = |mark: &&str| key == *mark || (mark.ends_with('/') && key.starts_with(mark));
        self.marks.iter().any(names) || (key == MANAGED_BY && self.managed_by == Some(value))
    }

    fn wrote(&self, entry: &ManagedFields) -> bool {
        (self.managers.iter()).any(|name| entry.manager.contains(name))
    }
}

fn mark<'a>(live: &'a LiveObject, key: &str) -> Option<&'a String> {
    (live.metadata.labels.get(key)).or(live.metadata.annotations.get(key))
}

/// Who has the object now, and the steps that make them let go without deleting it.
pub fn hand_over(live: &LiveObject) -> Option<(String, &'static str)> {
    let Some(tool) = Tool::owning(live) else {
        let steps = "Kubernetes deletes it with its owner, so first remove its `ownerReferences`";
        return Some((live.metadata.owner_references.first()?.to_string(), steps));
    };
    // Argo CD's mark goes on, after a colon, to name the object.
    let unit = tool.unit.and_then(|(noun, key)| {
        let name = mark(live, key)?.split(':').next()?;
        Some(format!(" ({noun} `{name}`)"))
    });
    Some((
        tool.name.to_owned() + &unit.unwrap_or_default(),
        tool.let_go,
    ))
}

/// The provider or controller that made the object, where no person's manifest is behind it.
pub fn maker(live: &LiveObject) -> Option<String> {
    let Some(tool) = Tool::owning(live) else {
        return Some(live.metadata.owner_references.first()?.to_string());
    };
    let entries = live.metadata.managed_fields.iter();
    let mut writers = entries.filter(|entry| entry.fields_v1.get("f:spec").is_some());
    let is_maker = match tool.name {
        AKS | EKS => true,
        // It also edits pools that people made.
        CAST_AI => writers.all(|entry| tool.wrote(entry)),
        _ => false,
    };
    is_maker.then(|| tool.name.into())
}

/// Takes the former owner's marks off. Those that forbid it to prune stay: they protect the object
/// while that tool lets go.
pub fn strip_marks(live: &LiveObject, labels: &mut StringMap, annotations: &mut StringMap) {
    // Argo CD can track by a label that anyone else uses for other ends.
    if Tool::owning(live).is_some_and(|tool| tool.name == ARGO_CD) {
        labels.remove("app.kubernetes.io/instance");
    }
    for marks in [labels, annotations] {
        marks.retain(|key, value| {
            key != LAST_APPLIED && !TOOLS.iter().any(|tool| tool.is_mark(key, value))
        });
    }
}

/// The labels and annotations that are neither from another tool nor for one.
pub fn authors_metadata(live: &LiveObject) -> (StringMap, StringMap) {
    let mut labels = live.metadata.labels.clone();
    let mut annotations = live.metadata.annotations.clone();
    if labels.get(MANAGED_BY).is_some_and(|tool| tool == "Helm") {
        // Charts stamp these with the release's name and version.
        labels.retain(|key, _| !key.starts_with("app.kubernetes.io/"));
    }
    strip_marks(live, &mut labels, &mut annotations);
    for marks in [&mut labels, &mut annotations] {
        marks.retain(|key, _| !DIRECTIONS.iter().any(|prefix| key.starts_with(prefix)));
    }
    (labels, annotations)
}
