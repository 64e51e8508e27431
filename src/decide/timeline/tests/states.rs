//! Each kind of entry, from states that are made for it.

use super::*;
use crate::decide::plan::HoldKind;
use crate::decide::plan::fixtures::{class, pool, with};
use crate::model::code::{Code, Severity};
use crate::model::karpenter::GroupKind;

const COMMIT: &str = "c0ffee0000000000000000000000000000000000";

fn scene() -> Scene {
    let mut scene = Scene::new(&[class("general"), pool("web")]);
    scene.server.launch("web", 2);
    scene.has_no_news();
    scene
}

fn full(severity: Severity) -> Vec<Finding> {
    vec![Code::AtLimit.on(&GroupKind::pool().named("web"), severity, "full".into())]
}

impl Scene {
    fn claim(&self, name: &str) -> Value {
        self.server
            .get(&format!("NodeClaim/{name}"))
            .unwrap()
            .clone()
    }

    fn set(&mut self, claim: &str, condition: &str, reason: &str) {
        let mut claim = self.claim(claim);
        let condition = json!({"type": condition, "status": "True", "reason": reason, "lastTransitionTime": self.now});
        claim["status"]["conditions"]
            .as_array_mut()
            .unwrap()
            .push(condition);
        self.server.put(claim);
    }

    /// The pool's spec is written now, an hour after `web-0` was made.
    fn write_pool(&mut self, manager: &str, revision: &str) {
        let born = self.now - SignedDuration::from_hours(1);
        (self.server).edit(
            "NodeClaim/web-0",
            "/metadata/creationTimestamp",
            json!(born),
        );
        let mut pool = self.server.get("NodePool/web").unwrap().clone();
        let writer = json!({"manager": manager, "time": self.now, "fieldsV1": {"f:spec": {}}});
        pool["metadata"]["managedFields"] = json!([writer]);
        pool["metadata"]["annotations"]["fleetwright.dev/revision"] = revision.into();
        self.server.put(pool);
    }

    fn remove(&mut self, claim: &str) -> String {
        self.delete(&self.claim(claim));
        self.look().concat()
    }
}

#[test]
fn a_finding_opens_once_and_outlasts_a_restart_and_a_cluster_that_goes_dark() {
    let mut scene = scene();
    scene.findings = full(Severity::Warning);
    assert_eq!(scene.look(), ["warning at-limit on NodePool/web: full"]);
    scene.findings = full(Severity::Error);
    assert_eq!(scene.look(), ["error at-limit on NodePool/web: full"]);

    (scene.findings, scene.is_reachable) = (Vec::new(), false);
    scene.has_no_news();
    scene.restart();
    scene.pass(60);
    scene.has_no_news();
    scene.is_reachable = true;
    scene.has_no_news();
    scene.findings = full(Severity::Error);
    scene.has_no_news();
    scene.findings.clear();
    assert_eq!(scene.look(), ["at-limit on NodePool/web is over"]);
}

#[test]
fn the_wait_for_karpenter_after_a_write_is_news_only_if_it_lasts() {
    let mut scene = scene();
    let unreported = |severity| {
        Vec::from_iter(
            full(severity)
                .into_iter()
                .map(|it| it.because("unreported")),
        )
    };
    scene.findings = unreported(Severity::Warning);
    scene.has_no_news();
    scene.findings = unreported(Severity::Error);
    assert_eq!(scene.look().len(), 1);
}

#[test]
fn a_finding_that_ended_while_the_hub_was_down_closes_when_it_does_not_come_back() {
    let mut scene = scene();
    scene.findings = full(Severity::Error);
    scene.look();
    scene.findings.clear();
    scene.restart();
    let back = scene.now;
    scene.has_no_news();
    scene.pass(2);
    assert_eq!(scene.entries()[0].time, back);
}

#[test]
fn each_edit_is_told_once_and_user_data_only_as_a_digest() {
    let mut scene = scene();
    for secret in ["password=1", "password=2"] {
        scene
            .server
            .edit("EC2NodeClass/general", "/spec/userData", secret);
        let told = format!("{:?}", scene.entries());
        assert!(
            told.contains("spec.userData") && !told.contains("password"),
            "{told}"
        );
        scene.restart();
        scene.has_no_news();
    }
    scene.is_reachable = false;
    scene.has_no_news();
    scene.is_reachable = true;

    let plan = scene.server.plan(&scene.desired, &[HoldKind::Overwrite]);
    let revert = write(&plan.changes[0], &scene.desired.revision, scene.now);
    assert!(
        revert
            .event
            .to_string()
            .starts_with("reverted EC2NodeClass/general")
    );
    assert!(!format!("{revert:?}").contains("password"));
    scene.server.sync(&scene.desired, &[HoldKind::Overwrite]);
    assert_eq!(
        scene.look(),
        ["EC2NodeClass/general has no more config drift"]
    );
}

