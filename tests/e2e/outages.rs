//! What goes wrong between a running hub and its clusters, or its repository.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use fleetwright_lab::git::HttpServer;
use fleetwright_lab::{
    Context, CrdSet, Intercepted, Kind, Kubeconfig, Simulator, User, Verdict, wait_for,
};
use serde_json::json;

use crate::support::*;

fn watches(request: &Intercepted, plural: &str) -> bool {
    request.path.ends_with(plural) && request.query.contains("watch=")
}

fn gone() -> Verdict {
    Verdict::Answer(
        200,
        json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
    )
}

/// Gives the times at which the pools' watch is tried so often, with this for an answer.
fn tries_of_a_watch(rig: &Rig, verdict: Verdict, tries: usize) -> Result<Vec<Instant>> {
    let times = Arc::<Mutex<Vec<_>>>::default();
    let seen = Arc::clone(&times);
    rig.proxy
        .intercept(move |request| match watches(request, "nodepools") {
            true => {
                seen.lock().unwrap().push(Instant::now());
                verdict.clone()
            }
            false => Verdict::Forward,
        });
    rig.proxy.cut();
    wait_for("the tries", || {
        Some(times.lock().unwrap().clone()).filter(|it| it.len() >= tries)
    })
}

#[test]
fn a_link_that_goes_silent_does_not_stay_green() -> Result {
    let rig = Rig::start()?;
    rig.proxy.go_silent();
    rig.await_unknown("");
    assert_eq!(
        named(&rig.hub.report("drift")["clusters"], "weak")["state"],
        "unknown"
    );
    rig.recovers()
}

#[test]
fn a_watch_that_is_closed_at_once_is_tried_ever_less_often() -> Result {
    let rig = Rig::start()?;
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "1"}}});
    let tries = tries_of_a_watch(&rig, Verdict::Answer(200, bookmark), 4)?;
    assert!(tries[3] - tries[0] >= Duration::from_millis(1500));
    rig.await_unknown("nodepools");
    rig.recovers()
}

#[test]
fn retry_after_is_obeyed() -> Result {
    let rig = Rig::start()?;
    let tries = tries_of_a_watch(&rig, Verdict::Throttle(3), 3)?;
    // The answer to the first try can be lost with the connection that is cut.
    assert!(tries[2] - tries[1] >= Duration::from_secs(3));
    rig.await_unknown("429");
    rig.recovers()
}

#[test]
fn drift_is_reported_while_its_plan_waits_for_the_pods() -> Result {
    let rig = Rig::start()?;
    let pods = Arc::new(RwLock::new(()));
    let blocked = pods.write().unwrap();
    rig.proxy.intercept({
        let pods = Arc::clone(&pods);
        move |request| {
            if request.path.ends_with("/pods") {
                drop(pods.read());
            }
            Verdict::Forward
        }
    });
    (rig.weak).merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"weight": 9}}))?;
    rig.hub
        .await_cluster("drift", "weak", |it| it["state"] == "drifted");
    let cluster = rig.hub.report("clusters/weak");
    assert_eq!(cluster["plan"]["changes"], json!([]));
    assert!(cluster["patch"].to_string().contains("weight"), "{cluster}");

    drop(blocked);
    rig.hub.await_hold("weak");
    let logged = "config drift in NodePool/web: spec.weight";
    assert_eq!(rig.hub.log().matches(logged).count(), 1);
    Ok(())
}

#[test]
fn after_a_410_what_was_missed_is_seen() -> Result {
    let rig = Rig::start()?;
    let (admin, is_first) = (rig.weak.clone(), AtomicBool::new(true));
    rig.proxy.intercept(move |request| {
        if !watches(request, "nodepools") || !is_first.swap(false, Ordering::Relaxed) {
            return Verdict::Forward;
        }
        admin.create(&pool("made-meanwhile")).unwrap();
        gone()
    });
    rig.proxy.cut();
    rig.hub.await_cluster("drift", "weak", |drift| {
        drift["objects"].to_string().contains("made-meanwhile")
    });
    rig.push();
    rig.recovers()
}

