//! Into a fleet with `import`, across it with `compare`, and out of it with `release`.

use std::collections::BTreeMap;
use std::fs;

use fleetwright_lab::{self as lab, Cluster, Kind, Kubeconfig};
use serde_json::{Value, json};

use crate::support::*;

const KINDS: [Kind; 4] = [
    Kind::NODE_POOL,
    Kind::EC2_NODE_CLASS,
    Kind::AKS_NODE_CLASS,
    Kind::NODE_OVERLAY,
];

fn bare(project: &Project, args: &[&str]) -> Run {
    Run::of(project.bare_command().args(args))
}

fn generations(cluster: &Cluster) -> Vec<Value> {
    let objects = KINDS
        .iter()
        .flat_map(|kind| cluster.list(*kind).unwrap_or_default());
    let summary = |it: Value| json!([it["metadata"]["uid"], it["metadata"]["generation"]]);
    objects.map(summary).collect()
}

fn manage(project: &Project, settings: &str) -> Result {
    let file = project.home.path().join("acme/fleet.yaml");
    let text = fs::read_to_string(&file)?.replace("mode: observe", "mode: manage");
    Ok(fs::write(file, text + settings)?)
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn importing_and_syncing_the_public_manifests_changes_no_generation_and_leaves_no_drift() -> Result
{
    let clusters: [_; 3] = lab::clusters()?;
    // Objects that share a name go to different clusters, so each manifest has several to fit.
    let mut seen = BTreeMap::new();
    for file in reference_manifests() {
        let objects = serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file)?);
        for mut object in objects.unwrap_or_default() {
            if !Kind::of(&object).is_ok_and(|kind| KINDS.contains(&kind)) {
                continue;
            }
            let name = object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            let number = seen
                .entry((object["kind"].to_string(), name.clone()))
                .or_insert(0);
            object["metadata"]["name"] = format!("{name}-{}", *number / 3).into();
            *number += usize::from(clusters[*number % 3].create(&object).is_ok());
        }
    }
    let before = clusters.each_ref().map(|cluster| generations(cluster));
    let seeded = before.concat().len();
    assert!(seeded > 100, "only {seeded} objects were accepted");

    let [a, b, c] = &clusters;
    let project = Project::new(&[("dev", a), ("prod", b), ("qa", c)]);
    bare(&project, &["import", "acme"]).exits(0);
    // The pools' classes have been renamed, and some hold placeholders that Karpenter would refuse.
    manage(
        &project,
        "checks: {missing-class: warning, invalid-pool: warning, unsupported-image-family: warning}\n",
    )?;
    let sync = bare(
        &project,
        &["sync", "--fleet", "acme", "--allow", "adopt", "-o", "json"],
    )
    .exits(0);
    let adopted = sync.stdout.matches(r#""action": "adopt""#).count();
    assert_eq!(adopted, seeded);
    assert_eq!(
        clusters.each_ref().map(|cluster| generations(cluster)),
        before
    );
    bare(&project, &["drift", "--fleet", "acme"]).exits(0);
    Ok(())
}

#[test]
fn import_only_reads_says_what_it_left_and_overwrites_nothing() -> Result {
    let [dev, prod] = lab::clusters()?;
    for (cluster, cpu) in [(&dev, 10), (&prod, 900)] {
        cluster.create(&with(
            pool("web"),
            json!({"spec": {"limits": {"cpu": cpu}}}),
        ))?;
        cluster.create(&with(
            class("general"),
            json!({"spec": {"userData": format!("token={cpu}")}}),
        ))?;
    }
    let built_in = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "eks"}}});
    dev.create(&with(pool("system"), built_in))?;
    let contexts = Kubeconfig::new(&[("dev", &dev), ("dev-admin", &dev), ("prod", &prod)]);
    let project = Project::with_contexts(&["dev", "prod"], &contexts);
    let mark = dev.mark()?;

    let import = bare(&project, &["import", "acme"]).exits(0);
    let import = import.says("it belongs to EKS").says("may hold secrets");
    println!("{}", import.says("the same cluster as dev"));
    bare(&project, &["drift", "--fleet", "acme"]).exits(0);
    bare(&project, &["import", "acme"])
        .exits(2)
        .says("already exists");
    let partial = ["import", "some", "--cluster", "dev,gone"];
    bare(&project, &partial)
        .exits(2)
        .says("wrote some/fleet.yaml");

    let compare = bare(&project, &["compare", "--fleet", "acme"]).exits(1);
    println!("{compare}");
    assert!(!compare.says("spec.userData").stdout.contains("token="));
    let web = ["compare", "nodepool/web", "--all-contexts", "-o", "json"];
    let objects = bare(&project, &web).exits(1).json()["objects"].take();
    assert_eq!(
        objects[0]["groups"],
        json!([["dev", "dev-admin"], ["prod"]])
    );
    bare(
        &project,
        &["compare", "--all-contexts", "--cluster", "dev,dev-admin"],
    )
    .exits(0);
    bare(
        &project,
        &["compare", "--all-contexts", "--cluster", "dev,gone"],
    )
    .exits(2);
    bare(&project, &["compare", "wbe", "--all-contexts"])
        .exits(2)
        .says("`wbe`");
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}

#[test]
fn release_takes_only_our_marks_off_and_what_is_released_is_never_deleted() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let (before, mark) = (generations(&dev), dev.mark()?);
    project.read(&["release"]).exits(2).says("--all-clusters");
    let rehearsal = project.read(&["release", "--cluster", "dev", "--dry-run"]);
    println!("{}", rehearsal.exits(1).says("mode: manage"));
    project
        .configure("clusters: [{name: prod, context: dev}]")
        .push();
    project
        .read(&["release", "--all-clusters"])
        .exits(2)
        .says("wrong context");
    assert_eq!(writes(&dev, mark), NO_WRITES);

    project.configure("mode: observe").push();
    let one = project
        .run(&["release", "web", "--cluster", "dev"])
        .exits(0);
    assert_eq!(one.object("web")["state"], "released");
    assert_eq!(writes(&dev, mark), ["patch nodepools/web"]);
    project
        .configure("retire: [{name: web}]")
        .remove("web")
        .push();
    project.run(&["sync"]).exits(0);

    bare(&project, &["release", "--all-contexts", "--cluster", "dev"]).exits(0);
    for (kind, name) in [(Kind::NODE_POOL, "web"), (Kind::EC2_NODE_CLASS, "general")] {
        let metadata = dev.get(kind, name)?["metadata"].take();
        assert_eq!(
            json!([metadata["labels"], metadata["annotations"]]),
            json!([null, null])
        );
    }
    assert_eq!(generations(&dev), before);
    project
        .read(&["release", "--cluster", "dev"])
        .exits(0)
        .says("nothing to release");
    Ok(())
}
