//! What an operator does on the pages.

use fleetwright_lab::{self as lab, Browser, Kind, wait_for};
use serde_json::json;

use super::assert_accessible;
use crate::support::fleet::Fleet;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script> &amp; <b>bold</b>";

#[test]
fn a_kubectl_edit_appears_with_no_reload_and_can_be_reverted_and_a_lost_hub_is_obvious() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let (hub, browser) = (project.hub(), Browser::start()?);
    browser.emulate(400, 400, true)?;
    browser.open(&format!("{}/drift", hub.url()))?;
    browser.await_text("#matrix", "in-sync")?;
    browser.type_into("#filter [name=q]", "half typed")?;
    browser.run("window.isSamePage = true")?;

    let edit = |weight: u32| {
        let patch = json!({"spec": {"weight": weight}}).to_string();
        dev.kubectl(&["patch", "nodepool", "web", "--type=merge", "-p", &patch])
    };
    edit(17)?;
    browser.await_text("#drift-dev", "kubectl-patch")?;
    browser.click("#patch-dev summary")?;
    browser.await_text("#patch-dev pre", "weight: 17")?;
    let reader = "return [isSamePage, scrollY, document.activeElement.parentElement.id, \
        document.querySelector('#patch-dev').open, document.querySelector('#filter [name=q]').value]";
    let before = browser.run(reader)?;
    assert!(before[1].as_f64() > Some(0.0));
    edit(23)?;
    browser.await_text("#patch-dev pre", "weight: 23")?;
    assert_eq!(
        browser.run(reader)?,
        json!([true, before[1], "patch-dev", true, "half typed"])
    );

    // The button names the very change that it consents to, and that comes a moment later.
    let command = "return document.querySelector('[data-command]')?.dataset.command";
    wait_for("the button", || {
        let shown = hub.report("rollout/plan?cluster=dev");
        shown["text"].as_str().filter(|text| text.contains("23"))?;
        browser
            .run(command)
            .ok()?
            .as_str()?
            .contains(shown["held"][0]["plan"].as_str()?)
            .then_some(())
    })?;
    browser.click("#drift-dev [data-command]")?;
    browser.type_into("#by", "on-call\n")?;
    browser.await_text("#matrix tbody td + td", "in-sync")?;
    assert!(dev.get(Kind::NODE_POOL, "web")?["spec"]["weight"].is_null());
    assert_eq!(
        (browser.text("#offline")?, browser.errors()?),
        (String::new(), vec![])
    );

    let address = hub.url().replace("http://", "");
    hub.terminate();
    browser.await_text("#offline", "out of date")?;
    let _hub = Hub::start(&mut project.command(&["hub", "--listen", &address]));
    browser.await_text("#live", "Live")?;
    assert_eq!(browser.run("return isSamePage")?, true);
    Ok(())
}

#[test]
fn an_operator_signs_in_and_approves_a_wave_and_markup_stays_text() -> Result {
    let dev = lab::cluster()?;
    let stand_in = dev.start_stand_in()?;
    let project = Project::new(&[("dev", &dev)]);
    project
        .put(&with(pool("web"), json!({"spec": {"limits": {"cpu": 0}}})))
        .push();
    project.run(&["sync"]).exits(0);
    stand_in.settle()?;
    project
        .configure("rollout: {waves: [{name: prod, approval: required}]}")
        .push();
    let (hub, browser) = (project.hub_with_tokens(), Browser::start()?);
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    project.put(&with(pool("web"), json!({"spec": {"weight": 5}})));
    let revision = project.repo.commit(MARKUP);

    browser.open(&format!("{}/rollout", hub.url()))?;
    browser.type_into("#token", &format!("{OPERATOR}\n"))?;
    browser.await_text("#plan-prod .change", "spec.weight")?;
    browser.await_text("#wave-prod .checklist .waiting", "approval")?;
    assert_accessible(&browser)?;
    let approve = "#plan-prod [data-command]";
    browser.click(approve)?;
    browser.click("#confirm [value=no]")?;
    assert!(dev.get(Kind::NODE_POOL, "web")?["spec"]["weight"].is_null());
    browser.click(approve)?;
    browser.click("#yes")?;
    browser.await_text("h1", "complete")?;
    hub.await_in_sync("dev", &revision);
    assert_eq!(
        browser.run("return document.querySelectorAll('.checklist > :not(.met)').length")?,
        0
    );

    // Another tab signs in as someone else.
    browser.run(&format!(
        "fetch('/sign-in', {{method: 'POST', body: new URLSearchParams({{token: '{VIEWER}'}})}})"
    ))?;
    project.put(&with(pool("web"), json!({"spec": {"weight": 5000}})));
    project.repo.commit(MARKUP);
    wait_for("the other name", || {
        browser
            .run("document.dispatchEvent(new Event('visibilitychange'))")
            .ok()?;
        browser
            .text("#user")
            .ok()
            .filter(|it| it == "wall-screen, viewer")
    })?;
    assert_eq!(browser.text("#controls button")?, "");
    browser.await_text("#problems", "policies/web.yaml:")?;
    browser.await_text("#problems", "spec.weight")?;

    let now = format!("{:.0}", jiff::Timestamp::now());
    dev.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "web.1", "namespace": "default"},
        "type": "Warning", "reason": "NoCompatibleInstanceTypes", "source": {"component": "karpenter"},
        "involvedObject": {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "web"},
        "message": format!("Karpenter said {MARKUP}"), "firstTimestamp": now, "lastTimestamp": now,
    }))?;
    for (path, text) in [
        ("/", MARKUP.to_owned()),
        ("/rollout", MARKUP.into()),
        ("/history", MARKUP.into()),
        ("/search?q=onerror", MARKUP.into()),
        ("/findings", format!("Karpenter said {MARKUP}")),
        ("/nodes?nodes.q=<b>bold&pools.page=<b>", "Nodes".into()),
        ("/history?kind=rollout", "by on-call".into()),
        ("/clusters/dev", format!("Karpenter said {MARKUP}")),
        (
            "/clusters/dev/pools/web",
            format!("Karpenter said {MARKUP}"),
        ),
        ("/clusters/<b>bold", "<b>bold".into()),
    ] {
        browser.open(&format!("{}{path}", hub.url()))?;
        browser.await_text("main", &text)?;
        assert_eq!(
            browser.run("return document.querySelectorAll('main :is(img, script, b)').length")?,
            0
        );
    }
    assert_eq!(browser.errors()?, [""; 0]);
    Ok(())
}

