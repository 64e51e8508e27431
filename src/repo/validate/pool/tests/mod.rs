mod class;
mod limits;
mod one_pool;
mod overlap;
mod real;
mod zones;

use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{self, with};
use crate::model::karpenter::{ObjectId, Requirement};
use crate::repo::render::Manifest;

const REQUIREMENTS: &str = "/spec/template/spec/requirements";
const LABELS: &str = "/spec/template/metadata/labels";
const GROUP: &str = "/spec/template/spec/nodeClassRef/group";

/// An AWS pool. Entries are written as they are displayed, with `min N` after one for `minValues`,
/// and these short forms of keys.
fn pool(name: &str, entries: &[&str]) -> Value {
    let entry = |text: &&str| {
        let (text, least) = text.split_once(" min ").unwrap_or((text, ""));
        let mut entry = Requirement::from(text);
        entry.min_values = least.parse().ok();
        entry.key = match entry.key.as_str() {
            "arch" => label::ARCH.into(),
            "capacity" => label::CAPACITY_TYPE.into(),
            "type" => label::INSTANCE_TYPE.into(),
            "az" => label::ZONE.into(),
            key => (key.replace("aws:", "karpenter.k8s.aws/instance-"))
                .replace("auto:", "eks.amazonaws.com/instance-")
                .replace("azure:", "karpenter.azure.com/sku-"),
        };
        json!(entry)
    };
    with(
        fixtures::pool(name),
        REQUIREMENTS,
        entries.iter().map(entry).collect::<Value>(),
    )
}

fn line(problem: &Problem) -> String {
    let (severity, code) = (
        humanize::name_of(problem.severity),
        humanize::name_of(problem.code),
    );
    let path = problem.path.to_string().replace("spec.template.spec.", "");
    let help = problem.help.as_deref().unwrap_or_default();
    format!("{severity} {code} at {path}: {} | {help}", problem.message)
}

fn lines(pool: Value, catalog: Option<&Catalog>) -> Vec<String> {
    check(&Manifest::from_json(pool), catalog)
        .iter()
        .map(line)
        .collect()
}

/// Exactly one line, which holds each part of `expected` between its `…`.
#[track_caller]
fn assert_one(lines: Vec<String>, expected: &str) {
    let matches = |line: &String| expected.split('…').all(|part| line.contains(part));
    assert!(
        lines.len() == 1 && matches(&lines[0]),
        "wanted {expected:?}, got {lines:#?}"
    );
}

#[track_caller]
fn assert_none(lines: Vec<String>) {
    assert_eq!(lines, [""; 0]);
}

fn check(pool: &Manifest, catalog: Option<&Catalog>) -> Vec<Problem> {
    super::check(&Subject::of(pool), catalog, PoolContext::default())
}

/// The codes of the warnings that `validate` gives a cluster with these objects.
fn offline_warnings(objects: &[Value]) -> Vec<String> {
    let schemas = crate::repo::validate::schema::Schemas::built_in();
    let findings = crate::repo::validate::check(
        &fixtures::desired("", objects),
        crate::repo::validate::Against::Offline(&schemas.of("dev")),
    );
    let warnings = findings
        .iter()
        .filter(|it| it.severity == Severity::Warning);
    warnings.map(|it| humanize::name_of(it.code)).collect()
}

fn overlaps(pools: &[&Manifest]) -> Vec<(ObjectId, Problem)> {
    let subjects = Vec::from_iter(pools.iter().map(|pool| Subject::of(pool)));
    super::overlaps(&Vec::from_iter(&subjects))
}
