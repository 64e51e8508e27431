//! Clusters and writes that go wrong.

use std::process::Stdio;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use fleetwright_lab::{self as lab, BlackHole, CrdSet, Kind, Kubeconfig, Proxy, Verdict};
use serde_json::json;

use crate::support::*;

/// A synced project with a commit to deliver, where someone edits the pool just before each of
/// our first `times` patches.
fn racing(
    dev: &lab::Cluster,
    times: u32,
    edit: fn(u32) -> serde_json::Value,
) -> Result<(Project, Proxy)> {
    let proxy = Proxy::start(dev)?;
    let contexts = Kubeconfig::default().with("dev", dev.context().server(proxy.url()));
    let project = Project::with_contexts(&["dev"], &contexts);
    project.run(&["sync"]).exits(0);
    project
        .put(&with(pool("web"), json!({"spec": {"weight": 5}})))
        .push();
    let (api, patches) = (dev.as_manager("someone"), AtomicU32::new(0));
    proxy.intercept(move |request| {
        if request.method == "PATCH" && !request.query.contains("dryRun") {
            let earlier = patches.fetch_add(1, Ordering::Relaxed);
            if earlier < times {
                api.merge_patch(Kind::NODE_POOL, "web", &edit(earlier))
                    .unwrap();
            }
        }
        Verdict::Forward
    });
    Ok((project, proxy))
}

fn annotate(round: u32) -> serde_json::Value {
    json!({"metadata": {"annotations": {"round": round.to_string()}}})
}

#[test]
fn an_edit_between_our_read_and_our_write_is_not_lost() -> Result {
    let dev = lab::cluster()?;
    let (project, _proxy) = racing(&dev, 1, |_| json!({"spec": {"limits": {"cpu": 7}}}))?;
    assert_eq!(
        project.run(&["sync"]).exits(1).change("web")["hold"],
        "overwrite"
    );
    assert_eq!(dev.get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"], 7);
    Ok(())
}

#[test]
fn a_harmless_conflict_is_planned_again_and_both_changes_stand() -> Result {
    let dev = lab::cluster()?;
    let (project, _proxy) = racing(&dev, 2, annotate)?;
    project.run(&["sync"]).exits(0);
    let live = dev.get(Kind::NODE_POOL, "web")?;
    assert_eq!(live["spec"]["weight"], 5);
    assert_eq!(live["metadata"]["annotations"]["round"], "1");
    Ok(())
}

#[test]
fn a_plan_that_grows_past_its_limit_after_the_check_is_not_written() -> Result {
    for settings in ["", "rollout: {}"] {
        let dev = lab::cluster()?;
        let stand_in = dev.start_stand_in()?;
        let (project, proxy) = racing(&dev, 0, annotate)?;
        let labelled = json!({"spec": {"template": {"metadata": {"labels": {"team": "web"}}}}});
        (project.configure(settings))
            .put(&with(pool("web"), labelled))
            .push();
        let (api, first) = (dev.as_manager("someone"), Once::new());
        proxy.intercept(move |request| {
            if request.method == "PATCH" && !request.query.contains("dryRun") {
                first.call_once(|| {
                    stand_in.demand("web", 2);
                    stand_in.settle().unwrap();
                    api.merge_patch(Kind::NODE_POOL, "web", &annotate(0))
                        .unwrap();
                });
            }
            Verdict::Forward
        });
        project
            .run(&["sync", "--max-replaced", "0"])
            .exits(2)
            .says("disrupts more than was agreed");
        let live = dev.get(Kind::NODE_POOL, "web")?;
        assert_eq!(live.pointer("/spec/template/metadata/labels/team"), None);
    }
    Ok(())
}

#[test]
fn endless_conflicts_end_in_an_error() -> Result {
    let dev = lab::cluster()?;
    let (project, _proxy) = racing(&dev, u32::MAX, annotate)?;
    let mark = dev.mark()?;
    project
        .run(&["sync"])
        .exits(2)
        .says("between our read and our write");
    assert_eq!(writes(&dev, mark).len(), 5);
    Ok(())
}

#[test]
fn a_field_that_does_not_stick_is_an_error_and_is_sent_once() -> Result {
    let dev = lab::cluster()?;
    let (project, proxy) = racing(&dev, 0, annotate)?;
    let (unchanged, patches) = (dev.get(Kind::NODE_POOL, "web")?, AtomicU32::new(0));
    proxy.intercept(move |request| match request.method.as_str() {
        _ if request.query.contains("dryRun") => Verdict::Forward,
        "PATCH" if patches.fetch_add(1, Ordering::Relaxed) == 0 => {
            Verdict::Answer(200, unchanged.clone())
        }
        _ => Verdict::Forward,
    });
    project
        .run(&["sync"])
        .exits(2)
        .says("stored something else")
        .says("spec.weight");
    assert_eq!(dev.get(Kind::NODE_POOL, "web")?["spec"].get("weight"), None);
    Ok(())
}

#[test]
fn a_write_whose_dry_run_fails_is_not_sent() -> Result {
    let dev = lab::cluster()?;
    let (project, proxy) = racing(&dev, 0, annotate)?;
    proxy.intercept(|request| match request.query.contains("dryRun") {
        true => Verdict::fail(500, "InternalError", "failed calling webhook"),
        false => Verdict::Forward,
    });
    let mark = dev.mark()?;
    for args in [&["sync"][..], &["sync", "--max-replaced", "0"]] {
        project.run(args).exits(2).says("failed calling webhook");
    }
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}

#[test]
fn a_refused_class_stops_its_pools_and_deletes_but_not_another_teams_fix() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let apart = with(
        pool("apart"),
        json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "own"}}}}}),
    );
    project
        .put(&class("own"))
        .put(&apart)
        .put(&pool("old"))
        .push();
    project.run(&["sync"]).exits(0);
    dev.grant(&json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": ["karpenter.sh"], "resources": ["nodepools"], "verbs": ["*"]},
    ]))?;
    let restricted = dev.context().token(&dev.token(lab::User::Restricted));
    Kubeconfig::default()
        .with("dev", restricted)
        .write(project.kubeconfig())?;

    let weighted = |pool| with(pool, json!({"spec": {"weight": 5}}));
    let tagged = with(class("general"), json!({"spec": {"tags": {"a": "b"}}}));
    project
        .put(&tagged)
        .put(&weighted(pool("web")))
        .put(&weighted(apart))
        .remove("old")
        .push();
    for (command, rest) in [("plan", "planned"), ("sync", "done")] {
        let run = project
            .run(&[command, "--allow", "retire"])
            .exits(2)
            .says("forbidden");
        let states =
            ["general", "web", "old", "apart"].map(|name| run.change(name)["state"].take());
        assert_eq!(states, ["failed", "blocked", "blocked", rest]);
    }
    Ok(())
}

