use proptest::prelude::*;
use serde_json::{Value, json};

use crate::repo::render::Rendered;
use crate::repo::render::tests::{POOL, assert_fails, names, pool, render_all, render_one, yaml};
use crate::repo::yaml::Diagnostic;

const OBJECTS: &str = "
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: a}, spec: {}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: team-b, labels: {tier: x}}, spec: {}}
---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: team-c}, spec: {}}";

fn with_patches(patches: &str, policy: &str) -> Result<Rendered, Diagnostic> {
    render_one(&format!("overrides: [patches: [{patches}]]"), policy)
}

fn patched(spec: &str, patch: &str) -> Result<Value, Diagnostic> {
    let rendered = with_patches(
        &format!("{{target: {{}}, patch: {patch}}}"),
        &format!("{POOL}spec: {spec}"),
    )?;
    Ok(pool(&rendered, "a").spec())
}

fn merged_list(name: &str, base: &str, patch: &str) -> Result<Value, Diagnostic> {
    patched(
        &format!("{{{name}: [{base}]}}"),
        &format!("{{spec: {{{name}: [{patch}]}}}}"),
    )
    .map(|spec| spec[name].clone())
}

#[test]
fn a_merge_patch_merges_maps_and_replaces_other_lists() {
    let spec = "{limits: {cpu: 1, memory: 1}, budgets: [a, b], x: 1, w: 1, m: {a: 1}, d: {a: 1}}";
    let patch = "{spec: {limits: {cpu: '${{ 1 + 1 }}'}, budgets: [c], x: null, w: '${{ null }}', m: {$patch: replace, b: 1}, d: {$patch: delete}}}";
    assert_eq!(
        patched(spec, patch).unwrap(),
        yaml("{limits: {cpu: 2, memory: 1}, budgets: [c], m: {b: 1}}")
    );
}

#[test]
fn requirements_merge_by_key() {
    let base = "{key: a, operator: In, values: [p, q], minValues: 1}, {key: b, operator: Exists}";
    let rest = "{key: b, operator: Exists}";
    for (patch, expected) in [
        (
            "{key: a, values: [r]}",
            format!("{{key: a, operator: In, values: [r], minValues: 1}}, {rest}"),
        ),
        (
            "{key: a, operator: NotIn, minValues: null}",
            format!("{{key: a, operator: NotIn, values: [p, q]}}, {rest}"),
        ),
        (
            "{key: a, operator: Exists}",
            format!("{{key: a, operator: Exists, minValues: 1}}, {rest}"),
        ),
        (
            "{key: c, operator: Exists}",
            format!("{base}, {{key: c, operator: Exists}}"),
        ),
        ("{key: a, $patch: delete}", rest.into()),
        ("{$patch: replace}, {key: c}", "{key: c}".into()),
        ("", base.into()),
    ] {
        assert_eq!(
            merged_list("requirements", base, patch).unwrap(),
            yaml(&format!("[{expected}]")),
            "{patch}"
        );
    }
    assert_fails(
        merged_list("requirements", base, "{operator: In}"),
        "no `key` to merge by",
    );
}

#[test]
fn a_not_in_that_replaces_an_in_list_gets_a_note() {
    let notes = |entries: &str| {
        let patch = format!("{{target: {{}}, patch: {{spec: {{requirements: [{entries}]}}}}}}");
        let pool =
            format!("{POOL}spec: {{requirements: [{{key: a, operator: In, values: [p, q]}}]}}");
        with_patches(&patch, &pool).unwrap().notes
    };
    let not_in = "{key: a, operator: NotIn, values: [p]}";
    assert!(notes(not_in)[0].message.contains("replaces an `In` list"));
    assert_eq!(notes(&format!("{{key: a, $patch: delete}}, {not_in}")), []);
    assert_eq!(notes(&format!("{{key: a, operator: In}}, {not_in}")), []);
    assert_eq!(notes("{key: a, operator: In, values: [p, q, r]}"), []);
}

