//! Finding things on the pages, in a fleet that is too large for one screen.

use fleetwright_lab::{Browser, Kind, Kubeconfig, Simulator, wait_for};
use serde_json::json;

use super::assert_accessible;
use crate::support::*;

const CLUSTERS: usize = 40;
const NODES: usize = 3;
const ARROW_LEFT: &str = "\u{e012}";
const ARROW_RIGHT: &str = "\u{e014}";

/// The last cluster is down, and the first twelve have an edit by hand.
struct Rig {
    browser: Browser,
    hub: Hub,
    project: Project,
    simulator: Simulator,
}

fn name(number: usize) -> String {
    format!("edge-{number:02}")
}

impl Rig {
    fn start() -> Result<Self> {
        let (simulator, names) = (
            Simulator::embedded(CLUSTERS)?,
            Vec::from_iter((0..CLUSTERS).map(name)),
        );
        let contexts = names
            .iter()
            .enumerate()
            .fold(Kubeconfig::default(), |all, (at, it)| {
                all.with(it, simulator.context(at))
            });
        let project =
            Project::with_contexts(&Vec::from_iter(names.iter().map(String::as_str)), &contexts);
        let freeze = json!({"nodes": "0", "schedule": "30 9 * * *", "duration": "20m"});
        let budgets = json!([{"nodes": "0", "reasons": ["Underutilized", "Empty"]}, freeze, {"nodes": "50%"}]);
        project.put(&with(pool("web"), json!({"spec": {"weight": 1, "disruption": {"consolidateAfter": "1m", "budgets": budgets}}})));
        project.repo.commit("Slow things down");
        project.run(&["sync"]).exits(0);
        (0..CLUSTERS).try_for_each(|at| simulator.populate(at, NODES))?;
        let edit = json!({"spec": {"weight": 77, "limits": {"cpu": 7, "memory": "7Ti"}}});
        let hub = project.hub();
        hub.await_report("fleet", |it| {
            it["totals"]["nodes"] == CLUSTERS * NODES && it["totals"]["unpricedNodes"] == 0
        });
        (0..12).try_for_each(|at| {
            simulator
                .api(at)
                .merge_patch(Kind::NODE_POOL, "web", &edit)
                .map(drop)
        })?;
        simulator.set_up(CLUSTERS - 1..CLUSTERS, false)?;
        hub.await_cluster("status", &name(CLUSTERS - 1), |it| {
            it["health"] == "unknown"
        });
        Ok(Self {
            browser: Browser::start()?,
            hub,
            project,
            simulator,
        })
    }

    fn open(&self, path: &str) -> Result<&Browser> {
        self.browser.open(&format!("{}{path}", self.hub.url()))?;
        self.browser.await_text("#live", "Live")?;
        assert_accessible(&self.browser)?;
        let text = self.browser.text("main")?;
        for advice in ["fleetwright ", " --", "-o json", "on the hub"] {
            assert!(!text.contains(advice), "{path} has `{advice}`:\n{text}");
        }
        Ok(&self.browser)
    }

    /// What the list's own link saves.
    fn csv(&self, list: &str) -> Result<Vec<String>> {
        let link = self.browser.run(&format!(
            "return document.querySelector('{list} .csv').getAttribute('href')"
        ))?;
        Ok(self
            .hub
            .get(link.as_str().unwrap())
            .body
            .lines()
            .map(String::from)
            .collect())
    }
}

