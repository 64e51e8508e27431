//! `placement`, and what a plan says of workloads, on real API servers.

use fleetwright_lab::{self as lab, Json, Kind, Kubeconfig, User, deployment};
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

const BUDGETS: Kind = Kind::new("policy/v1", "PodDisruptionBudget").within("default");

fn tainted() -> Value {
    let taints = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
    with(
        pool("web"),
        json!({"spec": {"template": {"spec": {"taints": taints}}}}),
    )
}

/// A bare pod on the first node of `web`.
fn run_pod(cluster: &lab::Cluster, name: &str, annotations: Value) -> Result {
    let container = json!({"name": "app", "image": "app", "env": [{"name": "KEY", "value": "s3cret"}], "args": ["s3cret"]});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": name}, "annotations": annotations},
        "spec": {"nodeName": claims_of(cluster, "web")[0]["status"]["nodeName"], "containers": [container]},
    });
    cluster.create(&pod).map(drop)
}

fn effects(plan: &Value) -> Vec<String> {
    let workloads = plan["workloads"].items().iter();
    workloads
        .map(|it| {
            format!(
                "{} {}/{}",
                it["effect"].text(),
                it["kind"].text(),
                it["name"].text()
            )
        })
        .collect()
}

#[test]
fn a_taint_is_held_with_its_workloads_named_and_the_old_roles_say_what_they_miss() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (dev, project) = (&fleet.clusters[0], &fleet.project);
    run_pod(dev, "cart", json!({}))?;
    let idle = deployment("idle", 0, &json!({}));
    let mut template = idle["spec"]["template"].clone();
    dev.create(&idle)?;
    dev.create(&with(
        idle.clone(),
        json!({"kind": "DaemonSet", "metadata": {"name": "logs"}, "spec": {"replicas": null}}),
    ))?;
    template["spec"]["restartPolicy"] = "Never".into();
    dev.create(&json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report", "namespace": "default"},
        "spec": {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}},
    }))?;
    project.put(&tainted()).push();

    let mark = dev.mark()?;
    let sync = project.run(&["sync"]).exits(1);
    let all = [
        "Pod/cart",
        "Deployment/idle",
        "DaemonSet/logs",
        "CronJob/report",
    ];
    assert_eq!(
        effects(&sync.cluster("dev")),
        all.map(|it| format!("stranded {it}"))
    );
    assert_eq!(sync.change("web")["hold"], "strands");
    assert_eq!(writes(dev, mark), NO_WRITES);
    let comment = project.read(&["plan", "-o", "markdown"]).exits(1);
    assert!(
        comment.stdout.starts_with("This strands Pod default/cart"),
        "{comment}"
    );
    assert!(!format!("{sync}{comment}").contains("s3cret"));

    let rules = dev.get(
        Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole"),
        "fleetwright-observe",
    )?;
    let mut rules = rules["rules"].items().to_vec();
    rules.retain(|rule| rule["verbs"] != json!(["list"]));
    dev.grant(&rules.into())?;
    let context = dev.context().token(&dev.token(User::Restricted));
    Kubeconfig::default()
        .with("dev", context)
        .write(project.kubeconfig())?;
    project.configure("mode: observe").push();
    let plan = project.run(&["plan"]).exits(1).cluster("dev");
    assert_eq!(
        effects(&plan),
        ["stranded Pod/cart", "stranded Deployment/idle"]
    );
    project
        .read(&["plan"])
        .says("workloads that have no pod now: grant `list` on statefulsets, cronjobs")
        .says("PodDisruptionBudgets: grant `list` on poddisruptionbudgets");
    Ok(())
}

#[test]
fn an_approver_is_shown_what_will_stall_and_a_stranding_waits_for_consent() -> Result {
    let fleet = Fleet::<1>::start("rollout: {waves: [{name: all, approval: required}]}")?;
    let (dev, project) = (&fleet.clusters[0], &fleet.project);
    run_pod(
        dev,
        "month-end",
        json!({"karpenter.sh/do-not-disrupt": "true"}),
    )?;
    run_pod(dev, "database", json!({}))?;
    dev.create(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "database", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "database"}}},
    }))?;
    let hub = project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    fleet.commit(json!({"tags": {"team": "web"}}));
    await_state(&hub, "dev", "awaiting-approval");
    let page = hub.get("/rollout").body;
    for text in [
        "2 pods",
        "default/month-end",
        "PodDisruptionBudget default/database allows no eviction",
    ] {
        assert!(page.contains(text), "{text}: {page}");
    }

    dev.patch_status(BUDGETS, "database", &json!({"disruptionsAllowed": 1}))?;
    let plan = project.run(&["plan"]).exits(1).cluster("dev");
    assert_eq!(effects(&plan), ["blocks Pod/month-end"]);

    project
        .configure("")
        .put(&class("general"))
        .put(&tainted())
        .push();
    hub.await_report("rollout", |it| {
        cluster_in(it, "dev")["reason"]
            .to_string()
            .contains("held (strands)")
    });
    let taints = || {
        anyhow::Ok(dev.get(Kind::NODE_POOL, "web")?["spec"]["template"]["spec"]["taints"].take())
    };
    assert_eq!(taints()?, Value::Null);
    let approve = ["approve", "--hold", "strands", "--cluster", "dev"];
    project
        .operate(&hub, &approve)
        .exits(0)
        .says("stranded Pod default/database");
    lab::try_wait_for("the taint", || Ok(taints()?.is_array().then_some(())))
}

