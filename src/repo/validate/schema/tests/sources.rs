//! The three sources of schemas.

use super::*;
use crate::model::karpenter::GroupKind;
use crate::model::snapshot::Snapshot;

const RECORD: &str = ".fleetwright/schemas/clusters.yaml";

fn moon_kind() -> GroupKind {
    GroupKind::new("moon.example.com", "MoonNodeClass")
}

fn sized(most: usize) -> Value {
    moon_crd(&json!({"type": "object", "maxProperties": most}))
}

fn saved(record: &str, copy: &SavedCopy) -> Result<Schemas, String> {
    let path = format!("{SAVED_FOLDER}/{}", copy.name);
    let snapshot = Snapshot::of([(RECORD, record), (&path, &copy.text)]);
    Schemas::saved(&snapshot)
        .map(Option::unwrap)
        .map_err(|error| error.to_string())
}

#[test]
fn the_built_in_schemas_cover_four_kinds_and_claim_nothing_of_others() {
    let kinds: Vec<_> = store::built_in().keys().map(GroupKind::to_string).collect();
    assert_eq!(
        kinds,
        ["AKSNodeClass", "EC2NodeClass", "NodeOverlay", "NodePool"]
    );
    assert_eq!(
        Schemas::built_in().of("dev").get(&moon_kind()),
        Lookup::Unavailable
    );
}

#[test]
fn a_recorded_cluster_has_only_its_own_schemas_and_any_other_the_built_in_ones() {
    assert!(
        Schemas::saved(&Snapshot::of([("fleet.yaml", "")]))
            .unwrap()
            .is_none()
    );
    let copy = SavedCopy::of(&crd(&sized(1))).unwrap();
    let schemas = saved(&format!("clusters: {{dev: [{}]}}", copy.name), &copy).unwrap();
    let (dev, other) = (schemas.of("dev"), schemas.of("other"));
    assert_eq!(
        (dev.source(), other.source()),
        (SchemaSource::Saved, SchemaSource::BuiltIn)
    );
    assert_eq!(dev.get(&moon_kind()), Lookup::Crd(crd(&sized(1))));
    assert_eq!(dev.get(&GroupKind::pool()), Lookup::NotServed);
    assert!(matches!(other.get(&GroupKind::pool()), Lookup::Crd(_)));
}

#[test]
fn damage_to_the_record_or_a_copy_is_reported_with_its_file_and_line() {
    let mut copy = SavedCopy::of(&crd(&sized(1))).unwrap();
    let name = copy.name.clone();
    for (entry, expected) in [
        ("- ../../fleet.yaml", "is not the name of a saved schema"),
        ("- nodepool-0123456789ab.yaml", "does not exist"),
        (&format!("- {name}"), "a second schema for MoonNodeClass"),
        ("- 7", "expected a string"),
        ("- a: b: c", "invalid YAML"),
    ] {
        let error = saved(
            &format!("clusters:\n  dev:\n  - {name}\n  {entry}\n"),
            &copy,
        )
        .unwrap_err();
        assert!(
            error.starts_with(&format!("{RECORD}:4:")) && error.contains(expected),
            "{error}"
        );
    }
    copy.text = copy.text.replace("maxProperties: 1", "maxProperties: 2");
    let error = saved(&format!("clusters: {{dev: [{name}]}}"), &copy).unwrap_err();
    assert!(
        error.contains(&format!("{name}:2:")) && error.contains("digest"),
        "{error}"
    );
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn upstream_crds_read_back_as_they_were_saved() {
    for crd in ["aws-v1.1.10", "aws-v1.14.1", "azure-v1.14.2"]
        .into_iter()
        .flat_map(release)
    {
        let copy = SavedCopy::of(&crd).unwrap();
        let schemas = saved(&format!("clusters: {{dev: [{}]}}", copy.name), &copy).unwrap();
        assert!(schemas.of("dev").get(crd.kind()) == Lookup::Crd(crd));
    }
}

#[test]
fn a_folder_gives_its_crds_in_any_wrapping_and_skips_all_else() {
    let list = json!({"kind": "List", "items": [pool(), sized(1)]});
    let snapshot = Snapshot::of([
        ("README.md", "a: b: c".into()),
        (
            "all.yml",
            format!("{}\n---\njust text\n---\n{}", pool(), sized(1)),
        ),
        ("deep/list.json", list.to_string()),
    ]);
    let schemas = Schemas::from_snapshot_folder(&snapshot).unwrap();
    let any = schemas.of("any");
    assert_eq!(any.source(), SchemaSource::Folder);
    assert_eq!(any.get(&moon_kind()), Lookup::Crd(crd(&sized(1))));
    assert_eq!(any.get(&GroupKind::pool()), Lookup::Unavailable);
}

#[test]
fn a_folder_with_no_crd_or_two_for_one_kind_is_refused() {
    let refusal = |first: Value, second: Value| {
        let snapshot = Snapshot::of([
            ("a.yaml", first.to_string()),
            ("b.yaml", second.to_string()),
        ]);
        Schemas::from_snapshot_folder(&snapshot)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(pool(), pool()).contains("has none for a NodePool"));
    let twice = refusal(sized(1), sized(2));
    assert!(
        twice.starts_with("b.yaml:1:1: a second, different CRD") && twice.contains("a.yaml:1:1"),
        "{twice}"
    );
}
