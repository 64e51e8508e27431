//! A wave's own checks, against a real Prometheus and a webhook.

use fleetwright_lab::{BlackHole, Kind, Prometheus};
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

fn waves(canary: &str) -> String {
    format!("rollout: {{waves: [{{name: canary, clusters: env=dev, {canary}}}]}}")
}

fn set_limit(fleet: &Fleet<2>, cpu: usize) -> String {
    let web = with(pool("web"), json!({"spec": {"limits": {"cpu": cpu}}}));
    fleet.project.put(&web).push()
}

fn limit_in_prod(fleet: &Fleet<2>) -> Result<Value> {
    Ok(fleet.clusters[1].get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"].take())
}

#[test]
fn only_a_number_within_its_bounds_passes_a_prometheus_check() -> Result {
    let (prometheus, silent) = (Prometheus::start()?, BlackHole::start()?);
    let (url, silent) = (prometheus.url(), silent.url().replace("https", "http"));
    let of_dev = r#"label_replace(vector(0), "c", "${cluster}", "", "") and label_replace(vector(0), "c", "dev", "", "")"#;
    let cases = [
        ("empty", url, "no_such_series", "the query has no data"),
        ("nan", url, "vector(0) / 0", "the query gives NaN"),
        ("range", url, "up[1m]", "the query gives a range vector"),
        ("typo", url, "sum(", "Prometheus refused the query"),
        ("silent", &silent, "up", "no answer in time"),
        (
            "breach",
            url,
            "up * 2",
            r#"job="self"} is above the maximum of 1"#,
        ),
        ("vector", url, of_dev, ""),
        ("scalar", url, "scalar(up)", ""),
    ];
    let checks = cases.map(|(name, url, query, _)| {
        json!({"name": name, "type": "prometheus", "url": url, "query": query, "max": 1, "interval": "1s", "timeout": "2s"})
    });
    let fleet = Fleet::<2>::start(&waves("checks: [vector]"))?;
    let hub = fleet
        .project
        .hub_with(&json!({"checks": checks}).to_string());
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let clusters = "clusters: [{name: dev, labels: {env: dev}}, {name: prod}]";
    let configure = |names: &str| {
        fleet.project.configure(&format!(
            "{clusters}\n{}",
            waves(&format!("checks: [{names}]"))
        ))
    };

    for (number, (name, .., expected)) in cases.into_iter().take(6).enumerate() {
        configure(name);
        set_limit(&fleet, 500 + number);
        let rollout = hub.await_report("rollout", |it| {
            cluster_in(it, "dev")["reason"]
                .as_str()
                .is_some_and(|it| it.contains(expected))
        });
        assert_eq!(
            rollout["state"] == "halted",
            name == "breach",
            "{rollout:#}"
        );
        assert_eq!(limit_in_prod(&fleet)?, 1000, "{name}");
    }
    configure("vector, scalar");
    await_complete(&hub, &set_limit(&fleet, 600));
    assert_eq!(limit_in_prod(&fleet)?, 600);
    Ok(())
}

#[test]
fn a_webhook_that_fails_during_the_soak_halts_the_rollout() -> Result {
    let (fleet, webhook) = (
        Fleet::<2>::start(&waves("soak: 1h, checks: [smoke]"))?,
        Receiver::start(),
    );
    let check = json!({"name": "smoke", "type": "webhook", "url": webhook.url(), "bearerToken": "s3cret", "interval": "1s"});
    let hub = fleet
        .project
        .hub_with(&json!({"checks": [check]}).to_string());
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let revision = set_limit(&fleet, 500);
    hub.await_report("rollout", |it| {
        cluster_in(it, "dev")["reason"]
            .to_string()
            .contains("soaks until")
    });
    let call = webhook.calls().remove(0);
    assert_eq!(
        call.body,
        json!({"fleet": "acme", "cluster": "dev", "wave": "canary", "revision": revision})
    );
    assert_eq!(call.headers["authorization"], "Bearer s3cret");

    webhook.answer(500);
    let rollout = await_state(&hub, "dev", "failed");
    let reason = "check-failed on Check/smoke: it answered 500 Internal Server Error";
    assert_eq!(cluster_in(&rollout, "dev")["reason"], reason);
    assert_eq!(limit_in_prod(&fleet)?, 1000);
    assert!(!hub.log().contains("s3cret"));
    Ok(())
}

#[test]
fn sync_writes_nothing_until_it_knows_the_checks_and_then_runs_them() -> Result {
    let (fleet, webhook) = (
        Fleet::<2>::start(&waves("soak: 1s, checks: [smoke]"))?,
        Receiver::start(),
    );
    let (project, mark) = (&fleet.project, fleet.clusters[0].mark()?);
    set_limit(&fleet, 500);
    project
        .read(&["sync"])
        .exits(2)
        .says("the check `smoke` is not defined")
        .says("fleet.yaml:");
    let configure = |check: Value| {
        std::fs::write(
            project.home.path().join("config.yaml"),
            json!({"checks": [check]}).to_string(),
        )
    };
    let sync = || project.read(&["sync", "--config", "config.yaml"]);
    configure(json!({"name": "smoke", "type": "prometheus", "url": webhook.url(), "query": "up"}))?;
    sync()
        .exits(2)
        .says("needs a `min` or a `max`")
        .says("config.yaml:1");
    assert_eq!(writes(&fleet.clusters[0], mark), NO_WRITES);

    configure(json!({"name": "smoke", "type": "webhook", "url": webhook.url(), "interval": "1s"}))?;
    sync().exits(0);
    assert!(webhook.calls().len() >= 2, "before the soak, and after it");
    assert_eq!(limit_in_prod(&fleet)?, 500);
    Ok(())
}
