use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::decide::health::{Churn, StaticPool};
use crate::model::intervention::Interventions;

const ON: &str = "health: {churnBreaker: true}";

fn gpu(replicas: usize) -> Value {
    let pool = with(pool("web"), "/spec/limits", Value::Null);
    with(pool, "/spec/replicas", replicas)
}

fn at(seconds: i64) -> Timestamp {
    NOW.checked_add(SignedDuration::from_secs(seconds)).unwrap()
}

/// A static pool that wants six nodes and has two.
struct Short {
    git: Desired,
    server: Server,
}

impl Short {
    fn new(settings: &str, pool: Value) -> Self {
        let git = desired(settings, &[class("general"), pool]);
        let mut server = Server::synced(&git);
        server.launch("web", 2);
        Self { git, server }
    }

    fn capped() -> Self {
        let mut short = Self::new(ON, gpu(6));
        assert_eq!(short.step(0, 0), "2");
        short
    }

    /// Runs the breaker at one time, given a claim's death at another. Gives `limits.nodes`.
    fn step(&mut self, now: i64, died: i64) -> Value {
        let observed = self.server.observed();
        let pool = StaticPool {
            name: "web".into(),
            replicas: self.spec()["replicas"].as_u64().unwrap() as usize,
            launched: observed.running_claims_of("web").unwrap().count(),
            churn: Some(Churn {
                died: 9,
                per_minute: 60,
                since: NOW,
                last: at(died),
            }),
        };
        let plan = self.server.plan(&self.git, &[]);
        let pool = (&pool, Some(at(died)));
        if let Some(side) =
            crate::decide::plan::breaker::step(&self.git, &plan, &observed, pool, at(now))
        {
            self.server.take(&side.id, &side.request);
        }
        self.spec()["limits"]["nodes"].clone()
    }

    fn spec(&self) -> &Value {
        &self.server.get(WEB).unwrap()["spec"]
    }
}

#[test]
fn the_cap_is_lifted_by_one_ever_less_often_and_goes_once_a_launch_works() {
    let mut short = Short::new(ON, gpu(6));
    let before = short.spec().clone();
    assert_eq!(short.step(0, 0), "2");
    let mut now = 0;
    for minutes in [3, 6, 12, 24, 30, 30] {
        assert_eq!(short.step(now + minutes * 60 - 1, now), "2");
        now += minutes * 60;
        assert_eq!(short.step(now, now - 100), "3");
        assert_eq!(short.step(now, now - 100), "3");
        assert_eq!(short.step(now, now), "2");
        assert_eq!(short.spec()["replicas"], 6);
    }
    assert_eq!(short.step(now + 1800, now), "3");
    short.server.launch("web", 1);
    let launched = at(now + 1801).to_string();
    (short.server).edit("NodeClaim/web-2", "/metadata/creationTimestamp", launched);
    for _ in 0..2 {
        assert_eq!(short.step(now + 1802, now), Value::Null);
    }
    assert_eq!(*short.spec(), before);
    assert_eq!(short.server.sync(&short.git, &[]), NOTHING);
}

#[test]
fn a_cap_is_no_drift_and_outlasts_healing_and_commits() {
    let mut short = Short::capped();
    let healing = format!("{ON}\ndrift: {{heal: always}}");
    let git = desired(&healing, &[class("general"), gpu(6)]);
    let plan = short.server.plan(&git, &[]);
    assert!(plan.changes.is_empty());
    assert!((plan.survey.objects.values()).all(|object| object.state == State::InSync));

    let limited = with(gpu(7), "/spec/limits/nodes", 9);
    short.git = desired(ON, &[class("general"), limited]);
    assert_eq!(short.server.sync(&short.git, &[]), ["patch NodePool/web"]);
    assert_eq!(short.spec()["replicas"], 7);
    assert_eq!(short.step(180, 0), "3");
    short.server.launch("web", 1);
    assert_eq!(short.step(181, 0), 9, "Git's newest limit comes back");
    assert_eq!(short.server.sync(&short.git, &[]), NOTHING);
}

#[test]
fn turning_the_breaker_off_in_git_removes_its_cap() {
    let mut short = Short::capped();
    let git = desired("", &[class("general"), gpu(6)]);
    assert_eq!(short.server.sync(&git, &[]), ["patch NodePool/web"]);
    assert_eq!(short.spec()["limits"], Value::Null);
    let observed = short.server.observed();
    assert!(
        observed
            .pools()
            .all(|pool| Interventions::on(pool).is_empty())
    );
}

#[test]
fn the_cap_follows_a_lost_node_and_goes_when_the_pool_is_no_longer_short() {
    let mut short = Short::capped();
    short.server.remove("NodeClaim/web-1");
    assert_eq!(short.step(10, 0), "1");
    short.git = desired(ON, &[class("general"), gpu(1)]);
    short.server.sync(&short.git, &[]);
    assert_eq!(short.step(20, 0), Value::Null);
}

#[test]
fn a_hand_edit_is_drift_and_is_neither_reverted_nor_lost() {
    let mut short = Short::new(ON, gpu(6));
    short.server.edit(WEB, EXPIRE, "1h");
    assert_eq!(short.step(0, 0), "2");
    assert_eq!(short.spec()["template"]["spec"]["expireAfter"], "1h");

    let mut short = Short::capped();
    short.server.edit(WEB, "/spec/limits/nodes", 8);
    assert_eq!(
        summary(&short.server.plan(&short.git, &[])),
        ["update NodePool/web: hold overwrite"]
    );
    short.server.launch("web", 4);
    assert_eq!(short.step(1, 0), 8);
}

#[test]
fn only_a_pool_that_we_may_write_is_capped() {
    assert_eq!(Short::new("", gpu(6)).step(0, 0), Value::Null);
    let mut observed = Short::new(ON, gpu(6));
    observed.git.cluster.mode = crate::repo::fleet::Mode::Observe;
    assert_eq!(observed.step(0, 0), Value::Null);
    for (mark, value) in [
        ("labels/fleetwright.dev~1fleet", Value::Null),
        ("annotations/fleetwright.dev~1cluster", json!("prod")),
        ("annotations/fleetwright.dev~1paused-until", json!(at(60))),
    ] {
        let mut short = Short::new(ON, gpu(6));
        short.server.edit(WEB, &format!("/metadata/{mark}"), value);
        assert_eq!(short.step(0, 0), Value::Null, "{mark}");
    }
}
