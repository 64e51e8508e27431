//! The files that `init` writes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::FLEET_FILE;

/// Each file's path and content. The fleet lists these kubeconfig contexts, or else a placeholder.
/// `name` must be a valid label value for the fleet to load.
pub fn starter(name: &str, contexts: &[String]) -> Vec<(&'static str, String)> {
    let fleet = include_str!("fleet.yaml.in")
        .replacen("@CLUSTERS@\n", &clusters(contexts), 1)
        .replacen("@NAME@", &scalar(name), 1);
    vec![
        (FLEET_FILE, fleet),
        (
            "policies/default-class.yaml",
            include_str!("default-class.yaml").into(),
        ),
        (
            "policies/default-pool.yaml",
            include_str!("default-pool.yaml").into(),
        ),
    ]
}

fn clusters(contexts: &[String]) -> String {
    let contexts: BTreeSet<&str> = contexts.iter().map(String::as_str).collect();
    if contexts.is_empty() {
        return "  - name: my-cluster\n    labels: {env: dev}\n".into();
    }
    let entry = |context: &&str| {
        let name = super::names::cluster_name(context, contexts.iter().copied());
        if name == *context {
            format!("  - name: {}\n", scalar(context))
        } else {
            format!(
                "  - name: {}\n    context: {}\n",
                scalar(name),
                scalar(context)
            )
        }
    };
    contexts.iter().map(entry).collect()
}

/// Quoted, unless YAML reads it as the same text without.
fn scalar(text: &str) -> String {
    let documents = crate::repo::yaml::load("", text.as_bytes()).unwrap_or_default();
    match &documents[..] {
        [node] if node.as_str() == Some(text) => text.into(),
        _ => Value::from(text).to_string(),
    }
}
