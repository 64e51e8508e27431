use serde_json::json;

use super::*;

fn document(api_version: &str, kind: &str) -> Result<Rendered, Diagnostic> {
    render_one(
        "",
        &format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}"),
    )
}

#[test]
fn what_kubectl_get_adds_is_dropped() {
    let exported = "
apiVersion: v1
kind: List
metadata: {resourceVersion: ''}
items:
- apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  metadata:
    name: a
    namespace: karpenter
    uid: u
    resourceVersion: '7'
    generation: 2
    creationTimestamp: 2025-01-01T00:00:00Z
    managedFields: [manager: kubectl]
    finalizers: [karpenter.k8s.aws/termination]
    labels: {fleetwright.dev/fleet: acme, team: x}
    annotations:
      karpenter.k8s.aws/ec2nodeclass-hash: 123
      karpenter.k8s.aws/ec2nodeclass-hash-version: v4
      kubectl.kubernetes.io/last-applied-configuration: '{}'
      fleetwright.dev/paused-until: 2030-01-01T00:00:00Z
      acme.io/config-hash: kept
  spec: {role: r}
  status: {conditions: []}
---
";
    let rendered = render_one("", exported).unwrap();
    let objects: Vec<_> = rendered
        .objects
        .values()
        .map(|object| object.to_json())
        .collect();
    let expected = json!({
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "a", "labels": {"team": "x"}, "annotations": {"acme.io/config-hash": "kept"}},
        "spec": {"role": "r"},
    });
    assert_eq!(objects, std::slice::from_ref(&expected));
    assert_eq!(Manifest::from_json(expected.clone()).to_json(), expected);
}

