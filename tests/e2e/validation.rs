//! `validate`, and the same checks in `sync` and the hub.

use fleetwright_lab::{self as lab, CrdSet, Kind, Kubeconfig};
use serde_json::{Value, json};

use crate::support::*;

const MISPLACED: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  template:
    disruption: {consolidateAfter: 1m}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
      requirements: []
";

fn offline(clusters: &[&str]) -> Project {
    Project::with_contexts(clusters, &Kubeconfig::default())
}

#[track_caller]
fn only_finding(run: &Run) -> Value {
    let findings = serde_json::from_value::<[Value; 1]>(run.json()["findings"].take());
    let [finding] = findings.unwrap_or_else(|_| panic!("expected one finding:\n{run}"));
    finding
}

#[test]
fn a_fault_that_500_clusters_share_is_one_finding_with_its_file_and_line() {
    let names: Vec<_> = (0..500).map(|number| format!("c{number}")).collect();
    let project = offline(&names.iter().map(String::as_str).collect::<Vec<_>>());
    project
        .read(&["validate"])
        .exits(0)
        .says("500 clusters against the built-in schemas");

    project
        .repo
        .write("policies/web.yaml", MISPLACED)
        .commit("Misplace a block");
    let finding = only_finding(
        &project
            .run(&["validate"])
            .exits(1)
            .says("did you mean `spec.disruption`"),
    );
    let expected = json!({"code": "schema", "severity": "error", "file": "policies/web.yaml", "line": 6, "clusters": names});
    assert_eq!(finding, with(finding.clone(), expected));
    let annotations = project.read(&["validate", "-o", "github"]).exits(1).stdout;
    assert!(
        annotations.starts_with(
            "::error file=policies/web.yaml,line=6,col=5,title=schema::NodePool/web: "
        ),
        "{annotations}"
    );
}

#[test]
fn every_fault_in_the_repository_gives_1_and_having_no_fleet_gives_2() {
    let project = offline(&["dev"]);
    project
        .put(&with(
            pool("web"),
            json!({"spec": {"weight": "${{ values.absent }}"}}),
        ))
        .push();
    assert_eq!(
        only_finding(&project.run(&["validate"]).exits(1))["clusters"],
        json!(["dev"])
    );
    project.configure("chekcs: {}").push();
    assert_eq!(
        only_finding(&project.run(&["validate"]).exits(1))["line"],
        6
    );
    project.read(&["validate"]).says("| chekcs: {}");
    project.read(&["validate", "--path", "policies"]).exits(2);
}

#[test]
fn in_sync_an_error_stops_its_object_unsent_and_a_warning_never_blocks() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let impossible = json!({"spec": {"template": {"spec": {"requirements": [
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]},
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]},
    ]}}}});
    let floating = with(
        class("new"),
        json!({"spec": {"amiSelectorTerms": [{"alias": "al2023@latest"}]}}),
    );
    project
        .put(&with(pool("bad"), impossible))
        .put(&floating)
        .remove("web")
        .push();

    let mark = dev.mark()?;
    let sync = project
        .run(&["sync", "--allow", "retire"])
        .exits(1)
        .says("unsatisfiable")
        .says("floating-image");
    assert_eq!(
        ["bad", "web", "new"].map(|name| sync.change(name)["state"].take()),
        ["invalid", "blocked", "done"]
    );
    assert_eq!(writes(&dev, mark), ["create ec2nodeclasses/new"]);
    Ok(())
}

#[test]
fn a_pool_in_a_zone_with_no_subnet_is_not_sent_until_its_class_finds_one() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let resolve = |zone: &str| {
        let ready = json!({
            "type": "SubnetsReady", "status": "True", "reason": "SubnetsReady", "message": "",
            "observedGeneration": 1, "lastTransitionTime": "2026-01-05T09:00:00Z",
        });
        let status = json!({"subnets": [{"id": "subnet-1", "zone": zone}], "conditions": [ready]});
        dev.patch_status(Kind::EC2_NODE_CLASS, "general", &status)
    };
    resolve("eu-west-1a")?;
    let in_1c = json!({"spec": {"template": {"spec": {"requirements": [
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["eu-west-1c"]},
    ]}}}});
    let commit = project.put(&with(pool("batch"), in_1c)).push();

    let mark = dev.mark()?;
    for command in ["plan", "sync"] {
        let run = project.run(&[command]).exits(1);
        let run = run.says("has subnets only in eu-west-1a");
        assert_eq!(run.change("batch")["state"], "invalid");
    }
    let hub = project.hub();
    hub.await_cluster("plan", "dev", |plan| {
        plan["findings"][0]["code"] == "unsatisfiable"
    });
    assert_eq!(writes(&dev, mark), [""; 0]);

    resolve("eu-west-1c")?;
    hub.await_in_sync("dev", &commit);
    Ok(())
}

