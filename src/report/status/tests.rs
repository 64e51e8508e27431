use super::*;
use crate::decide::health::Code;
use crate::decide::plan::fixtures::NOW;
use crate::model::karpenter::GroupKind;

fn cluster(number: usize, findings: Vec<Finding>) -> ClusterStatus {
    ClusterStatus {
        kubernetes_version: None,
        shard: None,
        classes: Vec::new(),
        pending: Vec::new(),
        name: format!("prod-{number:03}"),
        health: if findings.is_empty() {
            Health::Healthy
        } else {
            Health::Failing
        },
        karpenter_version: Some("1.14.1".into()),
        error: None,
        pools: Vec::new(),
        findings,
    }
}

fn refused(cause: impl ToString) -> Finding {
    let pool = GroupKind::pool().named("web");
    (Code::LaunchFailing.on(&pool, Severity::Error, "1 claim could not launch".into()))
        .because(cause.to_string())
        .since(Some(NOW))
        .quoting(["not authorized"])
        .advising("Grant it.")
}

fn printed(clusters: &[ClusterStatus]) -> String {
    anstream::adapter::strip_str(&ClusterStatus::page(clusters).to_terminal()).to_string()
}

#[test]
fn one_cause_in_two_hundred_of_five_hundred_clusters_is_said_once() {
    let clusters = (0..500).map(|n| {
        cluster(
            n,
            (n >= 300)
                .then(|| refused("Unauthorized"))
                .into_iter()
                .collect(),
        )
    });
    let text = printed(&clusters.collect::<Vec<_>>());
    let (table, rest) = text.split_once("\n\n").unwrap();
    assert!(
        table.contains("prod-300") && !table.contains("healthy") && table.ends_with("(480 more)"),
        "{table}"
    );
    assert_eq!(
        rest,
        "The cloud provider refuses to launch the pool's NodeClaims (launch-failing), in 200 clusters since 2030-01-07T12:00:00Z
  error prod-300 NodePool/web since 2030-01-07T12:00:00Z
      1 claim could not launch
      > not authorized
  error prod-301 NodePool/web since 2030-01-07T12:00:00Z
  also in prod-302, prod-303, prod-304, prod-305, prod-306 and 193 more
  fix: Grant it.

Karpenter: 1.14.1 in 500 clusters.

`--cluster NAME` shows a cluster in full, and `-o json` has all.

500 clusters: 200 failing, 300 healthy.
"
    );
}

#[test]
fn five_hundred_different_troubles_are_counted_and_not_listed() {
    let troubled = |n| ClusterStatus {
        error: Some(format!("user {n} may not")),
        ..cluster(n, vec![refused(n)])
    };
    let text = printed(&(0..500).map(troubled).collect::<Vec<_>>());
    assert!(text.lines().count() < 200, "{text}");
    assert!(
        text.contains("480 more causes: 480 launch-failing.") && text.contains("and 490 more"),
        "{text}"
    );
}
