//! An application's manifests, as workloads to place.

use std::sync::Arc;

use serde_json::Value;

use super::render::put;
use super::yaml::{self, Data, Diagnostic, Node};
use crate::model::workload::Sources;

/// The workloads and volumes of one file, each checked. Its other objects are passed over, so that
/// no Secret goes to a hub. `namespace` is for those that name none.
pub fn select(name: &str, bytes: &[u8], namespace: Option<&str>) -> Result<Vec<Value>, Diagnostic> {
    let mut selected = Vec::new();
    for document in yaml::load(name, bytes)? {
        selected.extend(add(&document, namespace, &mut Sources::default())?);
    }
    Ok(selected)
}

/// From what [`select`] gave.
pub fn read(objects: &[Value]) -> Result<Sources, Diagnostic> {
    let mut sources = Sources::default();
    for object in objects {
        for document in yaml::load("--workloads", object.to_string().as_bytes())? {
            add(&document, None, &mut sources)?;
        }
    }
    match sources.pods.is_empty() && sources.controllers.is_empty() {
        true => Err(Diagnostic::new(
            "--workloads has no Pod, and nothing with a pod template",
        )),
        false => Ok(sources),
    }
}

/// Gives the objects that it added.
fn add(
    object: &Node,
    namespace: Option<&str>,
    sources: &mut Sources,
) -> Result<Vec<Value>, Diagnostic> {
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
            let added = items.iter().map(|item| add(item, namespace, sources));
            return Ok(added.collect::<Result<Vec<_>, _>>()?.concat());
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
        _ => return Ok(Vec::new()),
    }
    Ok(vec![object.to_json()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_with_no_kind_is_an_error_but_a_values_file_is_not() {
        let read = |text: &str| select("app.yaml", text.as_bytes(), None);
        for text in ["spec: {}", "kind: ''\nspec: {}", "kind:\nspec: {}"] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains("has no `kind`"), "{error}");
        }
        read("replicas: 3").unwrap();
    }

    #[test]
    fn a_secret_is_not_selected_even_from_a_list() {
        let text = "kind: List\nitems:\n- {kind: Secret, data: {a: b}}\n- {kind: Pod, metadata: {name: web}, spec: {containers: []}}";
        let selected = select("app.yaml", text.as_bytes(), Some("shop")).unwrap();
        assert_eq!(
            Vec::from_iter(selected.iter().map(|it| &it["kind"])),
            ["Pod"]
        );
        assert_eq!(selected[0]["metadata"]["namespace"], "shop");
    }
}
