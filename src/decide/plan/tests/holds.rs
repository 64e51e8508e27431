use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::decide::plan::fixtures::id_of;
use crate::model::cluster::{Request, Unknown, UnknownKind};

const PAUSE: &str = "/metadata/annotations/fleetwright.dev~1paused-until";

fn holding(object: Value) -> Server {
    let mut server = Server::default();
    server.put(object);
    server
}

#[test]
fn an_equal_object_is_adopted_freely_and_its_spec_is_not_sent() {
    let plan = holding(pool("web")).plan(&desired("", &[pool("web")]), &[]);
    assert_eq!(summary(&plan), ["adopt NodePool/web: write"]);
    let Request::Patch(patch) = &plan.writes().next().unwrap().1.request else {
        panic!("expected a patch");
    };
    assert!(
        patch
            .iter()
            .all(|operation| operation.path().as_str().starts_with("/metadata/"))
    );
}

#[test]
fn a_different_spec_or_another_tool_holds_adoption_and_consent_strips_its_marks() {
    let git = desired("drift: {heal: always}", &[pool("web")]);
    for (pointer, value) in [
        ("/spec/weight", json!(5)),
        (
            "/metadata/annotations/argocd.argoproj.io~1tracking-id",
            json!("a:b/c:/d"),
        ),
        (
            "/metadata/labels/kustomize.toolkit.fluxcd.io~1name",
            json!("pools"),
        ),
        (
            "/metadata/labels/app.kubernetes.io~1managed-by",
            json!("Helm"),
        ),
    ] {
        let mut server = holding(with(pool("web"), pointer, value));
        assert_eq!(
            summary(&server.plan(&git, &[])),
            ["adopt NodePool/web: hold adopt"]
        );
        assert_eq!(
            server.sync(&git, &[HoldKind::Adopt]),
            ["patch NodePool/web"]
        );
        assert_eq!(server.get(WEB).unwrap().pointer(pointer), None, "{pointer}");
    }
}

#[test]
fn a_tool_that_leaves_only_a_field_manager_is_named() {
    let managers = json!([{"manager": "Terraform", "fieldsV1": {"f:spec": {}}}]);
    let server = holding(with(pool("web"), "/metadata/managedFields", managers));
    let plan = server.plan(&desired("", &[pool("web")]), &[]);
    let reason = &plan.changes[0].next.holds()[0].reason;
    assert!(reason.starts_with("Terraform manages it."), "{reason}");
    assert!(reason.contains("destroy = false"), "{reason}");
}

#[test]
fn the_adopt_hold_names_the_owner_and_how_it_lets_go() {
    let helm = "meta.helm.sh/release-name";
    for (marks, owner, step) in [
        (
            json!({"argocd.argoproj.io/tracking-id": "a:karpenter.sh/NodePool:/web"}),
            "Argo CD (Application `a`)",
            "Prune=false",
        ),
        (
            json!({"kustomize.toolkit.fluxcd.io/name": "a"}),
            "Flux (Kustomization `a`)",
            "prune: disabled",
        ),
        (
            json!({"helm.toolkit.fluxcd.io/name": "a", helm: "b"}),
            "Flux (HelmRelease `a`)",
            "policy: keep",
        ),
        (
            json!({"objectset.rio.cattle.io/id": "a", helm: "b"}),
            "Rancher Fleet",
            "policy: keep",
        ),
        (
            json!({"projectsveltos.io/owner-name": "a"}),
            "Sveltos (profile `a`)",
            "LeavePolicies",
        ),
        (json!({helm: "a"}), "Helm (release `a`)", "policy: keep"),
    ] {
        let server = holding(with(pool("web"), "/metadata/annotations", marks));
        let plan = server.plan(&desired("", &[pool("web")]), &[]);
        let reason = &plan.changes[0].next.holds()[0].reason;
        assert!(
            reason.starts_with(owner) && reason.contains(step),
            "{reason}"
        );
    }
}

#[test]
fn marks_of_another_fleet_or_cluster_stop_the_whole_cluster() {
    for mark in [
        "/metadata/labels/fleetwright.dev~1fleet",
        "/metadata/annotations/fleetwright.dev~1cluster",
    ] {
        let (_, mut server) = delivered("");
        server.edit(WEB, mark, "other");
        let git = desired("", &[class("general"), pool("new"), pool("web")]);
        assert_eq!(
            summary(&server.plan(&git, &[HoldKind::Adopt, HoldKind::Overwrite])),
            [
                "create NodePool/new: hold identity",
                "adopt NodePool/web: hold identity"
            ]
        );
        server.sync(&git, &[HoldKind::Identity]);
        assert_eq!(summary(&server.plan(&git, &[])), NOTHING);
    }
}

#[test]
fn drift_is_reverted_only_by_healing_or_consent() {
    for (heal, allowed, next) in [
        ("never", &[][..], "hold overwrite"),
        ("always", &[], "write"),
        ("never", &[HoldKind::Overwrite], "write"),
    ] {
        let (git, mut server) = delivered(&format!("drift: {{heal: {heal}}}"));
        server.edit(WEB, "/spec/limits/cpu", 500);
        assert_eq!(
            summary(&server.plan(&git, allowed)),
            [format!("update {WEB}: {next}")]
        );
    }
}

