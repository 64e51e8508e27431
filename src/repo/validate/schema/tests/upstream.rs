//! Karpenter's own CRDs, and mutations of public manifests, against a real server.

use std::collections::BTreeSet;

use anyhow::Result;
use fleetwright_lab::Cluster;
use regex::Regex;

use super::mutate::Mutator;
use super::server::{Trial, store_unchecked};
use super::*;
use crate::io::git::{GitOptions, Origin, Source};
use crate::model::karpenter::GroupKind;

/// How many objects of each kind are stored, to be updated.
const STORED: usize = 12;

/// The public manifests with their placeholders filled in, and an overlay, of which they have none.
fn originals() -> Result<Vec<Value>> {
    let folder = Origin::Folder(fleetwright_lab::reference().join("manifests"));
    let snapshot = Source::open(folder, GitOptions::default(), None)?.snapshot()?;
    let placeholder = Regex::new(r"\$\{\w+\}|<<\w+>>|\$[A-Z_]+")?;
    let mut objects = vec![parse(
        "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: discount},
          spec: {priceAdjustment: -10%, requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}}",
    )];
    for file in snapshot.files_under(snapshot.base())? {
        if file.as_str().ends_with(".yaml") {
            let text = String::from_utf8(snapshot.read(&file)?.to_vec())?;
            let text = placeholder.replace_all(&text, "ami-0a1b");
            let documents = crate::repo::yaml::load(file.as_str(), text.as_bytes())?;
            let manifests = documents
                .iter()
                .map(|node| Manifest::from_json(node.to_json()));
            objects.extend(manifests.map(|manifest| manifest.to_json()));
        }
    }
    Ok(objects)
}

fn version_of(object: &Value) -> &str {
    object["apiVersion"]
        .as_str()
        .unwrap()
        .rsplit('/')
        .next()
        .unwrap()
}

fn mutator<'a>(crd: &'a Crd, object: &Value, seed: usize) -> Mutator<'a> {
    Mutator::new(seed as u64, crd.schema(version_of(object)).unwrap())
}

/// A mutation that is accepted is mutated further, so that objects grow rich.
fn creates(
    trial: &mut Trial,
    crd: &Arc<Crd>,
    originals: &[Value],
    rounds: usize,
) -> Result<BTreeSet<String>> {
    let mut broken_rules = BTreeSet::new();
    let mut parent = Value::Null;
    for round in 0..rounds {
        if round % 16 == 0 {
            parent = fastrand::Rng::with_seed(round as u64)
                .choice(originals)
                .unwrap()
                .clone();
        }
        let (mut mutator, mut object) = (mutator(crd, &parent, round), parent.clone());
        while object == parent {
            mutator.mutate(&mut object);
        }
        let (accepted, problems) = trial.judge(crd, &object, None)?;
        for Problem { message, .. } in &problems {
            assert!(!message.contains("not checked"), "{message} in {object}");
            broken_rules.extend(
                message
                    .split_once("rule: ")
                    .map(|(_, rule)| rule.to_owned()),
            );
        }
        if accepted && object["spec"].is_object() {
            parent = Manifest::from_json(object).to_json();
        }
    }
    Ok(broken_rules)
}

/// Half of the stored objects are edited first, and so may have faults for the server to ratchet.
/// Gives how many verdicts the stored object turned to refused, and how many to accepted.
fn updates(
    trial: &mut Trial,
    cluster: &Cluster,
    crd: &Arc<Crd>,
    originals: &[Value],
    rounds: usize,
) -> Result<[usize; 2]> {
    let written = |number: usize| {
        let original = fastrand::Rng::with_seed(number as u64)
            .choice(originals)
            .unwrap();
        let mut object = with(
            original.clone(),
            &json!({"metadata": {"name": format!("o{number}")}}),
        );
        let mut mutator = mutator(crd, original, number);
        (0..number % 2 * 3).for_each(|_| mutator.edit_values(&mut object));
        object
    };
    let written: Vec<_> = (0..STORED.max(rounds / 10)).map(written).collect();
    let stored = store_unchecked(cluster, crd, &written)?;
    let (checker, mut turned) = (SchemaChecker::default(), [0; 2]);
    for (round, (object, stored)) in written.iter().zip(&stored).cycle().take(rounds).enumerate() {
        let (mut mutator, mut object) = (mutator(crd, object, rounds + round), object.clone());
        match transition(&object, round) {
            Some(patch) if round % 3 == 0 => object = with(object, &patch),
            _ => mutator.mutate(&mut object),
        }
        let (accepted, _) = trial.judge(crd, &object, Some(stored))?;
        if accepted == has_error(&checker.check(&Manifest::from_json(object), crd, None)) {
            turned[usize::from(accepted)] += 1;
        }
    }
    Ok(turned)
}