#[test]
fn images_and_the_controller_are_told_when_they_change_and_not_when_they_cannot_be_read() {
    let mut scene = scene();
    let mut resolve = |ids: &[&str], version| {
        let images: Vec<_> = ids.iter().map(|id| json!({"id": id})).collect();
        scene
            .server
            .edit("EC2NodeClass/general", "/status/amis", images);
        scene.version = version;
        scene.restart();
        scene.look().join("; ")
    };
    let first = "Karpenter is 1.13.0; EC2NodeClass/general resolves to a and b";
    assert_eq!(resolve(&["a", "b"], Some("1.13.0")), first);
    assert_eq!(resolve(&[], None), "");
    assert_eq!(resolve(&["b", "a"], Some("1.12 to 1.13")), "");
    assert_eq!(
        resolve(&["a", "c"], Some("1.14.1")),
        "Karpenter is 1.14.1, and was 1.13.0; EC2NodeClass/general resolves to c, in place of b"
    );
}

#[test]
fn a_removal_is_told_once_whichever_of_the_list_and_the_deletion_is_ahead() {
    let mut scene = scene();
    let [first, second] = ["web-0", "web-1"].map(|name| scene.claim(name));
    scene.server.remove("NodeClaim/web-0");
    assert_eq!(scene.look().len(), 1);
    scene.delete(&first);
    scene.has_no_news();

    scene.delete(&second);
    scene.server.put(second);
    assert_eq!(scene.look().len(), 1);
    scene.server.remove("NodeClaim/web-1");
    scene.has_no_news();
}

#[test]
fn what_came_and_went_while_the_hub_was_down_is_told_after_it() {
    let mut scene = scene();
    scene.server.launch("web", 1);
    scene.server.remove("NodeClaim/web-0");
    scene.restart();
    let told = scene.look();
    assert!(told[0].starts_with("web-2:"), "{told:?}");
    assert_eq!(told[1..], ["web-0: it went while the hub was not watching"]);
}

#[test]
fn drift_is_laid_to_a_commit_only_if_it_follows_our_write_of_that_commit() {
    for (manager, minutes_later, reverts, blamed) in [
        ("fleetwright", 0, false, true),
        ("kubectl-edit", 0, false, false),
        ("fleetwright", 60, false, false),
        ("fleetwright", 0, true, false),
    ] {
        let mut scene = scene();
        scene.write_pool(manager, COMMIT);
        let not_from_git = reverts.then(|| GroupKind::pool().named("web"));
        scene.checkpoint.not_from_git.extend(not_from_git);
        scene.pass(minutes_later);
        scene.set("web-0", "Drifted", "NodePoolDrifted");
        scene.has_no_news();
        scene.write_pool("fleetwright", "a later commit");
        scene.restart();
        scene.set("web-0", "DisruptionReason", "Drifted");
        let cause = if blamed {
            ", caused by commit c0ffee0"
        } else {
            ""
        };
        assert_eq!(
            scene.remove("web-0"),
            format!("web-0: drifted (NodePoolDrifted){cause}")
        );
    }
}

#[test]
fn interruption_expiry_and_lower_replicas_are_told_from_a_plain_deletion() {
    assert!(scene().remove("web-0").starts_with("web-0: deleted"));

    let mut spot = scene();
    let about = json!({"kind": "NodeClaim", "name": "web-0"});
    spot.warn(json!({"involvedObject": about, "reason": "SpotInterrupted"}));
    assert_eq!(spot.remove("web-0"), "web-0: interrupted by the cloud");
    assert!(spot.remove("web-1").starts_with("web-1: deleted"));

    let mut old = scene();
    old.write_pool("fleetwright", COMMIT);
    old.server
        .edit("NodeClaim/web-0", "/spec/expireAfter", "1h");
    assert_eq!(old.remove("web-0"), "web-0: expired");

    let mut fewer = Scene::new(&[class("general"), with(pool("web"), "/spec/replicas", 1)]);
    fewer.server.launch("web", 2);
    fewer.write_pool("fleetwright", COMMIT);
    fewer.set("web-0", "Registered", "");
    fewer.look();
    let told = "web-0: its pool has fewer replicas, caused by commit c0ffee0";
    assert_eq!(fewer.remove("web-0"), told);
    assert!(fewer.remove("web-1").starts_with("web-1: deleted"));
}
