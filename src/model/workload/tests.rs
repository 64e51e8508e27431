use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{Server, controller, pod, with};
use crate::model::karpenter::Quantity;

fn typed(pod: Value) -> Pod {
    serde_json::from_value(pod).unwrap()
}

fn workloads(objects: impl IntoIterator<Item = Value>) -> Vec<Workload> {
    Workloads::of(&Server::holding(objects).workloads()).all
}

#[test]
fn a_pod_belongs_to_its_top_controller() {
    let owned = |kind: &str, name: &str, labels: Value| {
        let owner = json!({"kind": kind, "name": name, "controller": true});
        let metadata =
            json!({"name": "p", "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
        typed(json!({"metadata": metadata})).workload.to_string()
    };
    for (kind, name, labels, expected) in [
        (
            "ReplicaSet",
            "web-a-5d8",
            json!({"pod-template-hash": "5d8"}),
            "Deployment shop/web-a",
        ),
        (
            "ReplicaSet",
            "web-5d8",
            json!({"rollouts-pod-template-hash": "5d8"}),
            "Rollout shop/web",
        ),
        (
            "ReplicaSet",
            "web-blue",
            json!({}),
            "ReplicaSet shop/web-blue",
        ),
        ("Job", "report-29310480", json!({}), "CronJob shop/report"),
        ("Job", "migrate-2", json!({}), "Job shop/migrate-2"),
        (
            "StatefulSet",
            "db",
            json!({"controller-revision-hash": "db-1"}),
            "StatefulSet shop/db",
        ),
    ] {
        assert_eq!(owned(kind, name, labels), expected);
    }
    assert_eq!(
        typed(json!({"metadata": {"name": "p"}}))
            .workload
            .to_string(),
        "Pod default/p"
    );
}

#[test]
fn requests_are_totalled_as_the_scheduler_does() {
    let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = with(asking("1"), "/restartPolicy", "Always");
    for (spec, expected) in [
        (
            json!({"containers": [asking("1"), asking("500m")]}),
            "1500m",
        ),
        (
            json!({"containers": [asking("1")], "initContainers": [asking("3")]}),
            "3",
        ),
        (
            json!({"containers": [asking("1")], "initContainers": [sidecar]}),
            "2",
        ),
        (
            json!({"containers": [asking("1")], "initContainers": [sidecar, asking("3")]}),
            "4",
        ),
        (
            json!({"containers": [asking("1")], "initContainers": [asking("3"), sidecar]}),
            "3",
        ),
        (
            json!({"containers": [{"resources": {"limits": {"cpu": 2}}}]}),
            "2",
        ),
        (
            json!({"containers": [asking("1")], "overhead": {"cpu": "250m"}}),
            "1250m",
        ),
        (
            json!({"containers": [asking("1")], "resources": {"requests": {"cpu": 4}}}),
            "4",
        ),
    ] {
        let found = typed(json!({"spec": spec})).needs.requests["cpu"];
        assert_eq!(Some(found), Quantity::parse(expected), "{spec}");
    }
}

#[test]
fn nothing_of_a_containers_environment_or_arguments_is_kept() {
    let container = json!({"image": "app", "env": [{"name": "KEY", "value": "s3cret"}], "args": ["s3cret"], "command": ["s3cret"]});
    let spec = json!({"containers": [container]});
    let noted = with(
        pod("web", "a", spec.clone()),
        "/metadata/annotations/applied",
        "s3cret",
    );
    let sources = Server::holding([noted, controller("Deployment", "web", spec)]).workloads();
    let kept = format!("{sources:?}");
    assert!(
        kept.contains("web-5d8-a") && !kept.contains("s3cret"),
        "{kept}"
    );
}

#[test]
fn a_revision_is_the_same_in_every_release_and_changes_with_the_template_alone() {
    let running = |image: &str| pod("web", "a", json!({"containers": [{"image": image}]}));
    assert_eq!(
        json!(typed(running("app:1")).revision),
        json!(991012493_u32)
    );
    assert_eq!(
        typed(running("app:1")).revision,
        typed(running("injected:2")).revision
    );
    let unhashed = |image| typed(with(running(image), "/metadata/labels", Value::Null)).revision;
    assert_ne!(unhashed("app:1"), unhashed("app:2"));
}

#[test]
fn alike_pods_are_one_variant_and_a_template_stands_in_only_where_there_is_no_pod() {
    let team = |name: &str| json!({"nodeSelector": {"team": name}});
    let all = workloads([
        controller("Deployment", "web", team("new")),
        pod("web", "a", team("old")),
        pod("web", "b", team("old")),
        controller("CronJob", "report", team("batch")),
    ]);
    let summary = all.iter().map(|it| {
        let teams = it
            .variants
            .iter()
            .map(|it| it.needs.selector[0].values.concat());
        (it.id.to_string(), it.pods, Vec::from_iter(teams))
    });
    assert_eq!(
        Vec::from_iter(summary),
        [
            ("CronJob shop/report".into(), 0, vec!["batch".into()]),
            ("Deployment shop/web".into(), 2, vec!["old".into()])
        ]
    );
}

#[test]
fn a_budget_blocks_a_pod_only_if_karpenter_would_have_to_evict_it_and_could_not() {
    let budget = |name: &str, allowed: u8, spec: Value| {
        let spec = with(
            json!({"selector": {"matchLabels": {"app": "db"}}}),
            "",
            spec,
        );
        json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": "shop"},
            "spec": spec, "status": {"disruptionsAllowed": allowed},
        })
    };
    let (db, none) = (pod("db", "a", json!({})), json!({}));
    let unready = with(db.clone(), "/status/conditions", json!([]));
    let tolerant = with(
        db.clone(),
        "/spec/tolerations",
        json!([{"operator": "Exists"}]),
    );
    let lenient = json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"});
    for (objects, expected) in [
        (vec![db.clone(), budget("a", 0, none.clone())], 1),
        (vec![db.clone(), budget("a", 1, none.clone())], 0),
        (
            vec![
                db.clone(),
                budget("a", 1, none.clone()),
                budget("b", 1, none.clone()),
            ],
            1,
        ),
        (
            vec![db.clone(), budget("a", 0, json!({"selector": null}))],
            0,
        ),
        (
            vec![
                db.clone(),
                with(budget("a", 0, none.clone()), "/metadata/namespace", "other"),
            ],
            0,
        ),
        (vec![db, budget("a", 0, lenient.clone())], 1),
        (vec![unready, budget("a", 0, lenient)], 0),
        (vec![tolerant, budget("a", 0, none)], 0),
    ] {
        assert_eq!(
            workloads(objects.clone())[0].protected.len(),
            expected,
            "{objects:#?}"
        );
    }
}
