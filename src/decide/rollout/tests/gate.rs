//! One gate, on real plans.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::decide::health::{Finding, PodHistory, Policy};
use crate::decide::plan::fixtures::{NOW, Server, class, desired, plan, pool, with};
use crate::decide::rollout::gate::{Evidence, Gate, GateProgress, Verdict};
use crate::decide::rollout::*;
use crate::model::cluster::Observed;
use crate::model::code::{Code, Severity};
use crate::model::karpenter::GroupKind;
use crate::repo::render::Desired;

/// A canary's gate for one revision.
pub struct Watched {
    pub git: Desired,
    gate: Gate,
    started: Timestamp,
    pub threshold: usize,
    soak: SignedDuration,
    /// The wave's, each with its latest result.
    checks: BTreeMap<String, Option<CheckResult>>,
}

impl Watched {
    pub fn start(git: Desired, observed: &Observed, findings: &[Finding], now: Timestamp) -> Self {
        let seen = observe(&git, observed, findings, &WorkerState::default());
        let detail = seen.detail.unwrap().unwrap();
        let mut gate = Gate::open(&detail);
        gate.add(seen.previews.values().next().unwrap(), &detail, |_| true);
        Self {
            git,
            gate,
            started: now,
            threshold: 100,
            soak: SignedDuration::ZERO,
            checks: BTreeMap::new(),
        }
    }

    /// `None` if it passes.
    pub fn judge(
        &mut self,
        observed: &Observed,
        findings: &[Finding],
        now: Timestamp,
    ) -> Option<Wait> {
        // With no history, as after a restart: the gate's own record must be enough.
        let (baseline, settings) = (self.gate.pods.as_ref(), Policy::default().settings());
        let moved = PodHistory::default().assess(observed, baseline, settings, now);
        let results = self.checks.clone().into_iter();
        let worker = WorkerState {
            unready_workloads: moved.as_ref().map(|it| it.unready.clone()),
            checks: results.filter_map(|(name, it)| Some((name, it?))).collect(),
            ..WorkerState::default()
        };
        let findings = [findings, &moved.unwrap_or_default().findings].concat();
        let seen = observe(&self.git, observed, &findings, &worker);
        let (verdict, _) = self.gate.judge(Evidence {
            seen: &seen,
            detail: seen.detail.as_ref().unwrap().as_ref().unwrap(),
            started: self.started,
            idle_since: self.started,
            soak: self.soak,
            checks: &Vec::from_iter(self.checks.keys().cloned()),
            consolidation_wait: SignedDuration::from_mins(1),
            threshold: self.threshold,
            counts: GateProgress::default(),
            now,
        });
        match verdict {
            Verdict::Wait(wait) => Some(wait),
            Verdict::Fail(errors) => Some((Phase::Failed, errors[0].key.to_string())),
            Verdict::Pass => None,
        }
    }

    fn phase(&mut self, server: &Server) -> Option<Phase> {
        self.judge(&server.observed(), &[], NOW)
            .map(|(phase, _)| phase)
    }
}

fn observe(
    git: &Desired,
    observed: &Observed,
    findings: &[Finding],
    worker: &WorkerState,
) -> Observation {
    let (plan, next) = (plan(git, observed, &[]), ReleaseKey("next".into()));
    let observer = Observer {
        order: &Order {
            wants_detail: true,
            ..Order::default()
        },
        newest: git,
        observed,
        plan: Some(&plan),
        previews: &BTreeMap::from([(&next, &plan)]),
        findings,
        karpenter_version: None,
        worker,
    };
    observer.observe()
}

/// Four nodes, and a commit that has just been written. All reads Ready, and no claim is marked.
fn committed(settings: &str, objects: &[Value]) -> (Watched, Server) {
    let mut server = Server::synced(&desired("", &[class("general"), pool("web")]));
    server.launch("web", 4);
    for name in ["EC2NodeClass/general", "NodePool/web"] {
        server.set_condition(name, "Ready", "");
    }
    let watched = Watched::start(desired(settings, objects), &server.observed(), &[], NOW);
    server.sync(&watched.git, &[]);
    (watched, server)
}

fn tagged() -> [Value; 2] {
    [with(class("general"), "/spec/tags/a", "b"), pool("web")]
}

#[test]
fn no_drifted_claim_a_second_after_the_write_proves_nothing() {
    let image = json!([{"alias": "al2023@latest"}]);
    let new_image = [
        with(class("general"), "/spec/amiSelectorTerms", image),
        pool("web"),
    ];
    for (objects, phase) in [(tagged(), Phase::Replacing), (new_image, Phase::Proving)] {
        let (mut watched, server) = committed("", &objects);
        assert_eq!(watched.phase(&server), Some(phase));
        let later = NOW.checked_add(SignedDuration::from_hours(1)).unwrap();
        assert_eq!(
            watched.judge(&server.observed(), &[], later).unwrap().0,
            Phase::NeedsOperator
        );
    }
}

