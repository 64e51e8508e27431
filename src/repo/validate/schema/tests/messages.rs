//! What people are told, and what the caches keep.

use super::*;
use crate::model::karpenter::GroupKind;

fn built_in_pool() -> Arc<Crd> {
    Arc::clone(&store::built_in()[&GroupKind::pool()])
}

pub fn said(crd: &Arc<Crd>, object: Value) -> Vec<String> {
    let problems = SchemaChecker::default().check(&Manifest::from_json(object), crd, None);
    let line = |problem: Problem| match problem.help {
        Some(help) => format!("{} ({help})", problem.message),
        None => problem.message,
    };
    problems.into_iter().map(line).collect()
}

#[test]
fn a_fault_gets_one_message_with_its_place_what_was_found_and_what_is_allowed() {
    assert_eq!(said(&built_in_pool(), pool()), [""; 0]);
    for (patch, expected) in [
        (
            "spec: {weight: 101}",
            "`spec.weight` is 101, but must be at most 100",
        ),
        (
            "spec: {weight: '5'}",
            r#"`spec.weight` is "5", but must be a whole number (remove the quotes)"#,
        ),
        (
            "spec: {limits: {cpu: 0.5}}",
            "`spec.limits.cpu` is 0.5, but must be a whole number or a string (put it in quotes)",
        ),
        (
            "spec: {replicas: 2147483648}",
            "`spec.replicas` is 2147483648, but must be at most 2147483647",
        ),
        ("spec: null", "`spec` is required, but missing"),
        (
            "spec: {disruption: {consolidateAftr: 1m}}",
            "`spec.disruption.consolidateAftr` is not a known field (did you mean `consolidateAfter`?)",
        ),
        (
            "spec: {template: {spec: {disruption: {}}}}",
            "`spec.template.spec.disruption` is not a known field (did you mean `spec.disruption`?)",
        ),
        (
            "spec: {disruption: {consolidateAfter: 1m, schedule: '@daily'}}",
            "`spec.disruption.schedule` is not a known field (did you mean `spec.disruption.budgets[].schedule`?)",
        ),
        (
            "spec: {template: {banana: 1}}",
            "`spec.template.banana` is not a known field (the fields here are `metadata` and `spec`)",
        ),
        (
            "spec: {disruption: {consolidateAfter: 1m, budgets: [{reasons: [empty]}]}}",
            r#"`spec.disruption.budgets[0].reasons[0]` is "empty", but must be one of "Underutilized", "Empty", "Drifted" (did you mean `Empty`?)"#,
        ),
        (
            "spec: {disruption: {consolidateAfter: 1m, budgets: [{reasons: [Empty, Empty]}]}}",
            "`spec.disruption.budgets[0].reasons[1]` is the same as item [0], but must be unique",
        ),
        (
            "apiVersion: karpenter.sh/v2",
            "`apiVersion` is `karpenter.sh/v2`, but the CRD of NodePool serves only `karpenter.sh/v1`",
        ),
    ] {
        assert_eq!(
            said(&built_in_pool(), with(pool(), &parse(patch))),
            [expected]
        );
    }
}

#[test]
fn a_number_beyond_its_32_bits_is_a_warning() {
    let schema = parse("{type: object, properties: {pods: {type: integer, format: int32}}}");
    let severities = |pods: i64| -> Vec<_> {
        let manifest = Manifest::from_json(moon("m", json!({"pods": pods})));
        let problems = SchemaChecker::default().check(&manifest, &crd(&moon_crd(&schema)), None);
        problems.iter().map(|problem| problem.severity).collect()
    };
    assert_eq!(severities(2_147_483_647), []);
    assert_eq!(severities(2_147_483_648), [Severity::Warning]);
}

#[test]
fn annotations_have_a_limit_in_all() {
    let of_size = |bytes: usize| {
        let patch = json!({"metadata": {"annotations": {"A": "a".repeat(bytes - 1)}}});
        said(&built_in_pool(), with(pool(), &patch))
    };
    assert_eq!(of_size(262_144), [""; 0]);
    assert_eq!(
        of_size(262_145),
        ["`metadata.annotations` has 262,145 bytes, but must have at most 262,144"]
    );
}

#[test]
fn an_object_too_large_to_store_is_refused_at_its_largest_field() {
    let of_size = |bytes: usize| {
        let annotations = json!({"metadata": {"annotations": {"a": "a".repeat(bytes)}}});
        let patch = json!({"spec": {"weight": 1, "template": annotations}});
        check_without_crd(&Manifest::from_json(with(pool(), &patch)))
    };
    assert_eq!(of_size(1_500_000), []);
    let found = of_size(1_600_000);
    assert_eq!(found[0].path, FieldPath::of(&["spec", "template"]));
    assert!(found[0].message.ends_with("stores at most 1,572,864"));
}

