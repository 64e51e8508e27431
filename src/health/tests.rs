use serde_json::{Value, json};

use super::*;
use crate::cluster::UnknownKind;
use crate::plan::fixtures::{NOW, Server, claim, class, desired, pool, with};

fn reporting(object: Value, conditions: Value) -> Value {
    with(
        with(object, "/metadata/generation", 2),
        "/status/conditions",
        conditions,
    )
}

fn ready(object: Value) -> Value {
    reporting(
        object,
        json!([{"type": "Ready", "status": "True", "observedGeneration": 2}]),
    )
}

fn observed(objects: impl IntoIterator<Item = Value>) -> Observed {
    let mut server = Server::default();
    objects.into_iter().for_each(|object| server.put(object));
    server.observed()
}

fn verdict(objects: impl IntoIterator<Item = Value>) -> (Health, Vec<Code>) {
    let assessment = assess(
        &Ok(observed(objects)),
        Policy::default(),
        &DeadClaims::default(),
        vec![],
        NOW,
    );
    (
        assessment.health,
        assessment
            .findings
            .iter()
            .map(|finding| finding.code)
            .collect(),
    )
}

#[test]
fn ready_at_an_older_generation_is_not_green_and_becomes_an_error() {
    assert_eq!(verdict([ready(pool("web"))]), (Health::Healthy, vec![]));
    let stale = with(ready(pool("web")), "/metadata/generation", 3);
    let written = |time| [with(stale.clone(), "/metadata/creationTimestamp", time)];
    let codes = vec![Code::PoolNotReady];
    assert_eq!(
        verdict(written("2030-01-07T11:59:00Z")),
        (Health::Degraded, codes.clone())
    );
    assert_eq!(
        verdict(written("2030-01-07T11:50:00Z")),
        (Health::Failing, codes)
    );
}

#[test]
fn a_class_that_is_not_ready_gives_its_cause_and_fails_the_cluster_only_if_used() {
    let conditions = json!([
        {"type": "SubnetsReady", "status": "False", "reason": "SubnetsNotFound", "message": "none match"},
        {"type": "Ready", "status": "False", "reason": "UnhealthyDependents", "message": "SubnetsReady=False"},
    ]);
    let broken = reporting(class("general"), conditions);
    assert_eq!(verdict([broken.clone()]).0, Health::Degraded);
    let assessment = assess(
        &Ok(observed([broken, ready(pool("web"))])),
        Policy::default(),
        &DeadClaims::default(),
        vec![],
        NOW,
    );
    assert_eq!(assessment.health, Health::Failing);
    assert_eq!(
        assessment.findings[0].message,
        "SubnetsReady is False (SubnetsNotFound): none match"
    );
}

#[test]
fn use_is_counted_from_claims_where_the_pools_own_count_has_frozen() {
    for (limit, codes) in [
        (10.0_f64, vec![]),
        (8.5, vec![Code::NearLimit]),
        (8.0, vec![Code::AtLimit]),
    ] {
        let pool = with(ready(pool("web")), "/spec/limits/cpu", limit.to_string());
        let pool = with(pool, "/status/resources/cpu", "4");
        assert_eq!(
            verdict([
                pool,
                claim("a", "web"),
                claim("b", "web"),
                claim("c", "other")
            ])
            .1,
            codes
        );
    }
}

#[test]
fn a_cluster_with_no_pool_or_a_terminating_one_is_not_healthy() {
    assert_eq!(verdict([]), (Health::Degraded, vec![Code::NoPools]));
    let going = with(
        ready(pool("web")),
        "/metadata/deletionTimestamp",
        "2030-01-07T11:59:59Z",
    );
    assert_eq!(
        verdict([going]),
        (Health::Failing, vec![Code::PoolNotReady])
    );
}

#[test]
fn a_part_that_cannot_be_read_is_unknown_rather_than_zero_or_healthy() {
    let mut observed = observed([ready(pool("web"))]);
    observed.nodes = Err(Unknown::new(UnknownKind::Forbidden, "no"));
    let assessment = assess(
        &Ok(observed),
        Policy::default(),
        &DeadClaims::default(),
        vec![],
        NOW,
    );
    assert_eq!(
        (assessment.health, assessment.pools[0].nodes),
        (Health::Unknown, None)
    );
}

#[test]
fn checks_weigh_findings_about_a_cluster_too() {
    let git = desired("checks: {no-pools: error}", &[]);
    let policy = Policy::of(&git.fleet, &git.cluster);
    assert_eq!(
        assess(
            &Ok(observed([])),
            policy,
            &DeadClaims::default(),
            vec![],
            NOW
        )
        .health,
        Health::Failing
    );
}