/// An edit that some release forbids in a stored object.
fn transition(object: &Value, round: usize) -> Option<Value> {
    let edits = match object["kind"].as_str()? {
        "NodePool" => vec![
            "{replicas: 2, limits: null, weight: null}",
            "{template: {spec: {nodeClassRef: {kind: OtherNodeClass}}}}",
            "{template: {spec: {nodeClassRef: {group: other.example.com}}}}",
        ],
        "EC2NodeClass" => vec!["{role: other}", "{role: null, instanceProfile: other}"],
        _ => return None,
    };
    Some(json!({"spec": parse(edits[round / 3 % edits.len()])}))
}

fn agrees_with_the_server_on(name: &str) -> Result<()> {
    let long = std::env::var("FLEETWRIGHT_LONG").is_ok_and(|value| value == "1");
    let rounds = if long { 1_200 } else { 64 };
    let cluster = fleetwright_lab::cluster()?;
    cluster.set_crds(CrdSet::Upstream(name))?;
    let [mut unchanged, mut created, mut updated] = [(); 3].map(|()| Trial::new(&cluster));
    let (mut broken_rules, mut forbidden, mut ratcheted) = (BTreeSet::new(), 0, 0);
    let all = originals()?;
    for crd in release(name) {
        let applies = |object: &&Value| {
            let text = |key: &str| object[key].as_str().unwrap();
            *crd.kind() == GroupKind::of_manifest(text("apiVersion"), text("kind"))
                && crd.schema(version_of(object)).is_some()
        };
        let mut originals = Vec::new();
        for object in all.iter().filter(applies) {
            if let (true, _) = unchanged.judge(&crd, object, None)? {
                originals.push(object.clone());
            }
        }
        broken_rules.extend(creates(&mut created, &crd, &originals, rounds)?);
        let turned = updates(&mut updated, &cluster, &crd, &originals, rounds / 2)?;
        (forbidden, ratcheted) = (forbidden + turned[0], ratcheted + turned[1]);
    }
    unchanged.assert_agreed();
    for (what, trial) in [("creates", &created), ("updates", &updated)] {
        let (accepted, refused) = (trial.accepted, trial.refused);
        println!("{name}: {what}: {accepted} accepted, {refused} refused");
        trial.assert_agreed();
        assert!(
            accepted.min(refused) * 5 > accepted + refused,
            "one verdict is rare"
        );
    }
    let rules = broken_rules.len();
    println!(
        "{name}: {rules} rules broken, {forbidden} transitions forbidden, {ratcheted} updates ratcheted"
    );
    assert!(rules > 3 && forbidden > 0 && ratcheted > 0);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn seeded_mutations_get_the_verdict_of_aws_1_1_10() -> Result<()> {
    agrees_with_the_server_on("aws-v1.1.10")
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn seeded_mutations_get_the_verdict_of_aws_1_6_8() -> Result<()> {
    agrees_with_the_server_on("aws-v1.6.8")
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn seeded_mutations_get_the_verdict_of_aws_1_14_1() -> Result<()> {
    agrees_with_the_server_on("aws-v1.14.1")
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn seeded_mutations_get_the_verdict_of_azure_1_14_2() -> Result<()> {
    agrees_with_the_server_on("azure-v1.14.2")
}
