//! Holds the findings to recordings of the real controller.

use std::io::{BufRead, BufReader};

use super::*;

/// What may come with any cause, after it.
const CONSEQUENCES: [Code; 4] = [
    Code::PodsPending,
    Code::PoolNotReady,
    Code::StaticPoolShort,
    Code::ReplacementStalled,
];

/// Assesses after every line, as the hub does, and gives the cluster as it ends.
pub fn replay(name: &str, mut look: impl FnMut(&World, Vec<Finding>)) -> World {
    let path = fleetwright_lab::reference().join(format!("recordings/{name}.jsonl.gz"));
    let file = flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap());
    let mut world = World::empty();
    for line in BufReader::new(file).lines() {
        let mut line: Value = serde_json::from_str(&line.unwrap()).unwrap();
        world.now = line["time"].as_str().unwrap().parse().unwrap();
        let object = line["object"].take();
        match line["type"].as_str().unwrap() {
            "NOTE" => &mut world,
            "DELETED" => world.delete(&object),
            _ => world.put(object),
        };
        look(&world, world.assess().findings);
    }
    world
}

fn once(world: &World) -> Vec<Finding> {
    assess(
        &Ok(world.observed.clone()),
        Policy::default(),
        &DeadClaims::default(),
        vec![],
        world.now,
    )
    .findings
}

fn errors(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn healthy_clusters_and_rolls_have_no_error_at_any_moment_and_end_with_no_finding() {
    for name in [
        "healthy",
        "roll",
        "pool-retired",
        "static-retired",
        "pool-deleted",
        "bad-release-in-roll",
        "widened-consolidates",
    ] {
        let world = replay(name, |world, findings| {
            for findings in [findings, once(world)] {
                assert_eq!(errors(&findings).next(), None, "{name} at {}", world.now);
            }
        });
        // The lab's image is named for a date long before the recordings.
        let mut left = world.assess().findings;
        left.retain(|it| it.code != Code::OldImage);
        assert_eq!(left, [], "{name}");
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn each_failure_is_found_from_the_stream_and_from_its_last_state_with_no_other_error() {
    let table: [(&str, &[&str], &str); 16] = [
        (
            "taint-strands",
            &["error pods-pending:no-pool"],
            "did not tolerate",
        ),
        (
            "wrong-pool",
            &["error nonconforming-node:default+payments"],
            "(m6g.xlarge) has karpenter.sh/capacity-type=spot and kubernetes.io/arch=arm64",
        ),
        (
            "blocked-by-budget",
            &[
                "error nonconforming-node:payments",
                "warning replacement-stalled:budget",
            ],
            "kubernetes.io/arch=arm64",
        ),
        (
            "static-churn",
            &[
                "error claim-churn:gpu-static",
                "error static-pool-short:gpu-static",
            ],
            "insufficient capacity",
        ),
        (
            "never-registers",
            &["error registration-failing:general"],
            "Node not registered",
        ),
        (
            "never-registers-scale-up",
            &[
                "error registration-failing:general",
                "error pods-pending:unanswered",
            ],
            "Failed to register node",
        ),
        (
            "not-initialized",
            &[
                "error node-not-initialized:StartupTaintsExist:node.cilium.io/agent-not-ready:NoExecute",
            ],
            "still exists",
        ),
        (
            "class-not-ready",
            &["error class-not-ready:SubnetsReady:SubnetsNotFound"],
            "did not match any Subnets",
        ),
        (
            "at-limit",
            &["error at-limit:default", "error pods-pending:limits"],
            "exceed limits",
        ),
        (
            "launch-denied",
            &["error launch-failing:Unauthorized"],
            "not authorized",
        ),
        (
            "sold-out",
            &[
                "error insufficient-capacity:gpu",
                "error pods-pending:no-instance-type",
            ],
            "No g5.xlarge capacity",
        ),
        (
            "no-instance-types",
            &["error no-instance-types:default"],
            "filtered out all",
        ),
        (
            "blocked-by-pods",
            &[
                "warning replacement-stalled:pdb",
                "warning replacement-stalled:do-not-disrupt-pod",
            ],
            "default/db",
        ),
        (
            "termination-stuck",
            &["warning termination-stuck:draining"],
            "default/web",
        ),
        (
            "drifted-at-birth",
            &["error drifted-at-birth:default"],
            "RequirementsDrifted",
        ),
        ("controller-down", &["error controller-down"], "05:46:21"),
    ];
    for (name, expected, evidence) in table {
        let is_expected =
            |finding: &Finding| expected.iter().any(|one| one.ends_with(&finding.cause));
        let mut is_open = false;
        let world = replay(name, |world, findings| {
            let mut others = errors(&findings).filter(|finding| !is_expected(finding));
            assert_eq!(
                others.find(|finding| !CONSEQUENCES.contains(&finding.code)),
                None,
                "{name} at {}",
                world.now
            );
            let has_cause = findings
                .iter()
                .any(|finding| expected[0].ends_with(&finding.cause));
            assert!(has_cause || !is_open, "{name} flaps at {}", world.now);
            is_open = has_cause;
        });
        for findings in [world.assess().findings, once(&world)] {
            let found: Vec<_> = findings
                .iter()
                .map(|finding| format!("{} {}", name_of(finding.severity), finding.cause))
                .collect();
            assert_eq!(
                found.first().map(String::as_str),
                Some(expected[0]),
                "{name}: {findings:#?}"
            );
            assert!(
                expected.iter().all(|one| found.iter().any(|it| it == one)),
                "{name}: {found:?}"
            );
            assert!(
                errors(&findings)
                    .all(|finding| is_expected(finding) || CONSEQUENCES.contains(&finding.code)),
                "{name}: {found:?}"
            );
            assert!(
                findings[0].evidence.concat().contains(evidence),
                "{name}: {findings:#?}"
            );
            assert!(
                findings
                    .iter()
                    .all(|finding| finding.since.is_some_and(|since| since <= world.now)),
                "{name}: {findings:#?}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn churn_shows_within_seconds_and_has_its_rate_from_either_source_alone() {
    let mut first = None;
    let mut world = replay("static-churn", |world, findings| {
        first = first.or(errors(&findings).next().map(|_| world.now));
    });
    let sold_out: Timestamp = "2026-12-25T05:52:37Z".parse().unwrap();
    assert!(
        first.unwrap().duration_since(sold_out).as_secs() <= 10,
        "{first:?}"
    );
    let state = |world: &World, dead: &DeadClaims| {
        static_pools(
            &world.observed,
            dead,
            Policy::default().settings(),
            world.now,
        )
        .unwrap()
        .remove(0)
    };
    let from_events = state(&world, &DeadClaims::default());
    assert_eq!(from_events.churn.as_ref().unwrap().died, 246);
    world.observed.health_signals = HealthSignals::unread();
    for pool in [from_events, state(&world, &world.dead)] {
        assert_eq!((pool.launched, pool.shortfall()), (1, 3));
        assert!((135..=145).contains(&pool.churn.unwrap().per_minute));
    }
}