#[test]
fn a_grace_period_that_overrides_do_not_disrupt_is_a_warning_and_no_stall() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::new(&[("dev", &cluster)]);
    let hasty = json!({"spec": {"template": {"spec": {"terminationGracePeriod": "1h"}}}});
    project.put(&with(pool("web"), hasty)).push();
    project.run(&["sync"]).exits(0);
    let stand_in = cluster.start_stand_in()?;
    stand_in.demand("web", 1);
    stand_in.settle()?;
    run_pod(
        &cluster,
        "month-end",
        json!({"karpenter.sh/do-not-disrupt": "true"}),
    )?;
    project
        .put(&with(
            class("general"),
            json!({"spec": {"tags": {"a": "b"}}}),
        ))
        .push();
    let plan = project
        .read(&["plan"])
        .exits(1)
        .says("deleted within 1h of the drain's start: default/month-end");
    assert!(!plan.stdout.contains("stall"), "{plan}");
    Ok(())
}

#[test]
fn an_application_team_can_ask_in_ci_with_no_cluster() -> Result {
    let project = Project::with_contexts(&["dev", "prod"], &Kubeconfig::default());
    let team = "${{ cluster.name == 'dev' ? 'search' : 'serach' }}";
    project
        .put(&with(
            pool("web"),
            json!({"spec": {"template": {"metadata": {"labels": {"team": team}}}}}),
        ))
        .push();
    let app = project.home.path().join("app");
    std::fs::create_dir(&app)?;
    let search = with(
        deployment("search", 3, &json!({"team": "search"})),
        json!({"metadata": {"namespace": null}}),
    );
    let service = "apiVersion: v1\r\nkind: Service\r\nmetadata: {name: search}\r\n";
    std::fs::write(
        app.join("all.yaml"),
        format!("\u{feff}{service}---\r\n{search}\r\n"),
    )?;
    let place = ["placement", "--workloads", "app", "--namespace", "shop"];

    let run = project.run(&place).exits(1);
    let fit = json!({"name": "web", "fits": true, "reason": null, "instanceTypes": []});
    let placed = json!({"kind": "Deployment", "namespace": "shop", "name": "search", "pods": 3, "verdict": "placed", "pool": "web", "pools": [fit]});
    assert_eq!(run.cluster("dev")["workloads"], json!([placed]));
    assert_eq!(run.cluster("prod")["workloads"][0]["verdict"], "stranded");
    project
        .read(&place)
        .says("needs `team=search`; no pool sets it; did you mean `team=serach`?")
        .says("by Git alone");
    project
        .read(&[&place[..], &["--cluster", "dev"]].concat())
        .exits(0);

    project
        .read(&[&place[..], &["saerch"]].concat())
        .exits(2)
        .says("there is no workload `saerch`");
    project.read(&["placement"]).exits(2).says("dev: ");
    let greedy = "kind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - resources: {requests: {cpu: lots}}\n";
    std::fs::write(app.join("pod.yaml"), greedy)?;
    project
        .read(&place)
        .exits(2)
        .says("expected a quantity")
        .says("app/pod.yaml:5");
    Ok(())
}

#[test]
fn placement_puts_live_workloads_in_gits_pools_or_in_the_clusters_own() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (dev, project) = (&fleet.clusters[0], &fleet.project);
    run_pod(dev, "cart", json!({}))?;
    project.put(&tainted()).push();
    let verdict = |run: Run| run.cluster("dev")["workloads"][0]["verdict"].take();
    assert_eq!(
        verdict(project.run(&["placement", "pod/cart"]).exits(1)),
        "stranded"
    );
    assert_eq!(
        verdict(project.run(&["placement", "--live"]).exits(0)),
        "placed"
    );
    let anywhere =
        Run::of(
            project
                .bare_command()
                .args(["placement", "--all-contexts", "-o", "json"]),
        );
    assert_eq!(verdict(anywhere.exits(0)), "placed");
    Ok(())
}