#[test]
fn nothing_else_is_dropped_in_silence() {
    for (rest, expected) in [
        (
            "sepc: {}",
            "p.yaml:5:1: unknown key `sepc` (did you mean `spec`?)",
        ),
        ("limits: {cpu: 1}", "check its indentation"),
        ("  lables: {a: b}", "did you mean `labels`?"),
        ("  finalizers: [acme.io/keep]", "unknown key `finalizers`"),
        (
            "  ownerReferences: [name: x]",
            "unknown key `ownerReferences`",
        ),
        ("  labels: {a: 1.30}", r#"quote it: "1.30""#),
        ("  annotations: {a: '${{ true }}'}", "wrap it in `string()`"),
        ("spec: [a]", "expected a map"),
    ] {
        assert_fails(render_one("", &format!("{POOL}{rest}")), expected);
    }
}

#[test]
fn nulls_are_dropped_and_empty_stays_empty() {
    let spec = "spec: {a: null, b: {}, c: [], d: '', e: {f: null}, g: [{h: null}, null]}";
    let rendered = render_one("", &format!("{POOL}  labels:\n{spec}")).unwrap();
    assert_eq!(
        pool(&rendered, "a").spec(),
        yaml("{b: {}, c: [], d: '', e: {}, g: [{}, null]}")
    );
    assert_eq!(
        pool(&render_one("", POOL).unwrap(), "a").to_json(),
        yaml(POOL)
    );
}

#[test]
fn a_document_that_may_be_a_misspelt_one_of_ours_is_an_error() {
    for (api_version, kind, expected) in [
        ("karpenter.sh/v1", "Nodepool", "did you mean `NodePool`?"),
        ("karpenter.sh/v1", "NodePools", "did you mean `NodePool`?"),
        ("karpenter.sh/v1", "Pool", "has no kind `Pool`"),
        (
            "karpenter.k8s.aws/v1",
            "EC2Nodeclass",
            "did you mean `EC2NodeClass`?",
        ),
        (
            "karpenter.k8s.aws/v1",
            "Ec2NodeClass",
            "did you mean `EC2NodeClass`?",
        ),
        (
            "eks.amazonaws.com/v1",
            "Nodeclass",
            "did you mean `NodeClass`?",
        ),
        (
            "karpenter.sh",
            "NodePool",
            "write `karpenter.sh/` and a version",
        ),
        ("karpenter.sh/", "NodePool", "not an API version"),
        ("karpenter.sh/1", "NodePool", "not an API version"),
        ("v1", "NodePool", "not the apiVersion of NodePool"),
        (
            "carpenter.sh/v1",
            "NodePool",
            "not the apiVersion of NodePool",
        ),
        ("carpenter.sh/v1", "nodepool", "did you mean `NodePool`?"),
        (
            "karpenter.k8s.aws/v1",
            "NodePool",
            "not the apiVersion of NodePool",
        ),
        (
            "eks.amazonaws.com/v1",
            "NodePool",
            "not the apiVersion of NodePool",
        ),
        (
            "karpenter.sh/v1",
            "EC2NodeClass",
            "write `karpenter.k8s.aws/`",
        ),
        ("", "NodePool", "no `apiVersion`"),
        ("karpenter.sh/v1", "''", "no `kind`"),
    ] {
        assert_fails(document(api_version, kind), expected);
    }
    assert_fails(
        render_one("", &POOL.replace("apiV", "apiv")),
        "did you mean `apiVersion`?",
    );
    assert_fails(
        render_one("", &POOL.replace("name: a", "labels: {}")),
        "`name` is missing",
    );
    assert_fails(render_one("", "- a"), "expected a Kubernetes manifest");
}

#[test]
fn any_providers_class_and_any_version_is_delivered() {
    for (api_version, kind) in [
        ("karpenter.sh/v1beta1", "NodePool"),
        ("karpenter.sh/v1alpha1", "NodeOverlay"),
        ("eks.amazonaws.com/v1", "NodeClass"),
        ("karpenter.k8s.alibabacloud/v1alpha1", "ECSNodeClass"),
        (
            "${{ 'karpenter.azure.com' }}/v1beta1",
            "${{ 'AKS' }}NodeClass",
        ),
    ] {
        assert_eq!(names(&document(api_version, kind).unwrap()), ["a"]);
    }
}

#[test]
fn other_kinds_are_counted_and_not_evaluated() {
    let policy = "
{apiVersion: v1, kind: ConfigMap, data: {a: '${{ secrets.TOKEN | x'}}
---
{apiVersion: v1, kind: ConfigMap}
---
{apiVersion: hypershift.openshift.io/v1beta1, kind: NodePool}
---
{apiVersion: karpenter.sh/v1, kind: NodeClaim}
---
{apiVersion: karpenter.sh/v1alpha5, kind: Provisioner}";
    let rendered = render_one("", policy).unwrap();
    assert!(rendered.objects.is_empty());
    assert_eq!(
        json!(rendered.skipped),
        yaml("{ConfigMap: 2, NodePool: 1, NodeClaim: 1, Provisioner: 1}")
    );
    let alpha: Vec<_> = rendered
        .alpha
        .iter()
        .map(|(at, kind)| (at.line(), kind.as_str()))
        .collect();
    assert_eq!(alpha, [(10, "Provisioner")]);
}

#[test]
fn a_field_is_located_at_the_line_that_set_it() {
    let patches = "overrides:
- patches:
  - target: {}
    patch:
      spec:
        limits: {memory: 1Gi}
        taints:
        - {key: b, value: new}
  - target: {}
    patch: |
      - op: add
        path: /spec/weight
        value: 5";
    let spec = "spec:\n  limits:\n    cpu: ${{ 1 }}\n  taints:\n  - key: a\n  - key: b\n    effect: NoSchedule";
    let rendered = render_one(patches, &format!("{POOL}{spec}")).unwrap();
    for (path, expected) in [
        ("spec", "p.yaml:5:1"),
        ("spec.limits.cpu", "p.yaml:7:10"),
        ("spec.limits.absent.deeper", "p.yaml:6:3"),
        ("spec.limits.memory", "fleet.yaml:9:26"),
        ("spec.taints[0].key", "p.yaml:9:10"),
        ("spec.taints[b].effect", "p.yaml:11:13"),
        ("spec.taints[b].value", "fleet.yaml:11:27"),
        ("spec.weight", "fleet.yaml:16:16"),
        ("status", "p.yaml:1:1"),
    ] {
        assert_eq!(
            pool(&rendered, "a")
                .locate(&path.parse().unwrap())
                .to_string(),
            expected,
            "{path}"
        );
    }
}

#[test]
fn a_duplicate_key_is_an_error_unless_the_kind_is_skipped() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {labels: {a: b, a: c}}}";
    let list = |item: &str| format!("{{apiVersion: v1, kind: List, items: [{item}]}}");
    let rendered = render_one(
        "",
        &format!("{account}\n---\n{}\n---\n{POOL}", list(account)),
    )
    .unwrap();
    assert_eq!(
        (names(&rendered), rendered.skipped["ServiceAccount"]),
        (vec!["a"], 2)
    );

    let pool = account.replace(
        "v1, kind: ServiceAccount",
        "karpenter.sh/v1, kind: NodePool",
    );
    let computed = account.replace("ServiceAccount", "'${{ values.kind }}'");
    for text in [list(&pool), pool, computed] {
        assert_fails(render_one("", &text), "duplicate key `a`");
    }
    let joined = format!("{POOL}apiVersion: v1\nkind: ConfigMap\n");
    assert_fails(render_one("", &joined), "put `---` between documents");
}

#[test]
fn a_block_at_the_end_of_a_manifest_gets_a_line_break_as_in_kubectl() {
    let rendered = render_one("", &format!("{POOL}spec:\n  x: |\n    a")).unwrap();
    assert_eq!(pool(&rendered, "a").spec(), yaml(r#"x: "a\n""#));
}