#[test]
fn a_drifted_machine_is_named_for_deletion_only_once_it_has_had_its_time_to_join() {
    let (mut watched, mut server) = committed("", &tagged());
    let conditions = json!([
        {"type": "Launched", "status": "True", "lastTransitionTime": NOW},
        {"type": "Drifted", "status": "True"},
    ]);
    server.edit("NodeClaim/web-2", "/status/conditions", conditions);
    let advises = [7, 9].map(|minutes| {
        let now = NOW + SignedDuration::from_mins(minutes);
        let (_, reason) = watched.judge(&server.observed(), &[], now).unwrap();
        reason.ends_with("`kubectl delete nodeclaim web-2`")
    });
    assert_eq!(advises, [false, true]);
}

#[test]
fn the_threshold_of_nodes_must_go_and_a_new_one_must_initialize() {
    let (mut watched, mut server) = committed("", &tagged());
    watched.threshold = 75;
    server.launch("web", 1);
    server.edit("NodeClaim/web-4", "/metadata/creationTimestamp", json!(NOW));
    server.edit(
        "NodeClaim/web-4",
        "/status/conditions",
        json!([{"type": "Registered", "status": "True"}]),
    );
    for name in ["web-0", "web-1", "web-2"] {
        assert_eq!(watched.phase(&server), Some(Phase::Replacing));
        server.remove(&format!("NodeClaim/{name}"));
    }
    assert_eq!(watched.phase(&server), Some(Phase::Proving));
    server.set_condition("NodeClaim/web-4", "Initialized", "");
    assert_eq!(watched.phase(&server), None);
}

#[test]
fn a_change_that_replaces_no_node_passes_on_ready() {
    let widened =
        json!([{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]}]);
    let web = with(pool("web"), "/spec/template/spec/requirements", widened);
    let web = with(web, "/spec/disruption/consolidateAfter", "Never");
    let (mut watched, mut server) = committed("", &[class("general"), web, pool("new")]);
    assert_eq!(watched.phase(&server), Some(Phase::Delivering));
    server.set_condition("NodePool/new", "Ready", "");
    assert_eq!(watched.phase(&server), None);
    let drifted = json!({"type": "Drifted", "status": "True", "lastTransitionTime": NOW});
    server.edit("NodeClaim/web-0", "/status/conditions", [drifted]);
    assert_eq!(
        watched.phase(&server),
        Some(Phase::Replacing),
        "any other that Karpenter marks"
    );
}

#[test]
fn an_exempt_pool_is_not_waited_for() {
    let (mut watched, server) = committed("rollout: {exempt: [{name: 'w*'}]}", &tagged());
    assert_eq!(watched.phase(&server), None);
}

#[test]
fn an_upgrade_in_mid_roll_goes_to_an_operator() {
    let (mut watched, mut server) = committed("", &tagged());
    for (version, phase) in [("v4", Phase::Replacing), ("v5", Phase::NeedsOperator)] {
        let stamps = json!({"karpenter.k8s.aws/ec2nodeclass-hash": "1", "karpenter.k8s.aws/ec2nodeclass-hash-version": version});
        server.edit("EC2NodeClass/general", "/metadata/annotations", stamps);
        assert_eq!(watched.phase(&server), Some(phase));
    }
}

#[test]
fn problems_that_were_there_before_do_not_block() {
    let mut server = Server::synced(&desired("", &[class("general"), pool("web"), pool("old")]));
    server.launch("old", 1);
    server.set_condition("NodeClaim/old-0", "Drifted", "AMIDrift");
    server.set_condition("NodePool/web", "Ready", "");
    server.edit("NodePool/old", "/spec/weight", 3);
    let error = |name: &str| {
        let id = crate::model::karpenter::GroupKind::pool().named(name);
        crate::model::code::Code::LaunchFailing.on(
            &id,
            crate::model::code::Severity::Error,
            String::new(),
        )
    };
    let git = desired(
        "",
        &[
            class("general"),
            with(pool("web"), "/spec/weight", 1),
            pool("old"),
        ],
    );
    let mut watched = Watched::start(git, &server.observed(), &[error("old")], NOW);
    server.sync(&watched.git, &[]);
    assert_eq!(
        watched.judge(&server.observed(), &[error("old")], NOW),
        None
    );
    let wait = watched.judge(&server.observed(), &[error("old"), error("web")], NOW);
    assert_eq!(
        wait,
        Some((Phase::Failed, "launch-failing on NodePool/web".into()))
    );
}