#[test]
fn a_server_that_answers_5xx_or_restarts_is_unknown_until_it_is_back() -> Result {
    let rig = Rig::start()?;
    rig.proxy
        .intercept(|_| Verdict::fail(503, "ServiceUnavailable", "etcd has no leader"));
    rig.proxy.cut();
    rig.await_unknown("etcd has no leader");
    rig.recovers()?;
    rig.weak.restart(|| drop(rig.await_unknown("")))?;
    rig.recovers()
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() -> Result {
    let rig = Rig::start()?;
    let mark = rig.weak.mark()?;
    rig.proxy
        .intercept(|request| match request.method.as_str() {
            "GET" => Verdict::Forward,
            _ if request.query.contains("dryRun") => Verdict::Forward,
            _ => Verdict::LoseReply,
        });
    rig.project.put(&pool("new"));
    rig.hub.await_in_sync("weak", &rig.push());
    rig.recovers()?;
    let mut stored = rig.weak.writes_since(mark)?;
    stored.retain(|write| write.code < 300);
    assert_eq!(stored.len(), 2, "{stored:?}");
    Ok(())
}

#[test]
fn an_expired_token_and_a_rotated_certificate_are_fixed_by_new_files() -> Result {
    let rig = Rig::start()?;
    let (file, token) = (
        rig.project.home.path().join("token"),
        rig.weak.token(User::Product),
    );
    fs::write(&file, "expired")?;
    let context = |ca: &str| Context {
        user: json!({"tokenFile": file}),
        ..Context::new("", ca, "")
    };
    rig.reach_weak_by(context(rig.weak.ca()))?;
    rig.await_unknown("401");
    fs::write(&file, token)?;
    rig.recovers()?;

    let authority = rig.proxy.rotate_certificate()?;
    rig.await_unknown("unknown authority");
    fs::write(rig.project.kubeconfig(), "clusters: [")?;
    rig.hub.await_report("status", |status| {
        status["source"]["kubeconfigError"].is_string()
    });
    rig.await_unknown("unknown authority");
    rig.reach_weak_by(context(&authority))?;
    rig.recovers()
}

#[test]
fn crds_that_are_upgraded_removed_and_installed_are_followed() -> Result {
    let rig = Rig::start()?;
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mood";
    let revision = rig
        .project
        .put(&with(pool("moody"), json!({"spec": {"mood": "calm"}})))
        .push();
    rig.hub.await_cluster("plan", "weak", |plan| {
        plan["changes"][0]["state"] == "invalid"
    });
    let upgrade = json!([{"op": "add", "path": field, "value": {"type": "string"}}]);
    rig.weak
        .json_patch(Kind::CRD, "nodepools.karpenter.sh", &upgrade)?;
    rig.hub.await_in_sync("weak", &revision);

    rig.project
        .remove("moody")
        .configure("mode: observe")
        .push();
    rig.hub
        .await_report("clusters/weak", |cluster| cluster["mode"] == "observe");
    rig.weak.set_crds(CrdSet::None)?;
    rig.hub.await_cluster("status", "weak", |status| {
        status["findings"][0]["code"] == "karpenter-missing"
    });
    rig.project.configure("");
    rig.await_unknown("");
    rig.weak.set_crds(CrdSet::Aws)?;
    rig.recovers()
}

#[test]
fn a_malformed_claim_is_named_and_keeps_its_pool_from_being_deleted() -> Result {
    let rig = Rig::start()?;
    let claim = json!({"metadata": {"name": "garbled"}, "status": {"conditions": 7}});
    rig.proxy
        .intercept(move |request| match request.path.ends_with("nodeclaims") {
            true if watches(request, "nodeclaims") => gone(),
            true => Verdict::Answer(
                200,
                json!({"metadata": {"resourceVersion": "1"}, "items": [claim]}),
            ),
            false => Verdict::Forward,
        });
    rig.proxy.cut();
    rig.await_unknown("nodeclaims");
    rig.project
        .read(&["status"])
        .exits(2)
        .says("garbled: status.conditions");
    rig.project
        .remove("spare")
        .configure("retire: [{name: spare, clusters: fleetwright.dev/cluster=weak}]");
    rig.push();
    rig.hub.await_cluster("plan", "weak", |plan| {
        plan["changes"].as_array().is_some_and(|all| {
            all.len() == 1
                && all[0]["message"]
                    .to_string()
                    .contains("cannot tell whether it is in use")
        })
    });
    rig.hub.await_in_sync(
        "weak",
        &rig.project.put(&pool("spare")).configure("").push(),
    );
    rig.recovers()
}

#[test]
fn git_may_go_down_lose_its_branch_or_have_its_clone_spoilt() -> Result {
    let mut server = None;
    let rig = Rig::start_with(|project| {
        let url = server
            .insert(HttpServer::http(&project.repo, None).unwrap())
            .url();
        let mut command = project.bare_command();
        command.args(["hub", "--repo", &url, "--rev", "main", "--poll", "200ms"]);
        command
    })?;
    let (repo, mark) = (&rig.project.repo, rig.well.mark()?);
    let await_doubt = || {
        let drift = rig
            .hub
            .await_report("drift", |drift| drift["source"]["fetchError"].is_string());
        assert_eq!(named(&drift["clusters"], "well")["state"], "unknown");
    };
    let aside = repo.origin().with_extension("aside");
    fs::rename(repo.origin(), &aside)?;
    await_doubt();
    fs::rename(&aside, repo.origin())?;
    rig.recovers()?;
    repo.git(&[
        "--git-dir",
        &repo.origin().to_string_lossy(),
        "update-ref",
        "-d",
        "refs/heads/main",
    ]);
    await_doubt();
    assert_eq!(writes(&rig.well, mark), NO_WRITES);
    rig.push();
    rig.recovers()?;

    let mut folders = vec![rig.project.home.path().join("data/git")];
    let mut spoilt = 0;
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            if path.is_dir() {
                folders.push(path);
            } else if path.iter().any(|part| part == "objects") && fs::remove_file(&path).is_ok() {
                spoilt += fs::write(path, "garbage").map_or(0, |()| 1);
            }
        }
    }
    assert!(spoilt > 0);
    rig.push();
    rig.recovers()
}

