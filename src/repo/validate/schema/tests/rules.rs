//! The built-in schemas' rules, held to Karpenter's own CRDs and to a real server.

use std::collections::BTreeSet;

use anyhow::Result;

use super::mutate::Mutator;
use super::server::Trial;
use super::*;
use crate::decide::plan::fixtures::{desired, id_of};
use crate::repo::validate::Against;

/// What Azure's provider reserves only from 1.13. Offline it is a warning, from `invalid-pool`.
const NEW_ON_AZURE: [&str; 5] = [
    "accelerator",
    "agentpool",
    "storageprofile",
    "storagetier",
    "kubernetes.azure.com",
];

struct Case {
    releases: Vec<String>,
    object: Value,
    stored: Option<LiveObject>,
    mistakes: usize,
}

fn cases() -> Vec<Case> {
    let text = include_str!("rules.yaml")
        .replace("TEXT_OF_257", &"a".repeat(257))
        .replace("TEXT_OF_513", &"a".repeat(513));
    let mut cases = Vec::new();
    for group in parse(&text).as_array().unwrap() {
        let sound = with(group["object"].clone(), &json!({"metadata": {"name": "a"}}));
        let mut add = |object, mistakes, is_update: bool| {
            cases.push(Case {
                releases: serde_json::from_value(group["releases"].clone()).unwrap(),
                object,
                stored: is_update.then(|| serde_json::from_value(sound.clone()).unwrap()),
                mistakes,
            });
        };
        add(sound.clone(), 0, false);
        for (section, mistakes, is_update) in [
            ("accepted", 0, false),
            ("refused", 1, false),
            ("refusedTwice", 2, false),
            ("refusedAsUpdate", 1, true),
        ] {
            for (pointer, patches) in group[section].as_object().into_iter().flatten() {
                for patch in patches.as_array().unwrap() {
                    add(patched(sound.clone(), pointer, patch), mistakes, is_update);
                }
            }
        }
    }
    cases
}

fn patched(mut object: Value, pointer: &str, patch: &Value) -> Value {
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let parent = object.pointer_mut(parent).unwrap();
    let target = match name.parse::<usize>() {
        Ok(index) => &mut parent[index],
        Err(_) => &mut parent[name],
    };
    json_patch::merge(target, patch);
    object
}

fn built_in_crd(manifest: &Manifest) -> Arc<Crd> {
    match Schemas::built_in().of("dev").for_manifest(manifest) {
        Lookup::Crd(crd) => crd,
        other => panic!("{other:?}"),
    }
}

fn built_in_problems(
    checker: &SchemaChecker,
    object: &Value,
    stored: Option<&LiveObject>,
) -> Vec<Problem> {
    let manifest = Manifest::from_json(object.clone());
    checker.check(&manifest, &built_in_crd(&manifest), stored)
}

/// Gives each rule a message of its own, and collects those.
fn number_rules(schema: &mut Value, messages: &mut BTreeSet<String>) {
    match schema {
        Value::Object(fields) if let Some(Value::String(rule)) = fields.get("rule") => {
            let rule: Vec<_> = rule.split_whitespace().collect();
            let message = format!("{} {}", messages.len(), rule.join(" "));
            fields.insert("message".into(), message.clone().into());
            messages.insert(message);
        }
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|it| number_rules(it, messages)),
        Value::Array(items) => items.iter_mut().for_each(|it| number_rules(it, messages)),
        _ => {}
    }
}

#[test]
fn each_mistake_breaks_one_built_in_rule() {
    let checker = SchemaChecker::default();
    for Case {
        object,
        stored,
        mistakes,
        ..
    } in cases()
    {
        let problems = built_in_problems(&checker, &object, stored.as_ref());
        let is_rule = |problem: &Problem| problem.message.contains("breaks the CRD's rule");
        // Two items that clash are each reported.
        let rules = problems
            .iter()
            .map(|it| it.message.split_once("rule: ").map(|(_, rule)| rule));
        let clash = object["spec"].get("networkInterfaces").is_some();
        let found = if clash {
            BTreeSet::from_iter(rules).len()
        } else {
            problems.len()
        };
        assert!(
            found == mistakes && problems.iter().all(is_rule),
            "{object}: {problems:#?}"
        );
    }
}

#[test]
fn a_mistake_in_a_pool_is_one_finding_though_several_checks_see_it() {
    let schemas = Schemas::built_in();
    let is_refused_pool = |case: &Case| {
        case.object["kind"] == "NodePool" && case.mistakes == 1 && case.stored.is_none()
    };
    for Case { object, .. } in cases().into_iter().filter(is_refused_pool) {
        let desired = desired(
            "checks: {missing-class: ignore}",
            std::slice::from_ref(&object),
        );
        let findings = crate::repo::validate::check(&desired, Against::Offline(&schemas.of("dev")));
        let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
        assert_eq!(severities, [Severity::Error], "{object}: {findings:#?}");
    }
}

#[test]
fn the_crds_error_shows_where_checks_turns_down_the_finding_that_replaces_it() {
    let reserved = parse("spec: {template: {metadata: {labels: {karpenter.sh/nodepool: a}}}}");
    let errors = |settings| -> Vec<_> {
        let desired = desired(settings, &[with(pool(), &reserved)]);
        let findings = crate::repo::validate::check(
            &desired,
            Against::Offline(&Schemas::built_in().of("dev")),
        );
        let errors = findings.iter().filter(|it| it.severity == Severity::Error);
        errors.map(|finding| finding.code).collect()
    };
    assert_eq!(errors(""), [Code::InvalidPool]);
    assert_eq!(errors("checks: {invalid-pool: warning}"), [Code::Schema]);
}

