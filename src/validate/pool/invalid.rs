//! `invalid-pool` for values and taints: what makes Karpenter set `ValidationSucceeded=False`.

use std::collections::BTreeSet;

use super::{Pool, requirements_path, template_path};
use crate::fleet::names::{LABEL_RULE, is_label_value};
use crate::karpenter::{FieldPath, Operator, Provider, Requirement, label};
use crate::validate::{Code, Problem};
use crate::{suggest, words};

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let requirements = pool.spec.requirements().filter_map(|(position, entry)| {
        let path = requirements_path().index(position);
        number(&entry, &path)
            .or_else(|| label_values(&entry, &path))
            .or_else(|| list(&entry, pool.nodes.provider, &path))
    });
    requirements.chain(taints(pool)).collect()
}

pub(super) fn refused(path: FieldPath, cause: String, help: impl Into<String>) -> Problem {
    let message = format!("{cause}: Karpenter refuses the pool, and it launches nothing");
    Code::InvalidPool.at(path, message).with_help(help)
}

/// The schema's pattern for keys checks all but the lengths of their two parts.
pub(super) fn too_long(text: &str, path: FieldPath) -> Option<Problem> {
    (label::name(text).len() > 63 || label::domain(text).len() > 253).then(|| {
        let help = "use up to 63 characters, after an optional domain of up to 253 and a `/`";
        refused(path, format!("`{text}` is too long"), help)
    })
}

fn number(entry: &Requirement, path: &FieldPath) -> Option<Problem> {
    let valid = matches!(&entry.values[..], [only] if only.parse::<i64>().is_ok_and(|n| n >= 0));
    (entry.operator.is_numeric() && !valid).then(|| {
        let (operator, found) = (entry.operator, &entry.values);
        let cause = format!("`{operator:?}` needs one whole number of 0 or more, not {found:?}");
        refused(
            path.key("values"),
            cause,
            r#"write it like `values: ["4"]`, with no unit"#,
        )
    })
}

fn label_values(entry: &Requirement, path: &FieldPath) -> Option<Problem> {
    let mut values = entry.values.iter().enumerate();
    let (position, value) = values.find(|(_, value)| !is_label_value(value))?;
    let help = match value {
        _ if value.contains(',') => "give each value as its own item of the list",
        _ if value.contains('*') => "there are no wildcards: list each value, or use a broader key",
        _ => LABEL_RULE,
    };
    let cause = format!("{value:?} is not a valid label value");
    Some(refused(path.key("values").index(position), cause, help))
}

fn list(entry: &Requirement, provider: Provider, path: &FieldPath) -> Option<Problem> {
    if entry.operator != Operator::In {
        return None;
    }
    let Some(first) = entry.values.first() else {
        let cause = format!("`{} In` lists no value", entry.key);
        return Some(refused(
            path.key("values"),
            cause,
            "list a value, or use `Exists` to allow any",
        ));
    };
    let known = provider.validated_values(&entry.key);
    let is_valid = |value: &&String| known.is_none_or(|known| known.contains(&value.as_str()));
    let valid = entry.values.iter().filter(is_valid).count();
    if let (0, Some(known)) = (valid, known) {
        let cause = format!("`{entry}` lists no value that {provider} knows");
        return Some(refused(
            path.key("values"),
            cause,
            suggest::one_of(first, known),
        ));
    }
    let least = entry.min_values.filter(|&least| least > valid)?;
    let valid = words::count(valid, "valid value");
    let cause = format!("`minValues` is {least}, but `{entry}` has only {valid}");
    Some(refused(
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
            problems.extend(too_long(&taint.key, path.key("key")));
            problems.extend(too_long(&taint.value, path.key("value")));
            let name = format!("{}:{}", taint.key, taint.effect);
            if !seen.insert(name.clone()) {
                let help = "keep one: a key and effect may appear once in `taints` and \
                            `startupTaints` together, whatever the values";
                problems.push(refused(
                    path,
                    format!("the taint `{name}` appears twice"),
                    help,
                ));
            }
        }
    }
    problems
}