#[test]
fn no_flag_lifts_a_pause_but_time_does() {
    let (git, mut server) = delivered("drift: {heal: always}");
    server.edit(WEB, EXPIRE, "1h");
    for (until, next) in [
        ("2030-01-07T14:00:00+01:00", "hold paused"),
        ("tomorrow", "hold paused"),
        ("2030-01-07T12:00:00Z", "write"),
    ] {
        server.edit(WEB, PAUSE, until);
        let every = [HoldKind::ALLOWABLE, &[HoldKind::Paused]].concat();
        assert_eq!(
            summary(&server.plan(&git, &every)),
            [format!("update {WEB}: {next}")]
        );
    }
    server.edit(WEB, PAUSE, "2030-01-08T00:00:00Z");
    assert_eq!(
        server.plan(&git, &[]).expires(),
        "2030-01-08T00:00:00Z".parse().ok()
    );
}

#[test]
fn an_observed_cluster_gets_no_request_whatever_is_allowed() {
    let (_, server) = delivered("");
    let git = desired(
        "mode: observe",
        &[class("other"), with(pool("new"), "/spec/weight", 1)],
    );
    let plan = server.plan(&git, HoldKind::ALLOWABLE);
    assert_eq!((plan.changes.len(), plan.writes().count()), (4, 0));
}

/// A commit that changes the class, its pool and another class's pool, and retires a third pool.
fn broad_commit() -> (Desired, Server) {
    let apart = with(
        pool("apart"),
        "/spec/template/spec/nodeClassRef/name",
        "theirs",
    );
    let server = Server::synced(&desired("", &[class("general"), pool("web"), pool("old")]));
    let objects = [
        with(class("general"), "/spec/role", "new"),
        with(pool("web"), "/spec/weight", 5),
        apart,
    ];
    (desired("retire: [{name: old}]", &objects), server)
}

const BLOCKED: [&str; 3] = [
    "create NodePool/apart: write",
    "update NodePool/web: blocked by EC2NodeClass/general",
    "delete NodePool/old: blocked by EC2NodeClass/general",
];

#[test]
fn a_held_change_stops_its_pools_and_every_delete_and_nothing_else() {
    let (git, mut server) = broad_commit();
    server.edit(GENERAL, "/spec/tags/by", "hand");
    assert_eq!(summary(&server.plan(&git, &[]))[1..], BLOCKED);
}

#[test]
fn a_refused_change_does_the_same() {
    let (git, server) = broad_commit();
    let plan = decide(Context {
        desired: &git,
        observed: &server.observed(),
        allowed: &BTreeSet::new(),
        newer: &BTreeSet::new(),
        consents: &[],
        findings: &[],
        failed: &BTreeMap::from([(id_of(&class("general")), "no".into())]),
        replies: &Default::default(),
        now: NOW,
    });
    assert_eq!(summary(&plan)[1..], BLOCKED);
}

#[test]
fn a_class_that_cannot_be_read_does_the_same() {
    let (git, server) = broad_commit();
    let mut observed = server.observed();
    let classes = observed
        .kinds
        .get_mut(&id_of(&class("general")).kind)
        .unwrap();
    classes.objects = Err(Unknown::new(UnknownKind::Forbidden, "no"));
    let plan = plan(&git, &observed, &[]);
    assert_eq!(summary(&plan), BLOCKED);
    assert_eq!(plan.survey.unknown.len(), 1);
}

#[test]
fn a_hand_edit_that_keeps_no_commit_from_landing_stops_nothing_else() {
    let (_, mut server) = delivered("");
    server.edit(GENERAL, "/spec/tags/by", "hand");
    let git = desired(
        "",
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        [
            "update EC2NodeClass/general: hold overwrite",
            "update NodePool/web: write"
        ]
    );
}

#[test]
fn old_versions_and_kinds_that_the_cluster_lacks_are_not_sent() {
    let old = with(pool("old"), "/apiVersion", "karpenter.sh/v1beta1");
    let future = with(pool("future"), "/apiVersion", "karpenter.sh/v2");
    let foreign = with(class("gce"), "/kind", "GCENodeClass");
    let foreign = with(foreign, "/apiVersion", "karpenter.k8s.gcp/v1alpha1");
    let plan = Server::default().plan(&desired("", &[old, future, foreign]), &[]);
    assert_eq!(plan.changes.len(), 3);
    assert!(
        summary(&plan)
            .iter()
            .all(|change| change.ends_with("failed"))
    );
}

#[test]
fn another_fleets_marks_hold_the_cluster_even_with_nothing_to_change() {
    let (git, mut server) = delivered("");
    server.put(with(
        pool("theirs"),
        "/metadata/labels/fleetwright.dev~1fleet",
        "other",
    ));
    assert_eq!(
        server.plan(&git, &[]).hold.unwrap().kind,
        HoldKind::Identity
    );
}
