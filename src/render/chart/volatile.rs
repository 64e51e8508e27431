//! Notes on template functions whose effect two runs in a row may not show.

use super::Package;
use crate::yaml::Diagnostic;

/// Looks at the templates that gave objects of ours, and at the chart's own helpers.
pub fn notes(package: &Package, in_use: &[&str]) -> Vec<Diagnostic> {
    let is_helper = |name: &str| name.starts_with("templates/") && name.contains("/_");
    let mut notes = Vec::new();
    for (name, content) in &package.files {
        if !is_helper(name) && !in_use.contains(&name.as_str()) {
            continue;
        }
        let text = String::from_utf8_lossy(content);
        let mut line = 1;
        for (index, part) in text.split("{{").enumerate() {
            let action = part.split_once("}}").filter(|_| index > 0);
            for (function, effect) in action.map(|(it, _)| calls(it)).unwrap_or_default() {
                let place = format!("{}/{name}:{line}", package.path);
                notes.push(Diagnostic::new(format!("`{function}` at {place} {effect}")));
            }
            line += part.matches('\n').count();
        }
    }
    notes
}

fn calls(action: &str) -> Vec<(&str, &'static str)> {
    if action.trim_start_matches(['-', ' ']).starts_with("/*") {
        return Vec::new();
    }
    let code = action.split(['"', '`']).step_by(2);
    let words = code.flat_map(|code| code.split(|c: char| c.is_whitespace() || "()|".contains(c)));
    let effect = |word| match word {
        "lookup" => Some("finds nothing, since charts are rendered with no cluster"),
        "getHostByName" => Some("gives an empty string, since charts are rendered with no network"),
        "keys" if action.contains("sortAlpha") || action.contains("len") => None,
        "now" | "ago" | "randInt" | "shuffle" | "keys" => Some(
            "may give another result at the next run, which replaces nodes if it reaches their spec",
        ),
        _ => None,
    };
    words
        .filter_map(|word| Some((word, effect(word)?)))
        .collect()
}