#[test]
fn the_hub_validates_again_when_a_crd_changes() -> Result {
    let dev = lab::cluster()?;
    dev.set_crds(CrdSet::Builtin)?;
    let project = Project::synced(&dev);
    let hub = project.hub();
    let commit = project
        .put(&with(pool("web"), json!({"spec": {"novelty": 3}})))
        .push();
    let plan = hub.await_cluster("plan", "dev", |plan| {
        plan["changes"][0]["state"] == "invalid"
    });
    assert_eq!(plan["findings"][0]["code"], "schema");

    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/novelty";
    let upgrade = json!([{"op": "add", "path": path, "value": {"type": "integer"}}]);
    dev.json_patch(Kind::CRD, "nodepools.karpenter.sh", &upgrade)?;
    hub.await_in_sync("dev", &commit);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_field_that_only_newer_clusters_know_names_those_that_lack_it() -> Result {
    let [new, old] = lab::clusters()?;
    old.set_crds(CrdSet::Upstream("aws-v1.6.8"))?;
    let project = Project::new(&[("new", &new), ("old", &old)]);
    Run::of(
        project
            .bare_command()
            .args(["schemas", "pull", "--fleet"])
            .arg(project.repo.workdir()),
    )
    .exits(0);
    project
        .put(&with(
            class("general"),
            json!({"spec": {"ipPrefixCount": 1}}),
        ))
        .push();

    let validation = project.run(&["validate"]).exits(1);
    assert_eq!(only_finding(&validation)["clusters"], json!(["old"]));
    assert_eq!(
        validation.json()["schemas"],
        json!({"saved": ["new", "old"]})
    );
    let sync = project.run(&["sync"]).exits(1);
    let state = |cluster| sync.cluster(cluster)["changes"][0]["state"].take();
    assert_eq!([state("new"), state("old")], ["done", "invalid"]);

    let oldest = lab::reference().join("crds/aws-v1.1.10");
    let given = project
        .run(&["validate", "--crds", oldest.to_str().unwrap()])
        .exits(1);
    assert_eq!(only_finding(&given)["clusters"], json!(["new", "old"]));
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn sync_checks_transition_rules_against_the_live_object() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    project
        .put(&with(
            pool("web"),
            json!({"spec": {"replicas": 2, "limits": null}}),
        ))
        .push();
    project.run(&["validate"]).exits(0);
    assert_eq!(
        project.run(&["plan"]).exits(1).change("web")["state"],
        "invalid"
    );
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn upstreams_own_examples_get_no_error_once_their_variables_are_filled_in() -> Result {
    let variable = regex::Regex::new(r"\$\{(CLUSTER_NAME|[A-Z_]*(AMI_ID|VERSION|ROLE_NAME))\}")?;
    let mut checked = 0;
    for (source, crds) in [
        ("aws__karpenter-provider-aws/examples/v1/", "aws-v1.14.1"),
        (
            "Azure__karpenter-provider-azure/examples/v1/",
            "azure-v1.14.2",
        ),
    ] {
        let project = offline(&["dev"]);
        project.remove("general").remove("web");
        for file in reference_manifests()
            .iter()
            .filter(|file| file.to_string_lossy().contains(source))
        {
            let text = std::fs::read_to_string(file)?;
            let filled = variable.replace_all(&text, |found: &regex::Captures| {
                match found.get(2).map(|part| part.as_str()) {
                    Some("AMI_ID") => "ami-0123",
                    Some("VERSION") => "v20260101",
                    _ => "demo",
                }
            });
            project
                .repo
                .write("policies/example.yaml", &*filled)
                .commit("Add an example");
            let crds = lab::reference().join("crds").join(crds);
            let run = project.read(&["validate", "--crds", crds.to_str().unwrap()]);
            // This one is wrong as published, and a real server refuses it too.
            if file.ends_with("windows-custom-userdata.yaml") {
                run.exits(1).says("nodeClassRef.group").says("1 error,");
                continue;
            }
            assert!(
                run.code == Some(0) && !run.stdout.contains("not checked"),
                "{}:\n{run}",
                file.display()
            );
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} examples");
    Ok(())
}
