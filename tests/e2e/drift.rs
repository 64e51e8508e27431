//! `drift`, and reverting it.

use fleetwright_lab::{self as lab, Kind};
use serde_json::{Value, json};

use crate::support::*;

/// Edits the pool with kubectl, and gives the one field that `drift` then reports. Checks that a
/// plain `sync` leaves the edit, and that one with consent undoes it in one write.
fn edit_and_revert(patch: Value) -> Result<Value> {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let delivered = dev.get(Kind::NODE_POOL, "web")?["spec"].take();
    dev.kubectl(&[
        "patch",
        "nodepool",
        "web",
        "--type=merge",
        "-p",
        &patch.to_string(),
    ])?;

    let drift = project.run(&["drift"]).exits(1);
    assert_eq!(drift.cluster("dev")["state"], "drifted");
    let [field] = serde_json::from_value::<[Value; 1]>(drift.object("web")["fields"].take())?;

    let mark = dev.mark()?;
    let held = project.run(&["sync"]).exits(1).says("--allow overwrite");
    assert_eq!(held.change("web")["hold"], "overwrite");
    project.run(&["sync", "--allow", "overwrite"]).exits(0);
    assert_eq!(writes(&dev, mark), ["patch nodepools/web"]);
    assert_eq!(dev.get(Kind::NODE_POOL, "web")?["spec"], delivered);
    project.run(&["drift"]).exits(0);
    Ok(field)
}

#[test]
fn an_added_taint_is_reported_with_its_writer_and_reverted_in_one_write() -> Result {
    let taint = json!({"key": "debug", "effect": "NoSchedule"});
    let field = edit_and_revert(json!({"spec": {"template": {"spec": {"taints": [taint]}}}}))?;
    assert_eq!(field["path"], "spec.template.spec.taints[debug]");
    assert_eq!((&field["desired"], &field["live"]), (&Value::Null, &taint));
    assert_eq!(field["manager"], "kubectl-patch");
    field["time"].as_str().unwrap().parse::<jiff::Timestamp>()?;
    Ok(())
}

#[test]
fn a_changed_default_is_reported_and_reverted_in_one_write() -> Result {
    let field = edit_and_revert(json!({"spec": {"template": {"spec": {"expireAfter": "24h"}}}}))?;
    assert_eq!(field["path"], "spec.template.spec.expireAfter");
    assert_eq!(
        (&field["desired"], &field["live"]),
        (&json!("720h"), &json!("24h"))
    );
    Ok(())
}

#[test]
fn a_removed_field_is_reported_with_no_writer() -> Result {
    let field = edit_and_revert(json!({"spec": {"limits": null}}))?;
    assert_eq!(
        (&field["path"], &field["manager"]),
        (&json!("spec.limits.cpu"), &Value::Null)
    );
    Ok(())
}

#[test]
fn a_deleted_pool_is_reported_and_created_again_in_one_write() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    dev.delete(Kind::NODE_POOL, "web")?;
    assert_eq!(
        project.run(&["drift"]).exits(1).object("web")["state"],
        "missing"
    );
    let mark = dev.mark()?;
    project.run(&["sync", "--allow", "overwrite"]).exits(0);
    assert_eq!(writes(&dev, mark), ["create nodepools/web"]);
    Ok(())
}