#[test]
fn every_count_leads_to_what_it_counts_and_every_list_to_its_end() -> Result {
    let rig = Rig::start()?;
    let browser = rig.open("/")?;
    browser.await_text("h1", "1 of 40 clusters is unknown")?;
    browser.emulate(390, 720, false)?;
    assert!(
        browser
            .run("return document.querySelector('#map .legend').getBoundingClientRect().bottom")?
            .as_f64()
            < Some(720.0)
    );
    browser.emulate(1280, 800, false)?;
    browser.click("#totals .legend .is-bad")?;
    browser.await_text("#clusters h2", "12")?;
    browser.type_into("#filter [name=q]", "edge-0\n")?;
    browser.await_text("#filter", "10 of 40 clusters")?;
    browser.back()?;
    browser.await_text("#filter", "12 of 40 clusters")?;
    assert_eq!(
        browser.run("return document.querySelector('#filter [name=q]').value")?,
        ""
    );

    rig.open("/?colour=sync")?;
    browser.type_into(".squares [tabindex='0']", ARROW_RIGHT)?;
    browser.await_text("#tip", "edge-01: drifted")?;
    browser.click("#totals a[href='/nodes']")?;
    browser.await_text("#nodes h2", "117")?;
    browser.click("#nodes th:nth-child(2) a")?;
    browser.click("#nodes th[aria-sort=ascending] a")?;
    browser.await_text("#nodes tbody tr", "edge-38")?;
    browser.click("#nodes [rel=last]")?;
    browser.await_text("#nodes tbody tr:last-child", "edge-00")?;
    browser.type_into("#nodes [type=search]", "EDGE-07\n")?;
    browser.await_text("#nodes h2", "3 of 117")?;
    assert_accessible(browser)?;
    let saved = rig.csv("#nodes")?;
    assert!(
        saved[0].starts_with("node,cluster,pool,state,")
            && saved[1].contains(",edge-07,web,ready,"),
        "{saved:?}"
    );
    assert_eq!(saved.len(), 1 + NODES);

    for (path, list) in [("/rollout", "#held"), ("/drift", "#drift")] {
        rig.open(path)?
            .await_text(&format!("{list} .pager"), "Page 1 of 2")?;
        browser.click(&format!("{list} [rel=next]"))?;
        browser.await_text(list, "edge-11")?;
    }
    // Karpenter calls a pool Ready though it is at its limit.
    rig.open("/pools")?;
    assert_eq!(
        rig.csv("#pools")?[1].split(',').take(4).collect::<Vec<_>>(),
        ["web", "39", "warning", "ready"]
    );
    rig.open("/findings?findings.code=unreachable")?
        .await_text("#findings .finding", "The cluster cannot be reached")?;
    browser.await_text("#findings .explanation", "Evidence")?;
    rig.open("/?selector=health=failing")?
        .await_text("#filter", "No cluster has a label health")?;

    let node = rig.simulator.api(20).list(Kind::NODE)?[0]["metadata"]["name"].clone();
    for (text, kind) in [
        ("edge-2", "cluster"),
        ("WEB", "pool"),
        (node.as_str().unwrap(), "node"),
        ("v20260101", "image"),
        ("slow things", "commit"),
    ] {
        rig.open("/pools")?
            .type_into("#search", &format!("{text}\n"))?;
        browser.await_text("#results tbody td + td", kind)?;
    }
    assert_accessible(browser)?;
    assert_eq!(browser.errors()?, [""; 0]);
    Ok(())
}

