//! Notes on what a chart reads that may be other than in the cluster, or other at the next run.
//! Two runs in a row do not show it.

use std::collections::BTreeSet;

use super::templates::Action;
use super::{Job, layout};
use crate::repo::yaml::Diagnostic;

/// More would only repeat the advice.
const MAX_NOTES: usize = 20;

/// `in_use` are the templates that give objects of ours, or could.
pub fn notes(job: &Job, in_use: &[&str]) -> Vec<Diagnostic> {
    let package = &job.package;
    let mut notes = BTreeSet::new();
    for action in package.templates.actions(in_use.iter().copied()) {
        let line = format!("{}:{}", action.file, action.line);
        for word in action.words() {
            let effects = match word {
                "tpl" => passed_to_tpl(job),
                _ => Vec::from_iter(effect(word, action).or_else(|| built_in(word, job))),
            };
            for Effect { name, effect, help } in effects {
                let place = layout::describe(&package.parts, &line);
                let note = Diagnostic::new(format!("`{name}` at {place} {effect}"));
                notes.insert(note.with_help_if(help.map(Into::into)));
            }
        }
        if notes.len() >= MAX_NOTES {
            break;
        }
    }
    notes.into_iter().collect()
}

struct Effect<'a> {
    name: &'a str,
    effect: &'static str,
    help: Option<&'static str>,
}

fn effect<'a>(name: &'a str, action: &Action) -> Option<Effect<'a>> {
    let effect = match name {
        "lookup" => "finds nothing, since charts are rendered with no cluster",
        "getHostByName" => "gives an empty string, since charts are rendered with no network",
        "keys" if action.code.contains("sortAlpha") || action.code.contains("len") => return None,
        "now" | "ago" | "randInt" | "shuffle" | "keys" => {
            "may give another result at the next run, which replaces nodes if it reaches their spec"
        }
        _ => return None,
    };
    let help = None;
    Some(Effect { name, effect, help })
}

/// A field of Helm's built-in objects that the job leaves at Helm's default. A template can reach
/// it through a variable or `with`, so only the last name counts.
fn built_in(word: &str, job: &Job) -> Option<Effect<'static>> {
    let fields = || word.split('.').skip(1);
    let has = |name| fields().any(|field| field == name);
    let lacks = |flag| !job.flags.iter().any(|it| it.starts_with(flag));
    let (name, effect, help) = if has("Values") || has("Chart") {
        return None;
    } else if has("KubeVersion") && lacks("--kube-version") {
        (
            ".Capabilities.KubeVersion",
            "is Helm's default version, not the cluster's",
            Some("set `kubeVersion` in the policy, such as `${{ cluster.labels.kubernetes }}`"),
        )
    } else if has("APIVersions") && lacks("--api-versions") {
        (
            ".Capabilities.APIVersions",
            "is Helm's default list, without the cluster's CRDs",
            Some("set `apiVersions` in the policy to those that the cluster serves"),
        )
    } else if has("HelmVersion") {
        (
            ".Capabilities.HelmVersion",
            "changes when Helm is upgraded",
            None,
        )
    } else if has("Release") && ["IsInstall", "IsUpgrade", "Revision"].into_iter().any(has) {
        (".Release", "is always that of a first install", None)
    } else {
        return None;
    };
    Some(Effect { name, effect, help })
}

/// The built-in objects that the values name.
fn passed_to_tpl(job: &Job) -> Vec<Effect<'static>> {
    let defaults = job.package.files.get("values.yaml");
    let defaults = defaults.and_then(|it| str::from_utf8(it).ok());
    let texts = defaults.into_iter().chain([&*job.values]);
    let actions = texts.flat_map(|text| text.split("{{").skip(1));
    let code = actions.filter_map(|part| Some(part.split_once("}}")?.0));
    let words = code.flat_map(str::split_whitespace);
    words
        .filter_map(|word| built_in(word.trim_end_matches(')'), job))
        .take(MAX_NOTES)
        .collect()
}