#[test]
fn auto_mode_limits_a_nodes_lifetime_to_21_days() {
    let checker = SchemaChecker::default();
    let auto_mode = parse(
        "spec: {template: {spec: {nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass}}}}",
    );
    for (times, is_refused) in [
        ("{}", false),
        ("{expireAfter: 480h}", false),
        ("{expireAfter: 503h30m, terminationGracePeriod: 30m}", false),
        ("{terminationGracePeriod: 168h}", false),
        ("{terminationGracePeriod: 168h1s}", true),
        ("{expireAfter: 480h1s}", true),
        ("{expireAfter: 720h}", true),
        ("{expireAfter: 43200m, terminationGracePeriod: 0s}", true),
        ("{expireAfter: Never}", true),
    ] {
        let elsewhere = patched(pool(), "/spec/template/spec", &parse(times));
        assert_eq!(built_in_problems(&checker, &elsewhere, None), []);
        let problems = built_in_problems(&checker, &with(elsewhere, &auto_mode), None);
        let is_limit =
            |it: &Problem| it.message.contains("breaks") && it.message.contains("21 days");
        assert_eq!(
            problems.len(),
            usize::from(is_refused),
            "{times}: {problems:?}"
        );
        assert!(problems.iter().all(is_limit), "{problems:?}");
    }
}

/// The server also refuses a CRD whose rules could cost too much.
#[test]
fn a_real_server_takes_the_built_in_crds_and_gives_our_verdicts() -> Result<()> {
    let cluster = fleetwright_lab::cluster()?;
    cluster.set_crds(CrdSet::Builtin)?;
    let mut trial = Trial::new(&cluster);
    for Case { object, .. } in cases() {
        trial.judge(&store::built_in()[&id_of(&object).kind], &object, None)?;
    }
    trial.assert_agreed();
    assert!(trial.accepted > 40 && trial.refused > 100);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn every_upstream_rule_is_broken_by_a_case_that_the_built_in_schemas_refuse_too() {
    let (checker, cases) = (SchemaChecker::default(), cases());
    for name in ["aws-v1.14.1", "azure-v1.14.2"] {
        for upstream in release(name) {
            let (mut document, mut unbroken) = (upstream.document().clone(), BTreeSet::new());
            let versions = document["spec"]["versions"].as_array_mut().unwrap();
            versions.retain(|version| version["storage"] == true);
            number_rules(&mut document, &mut unbroken);
            let upstream = crd(&document);
            for case in &cases {
                let manifest = Manifest::from_json(case.object.clone());
                if manifest.id.kind != *upstream.kind()
                    || !case.releases.iter().any(|it| it == name)
                {
                    continue;
                }
                let problems = checker.check(&manifest, &upstream, case.stored.as_ref());
                assert_eq!(
                    has_error(&problems),
                    case.mistakes > 0,
                    "{name}: {}: {problems:?}",
                    case.object
                );
                unbroken.retain(|rule| {
                    !problems
                        .iter()
                        .any(|it| it.message.ends_with(&format!(": {rule}")))
                });
            }
            unbroken.retain(|rule| !NEW_ON_AZURE.iter().any(|key| rule.contains(key)));
            assert!(unbroken.is_empty(), "{name}: {unbroken:#?}");
        }
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn seeded_mutations_get_one_verdict_from_the_built_in_and_the_upstream_crds() {
    let long = std::env::var("FLEETWRIGHT_LONG").is_ok_and(|value| value == "1");
    let (checker, mut verdicts) = (SchemaChecker::default(), [0, 0]);
    let cases = cases();
    for (name, foreign) in [
        ("aws-v1.14.1", "karpenter.azure.com"),
        ("azure-v1.14.2", "karpenter.k8s.aws"),
    ] {
        let crds = release(name);
        let sound = cases
            .iter()
            .filter(|case| case.mistakes == 0 && case.releases == [name]);
        for (seed, case) in (0..if long { 20_000 } else { 200 }).zip(sound.cycle()) {
            let kind = id_of(&case.object).kind;
            let upstream = crds.iter().find(|crd| *crd.kind() == kind).unwrap();
            let (mut object, (_, schema)) =
                (case.object.clone(), upstream.versions().last().unwrap());
            let mut mutator = Mutator::new(seed, schema);
            (0..=seed % 3).for_each(|_| mutator.edit_values(&mut object));
            let theirs = checker.check(&Manifest::from_json(object.clone()), upstream, None);
            let ours = built_in_problems(&checker, &object, None);
            let group = "/spec/template/spec/nodeClassRef/group";
            let mentions = |problems: &[Problem], key: &str| {
                problems.iter().any(|it| it.message.contains(key))
            };
            // The built-in schemas know neither the release, nor a provider that the object does not name.
            if object.pointer(group) != case.object.pointer(group)
                || mentions(&ours, foreign)
                || NEW_ON_AZURE.iter().any(|key| mentions(&theirs, key))
            {
                continue;
            }
            assert_eq!(
                has_error(&ours),
                has_error(&theirs),
                "{name}: {object}\n{ours:?}\n{theirs:?}"
            );
            verdicts[usize::from(has_error(&ours))] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 60), "{verdicts:?}");
}