#[test]
fn checks_must_pass_before_the_soak_and_after_it_and_a_failure_in_it_fails_the_gate() {
    let (mut watched, server) = committed(
        "",
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    );
    watched.soak = SignedDuration::from_mins(5);
    let after = |minutes| NOW + SignedDuration::from_mins(minutes);
    let mut judge = |minutes, result: Option<(CheckVerdict, i64)>| {
        let result = result.map(|(verdict, minutes)| CheckResult {
            verdict,
            started: after(minutes),
        });
        watched.checks.insert("errors".into(), result);
        let wait = watched.judge(&server.observed(), &[], after(minutes));
        wait.map(|(_, reason)| reason).unwrap_or_default()
    };
    let no_data = || CheckVerdict::Inconclusive("no data".into());
    assert_eq!(judge(0, None), "waits for check `errors`");
    assert_eq!(
        judge(6, Some((no_data(), 6))),
        "check `errors` has not passed: no data"
    );
    assert_eq!(
        judge(7, Some((CheckVerdict::Passed, 7))),
        format!("soaks until {}", after(12))
    );
    assert_eq!(
        judge(8, Some((CheckVerdict::Failed("high".into()), 8))),
        "check-failed on Check/errors"
    );
    assert_eq!(
        judge(13, Some((CheckVerdict::Passed, 11))),
        "waits for check `errors`"
    );
    assert_eq!(
        judge(13, Some((no_data(), 13))),
        "check `errors` has not passed: no data"
    );
    assert_eq!(judge(13, Some((CheckVerdict::Passed, 12))), "");
}

#[test]
fn consolidation_gets_a_moment_to_launch_a_node_and_the_gate_passes_if_none_comes() {
    let web = with(pool("web"), "/spec/template/spec/requirements", json!([]));
    let (mut watched, mut server) = committed("", &[class("general"), web]);
    assert_eq!(watched.phase(&server), Some(Phase::Proving));
    let later = NOW + SignedDuration::from_mins(2);
    assert_eq!(watched.judge(&server.observed(), &[], later), None);
    let claim = server.launch("web", 1);
    server.edit(
        &claim,
        "",
        json!({"metadata": {"creationTimestamp": later}, "status": {"conditions": []}}),
    );
    let wait = watched.judge(&server.observed(), &[], later);
    assert_eq!(
        wait,
        Some((Phase::Proving, "waits for web-4 to initialize".into()))
    );
}

fn error_about(code: Code, claims: &[&str]) -> Finding {
    Finding {
        offenders: claims
            .iter()
            .map(|it| (it.to_string(), Vec::new()))
            .collect(),
        ..code.on(
            &GroupKind::pool().named("web"),
            Severity::Error,
            String::new(),
        )
    }
}

#[test]
fn old_nodes_fail_no_gate_by_dying_or_by_being_old_but_new_ones_do() {
    let (mut watched, mut server) = committed("", &tagged());
    for _ in 0..2 {
        let claim = server.launch("web", 1);
        server.edit(&claim, "/metadata/creationTimestamp", NOW.to_string());
    }
    let mut fails = |code, claims: &[&str]| {
        let wait = watched.judge(&server.observed(), &[error_about(code, claims)], NOW);
        wait.is_some_and(|(phase, _)| phase == Phase::Failed)
    };
    assert!(!fails(Code::NonconformingNode, &["web-0", "web-1"]));
    assert!(fails(Code::NonconformingNode, &["web-0", "web-4"]));
    assert!(!fails(Code::NodesNotReady, &["web-0", "web-1", "web-4"]));
    assert!(fails(Code::NodesNotReady, &["web-0", "web-4", "web-5"]));

    let down = [error_about(Code::NodesNotReady, &["web-4", "web-5"]).since(Some(NOW))];
    let has_failed = [1, 6].map(|minutes| {
        let wait = watched.judge(
            &server.observed(),
            &down,
            NOW + SignedDuration::from_mins(minutes),
        );
        wait.unwrap().0 == Phase::Failed
    });
    assert_eq!(has_failed, [false, true]);
}

#[test]
fn what_follows_from_an_outage_holds_a_gate_and_does_not_fail_it() {
    let limit = [class("general"), with(pool("web"), "/spec/limits/cpu", 900)];
    let (mut watched, server) = committed("", &limit);
    let (dead, pending) = (
        error_about(Code::NodesNotReady, &["web-0"]),
        error_about(Code::PodsPending, &[]),
    );
    let mut phase = |findings: &[Finding]| {
        let later = NOW + SignedDuration::from_hours(2);
        watched
            .judge(&server.observed(), findings, later)
            .map(|(phase, _)| phase)
    };
    assert_eq!(phase(std::slice::from_ref(&pending)), Some(Phase::Failed));
    assert_eq!(
        phase(&[dead.clone(), pending.clone()]),
        Some(Phase::Blocked)
    );
    assert_eq!(phase(std::slice::from_ref(&pending)), Some(Phase::Blocked));
    assert_eq!(phase(&[dead]), None);
    assert_eq!(phase(&[]), None);
    assert_eq!(phase(&[pending]), Some(Phase::Failed));
}
