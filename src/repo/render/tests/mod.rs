pub mod examples;
mod limits;
mod manifests;
mod policies;
mod saved;
mod substitution;
mod templates;

use serde_json::Value;

use super::*;
use crate::model::karpenter::GroupKind;

/// Four lines.
pub const POOL: &str = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: a\n";

/// Renders every cluster. `fleet` is `fleet.yaml` from its fourth line on.
pub fn render_all(fleet: &str, files: &[(&str, &str)]) -> Vec<Result<Rendered, Diagnostic>> {
    let fleet = format!("apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\n{fleet}");
    let snapshot = Snapshot::of(files.iter().copied().chain([("fleet.yaml", &*fleet)]));
    let fleet = Fleet::load(&snapshot).unwrap();
    let renderer = Renderer::new(&snapshot, &fleet);
    fleet
        .clusters
        .iter()
        .map(|cluster| renderer.render(cluster))
        .collect()
}

/// Renders `policy` as `p.yaml` for one cluster, `dev`.
pub fn render_one(fleet: &str, policy: &str) -> Result<Rendered, Diagnostic> {
    let rest =
        "clusters: [{name: dev, labels: {env: test, cost-centre: x}}]\npolicies: [path: p.yaml]";
    render_all(&format!("{fleet}\n{rest}"), &[("p.yaml", policy)]).remove(0)
}

pub fn pool<'a>(rendered: &'a Rendered, name: &str) -> &'a Arc<Manifest> {
    &rendered.objects[&GroupKind::pool().named(name)]
}

pub fn names(rendered: &Rendered) -> Vec<&str> {
    rendered.objects.keys().map(|id| id.name.as_str()).collect()
}

pub fn yaml(text: &str) -> Value {
    crate::repo::yaml::load("expected.yaml", text.as_bytes()).unwrap()[0].to_json()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Diagnostic>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.location.is_some(), "no place: {error}");
    assert!(
        error.to_string().contains(expected),
        "wanted {expected:?} in: {error}"
    );
}
