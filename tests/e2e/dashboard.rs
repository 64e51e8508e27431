//! The pages, in real Chromium.

use fleetwright_lab::{self as lab, Browser, Kind, wait_for};
use serde_json::json;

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
    browser.type_into("input[name=q]", "half typed")?;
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
        document.querySelector('#patch-dev').open, document.querySelector('[name=q]').value]";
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
    browser.await_text("#matrix tbody td", "in-sync")?;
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
    browser.await_text("#wave-prod", "spec.weight")?;
    let approve = "#wave-prod .issue [data-command]";
    browser.click(approve)?;
    browser.click("#confirm [value=no]")?;
    assert!(dev.get(Kind::NODE_POOL, "web")?["spec"]["weight"].is_null());
    browser.click(approve)?;
    browser.click("#yes")?;
    browser.await_text("h1", "complete")?;
    hub.await_in_sync("dev", &revision);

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
