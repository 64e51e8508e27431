//! `images update --to`, on pins that are set in every way that a repository has.

use std::collections::BTreeMap;
use std::fs;

use fleetwright_lab as lab;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

const HEADER: &str = "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusters: [{name: dev}, {name: prod}]\n";

/// In the text of a file, this marks the mentions that are to change.
const PIN: &str = "<PIN>";

struct Folder(TempDir, BTreeMap<&'static str, Vec<u8>>);

fn class_yaml(alias: &str) -> String {
    let spec = "  role: node\n  subnetSelectorTerms: [{id: subnet-1}]\n  securityGroupSelectorTerms: [{id: sg-1}]\n";
    format!(
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {{name: general}}\nspec:\n{spec}  amiSelectorTerms:\n    - alias: {alias}\n"
    )
}

impl Folder {
    fn new(settings: &str, files: &[(&'static str, &str)]) -> Self {
        let fleet = format!("{HEADER}{settings}\n");
        let (folder, mut expected) = (TempDir::new().unwrap(), BTreeMap::new());
        for (name, text) in [("fleet.yaml", fleet.as_str())].iter().chain(files) {
            let bytes = |version| match text.replace(PIN, version) {
                text if name.contains("utf16") => format!("\u{feff}{text}")
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect(),
                text => text.into_bytes(),
            };
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes("20260101")).unwrap();
            expected.insert(*name, bytes("20260202"));
        }
        Self(folder, expected)
    }

    fn update(&self, args: &[&str]) -> Run {
        let mut command = fleetwright(self.0.path());
        command.env("PATH", lab::tool("helm").unwrap().parent().unwrap());
        Run::of(
            command
                .args(["images", "update", "--to", "v20260202"])
                .args(args),
        )
    }

    fn files(&self) -> BTreeMap<&'static str, Vec<u8>> {
        self.1
            .keys()
            .map(|name| (*name, fs::read(self.0.path().join(name)).unwrap()))
            .collect()
    }
}

#[test]
fn only_the_text_that_sets_a_pin_changes_wherever_it_is() {
    let policy = "policies: [{path: policies}]";
    let in_manifest = format!(
        "\u{feff}# Since v20260101\r\n{}",
        class_yaml("'al2023@v<PIN>'   # was v20260101").replace('\n', "\r\n")
    );
    let (from_value, fixed) = (
        class_yaml("al2023@${{ values.image }}"),
        class_yaml("al2023@v20260101"),
    );
    let patch = "{op: replace, path: /spec/amiSelectorTerms/0/alias, value: \"al2023@v<PIN>\"}";
    let kustomization = format!(
        "resources: [class.yaml]\npatches:\n  - target: {{kind: EC2NodeClass}}\n    patch: |-\n      - {patch}\n"
    );
    let from_helm = class_yaml("{{ printf \"al2023@%s\" .Values.image }}");
    let cases = [
        Folder::new(policy, &[("policies/class.yaml", &in_manifest)]),
        Folder::new(
            policy,
            &[("policies/utf16.yaml", &class_yaml("al2023@v<PIN>"))],
        ),
        Folder::new(
            &format!(
                "{policy}\nvalues: {{old: v20260101, image: &pin \"v<PIN>\"}}\noverrides: [{{clusters: 'env=none', values: {{image: v20260101}}}}]"
            ),
            &[("policies/class.yaml", &from_value)],
        ),
        Folder::new(
            "policies: [{path: v20260101}]\nclusterFiles: [more.json]\nvalues: {image: v<PIN>}",
            &[
                ("v20260101/class.yaml", &from_value),
                (
                    "more.json",
                    r#"[{"name": "edge", "values": {"image": "v<PIN>"}}]"#,
                ),
            ],
        ),
        Folder::new(
            policy,
            &[
                ("policies/class.yaml", &fixed),
                ("policies/kustomization.yaml", &kustomization),
            ],
        ),
        Folder::new(
            policy,
            &[
                (
                    "policies/Chart.yaml",
                    "{apiVersion: v2, name: pools, version: 1.0.0}",
                ),
                ("policies/values.yaml", "image: v<PIN>\nother: v20260101\n"),
                ("policies/templates/class.yaml", &from_helm),
            ],
        ),
    ];
    for folder in cases {
        let before = folder.files();
        folder.update(&["--dry-run"]).exits(0).says("would change ");
        assert_eq!(folder.files(), before);
        let run = folder
            .update(&["-o", "markdown"])
            .exits(0)
            .says(": 20260101 → 20260202")
            .says("replaces all nodes");
        assert!(folder.files() == folder.1, "{run}");
        folder.update(&[]).exits(0).says("No file changes");
    }
}

#[test]
fn a_pin_that_is_computed_or_shared_with_a_cluster_that_is_not_chosen_changes_nothing() {
    let other = with(class("other"), json!({})).to_string();
    let computed = class_yaml("al2023@v${{ 20260100 + 1 }}");
    let folder = Folder::new(
        "policies: [{path: policies}]",
        &[
            ("policies/class.yaml", &computed),
            ("policies/other.json", &other),
        ],
    );
    let before = folder.files();
    folder
        .update(&[])
        .exits(2)
        .says("cannot tell which line gives EC2NodeClass/general in dev the version 20260101");
    folder
        .update(&["--class", "other", "--cluster", "dev"])
        .exits(2)
        .says("policies/other.json:1 also sets the image of EC2NodeClass/other in prod");
    folder
        .update(&["--class", "ohter"])
        .exits(2)
        .says("`ohter`");
    assert_eq!(folder.files(), before);
    folder
        .update(&["--class", "other"])
        .exits(0)
        .says("changed policies/other.json:1");
}

#[test]
fn a_version_that_a_guardrail_forbids_fails_the_command() {
    let rule = "guardrails: [{name: approved, kind: EC2NodeClass, rule: \"object.spec.amiSelectorTerms[0].alias.endsWith('0101')\", message: not approved}]";
    let folder = Folder::new(
        &format!("policies: [{{path: policies}}]\n{rule}"),
        &[("policies/class.yaml", &class_yaml("al2023@v<PIN>"))],
    );
    folder.update(&[]).exits(1).says("not approved");
}
