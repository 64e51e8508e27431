use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::with;

const KUBELET: &str = "/spec/template/spec/kubelet";

const BEFORE: &str = "\
# The web tier.
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: web}
spec:
  disruption:
    consolidationPolicy: WhenUnderutilized # to save money
    expireAfter: 168h
  template:
    spec:
      # Any machine will do.
      requirements: []
      kubelet:
        clusterDNS:
        - 10.0.0.10
      nodeClassRef:
        name: general
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata:
  name: general
spec:
  amiFamily: AL2
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  userData: |
    echo no newline";

fn pool(name: &str) -> Value {
    json!({"apiVersion": pool::OLD, "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": {"requirements": [], "nodeClassRef": {"name": "general"}}}}})
}

fn class(family: &str) -> Value {
    json!({"apiVersion": class::OLD, "kind": "EC2NodeClass", "metadata": {"name": "general"},
        "spec": {"amiFamily": family, "subnetSelectorTerms": [], "securityGroupSelectorTerms": []}})
}

fn of_text(text: &str) -> Migration {
    migrate(&[("a.yaml".into(), text.into())], &Choices::default()).unwrap()
}

/// The file's objects afterwards, and the notes on those that are undecided.
fn of(objects: &[Value]) -> (Vec<Value>, String) {
    let text =
        Vec::from_iter(objects.iter().map(|it| yaml::to_manifest(it).unwrap())).join("---\n");
    let Migration { files, notes } = of_text(&text);
    assert!(notes.iter().all(|note| note.object.is_some()), "{notes:?}");
    let text = files.first().map_or(&text, |file| &file.text);
    let read = yaml::load("", text.as_bytes()).unwrap();
    let doubts = notes.into_iter().filter(|note| note.undecided);
    (
        read.iter().map(Node::to_json).collect(),
        doubts.map(|note| note.message).collect(),
    )
}

#[test]
fn only_the_lines_that_change_are_touched_and_a_second_run_changes_nothing() {
    let text = of_text(BEFORE).files.remove(0).text;
    insta::assert_snapshot!(text);
    assert!(of_text(&text).files.is_empty());
    let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let migrated = of_text(&saved_on_windows(BEFORE)).files.remove(0).text;
    assert_eq!(migrated, saved_on_windows(&text));
}

#[test]
fn pools_that_differ_in_kubelet_get_a_class_each() {
    let pods = |name, most| with(pool(name), KUBELET, json!({"maxPods": most}));
    let (after, _) = of(&[
        pods("a", 1),
        pool("b"),
        pods("c", 1),
        pods("d", 2),
        class("AL2"),
    ]);
    let kubelets = after[..4].iter().map(|pool| {
        assert_eq!(pool.pointer(KUBELET), None);
        let name = &pool["spec"]["template"]["spec"]["nodeClassRef"]["name"];
        let class = after.iter().find(|it| it["metadata"]["name"] == *name);
        class.unwrap()["spec"]["kubelet"]["maxPods"].clone()
    });
    assert_eq!(Value::from_iter(kubelets), json!([1, null, 1, 2]));
    assert_eq!(after.len(), 7);
}

#[test]
fn the_kubelet_that_karpenter_saved_in_an_annotation_moves_too() {
    let (after, _) = of(&[pool("a"), class("AL2")]);
    let key = "/metadata/annotations/compatibility.karpenter.sh~1v1beta1-kubelet-conversion";
    let (again, _) = of(&[
        with(after[0].clone(), key, r#"{"maxPods":9}"#),
        after[1].clone(),
    ]);
    assert_eq!(again[0], after[0]);
    assert_eq!(again[1]["spec"]["kubelet"], json!({"maxPods": 9}));
}

#[test]
fn what_cannot_be_decided_stays_as_it_is() {
    let tuned = with(pool("a"), KUBELET, json!({"maxPods": 1}));
    let kind = "/spec/template/spec/nodeClassRef/kind";
    for (objects, doubt) in [
        (vec![pool("a")], "kind of its class"),
        (vec![with(tuned.clone(), kind, "EC2NodeClass")], "not among"),
        (vec![tuned, class("Ubuntu")], "--ubuntu-ami"),
        (vec![class("Custom")], "which images"),
    ] {
        let (after, doubts) = of(&objects);
        assert_eq!(after, objects);
        assert!(doubts.contains(doubt), "{doubts}");
    }
    assert!(of_text("apiVersion: karpenter.sh/v1beta1\n{{ if }}\n").notes[0].undecided);
}

#[test]
fn a_patch_gains_no_default_that_would_beat_its_base() {
    let patch = with(class(""), "/spec", Value::Null);
    let expiry = with(
        with(pool("a"), "/spec", Value::Null),
        "/spec/disruption/expireAfter",
        "1h",
    );
    let (after, _) = of(&[with(patch, "/spec/role", "x"), expiry]);
    assert_eq!(after[0]["spec"], json!({"role": "x"}));
    assert_eq!(
        after[1]["spec"],
        json!({"template": {"spec": {"expireAfter": "1h"}}})
    );
}

#[test]
fn a_list_from_kubectl_loses_its_status_and_hashes() {
    let hashed = with(
        class("AL2"),
        "/metadata/annotations/karpenter.k8s.aws~1ec2nodeclass-hash",
        "1",
    );
    let list = json!({"kind": "List", "items": [with(hashed, "/status/amis", json!([]))]});
    let text = of_text(&list.to_string()).files.remove(0).text;
    assert!(text.contains("al2@latest"), "{text}");
    assert!(!text.contains("hash") && !text.contains("status"), "{text}");
}

#[test]
fn a_kubelet_that_an_overlay_adds_to_or_takes_to_another_class_stays_with_its_pool() {
    let base = with(
        pool("a"),
        KUBELET,
        json!({"maxPods": 20, "clusterDNS": ["10.0.0.10"]}),
    );
    let patch = |spec| {
        with(
            with(pool("a"), "/spec", Value::Null),
            "/spec/template/spec",
            spec,
        )
    };
    for spec in [
        json!({"kubelet": {"maxPods": 100}}),
        json!({"nodeClassRef": {"name": "big"}}),
    ] {
        let pools = [base.clone(), patch(spec)];
        let (after, doubts) = of(&[&pools[..], &[class("AL2")]].concat());
        assert_eq!((&after[..2], after.len()), (&pools[..], 3));
        assert_eq!(after[2]["spec"]["kubelet"], Value::Null);
        assert_eq!(after[2]["spec"]["amiFamily"], "AL2");
        assert!(doubts.contains("differs by overlay"), "{doubts}");
    }
}

#[test]
fn a_kustomization_that_targets_v1beta1_is_pointed_out() {
    let text = "patches:
  - target: {group: karpenter.sh, version: v1beta1, kind: NodePool}
  - target: {version: v1beta1, kind: AKSNodeClass}
  - patch: '{apiVersion: karpenter.sh/v1beta1, kind: NodePool}'";
    let files = [("prod/kustomization.yaml".into(), text.into())];
    let notes = migrate(&files, &Choices::default()).unwrap().notes;
    let notes = Vec::from_iter(notes.iter().map(|note| (note.line, note.undecided)));
    assert_eq!(notes, [(Some(2), true), (Some(4), true)]);
}
