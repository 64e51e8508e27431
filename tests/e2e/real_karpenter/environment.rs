//! The lab's own claims: what runs in a cluster, what can go wrong there, and what cannot be reached.

use std::fs;

use fleetwright_lab::{CRASHING_IMAGE, Json, Kind, USER_DATA_CRASHES_PODS, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::*;

fn with_pod(deployment: Value, pod: Value) -> Value {
    with(deployment, json!({"spec": {"template": {"spec": pod}}}))
}

fn await_crash(dev: &Member, app: &str) -> Result {
    let crashes = |pod: &Value| {
        let state = &pod["status"]["containerStatuses"][0]["state"];
        state["waiting"]["reason"] == "CrashLoopBackOff" && !pod.is("Ready")
    };
    wait_until("a pod to crash", || Ok(dev.pods(app)?.iter().any(crashes)))
}

#[test]
fn every_kind_of_workload_runs_and_pods_crash_by_image_or_by_machine() -> Result {
    let dev = Member::start("dev")?;
    dev.create(&class("general"))?;
    dev.create(&budgeted("web", "1"))?;
    let workloads = [
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("v1", "ReplicationController"),
        ("batch/v1", "CronJob"),
    ];
    for (api_version, kind) in workloads {
        let name = kind.to_lowercase();
        let labels = json!({"app": name});
        let containers = json!([{"name": "app", "image": "registry.invalid/app:1"}]);
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let spec = match kind {
            "ReplicationController" => json!({"template": template}),
            "CronJob" => {
                let template = with(template, json!({"spec": {"restartPolicy": "Never"}}));
                json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template}}})
            }
            _ => json!({"selector": {"matchLabels": labels}, "template": template}),
        };
        let metadata = json!({"name": name, "namespace": "default"});
        dev.create(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        )?;
    }
    let image = json!({"containers": [{"name": "app", "image": CRASHING_IMAGE}]});
    dev.create(&with_pod(deployment("broken", 1, &json!({})), image))?;
    await_crash(&dev, "broken")?;
    for (_, kind) in workloads {
        wait_until(kind, || {
            Ok(dev
                .pods(&kind.to_lowercase())?
                .iter()
                .any(|pod| pod.is("Ready")))
        })?;
    }

    let script = json!({"spec": {"userData": format!("#!/bin/sh\n{USER_DATA_CRASHES_PODS}\n")}});
    dev.merge_patch(Kind::EC2_NODE_CLASS, "general", &script)?;
    await_crash(&dev, "statefulset")?;
    assert!(dev.list(Kind::NODE)?.iter().all(|node| node.is("Ready")));
    Ok(())
}

#[test]
fn a_new_image_drifts_a_floating_class_and_a_dead_zones_pods_move() -> Result {
    let dev = Member::start("dev")?;
    let floating = json!([{"name": "amazon-eks-node-al2023-x86_64-standard-*"}]);
    dev.create(&class_with(
        json!({"amiFamily": "AL2023", "amiSelectorTerms": floating}),
    ))?;
    dev.create(&budgeted("web", "0"))?;
    let impatient = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
    dev.create(&with_pod(
        deployment("shop", 1, &json!({})),
        json!({"tolerations": [impatient]}),
    ))?;
    dev.await_ready("shop")?;
    dev.run("other", 2)?;
    let host = dev.pods("shop")?[0]["spec"]["nodeName"].text().to_owned();
    let zone = dev.get(Kind::NODE, &host)?["metadata"]["labels"][ZONE_LABEL].take();
    let claims = names(&dev, Kind::NODE_CLAIM)?;

    dev.cloud().publish_image("v20260202");
    dev.cloud().kill_zone(zone.text());
    wait_until("the pod to run elsewhere", || {
        Ok(
            (dev.pods("shop")?.iter())
                .any(|pod| pod.is("Ready") && pod["spec"]["nodeName"] != host),
        )
    })?;
    for node in dev
        .list(Kind::NODE)?
        .iter()
        .filter(|it| it.name() == host || it["metadata"]["labels"][ZONE_LABEL] != zone)
    {
        assert_eq!(node.is("Ready"), node.name() != host, "{node}");
    }
    wait_until("the new image to be found", || {
        Ok(drifted(&dev)?.is_superset(&claims))
    })?;
    let claim = dev.get(Kind::NODE_CLAIM, claims.first().unwrap())?;
    assert_eq!(claim.condition("Drifted").unwrap()["reason"], "AMIDrift");
    Ok(())
}

#[test]
fn the_controller_has_no_route_beyond_its_own_loopback_and_none_of_our_environment() -> Result {
    let dev = Member::start("dev")?;
    let mut family = vec![dev.karpenter.process().id().to_string()];
    let process = loop {
        let id = family.pop().unwrap();
        let read =
            |file: &str| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default();
        if read("comm") == "controller\n" {
            break format!("/proc/{id}");
        }
        family.extend(
            read(&format!("task/{id}/children"))
                .split_whitespace()
                .map(String::from),
        );
    };
    let namespace = |process: &str| fs::read_link(format!("{process}/ns/net"));
    assert_ne!(namespace(&process)?, namespace("/proc/self")?);
    // A kernel may give each namespace unused tunnel devices, so look at routes, not interfaces.
    for (file, header_lines) in [("route", 1), ("ipv6_route", 0)] {
        let routes = fs::read_to_string(format!("{process}/net/{file}")).unwrap_or_default();
        assert!(
            routes
                .lines()
                .skip(header_lines)
                .all(|it| it.ends_with(" lo")),
            "{routes}"
        );
    }
    let environment = fs::read_to_string(format!("{process}/environ"))?;
    let variables = Vec::from_iter(environment.split('\0'));
    assert!(variables.contains(&"AWS_ACCESS_KEY_ID=dummy"));
    for (name, value) in std::env::vars() {
        let is_set_for_both = ["AWS_EC2_METADATA_DISABLED", "SHLVL"].contains(&name.as_str());
        assert!(
            is_set_for_both || !variables.contains(&&*format!("{name}={value}")),
            "{name}"
        );
    }
    Ok(())
}
