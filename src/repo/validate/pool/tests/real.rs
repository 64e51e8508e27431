//! Pools that the real controller ran, that upstream publishes, and that we ship.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use fleetwright_lab::{checkout, reference};

use super::*;
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::{Fleet, starter};
use crate::repo::render::Renderer;

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_below(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.into()],
    }
}

fn ec2() -> Catalog {
    Catalog::parse(&fs::read(reference().join("aws-instance-types.tsv")).unwrap()).unwrap()
}

fn manifest(pool: &Value) -> Manifest {
    let name = pool["metadata"]["name"].as_str().unwrap();
    let mut object = fixtures::pool(name);
    object["spec"] = pool["spec"].clone();
    Manifest::from_json(object)
}

fn codes(pools: &[&Manifest], catalog: Option<&Catalog>) -> BTreeSet<String> {
    let alone = pools.iter().flat_map(|pool| check(pool, catalog));
    let all = alone.chain(overlaps(pools).into_iter().map(|(_, problem)| problem));
    all.filter(|problem| problem.severity != Severity::Info)
        .map(|problem| humanize::name_of(problem.code))
        .collect()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn each_recording_gets_the_codes_that_foretell_what_happened_in_it() {
    let catalog = ec2();
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files_below(&reference().join("recordings")) {
        let Some(name) = file
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".jsonl.gz")
        else {
            continue;
        };
        let text =
            std::io::read_to_string(flate2::read::GzDecoder::new(File::open(&file).unwrap()));
        let mut pools = BTreeMap::new();
        for event in text
            .unwrap()
            .lines()
            .filter(|line| line.contains(r#""template""#))
        {
            let event: Value = serde_json::from_str(event).unwrap();
            if event["object"]["kind"] == "NodePool" {
                let pool = manifest(&event["object"]);
                pools.insert(pool.id.clone(), pool);
                let pools: Vec<_> = pools.values().collect();
                let codes = [codes(&pools, None), codes(&pools, Some(&catalog))];
                assert_eq!(codes[0], codes[1], "{name}");
                found
                    .entry(name.to_string())
                    .or_default()
                    .extend(codes[0].clone());
            }
        }
    }
    assert!(found["healthy"].is_empty() && found.len() > 20, "{found:?}");
    let with_code = |code: &str| -> Vec<_> {
        let names = found.iter().filter(|(_, codes)| codes.contains(code));
        names.map(|(name, _)| name.as_str()).collect()
    };
    assert_eq!(
        with_code("unsatisfiable"),
        ["drifted-at-birth", "no-instance-types"]
    );
    assert_eq!(with_code("overlapping-pools"), ["wrong-pool"]);
    assert_eq!(
        with_code("narrow-static-pool"),
        [
            "churn-capped",
            "churn-lowered",
            "static-churn",
            "static-retired"
        ]
    );
    assert_eq!(
        [with_code("invalid-pool"), with_code("unknown-label")],
        [[""; 0]; 2]
    );
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn upstreams_own_examples_get_no_error() {
    let catalog = ec2();
    let variable = regex::Regex::new(r"<<\w+>>|\$\{\w+\}").unwrap();
    let (mut pools, mut errors) = (0, Vec::new());
    for file in files_below(&reference().join("manifests")) {
        let name = file.to_str().unwrap();
        if !["/aws__", "/Azure__", "/aws-samples__"]
            .iter()
            .any(|owner| name.contains(owner))
        {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let text = variable.replace_all(&text, "filled");
        for document in crate::repo::yaml::load(name, text.as_bytes()).unwrap() {
            let object = document.to_json();
            if object["kind"] == "NodePool" && object["apiVersion"] == "karpenter.sh/v1" {
                let pool = manifest(&object);
                let problems = [check(&pool, None), check(&pool, Some(&catalog))].concat();
                let failed = problems
                    .iter()
                    .filter(|found| found.severity == Severity::Error);
                errors.extend(failed.map(|problem| format!("{name}: {}", line(problem))));
                pools += 1;
            }
        }
    }
    // This one is wrong as published: it asks EKS Auto Mode for a t3.small.
    errors.dedup();
    assert_one(errors, "odcr-automode.yaml…EKS Auto Mode never uses");
    assert!(pools > 50, "{pools}");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn public_manifests_get_few_warnings() {
    let variable = regex::Regex::new(r"<<\w+>>|\$\{\w+\}").unwrap();
    let (mut objects, mut warnings) = (0, BTreeMap::<_, usize>::new());
    for file in files_below(&reference().join("manifests")) {
        if file.extension().is_some_and(|ending| ending == "tsv") {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let text = text.replace("<<AZ>>", "eu-west-1a");
        let text = variable.replace_all(&text, "filled");
        let documents = crate::repo::yaml::load(file.to_str().unwrap(), text.as_bytes()).unwrap();
        let documents = documents.iter().map(|document| document.to_json());
        let is_ours = |it: &Value| it["spec"].is_object() && fixtures::id_of(it).role().is_some();
        let by_id = BTreeMap::from_iter(
            documents
                .filter(is_ours)
                .map(|it| (fixtures::id_of(&it), it)),
        );
        objects += by_id.len();
        for code in offline_warnings(&Vec::from_iter(by_id.into_values())) {
            *warnings.entry(code).or_default() += 1;
        }
    }
    // Each file stands alone here, and some have their class in another.
    warnings.remove("missing-class");
    assert!(objects > 100, "{objects}");
    assert!(
        warnings.values().sum::<usize>() * 10 < objects,
        "{warnings:?}"
    );
    assert_eq!(
        Vec::from_iter(warnings.keys()),
        ["blocked-budget", "narrow-static-pool"]
    );
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_count_of_types_is_that_of_the_tables_own_rows() {
    let table = fs::read_to_string(reference().join("aws-instance-types.tsv")).unwrap();
    let rows = table.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let expected = rows.filter(|row| row[1] == "arm64" && row[9].is_empty() && row[14].is_empty());
    let metal =
        json!({"key": "karpenter.k8s.aws/instance-hypervisor", "operator": "In", "values": [""]});
    let mut pool = pool("a", &["arch In [arm64]", "aws:gpu-count DoesNotExist"]);
    pool.pointer_mut(REQUIREMENTS)
        .unwrap()
        .as_array_mut()
        .unwrap()
        .push(metal);
    let expected = format!("can launch {} of the catalogue's 1,336", expected.count());
    assert_one(lines(pool, Some(&ec2())), &expected);
}

#[test]
fn the_fleets_that_we_ship_get_no_warning() {
    let examples = ["small", "realistic"].map(|name| {
        let root = checkout().join("fleet-examples").join(name);
        let files = files_below(&root);
        Snapshot::of(files.iter().map(|file| {
            let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
            (name, fs::read(file).unwrap())
        }))
    });
    for snapshot in examples
        .into_iter()
        .chain([Snapshot::of(starter("acme", &[]))])
    {
        let fleet = Fleet::load(&snapshot).unwrap();
        for cluster in &fleet.clusters {
            let rendered = Renderer::new(&snapshot, &fleet).render(cluster).unwrap();
            let objects = rendered.objects.values().map(|object| &**object);
            let pools: Vec<_> = objects.filter(|object| object.id.is_pool()).collect();
            assert!(!pools.is_empty(), "{}", cluster.name);
            assert_eq!(codes(&pools, None), BTreeSet::new(), "{}", cluster.name);
        }
    }
}