#[test]
fn respelt_values_and_what_karpenter_writes_are_no_drift_and_a_commit_is_only_behind() -> Result {
    let dev = lab::cluster()?;
    let _stand_in = dev.start_stand_in()?;
    let project = Project::new(&[("dev", &dev)]);
    let expiring = |after: &str| json!({"spec": {"template": {"spec": {"expireAfter": after}}}});
    project.put(&with(pool("web"), expiring("24h"))).push();
    project.run(&["sync"]).exits(0);
    lab::try_wait_for("Karpenter stamps the pool", || {
        let pool = dev.get(Kind::NODE_POOL, "web")?;
        Ok(pool["metadata"]["annotations"]
            .get("karpenter.sh/nodepool-hash")
            .cloned())
    })?;
    let respelt = with(
        expiring("24h0m0s"),
        json!({"spec": {"limits": {"cpu": "1k"}}}),
    );
    dev.merge_patch(Kind::NODE_POOL, "web", &respelt)?;
    dev.create(&pool("theirs"))?;
    assert_eq!(
        project.run(&["drift"]).exits(0).object("theirs")["state"],
        "unmanaged"
    );
    project.read(&["drift"]).says("unmanaged: NodePool/theirs");

    project.put(&with(pool("web"), expiring("48h"))).push();
    let drift = project.run(&["drift"]).exits(1);
    assert_eq!(drift.cluster("dev")["state"], "behind");
    assert_eq!(drift.object("web")["state"], "behind");
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn every_public_manifest_that_the_server_accepts_syncs_and_then_shows_no_drift() -> Result {
    let dev = lab::cluster()?;
    let mut synced = 0;
    for file in reference_manifests() {
        let text = std::fs::read_to_string(&file)?;
        let project = Project::new(&[("dev", &dev)]);
        project.remove("general").remove("web");
        // Some files hold a pool whose class is in another, and some a placeholder that the server
        // takes and Karpenter would not, or an image family of another Kubernetes.
        project.configure("checks: {missing-class: warning, invalid-pool: warning, unsupported-image-family: warning}");
        project
            .repo
            .write("policies/public.yaml", &text)
            .commit("Add a public manifest");
        let objects = accepted_objects(&dev, &text)?;
        if objects.is_empty() {
            continue;
        }
        println!("{}", file.display());
        let changes = project.run(&["sync"]).exits(0).cluster("dev")["changes"].take();
        assert_eq!(changes.as_array().unwrap().len(), objects.len());
        project.run(&["drift"]).exits(0);
        for object in &objects {
            dev.delete(
                Kind::of(object)?,
                object["metadata"]["name"].as_str().unwrap(),
            )?;
        }
        synced += 1;
    }
    println!("{synced} files synced");
    assert!(synced > 40, "only {synced} files were accepted");
    Ok(())
}

/// A file's pools, classes and overlays as kubectl reads them, if the server takes them all.
fn accepted_objects(cluster: &lab::Cluster, text: &str) -> Result<Vec<Value>> {
    let read = [
        "patch",
        "--local",
        "-f",
        "-",
        "--type=merge",
        "-p",
        "{}",
        "-o",
        "json",
    ];
    let Ok(printed) = cluster.kubectl_with_stdin(&read, text) else {
        return Ok(Vec::new());
    };
    let objects = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
    let mut objects = objects.collect::<std::result::Result<Vec<_>, _>>()?;
    objects.retain(|object| {
        let kind = object["kind"].as_str().unwrap();
        ["NodePool", "NodeClass", "NodeOverlay"]
            .iter()
            .any(|ours| kind.ends_with(ours))
    });
    for object in &objects {
        if !cluster.dry_run(object)?.is_success() {
            return Ok(Vec::new());
        }
    }
    Ok(objects)
}

#[test]
fn a_rollback_by_applying_a_saved_copy_is_drift_though_it_restores_our_marks() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let ids = json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}});
    let saved = with(dev.get(Kind::NODE_POOL, "web")?, ids);
    project
        .put(&with(pool("web"), json!({"spec": {"limits": {"cpu": 5}}})))
        .push();
    project.run(&["sync"]).exits(0);
    dev.kubectl_with_stdin(&["apply", "-f", "-"], &saved.to_string())?;
    assert_eq!(
        project.run(&["sync"]).exits(1).change("web")["hold"],
        "overwrite"
    );
    project.run(&["sync", "--allow", "overwrite"]).exits(0);
    project.run(&["plan"]).exits(0);
    Ok(())
}

#[test]
fn the_printed_overrides_put_hand_edits_into_git_for_that_cluster_alone() -> Result {
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    project.run(&["sync"]).exits(0);
    assert_eq!(project.read(&["drift", "--patch"]).exits(0).stdout, "");
    let pool = json!({"spec": {
        "limits": null,
        "disruption": {"consolidationPolicy": "WhenEmpty"},
        "template": {"spec": {"requirements": [], "taints": [{"key": "a", "effect": "NoSchedule"}]}},
    }});
    dev.merge_patch(Kind::NODE_POOL, "web", &pool)?;
    let class = json!({"spec": {"userData": "echo ${{ s3cr3t }}\n", "tags": {"on": "1"}}});
    dev.merge_patch(Kind::EC2_NODE_CLASS, "general", &class)?;

    let hidden = project.read(&["drift", "--patch"]).exits(1);
    let hidden = hidden.says("# Left out: the userData of EC2NodeClass/general");
    assert!(!hidden.to_string().contains("s3cr3t"), "{hidden}");
    let printed = project.read(&["drift", "--patch", "--show-user-data"]);
    project.configure(&printed.exits(1).stdout).push();
    project.run(&["drift"]).exits(0);

    let mark = prod.mark()?;
    project.run(&["sync"]).exits(0);
    assert_eq!(writes(&prod, mark), NO_WRITES);
    assert_eq!(
        dev.get(Kind::NODE_POOL, "web")?["metadata"]["generation"],
        2
    );
    Ok(())
}
