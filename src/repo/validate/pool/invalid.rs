//! `invalid-pool` for values and taints: what makes Karpenter set `ValidationSucceeded=False`.

use std::collections::BTreeSet;

use super::{Pool, keys, requirements_path, template_path, zones};
use crate::model::code::Severity;
use crate::model::karpenter::{FieldPath, Operator, Provider, Requirement, label};
use crate::model::{humanize, suggest};
use crate::repo::fleet::names::{LABEL_RULE, is_label_value};
use crate::repo::validate::{Code, Problem};

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let requirements = pool.spec.requirements().filter_map(|(position, entry)| {
        let path = requirements_path().index(position);
        values(Refused::Pool, &entry, pool.nodes.provider, &path)
    });
    requirements.chain(taints(pool)).collect()
}

/// Karpenter validates an overlay's requirements as it does a pool's.
pub fn overlay_requirement(
    entry: &Requirement,
    provider: &'static Provider,
    path: &FieldPath,
) -> Vec<Problem> {
    let key = keys::of_overlay(&entry.key, provider, path.key("key"));
    (key.into_iter())
        .chain(values(Refused::Overlay, entry, provider, path))
        .chain(zones::of_requirement(entry, provider, path))
        .collect()
}

/// The kind of object that fails Karpenter's validation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refused {
    Pool,
    Overlay,
}

impl Refused {
    pub fn at(self, path: FieldPath, cause: String, help: impl Into<String>) -> Problem {
        let outcome = match self {
            Self::Pool => "refuses the pool, and it launches nothing",
            Self::Overlay => "ignores the whole overlay",
        };
        let message = format!("{cause}: Karpenter {outcome}");
        self.code().at(path, message).with_help(help)
    }

    /// A warning, where only some releases refuse it.
    pub(super) fn by(
        self,
        releases: &str,
        path: FieldPath,
        cause: String,
        help: String,
    ) -> Problem {
        let object = match self {
            Self::Pool => "pool",
            Self::Overlay => "overlay",
        };
        let message = format!("{cause}: {releases} refuses the {object}");
        let problem = self.code().at(path, message).with_help(help);
        problem.with_severity(Severity::Warning)
    }

    fn code(self) -> Code {
        match self {
            Self::Pool => Code::InvalidPool,
            Self::Overlay => Code::OverlayRejected,
        }
    }
}

/// The schema's pattern for keys checks all but the lengths of their two parts.
pub(super) fn too_long(refused: Refused, text: &str, path: FieldPath) -> Option<Problem> {
    (label::name(text).len() > 63 || label::domain(text).len() > 253).then(|| {
        let help = "use up to 63 characters, after an optional domain of up to 253 and a `/`";
        refused.at(path, format!("`{text}` is too long"), help)
    })
}

fn values(
    refused: Refused,
    entry: &Requirement,
    provider: &'static Provider,
    path: &FieldPath,
) -> Option<Problem> {
    number(refused, entry, path)
        .or_else(|| label_values(refused, entry, path))
        .or_else(|| list(refused, entry, provider, path))
}

fn number(refused: Refused, entry: &Requirement, path: &FieldPath) -> Option<Problem> {
    let valid = matches!(&entry.values[..], [only] if only.parse::<i64>().is_ok_and(|n| n >= 0));
    (entry.operator.is_numeric() && !valid).then(|| {
        let (operator, found) = (entry.operator, &entry.values);
        let cause = format!("`{operator:?}` needs one whole number of 0 or more, not {found:?}");
        refused.at(
            path.key("values"),
            cause,
            r#"write it like `values: ["4"]`, with no unit"#,
        )
    })
}

fn label_values(refused: Refused, entry: &Requirement, path: &FieldPath) -> Option<Problem> {
    let mut values = entry.values.iter().enumerate();
    let (position, value) = values.find(|(_, value)| !is_label_value(value))?;
    let help = match value {
        _ if value.contains(',') => "give each value as its own item of the list",
        _ if value.contains('*') => "there are no wildcards: list each value, or use a broader key",
        _ => LABEL_RULE,
    };
    let cause = format!("{value:?} is not a valid label value");
    Some(refused.at(path.key("values").index(position), cause, help))
}

fn list(
    refused: Refused,
    entry: &Requirement,
    provider: &'static Provider,
    path: &FieldPath,
) -> Option<Problem> {
    if entry.operator != Operator::In {
        return None;
    }
    let Some(first) = entry.values.first() else {
        let cause = format!("`{} In` lists no value", entry.key);
        return Some(refused.at(
            path.key("values"),
            cause,
            "list a value, or use `Exists` to allow any",
        ));
    };
    let known = (provider.validated_values)(&entry.key);
    let is_valid = |value: &&String| known.is_none_or(|known| known.contains(&value.as_str()));
    let valid = entry.values.iter().filter(is_valid).count();
    if let (0, Some(known)) = (valid, known) {
        let cause = format!("`{entry}` lists no value that {provider} knows");
        return Some(refused.at(path.key("values"), cause, suggest::one_of(first, known)));
    }
    let least = entry.min_values.filter(|&least| least > valid)?;
    let valid = humanize::count(valid, "valid value");
    let cause = format!("`minValues` is {least}, but `{entry}` has only {valid}");
    Some(refused.at(
        path.key("minValues"),
        cause,
        "list more values, or lower `minValues`",
    ))
}

fn taints(pool: &Pool) -> Vec<Problem> {
    let mut seen = BTreeSet::new();
    let mut problems = Vec::new();
    for field in ["taints", "startupTaints"] {
        for (position, taint) in pool.spec.taints(field) {
            let path = template_path(field).index(position);
            problems.extend(too_long(Refused::Pool, &taint.key, path.key("key")));
            problems.extend(too_long(Refused::Pool, &taint.value, path.key("value")));
            let name = format!("{}:{}", taint.key, taint.effect);
            if !seen.insert(name.clone()) {
                let help = "keep one: a key and effect may appear once in `taints` and \
                            `startupTaints` together, whatever the values";
                problems.push(Refused::Pool.at(
                    path,
                    format!("the taint `{name}` appears twice"),
                    help,
                ));
            }
        }
    }
    problems
}
