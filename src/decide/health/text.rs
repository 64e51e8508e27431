//! Makes what a cluster says fit to pass on: one line, with no control character and no `userData`.

use serde_json::Value;

use super::Finding;
use crate::model::cluster::{Observed, redact};
use crate::model::humanize::one_line;

/// The specs that hold `userData`, which an error about it may quote.
pub type Secrets<'a> = [&'a Value];

pub fn secrets(observed: &Observed) -> Vec<&Value> {
    let specs = observed.objects().map(|object| &object.spec);
    specs.filter(|spec| spec["userData"].is_string()).collect()
}

pub fn quotable(text: &str, secrets: &Secrets<'_>) -> String {
    let without = |text: String, spec: &&Value| redact(&text, spec);
    one_line(&secrets.iter().fold(text.to_owned(), without))
}

pub fn cleaned(finding: Finding, secrets: &Secrets<'_>) -> Finding {
    let evidence = finding.evidence.iter();
    Finding {
        message: one_line(&finding.message),
        evidence: evidence.map(|text| quotable(text, secrets)).collect(),
        advice: one_line(&finding.advice),
        cause: one_line(&finding.cause),
        ..finding
    }
}
