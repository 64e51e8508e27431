//! `explain`, and the warnings about kustomizations, as a user meets them.

use std::fs;

use fleetwright_lab as lab;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

#[test]
fn explain_names_the_patch_and_refuses_what_git_does_not_give() -> Result {
    let home = TempDir::new()?;
    let fleet = lab::checkout().join("fleet-examples/kustomize");
    let explain = |args: &[&str]| {
        let mut command = fleetwright(home.path());
        Run::of(command.arg("explain").args(args).arg("--fleet").arg(&fleet))
    };
    explain(&["prod-1", "nodepool/default", "spec.limits"])
        .exits(0)
        .says("overlays/prod-1/limits.yaml:7")
        .says("was 200 at ");
    explain(&["prod-9", "NodePool/default"])
        .exits(2)
        .says("no cluster `prod-9`");
    explain(&["prod-1", "NodePool/defualt"])
        .exits(2)
        .says("did you mean `NodePool/default`?");
    explain(&["prod-1", "NodePool/default", "spec.limts"])
        .exits(2)
        .says("did you mean `spec.limits`?");
    Ok(())
}

#[test]
fn a_substituted_kustomization_is_explained_without_its_secrets() -> Result {
    let home = TempDir::new()?;
    let write = |name: &str, text: &str| fs::write(home.path().join(name), text);
    write(
        "fleet.yaml",
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusters: [name: dev]\n\
         values: {ROLE: nodes, TOKEN: hunter2}\npolicies: [{path: ., substitute: true}]",
    )?;
    write(
        "kustomization.yaml",
        "resources: [class.yaml]\npatches: [{target: {name: none}, patch: '[]'}]",
    )?;
    write(
        "class.yaml",
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: a}\n\
         spec:\n  role: ${ROLE}\n  userData: join ${TOKEN}",
    )?;
    let run = |args: &[&str]| Run::of(fleetwright(home.path()).args(args));

    let hidden = run(&["explain", "dev", "EC2NodeClass/a", "spec", "-o", "json"]).exits(0);
    let role = json!({"name": "values.ROLE", "value": "nodes", "file": "fleet.yaml", "line": 5, "over": []});
    assert_eq!(hidden.json()["fields"][0]["inputs"], json!([role]));
    assert!(!hidden.to_string().contains("hunter2"), "{hidden}");
    run(&["explain", "dev", "EC2NodeClass/a", "--show-user-data"]).says("join hunter2");
    run(&["validate"]).says("this patch's target matches no object");
    Ok(())
}