#[test]
fn each_kind_of_unusable_cluster_fails_alone() -> Result {
    let [dev, bare] = lab::clusters()?;
    bare.set_crds(CrdSet::None)?;
    let hole = BlackHole::start()?;
    let contexts = Kubeconfig::new(&[("dev", &dev), ("bare", &bare)])
        .with("refused", dev.context().token("wrong"))
        .with("silent", dev.context().server(hole.url()));
    let project =
        Project::with_contexts(&["dev", "bare", "refused", "silent", "absent"], &contexts);

    for (command, verdict) in [
        ("sync", None),
        ("drift", Some("state")),
        ("status", Some("health")),
    ] {
        let run = project.run(&[command, "--timeout", "4s"]).exits(2);
        assert_eq!(run.cluster("dev")["error"], json!(null));
        for (name, cause) in [
            ("bare", "Karpenter is not installed"),
            ("refused", "refused the credential"),
            ("silent", "no answer"),
            ("absent", "context"),
        ] {
            let cluster = run.cluster(name);
            assert!(
                cluster["error"].as_str().unwrap().contains(cause),
                "{cluster}"
            );
            assert!(
                verdict.is_none_or(|key| cluster[key] == "unknown"),
                "{cluster}"
            );
        }
    }
    dev.get(Kind::NODE_POOL, "web")?;
    Ok(())
}

#[test]
fn a_dead_cluster_delays_no_other() -> Result {
    let dev = lab::cluster()?;
    let hole = BlackHole::start()?;
    let contexts =
        Kubeconfig::new(&[("dev", &dev)]).with("a-dead-one", dev.context().server(hole.url()));
    let project = Project::with_contexts(&["a-dead-one", "dev"], &contexts);
    let mut sync = project
        .command(&["sync", "--timeout", "1h"])
        .stdout(Stdio::null())
        .spawn()?;
    let delivered = lab::try_wait_for("the pool", || dev.try_get(Kind::NODE_POOL, "web"));
    let ended = sync.try_wait()?;
    sync.kill()?;
    sync.wait()?;
    delivered?;
    assert_eq!(
        ended, None,
        "it should still have been waiting for the dead cluster"
    );
    Ok(())
}
