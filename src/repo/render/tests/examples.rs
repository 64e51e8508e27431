//! The fleets that we ship, and other people's manifests.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::*;
use crate::repo::fleet::{Mode, starter};

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

fn render_fleet(snapshot: &Snapshot) -> (Fleet, BTreeMap<String, Rendered>) {
    let fleet = Fleet::load(snapshot).unwrap();
    let renderer = Renderer::new(snapshot, &fleet);
    let render = |cluster: &Cluster| (cluster.name.clone(), renderer.render(cluster).unwrap());
    let rendered: BTreeMap<_, _> = fleet.clusters.iter().map(render).collect();
    for cluster in rendered.values() {
        assert_eq!((&cluster.notes, cluster.skipped.len()), (&vec![], 0));
    }
    (fleet, rendered)
}

fn example(name: &str) -> (Fleet, BTreeMap<String, Rendered>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fleet-examples")
        .join(name);
    let files = files_below(&root);
    render_fleet(&Snapshot::of(files.iter().map(|file| {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        (name, std::fs::read(file).unwrap())
    })))
}

fn field(rendered: &Rendered, object: &str, path: &str) -> Value {
    let (_, manifest) = rendered
        .objects
        .iter()
        .find(|(id, _)| id.to_string() == object)
        .unwrap();
    let path: crate::model::karpenter::FieldPath = path.parse().unwrap();
    path.get(&manifest.to_json()).cloned().unwrap_or_default()
}

const CAPACITY_TYPES: &str = "spec.template.spec.requirements[karpenter.sh/capacity-type].values";

#[test]
fn the_small_fleet_gives_each_cluster_its_own_values() {
    let (_, clusters) = example("small");
    for (name, cpu) in [("dev", 100), ("staging", 200), ("prod", 1000)] {
        assert_eq!(
            field(&clusters[name], "NodePool/default", "spec.limits.cpu"),
            cpu
        );
        assert_eq!(
            field(&clusters[name], "EC2NodeClass/default", "spec.role"),
            format!("KarpenterNodeRole-{name}")
        );
    }
    assert_eq!(
        field(&clusters["prod"], "NodePool/default", CAPACITY_TYPES),
        json!(["on-demand"])
    );
}

#[test]
fn the_realistic_fleet_renders_by_cloud_and_environment() {
    let (fleet, clusters) = example("realistic");
    let (dev, prod, aks) = (
        &clusters["dev-eu"],
        &clusters["prod-us"],
        &clusters["prod-aks"],
    );
    assert_eq!(clusters.len(), 6);
    assert_eq!(names(dev), ["default", "general", "team-search"]);
    assert_eq!(
        names(prod),
        [
            "default",
            "gpu",
            "general",
            "gpu",
            "ingress",
            "team-ads",
            "team-search"
        ]
    );
    assert_eq!(names(aks), ["default", "general"]);

    assert_eq!(
        field(dev, "NodePool/general", "spec.limits"),
        json!({"cpu": 50, "memory": "400Gi"})
    );
    assert_eq!(
        field(prod, "NodePool/general", "spec.limits"),
        json!({"cpu": 4000, "memory": "32000Gi"})
    );
    assert_eq!(
        field(dev, "NodePool/general", CAPACITY_TYPES),
        json!(["spot", "on-demand"])
    );
    assert_eq!(
        field(aks, "NodePool/general", CAPACITY_TYPES),
        json!(["on-demand"])
    );
    assert_eq!(
        field(aks, "NodePool/general", "spec.disruption.budgets[1].nodes"),
        "0"
    );
    assert_eq!(
        field(aks, "AKSNodeClass/default", "spec.tags.environment"),
        "prod"
    );
    assert_eq!(field(prod, "NodePool/team-ads", "spec.limits.cpu"), 256);
    assert_eq!(
        field(
            prod,
            "NodePool/team-ads",
            "spec.template.spec.requirements[0].values[0]"
        ),
        "arm64"
    );
    assert_eq!(
        field(prod, "NodePool/gpu", r#"spec.limits["nvidia.com/gpu"]"#),
        32
    );
    assert_eq!(
        field(prod, "EC2NodeClass/gpu", "spec.detailedMonitoring"),
        true
    );
    assert_eq!(
        field(dev, "EC2NodeClass/default", "spec.userData"),
        "#!/bin/bash\necho \"${HOSTNAME} joins dev-eu\" >> /etc/motd\n"
    );

    let cluster = fleet
        .clusters
        .iter()
        .find(|cluster| cluster.name == "prod-us")
        .unwrap();
    assert_eq!(
        json!(fleet.ignored_paths(cluster, &pool(prod, "team-ads").id)),
        json!(["spec.limits"])
    );
}

#[test]
fn an_api_server_accepts_every_object_that_we_ship() {
    let starter = render_fleet(&Snapshot::of(starter("acme", &[])));
    let fleets = [example("small"), example("realistic"), starter];
    let cluster = fleetwright_lab::cluster().unwrap();
    for (name, rendered) in fleets.iter().flat_map(|(_, clusters)| clusters) {
        for (id, manifest) in &rendered.objects {
            let reply = cluster.dry_run(&manifest.to_json()).unwrap();
            assert_eq!(reply.status, 201, "{id} in {name}: {}", reply.body);
        }
    }
}

#[test]
fn the_starter_renders_and_only_observes() {
    let (fleet, clusters) = render_fleet(&Snapshot::of(starter("acme", &[])));
    assert_eq!(fleet.clusters[0].mode, Mode::Observe);
    assert_eq!(
        field(
            &clusters["my-cluster"],
            "NodePool/default",
            "spec.limits.cpu"
        ),
        100
    );

    let arn = |region, name| format!("arn:aws:eks:{region}:111122223333:cluster/{name}");
    let contexts = [
        arn("eu", "a"),
        arn("eu", "b"),
        arn("us", "b"),
        "no".into(),
        "x: #y".into(),
    ];
    let (fleet, clusters) = render_fleet(&Snapshot::of(starter("007", &contexts)));
    assert_eq!(fleet.name, "007");
    assert!(
        fleet
            .clusters
            .iter()
            .map(|cluster| &cluster.context)
            .eq(&contexts)
    );
    assert_eq!(
        field(&clusters["a"], "EC2NodeClass/default", "spec.role"),
        "KarpenterNodeRole-a"
    );
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn public_manifests_render_with_their_specs_unchanged() {
    let mut files = files_below(&fleetwright_lab::reference().join("manifests"));
    files.retain(|file| file.extension().is_some_and(|extension| extension != "tsv"));
    let (mut objects, mut refused) = (0, Vec::new());
    for file in &files {
        let text = std::fs::read_to_string(file).unwrap();
        let rendered = match render_one("", &text) {
            Ok(rendered) => rendered,
            Err(error) => {
                refused.push(format!("{}: {error}", file.display()));
                continue;
            }
        };
        let documents = crate::repo::yaml::load("p.yaml", text.as_bytes()).unwrap();
        assert_eq!(
            rendered.objects.len() + rendered.skipped.values().sum::<usize>(),
            documents.len()
        );
        for manifest in rendered.objects.values() {
            let source = documents
                .iter()
                .find(|d| d.location() == manifest.tree().location())
                .unwrap();
            assert_eq!(
                manifest.spec(),
                source.to_json()["spec"],
                "{}",
                file.display()
            );
            objects += 1;
        }
    }
    assert_eq!(refused, [""; 0]);
    assert!(objects > 100, "{objects}");
}
