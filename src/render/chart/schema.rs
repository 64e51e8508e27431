//! Keeps Helm from following a values schema anywhere: it would fetch a URL, or read any file.

use serde_json::Value;

use super::package::Contents;
use crate::source::RepoPath;
use crate::yaml::Diagnostic;

const SCHEMA_FILE: &str = "values.schema.json";

/// The dialects that Helm has built in. It would download any other.
const DIALECTS: [&str; 6] = [
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

/// Removes each schema that refers to anything but itself, with a note.
pub fn confine(files: &mut Contents, chart: &RepoPath) -> Result<Vec<Diagnostic>, Diagnostic> {
    // Some file systems ignore case.
    let is_schema = |name: &String, _: &mut _| {
        let name = name.to_lowercase();
        let folder = name.strip_suffix(SCHEMA_FILE);
        folder.is_some_and(|folder| folder.is_empty() || is_subchart(folder))
    };
    let schemas: Vec<_> = files.extract_if(.., is_schema).collect();
    let mut notes = Vec::new();
    for (name, content) in schemas {
        let shown = chart.join(&name)?;
        if content.trim_ascii().is_empty() {
            continue;
        }
        let schema: Value = serde_json::from_slice(&content)
            .map_err(|error| Diagnostic::new(format!("`{shown}` is not valid JSON: {error}")))?;
        if let Some(target) = outside_reference(&schema) {
            let note = format!("values are not checked against `{shown}`: it refers to `{target}`");
            notes.push(Diagnostic::new(note).with_help("copy what it refers to into the schema"));
        } else {
            // Written anew, so that Helm reads exactly what was checked.
            files.insert(name, schema.to_string().into_bytes().into());
        }
    }
    Ok(notes)
}

/// `charts/a/`, `charts/a/charts/b/` and so on.
fn is_subchart(folder: &str) -> bool {
    let parts: Vec<_> = folder.split('/').collect();
    matches!(parts[..], [.., "charts", _, ""])
}

fn outside_reference(schema: &Value) -> Option<&str> {
    match schema {
        Value::Array(items) => items.iter().find_map(outside_reference),
        Value::Object(fields) => {
            fields
                .iter()
                .find_map(|(key, value)| match (key.as_str(), value.as_str()) {
                    ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => {
                        (!target.starts_with('#')).then_some(target)
                    }
                    ("$schema", Some(dialect)) => (!is_built_in(dialect)).then_some(dialect),
                    _ => outside_reference(value),
                })
        }
        _ => None,
    }
}

fn is_built_in(dialect: &str) -> bool {
    let url = dialect.strip_suffix('#').unwrap_or(dialect);
    let name = ["http://json-schema.org/", "https://json-schema.org/"]
        .iter()
        .find_map(|site| url.strip_prefix(site));
    name.is_some_and(|name| DIALECTS.contains(&name))
}
