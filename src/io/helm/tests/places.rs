//! A place in Helm's output leads to a file of the repository, and to the values behind it.

use std::sync::Arc;

use super::*;
use crate::model::karpenter::GroupKind;
use crate::repo::render::{Desired, explain};

const TEMPLATE: &str = r#"{{- range $name, $pool := .Values.pools }}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: {{ $name }}
spec:
  role: other
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {{ $name }}
spec:
  {{- if true }}
  role: node-{{ $.Values.cluster }}
  {{- end }}
  fixed: 200
  weight: {{ mul $.Values.weight 2 }}
  other: {{ $.Values.absent | default 200 }}
  limits:
    cpu: {{ $pool.cpuLimit }}
  taints:
  {{- toYaml $pool.taints | nindent 2 }}
  userData: |
    #!/bin/sh
    join {{ $.Values.cluster }}
{{- end }}
"#;

#[test]
fn explain_names_the_templates_line_and_the_value_to_edit() {
    let fleet = "clusters: [{name: dev}]\n\
                 policies: [{path: c, valueFiles: [v.yaml], values: {cluster: '${{ cluster.name }}'}}]";
    let files = [
        ("c/templates/all.yaml", TEMPLATE),
        ("c/values.yaml", "weight: 4\npools:\n  b: {cpuLimit: 1}"),
        (
            "v.yaml",
            "pools:\n  a: {cpuLimit: 200, taints: [{key: k, effect: E}]}\n  b:\n    cpuLimit: 200\n    taints: [{key: k, effect: E}]",
        ),
    ];
    let snapshot = snapshot(fleet, &files);
    let fleet = Arc::new(Fleet::load(&snapshot).unwrap());
    let run = |jobs: &[Job]| Helm::new(DEADLINE).run(Ok(&real()), jobs);
    let desired = Desired::render(&snapshot, &fleet, &[&fleet.clusters[0]], run).remove(0);
    let origins = explain(
        &desired.unwrap(),
        &GroupKind::pool().named("b"),
        &"spec".parse().unwrap(),
    );
    let line = |it: &crate::repo::render::Origin| {
        format!("{} {} {}", it.path, it.place, it.steps()[1..].join("; "))
    };
    let lines = Vec::from_iter(origins.unwrap().iter().map(line));
    let expected = [
        "spec.fixed c/templates/all.yaml:18 ",
        "spec.limits.cpu c/templates/all.yaml:22 .Values.pools.b.cpuLimit is 200, set at v.yaml:4, over 1 at c/values.yaml:3",
        "spec.other c/templates/all.yaml:20 .Values.absent is not set",
        "spec.role c/templates/all.yaml:16 .Values.cluster is dev, set at fleet.yaml:5",
        "spec.taints[k].effect c/templates/all.yaml:24 .Values.pools.b.taints[k].effect is E, set at v.yaml:5",
        "spec.userData c/templates/all.yaml:25 .Values.cluster is dev, set at fleet.yaml:5",
        "spec.weight c/templates/all.yaml:19 .Values.weight is 4, set at c/values.yaml:1",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_fault_in_a_dependency_is_placed_in_a_real_file() {
    let chart = "{apiVersion: v2, name: d, version: 1.0.0}";
    let broken = format!("{{{{/* A comment. */ -}}}}\n{POOL}spec: 1");
    let packed = [("d/Chart.yaml", chart), ("d/templates/p.yaml", &broken)];
    let packed = archive(
        &packed.map(|(name, it)| (name, it.as_bytes())),
        tar::EntryType::Regular,
    );
    let parent = "{apiVersion: v2, name: c, version: 1.0.0, \
                  dependencies: [{name: d, alias: e, version: 1.0.0, repository: 'file://../lib'}]}";
    let in_folder = |folder: &str| {
        vec![
            (format!("{folder}/Chart.yaml"), chart.into()),
            (
                format!("{folder}/templates/p.yaml"),
                broken.clone().into_bytes(),
            ),
        ]
    };
    for (files, file, line, shown) in [
        (
            in_folder("lib"),
            "lib/templates/p.yaml",
            6,
            "lib/templates/p.yaml:6",
        ),
        (
            in_folder("c/charts/x"),
            "c/charts/x/templates/p.yaml",
            6,
            "p.yaml:6",
        ),
        (
            vec![("c/charts/d-1.tgz".into(), packed)],
            "c/charts/d-1.tgz",
            1,
            "tgz (templates/p.yaml:6)",
        ),
    ] {
        let files = files.iter().map(|(name, it)| (&**name, &it[..]));
        let files = Vec::from_iter(files.chain([("c/Chart.yaml", parent.as_bytes())]));
        let at = assert_fails(render(ONE_CLUSTER, &files), shown)
            .location
            .unwrap();
        assert_eq!((at.position().file, at.position().line), (file, line));
    }
}
