//! Unquoted text that YAML turned into something else.

use super::{Code, Finding};
use crate::repo::render::{Desired, Manifest};
use crate::repo::yaml::{Data, Node};

pub fn in_object(manifest: &Manifest) -> Vec<Finding> {
    let mut findings = Vec::new();
    walk(&manifest.tree(), &mut findings);
    for finding in &mut findings {
        finding.object = Some(manifest.id.clone());
    }
    findings
}

/// Values lose their spelling on the way into a manifest, so they are checked where they stand.
pub fn in_values(desired: &Desired) -> Vec<Finding> {
    let mut findings = Vec::new();
    for layer in desired.fleet.value_layers(&desired.cluster) {
        walk(layer, &mut findings);
    }
    findings
}

fn walk(node: &Node, findings: &mut Vec<Finding>) {
    match node.data() {
        Data::List(items) => items.iter().for_each(|item| walk(item, findings)),
        Data::Map(fields) => {
            for field in fields.values() {
                walk(&field.key, findings);
                walk(&field.value, findings);
            }
        }
        Data::Null => {}
        Data::Bool(value) => findings.extend(surprise(node, &value.to_string())),
        Data::Number(value) => findings.extend(surprise(node, &value.to_string())),
        // A key is always text in the end, but may have been something else on the way.
        Data::String(value) => findings.extend(surprise(node, value)),
    }
}

fn surprise(node: &Node, read_as: &str) -> Option<Finding> {
    let written = node
        .spelling()
        .filter(|written| !written.eq_ignore_ascii_case(read_as))?;
    let fault = node.error(format!(
        "YAML reads the unquoted `{written}` as `{read_as}`"
    ));
    let fault = fault.with_help(format!(
        "write \"{written}\" to keep the text, or else {read_as}"
    ));
    Some(Finding::of(
        Code::AmbiguousValue,
        Code::AmbiguousValue.severity(),
        &fault,
    ))
}
