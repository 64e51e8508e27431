//! The stand-in on a real API server, where no recording shows the case.

mod recordings;

use anyhow::Result;
use serde_json::{Value, json};

use super::machine;
use super::requirement::{INSTANCE_TYPE, Requirements};
use crate::object::Json;
use crate::tests::pool;
use crate::{Cluster, Kind, User, wait_for};

fn ec2_class() -> Value {
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "general"},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"id": "subnet-1"}],
            "securityGroupSelectorTerms": [{"id": "sg-1"}],
        },
    })
}

fn claim_names(cluster: &Cluster) -> Result<Vec<String>> {
    Ok(cluster
        .list(Kind::NODE_CLAIM)?
        .iter()
        .map(|claim| claim.name().to_owned())
        .collect())
}

fn reason(object: &Value, condition: &str) -> Option<String> {
    Some(object.condition(condition)?["reason"].text().to_owned())
}

#[test]
fn the_machine_meets_the_requirements_or_there_is_none() {
    let aws = |key: &str| format!("karpenter.k8s.aws/instance-{key}");
    let arm = json!(["kubernetes.io/arch", "In", ["arm64"]]);
    let cases = [
        (json!([arm, [aws("cpu"), "Gt", ["4"]]]), Some("c6g.2xlarge")),
        (json!([[aws("gpu-count"), "Exists", []]]), Some("g5.xlarge")),
        (
            json!([[aws("family"), "In", ["x2idn"]], ["team", "Exists", []]]),
            Some("x2idn.large"),
        ),
        (
            json!([["topology.ebs.csi.aws.com/zone", "In", ["eu-west-1b"]]]),
            Some("c5.large"),
        ),
        (json!([arm, [INSTANCE_TYPE, "In", ["m5.large"]]]), None),
    ];
    for (entries, expected) in cases {
        let entries = entries
            .items()
            .iter()
            .map(|entry| json!({"key": entry[0], "operator": entry[1], "values": entry[2]}));
        let mut pool = pool("any");
        pool["spec"]["template"]["spec"]["requirements"] = entries.collect();
        let requirements = Requirements::of(&pool);
        let labels = machine::choose(&requirements);
        assert_eq!(
            labels.as_ref().map(|labels| labels[INSTANCE_TYPE].as_str()),
            expected
        );
        assert!(labels.is_none_or(|labels| requirements.met_by(&labels)));
    }
}

#[test]
fn a_pool_follows_its_class_its_limit_and_its_demand() -> Result<()> {
    let cluster = crate::cluster()?;
    let stand_in = cluster.start_stand_in()?;
    let live = || cluster.get(Kind::NODE_POOL, "web");
    stand_in.demand("web", 3);
    let mut web = pool("web");
    web["spec"]["limits"] = json!({"cpu": 5});
    cluster.create(&web)?;
    stand_in.settle()?;
    assert_eq!(
        reason(&live()?, "NodeClassReady").unwrap(),
        "NodeClassNotFound"
    );
    assert!(!live()?.is("Ready") && claim_names(&cluster)?.is_empty());

    // Only its watch can tell the stand-in of this.
    cluster.create(&ec2_class())?;
    wait_for("the pool to be ready", || {
        live().unwrap().is("Ready").then_some(())
    })?;
    stand_in.settle()?;
    assert_eq!(live()?["status"]["resources"]["cpu"], "4");
    assert_eq!(cluster.list(Kind::NODE)?.len(), 2);

    let at_rest = cluster.mark()?;
    stand_in.settle()?;
    assert_eq!(cluster.requests_by(&[User::Karpenter], at_rest)?, []);

    cluster.reset()?;
    assert!(stand_in.settle().is_err(), "a reset stops the stand-in");
    Ok(())
}

#[test]
fn a_pause_a_zero_budget_and_a_full_static_pool_each_keep_drifted_nodes() -> Result<()> {
    let cluster = crate::cluster()?;
    let stand_in = cluster.start_stand_in()?;
    cluster.create(&ec2_class())?;
    let mut fixed = pool("fixed");
    fixed["spec"]["replicas"] = 1.into();
    cluster.create(&fixed)?;
    stand_in.settle()?;
    let before = claim_names(&cluster)?;
    let claims_after = |spec: Value| {
        cluster.merge_patch(Kind::NODE_POOL, "fixed", &json!({"spec": spec}))?;
        stand_in.resume_replacing();
        stand_in.settle()?;
        claim_names(&cluster)
    };

    stand_in.pause_replacing();
    cluster.merge_patch(
        Kind::EC2_NODE_CLASS,
        "general",
        &json!({"spec": {"role": "other"}}),
    )?;
    stand_in.settle()?;
    let claim = cluster.get(Kind::NODE_CLAIM, &before[0])?;
    assert_eq!(reason(&claim, "Drifted").unwrap(), "NodeClassDrift");
    assert_eq!(
        claims_after(json!({"disruption": {"budgets": [{"nodes": "0"}]}}))?,
        before
    );
    assert_eq!(
        claims_after(json!({"disruption": null, "limits": {"nodes": 1}}))?,
        before
    );
    let after = claims_after(json!({"limits": null}))?;
    assert!(after.len() == 1 && after != before);
    Ok(())
}

#[test]
fn empty_nodes_go_when_demand_falls() -> Result<()> {
    let cluster = crate::cluster()?;
    let stand_in = cluster.start_stand_in()?;
    cluster.create(&ec2_class())?;
    cluster.create(&pool("web"))?;
    for nodes in [2, 1] {
        stand_in.demand("web", nodes);
        stand_in.settle()?;
        assert_eq!(cluster.list(Kind::NODE)?.len(), nodes);
    }
    Ok(())
}
