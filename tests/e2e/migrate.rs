//! `migrate`, judged by a real API server.

use std::fs;

use fleetwright_lab as lab;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn every_public_v1beta1_manifest_is_accepted_once_migrated() -> Result {
    let (dev, home) = (lab::cluster()?, TempDir::new()?);
    let mut accepted = 0;
    for file in reference_manifests() {
        if !fs::read_to_string(&file)?.contains("apiVersion: karpenter.sh/v1beta1") {
            continue;
        }
        let args = ["migrate", "--ubuntu-ami", "ami-0123456789abcdef0"];
        let run = Run::of(fleetwright(home.path()).args(args).arg(&file)).exits(0);
        assert!(!run.stderr.contains("afresh"), "{run}");
        for object in serde_saphyr::from_multiple::<Value>(&run.stdout)? {
            let answer = dev.dry_run(&object)?;
            assert!(answer.is_success(), "{}: {answer:?}", file.display());
            accepted += 1;
        }
    }
    assert!(accepted >= 22, "only {accepted} objects were migrated");
    Ok(())
}

#[test]
fn files_change_only_when_told_and_a_kubelet_reaches_its_class() -> Result {
    let (dev, home) = (lab::cluster()?, TempDir::new()?);
    let pool = "apiVersion: karpenter.sh/v1beta1\nkind: NodePool\nmetadata:\n  name: web # ours\nspec:\n  \
                template:\n    spec:\n      requirements: []\n      kubelet: {maxPods: 20}\n      \
                nodeClassRef: {name: general}\n";
    let class = "apiVersion: karpenter.k8s.aws/v1beta1\nkind: EC2NodeClass\nmetadata:\n  name: general\n\
                 spec:\n  amiFamily: AL2\n  role: node\n  subnetSelectorTerms: [{id: subnet-1}]\n  \
                 securityGroupSelectorTerms: [{id: sg-1}]\n";
    let path = |name| home.path().join(name);
    fs::write(path("pool.yaml"), pool)?;
    fs::write(path("class.yml"), class)?;
    let migrate = |args: &[&str]| Run::of(fleetwright(home.path()).arg("migrate").args(args));

    migrate(&["pool.yaml", "--write"])
        .exits(1)
        .says("undecided: pool.yaml:1");
    migrate(&["--write", ".", "missing.yaml"])
        .exits(2)
        .says("missing.yaml");
    println!("{}", migrate(&[]).exits(0).says("al2@latest"));
    assert_eq!(fs::read_to_string(path("pool.yaml"))?, pool);

    migrate(&["--write"]).exits(0);
    let [pool, class] =
        ["pool.yaml", "class.yml"].map(|name| fs::read_to_string(path(name)).unwrap());
    assert!(pool.contains("# ours"));
    dev.create(&serde_saphyr::from_str(&pool)?)?;
    let spec = dev.create(&serde_saphyr::from_str(&class)?)?["spec"].take();
    assert_eq!(spec["kubelet"]["maxPods"], 20);
    assert_eq!(spec["metadataOptions"]["httpPutResponseHopLimit"], 2);
    migrate(&["--write"]).exits(0).says("No file changes");
    Ok(())
}