#[test]
fn the_two_ends_of_a_range_are_told_apart_by_operator() {
    let bound = |operator, value| format!("{{key: g, operator: {operator}, values: ['{value}']}}");
    let (above, below) = (bound("Gt", 2), bound("Lt", 9));
    let range = format!("{above}, {below}");
    let check = |base: &str, patch: &str, expected: &str| {
        assert_eq!(
            merged_list("requirements", base, patch).unwrap(),
            yaml(&format!("[{expected}]"))
        );
    };
    check(
        &range,
        &bound("Lt", 5),
        &format!("{above}, {}", bound("Lt", 5)),
    );
    check(&bound("Gt", 1), &format!("{below}, {above}"), &range);
    check(&bound("In", 1), &range, &range);
    check(&range, "{key: g, operator: Gt, $patch: delete}", &below);
    check(
        &range,
        &format!("{{key: g, $patch: delete}}, {}", bound("In", 3)),
        &bound("In", 3),
    );
    assert_fails(
        merged_list("requirements", &range, &bound("In", 3)),
        "several entries have this key",
    );
}

#[test]
fn taints_merge_by_key_and_effect() {
    let base = "{key: a, effect: NoSchedule, value: p}, {key: b, effect: NoSchedule}";
    let patch = "{key: a, effect: NoExecute}, {key: a, effect: NoSchedule, value: q}, {key: b, effect: NoSchedule, $patch: delete}";
    for name in ["taints", "startupTaints"] {
        let expected =
            yaml("[{key: a, effect: NoSchedule, value: q}, {key: a, effect: NoExecute}]");
        assert_eq!(merged_list(name, base, patch).unwrap(), expected);
    }
    assert_eq!(
        patched("{}", "{spec: {taints: [{key: a, $patch: delete}]}}").unwrap(),
        json!({})
    );
}

#[test]
fn a_directive_is_never_delivered() {
    assert_fails(
        patched("{}", "{spec: {budgets: [{$patch: delete}]}}"),
        "replaced whole",
    );
    assert_fails(
        patched("{}", "{spec: {$patch: delet}}"),
        "did you mean `delete`?",
    );
    assert_fails(
        patched("{}", "{spec: {$retainKeys: [a]}}"),
        "unknown directive",
    );
}

#[test]
fn a_patch_reaches_its_target_or_what_it_names() {
    let reached = |patch: &str| {
        let mut rendered = with_patches(patch, OBJECTS).unwrap();
        rendered.objects.retain(|_, object| object.spec()["x"] == 1);
        names(&rendered).join(" ")
    };
    let target = |target| reached(&format!("{{target: {target}, patch: {{spec: {{x: 1}}}}}}"));
    assert_eq!(target("{kind: NodePool}"), "a team-b");
    assert_eq!(target("{name: 'team-*'}"), "team-c team-b");
    assert_eq!(target("{group: karpenter.k8s.aws}"), "team-c");
    assert_eq!(target("{kind: NodePool, labelSelector: '!tier'}"), "a");
    assert_eq!(reached("patch: {kind: NodePool, spec: {x: 1}}"), "a team-b");
    assert_eq!(
        reached("patch: '{kind: NodePool, metadata: {name: a}, spec: {x: 1}}'"),
        "a"
    );

    let rendered = with_patches("patch: {kind: NodePool, $patch: delete}", OBJECTS).unwrap();
    assert_eq!(names(&rendered), ["team-c"]);
}

#[test]
fn patches_apply_in_order_from_files_of_several_documents() {
    let fleet = "clusters: [name: dev]\npolicies: [path: p.yaml]\noverrides:
- patches: [{path: patch.yaml, target: {}}]
- patches: [{patch: [{op: add, path: /spec/l/-, value: c}], target: {}}]";
    let patch = "spec: {l: [a]}\n---\n- {op: add, path: /spec/l/-, value: '${{ cluster.name }}'}\n- {op: add, path: /spec/l/-, value: '${{ null }}'}";
    let rendered = render_all(fleet, &[("p.yaml", POOL), ("patch.yaml", patch)])
        .remove(0)
        .unwrap();
    assert_eq!(pool(&rendered, "a").spec(), yaml("l: [a, dev, c]"));
}