#[test]
fn half_a_fleet_vanishes_and_returns_together() -> Result {
    const CLUSTERS: usize = 60;
    let simulator = Simulator::embedded(CLUSTERS)?;
    let names = Vec::from_iter((0..CLUSTERS).map(|number| format!("c{number:02}")));
    let add = |all: Kubeconfig, number: usize| all.with(&names[number], simulator.context(number));
    let contexts = (0..CLUSTERS).fold(Kubeconfig::default(), add);
    let project =
        Project::with_contexts(&Vec::from_iter(names.iter().map(String::as_str)), &contexts);
    let hub = project.hub();
    let await_states = |revision: &str, unknown: usize| {
        hub.await_report("fleet", |fleet| {
            let (lost, rest) = fleet["clusters"].as_array().unwrap().split_at(unknown);
            lost.iter()
                .all(|it| it["state"] == "unknown" && it["health"] == "unknown")
                && rest
                    .iter()
                    .all(|it| it["state"] == "in-sync" && it["revision"] == revision)
        });
    };
    await_states(project.repo.git(&["rev-parse", "HEAD"]).trim(), 0);
    let before = simulator.counts()?.writes;
    simulator.set_up(0..CLUSTERS / 2, false)?;
    let revision = project
        .put(&with(pool("web"), json!({"spec": {"weight": 2}})))
        .push();
    await_states(&revision, CLUSTERS / 2);
    simulator.set_up(0..CLUSTERS / 2, true)?;
    await_states(&revision, 0);
    assert_eq!(simulator.counts()?.writes - before, CLUSTERS);
    Ok(())
}