#[test]
fn of_several_places_for_a_misplaced_field_the_nearest_is_offered() {
    let holder =
        "{type: object, properties: {inner: {type: object, properties: {size: {type: integer}}}}}";
    let schema = parse(&format!(
        "{{type: object, properties: {{a: {holder}, b: {holder}}}}}"
    ));
    assert_eq!(
        said(
            &crd(&moon_crd(&schema)),
            moon("m", json!({"b": {"size": 1}}))
        ),
        ["`spec.b.size` is not a known field (did you mean `spec.b.inner.size`?)"]
    );
}

#[test]
fn a_field_of_a_newer_release_says_that_karpenter_is_too_old() {
    let mut older = built_in_pool().document().clone();
    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    older
        .pointer_mut(fields)
        .unwrap()
        .as_object_mut()
        .unwrap()
        .remove("replicas");
    let said = said(
        &crd(&older),
        with(pool(), &json!({"spec": {"replicas": 1}})),
    );
    assert!(
        said[0].starts_with(
            "`spec.replicas` is not a known field (this cluster's Karpenter is too old"
        ),
        "{said:?}"
    );
}

#[test]
fn a_rule_about_each_entry_names_those_at_fault() {
    let schema = parse(
        "{type: object, additionalProperties: {type: string},
          x-kubernetes-validations: [{rule: \"self.all(k, self[k] != '')\", message: no empty values}]}",
    );
    assert_eq!(
        said(
            &crd(&moon_crd(&schema)),
            moon("m", json!({"a": "x", "b": ""}))
        ),
        ["`spec.b` breaks the CRD's rule: no empty values"]
    );
}

#[test]
fn a_rule_that_has_no_result_says_what_the_object_lacks() {
    for (rule, cause) in [
        ("self.b__dash__c == ''", "needs `b-c`, which is missing"),
        ("self.a.split(' ')[1] == ''", "needs a part that is missing"),
        (
            "1 / (size(self.a) - 1) == 1",
            "divides by a value that is zero",
        ),
        ("int(self.a) == 1", "needs a whole number"),
    ] {
        let rules = json!([{"rule": rule, "message": "no"}]);
        let schema = json!({"type": "object", "additionalProperties": {"type": "string"}, "x-kubernetes-validations": rules});
        assert_eq!(
            said(&crd(&moon_crd(&schema)), moon("m", json!({"a": "x"}))),
            [format!(
                "`spec` breaks the CRD's rule: no (the rule {cause})"
            )]
        );
    }
}

#[test]
fn user_data_is_never_quoted() {
    for keyword in [
        "pattern: ^x",
        "enum: [x]",
        "format: date",
        "type: integer",
        "anyOf: [{pattern: ^x}]",
        "x-kubernetes-validations: [{rule: self == 'x', messageExpression: self}]",
        "x-kubernetes-validations: [{rule: int(self) > 0}]",
        "x-kubernetes-validations: [{rule: self - 1 > 0}]",
    ] {
        let schema = json!({"type": "object", "properties": {"userData": parse(keyword)}});
        let said = said(
            &crd(&moon_crd(&schema)),
            moon("m", json!({"userData": "hunter2"})),
        );
        assert!(
            said.len() == 1 && !said[0].contains("hunter2"),
            "{keyword}: {said:?}"
        );
    }
}

#[test]
fn a_rule_runs_again_only_when_what_it_reads_differs() {
    let schema = parse(
        "{type: object, properties: {role: {type: string}, limits: {type: object, additionalProperties: {type: integer}}},
          x-kubernetes-validations: [{rule: has(self.role)}, {rule: \"'cpu' in self.limits\"}]}",
    );
    let (checker, crd) = (SchemaChecker::default(), crd(&moon_crd(&schema)));
    let check = |spec| checker.check(&Manifest::from_json(moon("m", spec)), &crd, None);
    for number in 0..20 {
        assert_eq!(
            check(json!({"role": format!("r{number}"), "limits": {"cpu": number}})),
            []
        );
    }
    assert_eq!(checker.compile(&crd).verdicts.len(), 2);
    assert!(has_error(&check(
        json!({"role": "r", "limits": {"memory": 1}})
    )));
    assert_eq!(checker.compile(&crd).verdicts.len(), 3);
}

#[test]
fn a_crd_that_nothing_uses_is_forgotten() {
    let checker = SchemaChecker::default();
    for most in 0..5 {
        let crd = crd(&moon_crd(&json!({"type": "object", "maxProperties": most})));
        checker.check(&Manifest::from_json(moon("m", json!({}))), &crd, None);
    }
    assert_eq!(checker.compiled.lock().unwrap().len(), 1);
}