#[test]
fn a_patch_that_does_nothing_says_so() {
    for (patch, expected) in [
        (
            "{target: {name: z}, patch: {spec: {x: 1}}}",
            "this patch's target matches no object",
        ),
        (
            "{target: {name: a}, patch: {spec: {}}}",
            "this patch changes nothing",
        ),
        (
            "{target: {name: a}, patch: {spec: {x: 1, taints: [{key: k, $patch: delete}]}}}",
            "there is no such entry to delete",
        ),
    ] {
        let notes = with_patches(patch, OBJECTS).unwrap().notes;
        assert_eq!(
            notes.iter().map(|note| &note.message).collect::<Vec<_>>(),
            [expected]
        );
    }
    for (patch, expected) in [
        (
            "patch: {kind: NodePool, metadata: {name: taem-b}}",
            "no NodePool/taem-b to patch (did you mean `NodePool/team-b`?)",
        ),
        ("patch: {spec: {x: 1}}", "does not say which objects"),
        (
            "patch: [{op: remove, path: /spec}]",
            "does not say which objects",
        ),
        ("patch: '# nothing'", "this patch is empty"),
        ("patch: patches/a.yaml", "expected a merge patch"),
    ] {
        assert_fails(with_patches(patch, OBJECTS), expected);
    }
}

#[test]
fn a_patch_cannot_change_an_objects_identity() {
    for patch in [
        "{metadata: {name: b}}",
        "{metadata: null}",
        "{kind: NodeOverlay}",
        "{apiVersion: karpenter.sh/v1beta1}",
        "[{op: replace, path: /metadata/name, value: b}]",
        "[{op: replace, path: '', value: 1}]",
    ] {
        assert_fails(patched("{}", patch), "a patch cannot change the");
    }
    assert_fails(
        patched("{}", "{limits: {cpu: 1}}"),
        "fleet.yaml:4:44: unknown key `limits`",
    );
}

#[test]
fn a_json_patch_that_cannot_apply_says_why() {
    for (operation, expected) in [
        (
            "{op: replace, path: /spec/limit/cpu, value: 1}",
            "there is no `limit`; patching NodePool/a at p.yaml:1:1 (did you mean `limits`?)",
        ),
        (
            "{op: test, path: /spec/limits, value: 1}",
            "the test of `/spec/limits` failed",
        ),
        ("{op: add, path: spec.x, value: 1}", "not a JSON pointer"),
        ("{op: add, path: /spec/x}", "`value` is missing"),
        ("{op: ad, path: /spec/x}", "did you mean `add`?"),
    ] {
        assert_fails(
            patched("{limits: {cpu: 1}}", &format!("[{operation}]")),
            expected,
        );
    }
    let doublings: String = (0..60)
        .map(|n| format!("{{op: copy, from: /spec, path: /spec/k{n}}},"))
        .collect();
    assert_fails(
        patched("{}", &format!("[{doublings}]")),
        "larger than the limit of 2 MiB",
    );
}

proptest! {
    #![proptest_config(crate::tests::seeded::cases(256))]

    #[test]
    fn seeded_json_patches_agree_with_an_independent_implementation(
        operations in prop::collection::vec(
            ("add|remove|replace|move|copy|test", "/spec(/(a|l|0|1|2|-|m~1n)){1,2}", "/spec/(a|l|l/0|a/a|m~1n)", 0..2),
            1..4,
        ),
    ) {
        let operations = operations.iter().map(|(op, path, from, value)| json!({"op": op, "path": path, "from": from, "value": value}));
        let operations: Value = operations.collect();
        let mut expected = json!({"spec": {"a": {"a": 1}, "l": [0, {"a": 1}], "m/n": 1}});
        let ours = patched(&expected["spec"].to_string(), &operations.to_string());
        let patch: json_patch::Patch = serde_json::from_value(operations).unwrap();
        let theirs = json_patch::patch_unsafe(&mut expected, &patch).map(|()| expected["spec"].clone());
        prop_assert_eq!(ours.ok(), theirs.ok());
    }

    #[test]
    fn seeded_merge_patches_apply_or_fail_at_a_place(base in trees(), patch in trees()) {
        let within = |tree| json!({"template": {"spec": tree}});
        match patched(&within(base).to_string(), &json!({"spec": within(patch)}).to_string()) {
            Ok(spec) => prop_assert!(spec.is_object()),
            Err(error) => prop_assert!(error.location.is_some(), "{error}"),
        }
    }
}

/// With the keys that a merge treats specially, in any place and with any value.
fn trees() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![
        json!(null),
        json!(1),
        json!("a"),
        json!("delete"),
        json!("Gt"),
    ]);
    leaf.prop_recursive(4, 16, 3, |inner| {
        let fields = prop::collection::vec(
            (
                r"requirements|taints|key|operator|effect|\$patch",
                inner.clone(),
            ),
            0..4,
        );
        prop_oneof![
            fields.prop_map(Value::from_iter),
            prop::collection::vec(inner, 0..3).prop_map(Value::from)
        ]
    })
}
