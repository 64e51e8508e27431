//! Unquoted text that YAML turned into something else.

use super::{Code, Finding};
use crate::repo::render::{Desired, Manifest};
use crate::repo::yaml::{Diagnostic, Shape, View};

pub fn in_object(manifest: &Manifest) -> Vec<Finding> {
    let mut findings = Vec::new();
    walk(manifest.view(), &mut findings);
    for finding in &mut findings {
        finding.object = Some(manifest.id.clone());
    }
    findings
}

/// Values lose their spelling on the way into a manifest, so they are checked where they stand.
pub fn in_values(desired: &Desired) -> Vec<Finding> {
    let mut findings = Vec::new();
    for layer in desired.fleet.value_layers(&desired.cluster) {
        walk(layer.view(), &mut findings);
    }
    findings
}

fn walk(value: View<'_>, findings: &mut Vec<Finding>) {
    if !value.may_have_spelling() {
        return;
    }
    findings.extend(surprise(value));
    value.items().for_each(|item| walk(item, findings));
    for (key, (_, child)) in value.keys().zip(value.fields()) {
        // A key is always text in the end, but may have been something else on the way.
        walk(key, findings);
        walk(child, findings);
    }
}

fn surprise(value: View<'_>) -> Option<Finding> {
    let written = value.spelling()?;
    let read_as = match value.shape() {
        Shape::Bool(it) => it.to_string(),
        Shape::Number(it) => it.to_string(),
        Shape::String(it) => it.into(),
        Shape::Null | Shape::List(_) | Shape::Map(_) => return None,
    };
    if written.eq_ignore_ascii_case(&read_as) {
        return None;
    }
    let message = format!("YAML reads the unquoted `{written}` as `{read_as}`");
    let fault = Diagnostic::at(value.location(), message);
    let fault = fault.with_help(format!(
        "write \"{written}\" to keep the text, or else {read_as}"
    ));
    Some(Finding::of(
        Code::AmbiguousValue,
        Code::AmbiguousValue.severity(),
        &fault,
    ))
}
