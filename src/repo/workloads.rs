//! An application's manifests, as workloads to place.

use std::sync::Arc;

use super::render::put;
use super::yaml::{self, Data, Diagnostic, Node};
use crate::model::workload::Sources;

/// Adds the workloads and volumes of one file. Its other objects are passed over. `namespace` is
/// for those that name none.
pub fn read(
    name: &str,
    bytes: &[u8],
    namespace: Option<&str>,
    sources: &mut Sources,
) -> Result<(), Diagnostic> {
    yaml::load(name, bytes)?
        .iter()
        .try_for_each(|document| add(document, namespace, sources))
}

fn add(object: &Node, namespace: Option<&str>, sources: &mut Sources) -> Result<(), Diagnostic> {
    let metadata = object
        .get("metadata")
        .filter(|it| it.as_map().is_some() && it.get("namespace").is_none());
    let placed = metadata.zip(namespace).map(|(metadata, namespace)| {
        let value = metadata.with_data(Data::String(namespace.into()));
        put(object, &["metadata", "namespace"], Some(value))
    });
    let object = placed.as_ref().unwrap_or(object);
    let has = |path: &[&str]| {
        path.iter()
            .try_fold(object, |node, key| node.get(key))
            .is_some()
    };
    let kind = object.get("kind").and_then(Node::as_str);
    match kind.filter(|kind| !kind.is_empty()) {
        None if has(&["spec"]) => return Err(object.error("this object has no `kind`")),
        Some("Pod") => sources.pods.push(Arc::new(yaml::from_node(object)?)),
        Some("PersistentVolume") => sources.volumes.push(Arc::new(yaml::from_node(object)?)),
        Some("PersistentVolumeClaim") => sources
            .volume_claims
            .push(Arc::new(yaml::from_node(object)?)),
        Some(kind) if kind.ends_with("List") => {
            let items = object
                .get("items")
                .and_then(Node::as_list)
                .unwrap_or_default();
            items
                .iter()
                .try_for_each(|item| add(item, namespace, sources))?;
        }
        // Any kind with a pod template counts, such as an Argo Rollout.
        Some(kind) if kind == "CronJob" || has(&["spec", "template", "spec", "containers"]) => {
            sources.controllers.push(yaml::from_node(object)?);
        }
        Some("Deployment" | "StatefulSet" | "DaemonSet" | "Job") => {
            let fault = object.error("this workload has no `spec.template.spec.containers`");
            return Err(fault.with_help(
                "if it is a patch, pass what `kustomize build` prints, with `--workloads -`",
            ));
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_with_no_kind_is_an_error_but_a_values_file_is_not() {
        let read = |text: &str| read("app.yaml", text.as_bytes(), None, &mut Sources::default());
        for text in ["spec: {}", "kind: ''\nspec: {}", "kind:\nspec: {}"] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains("has no `kind`"), "{error}");
        }
        read("replicas: 3").unwrap();
    }
}
