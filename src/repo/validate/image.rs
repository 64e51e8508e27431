//! Image selectors that replace nodes with no commit.

use serde_json::Value;

use super::{Against, Code, Problem, Subject};
use crate::model::code::Severity;
use crate::model::karpenter::FieldPath;
use crate::repo::render::Desired;

/// Most classes float on purpose, so this is a note. It is a warning for the change that sets the
/// selector, and in a fleet with a rollout, whose waves a new image would bypass.
pub fn check(desired: &Desired, class: &Subject<'_>, against: Against<'_>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for list in ["amiSelectorTerms", "imageSelectorTerms"] {
        for (index, term) in class.spec[list]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
        {
            let Some((field, what)) = floating_field(term) else {
                continue;
            };
            let path = FieldPath::of(&["spec", list]).index(index).key(field);
            let message = format!(
                "{what}, so a new image replaces every node, with no commit and in all clusters at once"
            );
            let help = "pin a version or an id, and raise it in Git";
            let mut problem = Code::FloatingImage.at(path, message).with_help(help);
            if desired.fleet.rollout.is_some() || against.changes(class, list) {
                problem.severity = Severity::Warning;
            }
            problems.push(problem);
        }
    }
    problems
}

fn floating_field(term: &Value) -> Option<(&'static str, String)> {
    let text = |field| term[field].as_str();
    if let Some(alias) = text("alias") {
        return (alias.ends_with("@latest"))
            .then(|| ("alias", format!("`{alias}` follows the newest release")));
    }
    if let Some(parameter) = text("ssmParameter") {
        return (!names_a_version(parameter)).then(|| {
            (
                "ssmParameter",
                format!("the parameter `{parameter}` can be pointed at another image"),
            )
        });
    }
    // A term's fields must all match, so an id or an exact name pins it.
    match text("name") {
        _ if text("id").is_some() => None,
        Some(name) if name.contains(['*', '?']) && !name.split(['-', '*', '?']).any(is_date) => {
            Some((
                "name",
                format!("`{name}` takes the newest image that matches"),
            ))
        }
        Some(_) => None,
        None if term["tags"].is_object() => {
            Some(("tags", "tags take the newest image that has them".into()))
        }
        None if text("version") == Some("latest") => {
            Some(("version", "`latest` follows the newest release".into()))
        }
        None => {
            text("channel").map(|channel| ("channel", format!("the channel `{channel}` moves on")))
        }
    }
}

/// As in `/my/image:3`, `…-1.34-v20260101/image_id` or `…/x86_64/1.30.0/image_id`.
fn names_a_version(text: &str) -> bool {
    let is_release = |part: &str| {
        let numbers = part.trim_start_matches('v').split('.');
        is_date(part) || (numbers.clone().all(is_number) && numbers.count() == 3)
    };
    text.rsplit_once(':')
        .is_some_and(|(_, version)| is_number(version))
        || text.split(['/', '-']).any(is_release)
}

/// As in `v20260101`. Beside a wildcard, `1.30.2` may be only Kubernetes' version, with many builds.
fn is_date(part: &str) -> bool {
    let part = part.trim_start_matches('v');
    is_number(part) && part.len() == 8
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}
