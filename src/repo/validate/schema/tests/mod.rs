mod hints;
mod keywords;
mod messages;
mod mutate;
mod rules;
mod server;
mod sources;
mod upstream;

use fleetwright_lab::CrdSet;

use super::*;
use crate::model::code::Severity;

fn parse(yaml: &str) -> Value {
    crate::repo::yaml::load("test.yaml", yaml.as_bytes()).unwrap()[0].to_json()
}

fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn crd(document: &Value) -> Arc<Crd> {
    Arc::new(Crd::try_from(document.clone()).unwrap())
}

fn release(name: &str) -> Vec<Arc<Crd>> {
    let documents = CrdSet::Upstream(name).load().unwrap();
    let crds = documents.iter().map(|document| crd(document));
    crds.filter(|crd| crd.kind().role().is_some()).collect()
}

fn has_error(problems: &[Problem]) -> bool {
    problems
        .iter()
        .any(|problem| problem.severity == Severity::Error)
}

/// A provider's class whose `spec` has this schema.
fn moon_crd(spec: &Value) -> Value {
    let root = json!({"type": "object", "properties": {"spec": spec}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "moonnodeclasses.moon.example.com"},
        "spec": {
            "group": "moon.example.com", "scope": "Cluster",
            "names": {"kind": "MoonNodeClass", "plural": "moonnodeclasses"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": root}}],
        },
    })
}

fn moon(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "moon.example.com/v1", "kind": "MoonNodeClass", "metadata": {"name": name}, "spec": spec})
}

fn pool() -> Value {
    parse(
        "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: web}, spec: {template: {spec: {
            nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general},
            requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]}}}}",
    )
}