#[test]
fn a_cluster_a_pool_the_cost_and_the_history_can_be_looked_into() -> Result {
    let rig = Rig::start()?;
    rig.browser.set_time_zone("Asia/Kolkata")?;
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    rig.simulator.api(0).create(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trainer", "namespace": "ml"},
        "spec": {"nodeSelector": {"karpenter.sh/nodepool": "gpu"}, "containers": [{"name": "app"}]},
        "status": {"phase": "Pending", "conditions": [unschedulable]},
    }))?;
    let browser = rig.open("/clusters/edge-00")?;
    browser.await_text("#pending", "Pod ml/trainer")?;
    browser.await_text("#pending dd", "karpenter.sh/nodepool")?;
    browser.await_text("#held", "Allow overwrite of NodePool/web")?;
    browser.await_text("#node-map", "The fill is")?;
    browser.click("#node-map .choices a:last-child")?;
    browser.await_text("#node-map .legend", "v20260101 3")?;
    browser.click("#node-map .boxes a")?;
    browser.await_text("#nodes h2", "1 of 117")?;
    rig.open("/search?q=ml/train")?
        .await_text("#results", "workload")?;

    rig.open("/clusters/edge-00/pools/web?spec.field=spec.weight")?;
    assert_eq!(
        rig.csv("#spec")?[1].split(',').take(4).collect::<Vec<_>>(),
        ["spec.weight", "1", "77", "drifted"]
    );
    let spans = browser.run("return [...document.querySelectorAll('.week')].map(it => it.querySelector('.blocked').ariaLabel)")?;
    assert!(
        spans[0].as_str().unwrap().ends_with("15:20: blocked"),
        "09:50 UTC is 15:20 there: {spans}"
    );
    assert_eq!(
        browser.run(
            "return document.querySelectorAll('.week:last-child rect:not(.blocked)').length"
        )?,
        0
    );
    browser.click("a[href='/pools/web']")?;
    browser.await_text("#specs .entry", "27 clusters")?;
    browser.await_text("#specs .entry + .entry", "spec.weight")?;
    assert_accessible(browser)?;
    browser.click("#specs .entry + .entry h3 a")?;
    browser.await_text("#pools h2", "12 of 39")?;
    rig.open("/clusters/edge-39/pools/web")?
        .await_text("main > .banner", "127.0.0.1")?;

    // This makes the hub count its nodes now, and not in a minute.
    let month = jiff::Timestamp::now().strftime("%Y-%m").to_string();
    rig.project
        .operate(
            &rig.hub,
            &["capacity", "--hub", rig.hub.url(), "--month", &month],
        )
        .exits(0);
    rig.open("/capacity?hours=abc")?
        .await_text("main", "so a week is shown")?;
    browser.await_text("#groups h2", "40")?;
    browser.type_into("#charts .hover[tabindex='0']", ARROW_LEFT)?;
    browser.await_text("#tip", "no data")?;
    browser.type_into("#charts .hover:focus", ARROW_RIGHT)?;
    browser.await_text("#tip", "117, without 1 unknown cluster")?;
    browser.click("#breakdown .choices a:nth-child(2)")?;
    browser.await_text("#breakdown .legend", "web")?;
    assert!(rig.csv("#groups")?[1].starts_with("web,117,"));

    rig.open("/images")?.click("#images .usage a")?;
    browser.await_text("#nodes .heading", "Image: v20260101")?;

    rig.open("/history?kind=drift-opened")?
        .type_into("[name=cluster]", "edge-01, edge-02 \n")?;
    wait_for("both edits", || {
        (rig.csv("#entries").ok()?.len() == 3).then_some(())
    })?;
    browser.click("#entries summary")?;
    browser.await_text("#entries details", "spec.weight")?;
    let offset = "const it = document.querySelector('#entries time'); return (new Date(`${it.title.slice(0, 4)} ${it.textContent} UTC`) - new Date(it.dateTime)) / 60000 % 1440";
    assert!([330, 330 - 1440].contains(&browser.run(offset)?.as_i64().unwrap()));
    rig.open("/history")?;
    let newest_first = rig.csv("#entries")?;
    browser.click("#order")?;
    browser.await_text("#order", "Newest first")?;
    assert_eq!(rig.csv("#entries")?.get(1), newest_first.last());
    browser.click("#entries [rel=next]")?;
    browser.await_text("#entries .pager", "First")?;
    assert_eq!(browser.errors()?, [""; 0]);
    Ok(())
}

#[test]
fn a_command_says_which_clusters_it_misses_and_a_freeze_of_a_lost_one_can_be_ended() -> Result {
    let rig = Rig::start()?;
    let browser = rig.open("/rollout")?;
    let chosen = "fleetwright.dev/cluster in (edge-38,edge-39)";
    browser.type_into("#avoid-zone [name=selector]", chosen)?;
    // The simulator puts each node in a random zone.
    let nodes = rig.simulator.api(38).list(Kind::NODE_CLAIM)?;
    let zone = &nodes[0]["metadata"]["labels"]["topology.kubernetes.io/zone"];
    browser.type_into("#avoid-zone [name=subject]", zone.as_str().unwrap())?;
    browser.type_into("#avoid-zone [name=reason]", "INC-1\n")?;
    browser.await_text("#question h2", "in 1 cluster (edge-38)")?;
    browser.type_into("#by", "on-call\n")?;
    browser.await_text("#notice.refused", "Not done in edge-39")?;

    for (name, reason) in [("edge-39", "lost"), ("edge-37", "other")] {
        rig.project
            .operate(&rig.hub, &["rollout", "freeze", name, "--reason", reason])
            .exits(0);
    }
    rig.open("/rollout?in-force.reason=lost")?
        .await_text("#in-force tbody", "edge-39")?;
    browser.click("#in-force [data-preview]")?;
    browser.await_text("#question", "Unfreeze in 1 cluster (edge-39)")?;
    browser.click("#yes")?;
    browser.await_text("#in-force", "Nothing matches")?;
    browser.await_text("#in-force-summary", "Replacement frozen in edge-37")?;
    Ok(())
}