#[test]
fn the_rollback_dialog_names_the_fields_that_it_then_writes() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (hub, browser) = (fleet.project.hub(), Browser::start()?);
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let weighted = with(pool("web"), json!({"spec": {"weight": 42}}));
    hub.await_in_sync("dev", &fleet.project.put(&weighted).push());
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let weight = || fleet.clusters[0].get(Kind::NODE_POOL, "web").unwrap()["spec"]["weight"].take();

    browser.open(&format!("{}/rollout", hub.url()))?;
    browser.click("#controls [data-preview]")?;
    browser.await_text("#confirm", "NodePool/web spec.weight")?;
    assert_eq!(weight(), 42);
    browser.type_into("#by", "on-call\n")?;
    wait_for("the rollback", || weight().is_null().then_some(()))
}

#[test]
fn each_emergency_command_is_shown_before_it_is_done_and_then_on_every_page() -> Result {
    let fleet = Fleet::<1>::start("rollout: {waves: [{name: all, approval: required}]}")?;
    let (hub, browser, cluster) = (fleet.project.hub(), Browser::start()?, &fleet.clusters[0]);
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let commit = fleet
        .project
        .put(&with(pool("web"), json!({"spec": {"weight": 42}})))
        .push();
    hub.await_report("rollout", |rollout| {
        rollout["waves"][0]["state"] == "awaiting-approval"
    });
    let spec = || cluster.get(Kind::NODE_POOL, "web").unwrap()["spec"].to_string();
    let open = |path: &str| browser.open(&format!("{}{path}", hub.url()));

    open("/rollout")?;
    browser.type_into("#freeze [name=selector]", "env=absent")?;
    browser.type_into("#freeze [name=reason]", "INC-1\n")?;
    browser.await_text("#notice.refused", "no managed cluster matches")?;

    for (form, subject, shown, in_force, written) in [
        (
            "#freeze",
            "",
            "Freeze in 1 cluster (dev)",
            "Replacement frozen in dev",
            r#""nodes":"0""#,
        ),
        (
            "#avoid-zone",
            "us-east-1a",
            "NotIn [us-east-1a]",
            "Zone use1-az1 avoided in dev",
            "NotIn",
        ),
        (
            "#expedite",
            &commit[..7],
            "spec.weight",
            "expedited in dev",
            r#""weight":42"#,
        ),
    ] {
        // So that the expedited commit is not all that waits.
        fleet.project.put(&pool(&form[1..])).push();
        open("/rollout")?;
        if !subject.is_empty() {
            browser.type_into(&format!("{form} [name=subject]"), subject)?;
        }
        browser.type_into(&format!("{form} [name=reason]"), "INC-1\n")?;
        browser.await_text("#question", shown)?;
        assert_eq!(browser.accessibility_violations()?, [""; 0]);
        assert!(
            !spec().contains(written),
            "{form} wrote before it was confirmed"
        );
        browser.type_into("#by", "\u{e009}a\u{e000}on-call\n")?;
        wait_for(written, || spec().contains(written).then_some(()))?;
        open("/nodes")?;
        browser.await_text("#in-force-summary", in_force)?;

        browser.click("#in-force-summary a")?;
        browser.await_text("#in-force", "INC-1")?;
        browser.click("#in-force [data-preview]")?;
        browser.await_text("#question", "1 cluster (dev)")?;
        browser.click("#yes")?;
        wait_for("it to end", || {
            (!spec().contains(written) && browser.text("#in-force-summary").ok()?.is_empty())
                .then_some(())
        })?;
    }
    assert_eq!(browser.errors()?, [""; 0]);
    Ok(())
}
