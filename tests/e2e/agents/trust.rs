//! Who may join, and what an agent passes on.

use fleetwright_lab::{Json, Kind, Proxy, User, Verdict};

use super::*;

#[test]
fn a_token_serves_one_name_in_one_cluster_rotates_with_no_gap_and_ends_at_once() -> Result {
    let ([dev, other], project) = (lab::clusters()?, private());
    let hub = project.hub();
    let added = project.operate(&hub, &["agents", "add", "dev"]).exits(0);
    let token = added.stdout.trim();
    assert!(
        added.stderr.contains("helm upgrade --install") && !added.stderr.contains(token),
        "{added}"
    );
    let mut first = Agent::start(hub.url(), "dev", token, dev.context());
    hub.await_in_sync("dev", &head(&project));

    let mark = other.mark()?;
    Agent::start(hub.url(), "prod", token, other.context()).await_log("no such token");
    Agent::start(hub.url(), "dev", token, other.context())
        .await_log("a different cluster has joined");
    let next = project.add_agent(&hub, "dev");
    Agent::start(hub.url(), "dev", &next, other.context())
        .await_log("a different cluster has joined");
    project
        .operate(&hub, &["agents", "list"])
        .exits(1)
        .says("An agent was refused");
    assert_eq!(writes(&other, mark), NO_WRITES);

    let mut second = Agent::start(hub.url(), "dev", &next, dev.context());
    first.await_log("no such token");
    hub.await_in_sync("dev", &project.put(&pool("spare")).push());
    let told = hub.report("history?cluster=dev").to_string();
    assert!(
        !told.contains("agent-left") && !told.contains("unreachable"),
        "{told}"
    );

    project
        .operate(&hub, &["agents", "revoke", "dve"])
        .exits(2)
        .says("did you mean `dev`");
    project.operate(&hub, &["agents", "revoke", "dev"]).exits(0);
    assert_eq!(hub.report("agents")["agents"][0]["connected"], false);
    second.await_log("no such token");
    assert_eq!(
        hub.await_entries("kind=agent-revoked", 1)[0]["actor"],
        "on-call"
    );
    assert_eq!(hub.await_entries("kind=agent-joined", 2).len(), 2);

    let mut kept = [hub.log(), first.log(), second.log()].concat();
    for file in std::fs::read_dir(project.home.path().join("data"))? {
        kept += &String::from_utf8_lossy(&std::fs::read(file?.path()).unwrap_or_default());
    }
    assert!(kept.contains("sha256") && !kept.contains(token) && !kept.contains(next.trim()));
    Ok(())
}

#[test]
fn a_read_only_agent_passes_on_dry_runs_and_no_write_whatever_its_account_may_do() -> Result {
    let (dev, project) = (lab::cluster()?, private());
    let (hub, mark) = (project.hub(), dev.mark()?);
    let (token, admin) = (
        project.add_agent(&hub, "dev"),
        dev.context().token(&dev.token(User::Admin)),
    );
    let _agent = Agent::start_with(hub.url(), "dev", &token, admin, |it| it.arg("--read-only"));
    hub.await_cluster("plan", "dev", |it| {
        it.to_string().contains("the agent refuses every write")
    });
    assert_eq!(
        (
            dev.list(Kind::EC2_NODE_CLASS)?.len(),
            writes(&dev, mark).len()
        ),
        (0, 0)
    );
    project
        .operate(&hub, &["doctor", "--hub", hub.url()])
        .exits(1)
        .says("Its agent is read-only");
    Ok(())
}

#[test]
fn a_list_with_no_end_costs_only_its_own_cluster_its_view() -> Result {
    let (dev, project) = (lab::cluster()?, private());
    let (hub, proxy) = (project.hub(), Proxy::start(&dev)?);
    let page = json!({"metadata": {"resourceVersion": "1", "continue": "more"}, "items": [], "padding": "x".repeat(8 << 20)});
    proxy.intercept(move |request| match request.path.ends_with("/nodeclaims") {
        true => Verdict::Answer(200, page.clone()),
        false => Verdict::Forward,
    });
    let token = project.add_agent(&hub, "dev");
    let _agent = Agent::start(hub.url(), "dev", &token, dev.context().server(proxy.url()));
    let status = hub.await_cluster("status", "dev", |it| {
        it["error"].to_string().contains("nodeclaims")
    });
    assert!(
        status["error"].text().contains("larger than 128 MiB"),
        "{status}"
    );
    Ok(())
}

#[test]
fn an_agent_sends_no_token_in_the_clear_and_names_what_it_cannot_use() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    std::fs::write(project.home.path().join("token"), "dev operator abc")?;
    for (args, why) in [
        (
            "--hub http://hub.invalid --cluster dev",
            "never sent over plain http",
        ),
        ("--hub https://hub.invalid", "--cluster NAME"),
        (
            "--hub https://hub.invalid --cluster dev --context dve",
            "did you mean \"dev\"",
        ),
        (
            "--hub https://hub.invalid --cluster dev --hub-ca-file token",
            "has no certificate",
        ),
        (
            "--hub https://hub.invalid --cluster dev",
            "must hold only the token",
        ),
    ] {
        let mut agent = project.bare_command();
        Run::of(
            agent
                .args(["agent", "--token-file", "token"])
                .args(args.split(' ')),
        )
        .exits(2)
        .says(why);
    }
    let add = ["agents", "add", "dev", "--hub", "http://hub.invalid"];
    Run::of(project.bare_command().args(add))
        .exits(2)
        .says("never sent over plain http");
    Ok(())
}
