//! `history`, and the hub's store.

use std::fs;

use fleetwright_lab::{self as lab, BlackHole, Kind, Kubeconfig};
use serde_json::{Value, json};

use crate::support::*;

fn history(project: &Project, hub: &Hub, args: &[&str]) -> Run {
    let mut command = project.bare_command();
    Run::of(
        command
            .env("FLEETWRIGHT_HUB", hub.url())
            .arg("history")
            .args(args),
    )
}

/// Newest first.
#[track_caller]
fn await_entries(hub: &Hub, query: &str, count: usize) -> Vec<Value> {
    let entries = |page: &Value| page["entries"].as_array().unwrap().clone();
    entries(&hub.await_report(&format!("history?{query}"), |page| {
        entries(page).len() == count
    }))
}

fn out_of_reach(hole: &BlackHole, cluster: &lab::Cluster) -> Project {
    let contexts = Kubeconfig::new(&[]).with("dev", cluster.context().server(hole.url()));
    Project::with_contexts(&["dev"], &contexts)
}

#[test]
fn a_commit_is_followed_to_the_nodes_it_replaced_and_a_restart_repeats_nothing() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let stand_in = dev.start_stand_in()?;
    let hub = project.hub();
    await_entries(&hub, "kind=write", 2);
    stand_in.demand("web", 2);
    await_entries(&hub, "kind=node-launched&pool=web&cluster=dev", 2);

    let secret = json!({"spec": {"userData": "#!/bin/sh\necho password"}});
    let commit = project.put(&with(class("general"), secret)).push();
    for removal in await_entries(&hub, "kind=node-removed", 2) {
        assert_eq!(removal["details"]["revision"], commit, "{removal:#}");
    }
    await_entries(&hub, "kind=node-launched", 4);
    let edit = |weight| json!({"spec": {"weight": weight}});
    let colleague = dev.as_manager("a-colleague");
    colleague.merge_patch(Kind::NODE_POOL, "web", &edit(9))?;
    assert_eq!(
        await_entries(&hub, "kind=drift-opened", 1)[0]["actor"],
        "a-colleague"
    );
    history(&project, &hub, &["--pool", "web", "--since", "1h"])
        .exits(0)
        .says("spec.weight from (absent) to 9, by a-colleague")
        .says(&format!("caused by commit {}", &commit[..7]));

    // Findings are left out, since a loaded machine can raise one of its own.
    let kinds =
        "kind=commit,write,drift-opened,drift-closed,images-changed,node-launched,node-removed";
    let before = hub.report(&format!("history?{kinds}"))["entries"].take();
    let before = before.as_array().unwrap();
    assert!(!hub.get("/api/v1/history").body.contains("password"));
    assert_eq!(hub.terminate().code(), Some(0));

    let hub = project.hub();
    colleague.merge_patch(Kind::NODE_POOL, "web", &edit(8))?;
    await_entries(&hub, "kind=drift-opened", 2);
    assert_eq!(await_entries(&hub, kinds, before.len() + 1)[1..], *before);
    Ok(())
}

#[test]
fn history_comes_in_pages_and_a_slip_is_an_error_rather_than_an_empty_page() -> Result {
    let (dev, hole) = (lab::cluster()?, BlackHole::start()?);
    let project = out_of_reach(&hole, &dev);
    let hub = project.hub();
    for count in 1..3 {
        await_entries(&hub, "kind=commit", count);
        project.repo.write("note", count.to_string());
        project.repo.commit("<b>Bold</b> | move");
    }
    let all = await_entries(&hub, "kind=commit", 3);
    let run = |args: &[&str]| history(&project, &hub, args);
    let page = |args: &[&str]| run(&[&["--kind", "commit", "-o", "json"], args].concat()).json();
    let first = page(&["--limit", "2"]);
    let second = page(&["--limit", "2", "--cursor", first["next"].as_str().unwrap()]);
    assert_eq!(first["entries"], json!(all[..2]));
    assert_eq!(
        (&second["entries"], &second["next"]),
        (&json!(all[2..]), &Value::Null)
    );
    assert_eq!(page(&["--all"])["entries"], json!(all));
    run(&["-o", "markdown"]).says(r"`<b>Bold</b>` \| move");
    let everything = run(&["--all", "-o", "json"]).json();
    let oldest = &everything["entries"].as_array().unwrap().last().unwrap()["time"];
    assert_eq!(everything["oldest"], *oldest);
    let none = format!(
        "No entries. Records begin on {}.",
        &oldest.as_str().unwrap()[..10]
    );
    run(&["--until", "1d"]).exits(0).says(&none);
    run(&["--on", "2020-03-03"]).exits(0).says(&none);
    assert!(hub.get("/history?until=2020-03-03").body.contains(&none));

    run(&["--cluster", "dew"])
        .exits(2)
        .says("did you mean `dev`?");
    run(&["--pool", "nowhere"])
        .exits(2)
        .says("knows of no pool named `nowhere`");
    run(&["--kind", "comit"])
        .exits(2)
        .says("did you mean `commit`?");
    run(&["-l", "env=prod"]).exits(2).says("no cluster matches");
    run(&["--cursor", "x"]).exits(2).says("`cursor` is wrong");
    run(&["--since", "noon"]).exits(2).says("2030-01-31");
    run(&["--hub", "localhost"])
        .exits(2)
        .says("starts with http://");
    run(&["--hub", hole.url(), "--timeout", "100ms"])
        .exits(2)
        .says("cannot reach a hub");
    for query in ["clster=dev", "limit=0", "since=1h&until=2h"] {
        assert_eq!(
            hub.get(&format!("/api/v1/history?{query}")).status,
            400,
            "{query}"
        );
    }
    Ok(())
}

#[test]
fn a_damaged_store_is_reported_and_kept_while_delivery_goes_on_and_recovers_once_moved() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let file = project.home.path().join("data/store.sqlite");
    let rubbish = "not a database\n".repeat(1_000);
    fs::create_dir(file.parent().unwrap())?;
    fs::write(&file, &rubbish)?;
    let receiver = Receiver::start();
    let hub = project.hub_with(&receiver.config());
    hub.await_cluster("drift", "dev", |drift| drift["state"] == "in-sync");

    assert!(
        hub.report("status")["store"]["error"]
            .to_string()
            .contains("damaged")
    );
    assert!(hub.get("/").body.contains("History is not being stored"));
    assert!(hub.log().contains("store.sqlite`: it is damaged"));
    history(&project, &hub, &[]).exits(2).says("damaged");
    receiver.await_message(|alert| alert["code"] == "store-failing");
    assert_eq!(fs::read_to_string(&file)?, rubbish);

    fs::rename(&file, file.with_extension("old"))?;
    hub.await_report("status", |status| status["store"]["error"].is_null());
    await_entries(&hub, "kind=write", 2);
    receiver
        .await_message(|alert| alert["code"] == "store-failing" && alert["status"] == "resolved");
    Ok(())
}
