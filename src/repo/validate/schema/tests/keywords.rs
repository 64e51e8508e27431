//! Each keyword and each fixed gap, against a real server, whether Karpenter uses it today or not.

use anyhow::Result;

use super::server::{Trial, store_unchecked};
use super::*;

/// Each case has a schema, values that are `good` and `bad` on a create, and updates that are
/// `allowed` and `refused`, as pairs of the stored value and the new one.
const CASES: &str = include_str!("keywords.yaml");

#[test]
fn every_keyword_gets_the_servers_verdict() -> Result<()> {
    let cases = parse(CASES);
    let cases = cases.as_object().unwrap();
    let schemas = cases
        .iter()
        .map(|(name, case)| (name, case["schema"].clone()));
    let document = moon_crd(&json!({"type": "object", "properties": Value::from_iter(schemas)}));
    let (cluster, crd) = (fleetwright_lab::cluster()?, crd(&document));
    cluster.install_crd(&document)?;

    let listed = |key: &'static str| {
        cases.iter().flat_map(move |(name, case)| {
            let values = case[key].as_array().into_iter().flatten();
            values.map(move |value| (name, value, matches!(key, "good" | "allowed")))
        })
    };
    let mut trial = Trial::new(&cluster);
    let mut surprises = Vec::new();
    let mut judge = |object: Value, stored, expected| {
        let (accepted, problems) = trial.judge(&crd, &object, stored)?;
        let not_checked = problems
            .iter()
            .any(|problem| problem.severity == Severity::Info);
        if accepted != expected || not_checked {
            surprises.push(format!(
                "{}: accepted {accepted}, {problems:?}",
                object["spec"]
            ));
        }
        anyhow::Ok(())
    };
    for (name, value, expected) in listed("good").chain(listed("bad")) {
        judge(moon("new", json!({name: value})), None, expected)?;
    }
    let updates: Vec<_> = listed("allowed")
        .chain(listed("refused"))
        .enumerate()
        .collect();
    let version = |number: usize, name: &str, value: &Value| {
        moon(&format!("m{number}"), json!({name: value}))
    };
    let old: Vec<_> = (updates.iter())
        .map(|(number, (name, pair, _))| version(*number, name, &pair[0]))
        .collect();
    let stored = store_unchecked(&cluster, &crd, &old)?;
    for (number, (name, pair, expected)) in updates {
        judge(
            version(number, name, &pair[1]),
            Some(&stored[number]),
            expected,
        )?;
    }
    trial.assert_agreed();
    assert!(surprises.is_empty(), "{surprises:#?}");
    Ok(())
}

#[test]
fn what_we_cannot_judge_is_reported_as_not_checked_and_never_as_an_error() {
    let rule = |rule: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [rule]});
    let field = |schema: Value| json!({"type": "object", "properties": {"a": schema}});
    for schema in [
        rule(json!({"rule": "self.?b.orValue('') == 'x'"})),
        rule(json!({"rule": "type(self.a) == int"})),
        rule(json!({"rule": "self.all(k, v, v == '')"})),
        rule(json!({"rule": "self.a.unheardOf()"})),
        rule(json!({"rule": "self.b == 1 || self.a.unheardOf()"})),
        rule(json!({"rule": "self.a.unheardOf() || self.b == 1"})),
        rule(json!({"rule": r"self.a.matches(r'\Qy\E')"})),
        rule(json!({"rule": "lists.range(9000000000000).size() == 0"})),
        rule(json!({"rule": "self == Moon{a: 1}"})),
        rule(json!({"rule": "self.a ==="})),
        rule(json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true})),
        field(json!({"type": "string", "pattern": r"\Qy\E"})),
        field(json!({"type": "string", "not": {"pattern": r"\Qy\E"}})),
        field(json!({"type": "string", "format": "email"})),
    ] {
        let manifest = Manifest::from_json(moon("new", json!({"a": "x"})));
        let problems = SchemaChecker::default().check(&manifest, &crd(&moon_crd(&schema)), None);
        let [problem] = problems.as_slice() else {
            panic!("{schema}: {problems:?}");
        };
        assert_eq!(problem.severity, Severity::Info, "{schema}");
        assert!(problem.message.contains("not checked"), "{problem:?}");
    }
}
