//! A chart's `values.schema.json`: which keys it allows, and keeping Helm from following it anywhere.
//! Helm would fetch a URL, or read any file.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::layout::{self, Part};
use super::package::Contents;
use crate::repo::yaml::Diagnostic;

const SCHEMA_FILE: &str = "values.schema.json";

/// Parsed JSON can take ninety times the memory of its text.
const MAX_MIB: usize = 2;

/// The dialects that Helm has built in. It would download any other.
const DIALECTS: [&str; 6] = [
    "schema",
    "draft-04/schema",
    "draft-06/schema",
    "draft-07/schema",
    "draft/2019-09/schema",
    "draft/2020-12/schema",
];

/// The top-level keys of values that the chart's schema allows.
#[derive(Default)]
pub struct AllowedKeys {
    /// Whether it forbids the keys that it does not declare.
    is_strict: bool,
    names: BTreeSet<String>,
    /// `None` for one that we cannot compile, which may match any key.
    patterns: Vec<Option<Regex>>,
}

impl AllowedKeys {
    fn of(root: &Value) -> Self {
        let mut keys = Self::default();
        // Each schema that applies to the top level, and whether it always does.
        let (mut pending, mut followed) = (vec![(root, true)], BTreeSet::new());
        while let Some((schema, always)) = pending.pop() {
            let declared = |key: &str| schema[key].as_object().into_iter().flat_map(|it| it.keys());
            keys.names.extend(declared("properties").cloned());
            (keys.patterns).extend(declared("patternProperties").map(|it| Regex::new(it).ok()));
            let mut others = ["additionalProperties", "unevaluatedProperties"].into_iter();
            keys.is_strict |= always && others.any(|key| schema[key] == false);

            let target = schema["$ref"]
                .as_str()
                .filter(|it| followed.insert((*it, always)));
            let target = target.and_then(|it| root.pointer(it.strip_prefix('#')?));
            let listed = |key: &str| schema[key].as_array().into_iter().flatten();
            pending.extend(listed("allOf").chain(target).map(|it| (it, always)));
            let branches = ["if", "then", "else"]
                .into_iter()
                .filter_map(|key| schema.get(key));
            let branches = branches.chain(listed("anyOf")).chain(listed("oneOf"));
            pending.extend(branches.map(|it| (it, false)));
        }
        keys
    }

    pub fn has(&self, key: &str) -> bool {
        let matches = |pattern: &Option<Regex>| pattern.as_ref().is_none_or(|it| it.is_match(key));
        !self.is_strict || self.names.contains(key) || self.patterns.iter().any(matches)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }
}

/// Removes each schema that refers to anything but itself, with a note.
pub fn confine(
    files: &mut Contents,
    parts: &[Part],
) -> Result<(AllowedKeys, Vec<Diagnostic>), Diagnostic> {
    // Some file systems ignore case.
    let is_schema = |name: &String, _: &mut _| {
        let name = name.to_lowercase();
        let folder = name.strip_suffix(SCHEMA_FILE);
        folder.is_some_and(|folder| folder.is_empty() || is_subchart(folder))
    };
    let schemas: Vec<_> = files.extract_if(.., is_schema).collect();
    let (mut allowed, mut notes) = (AllowedKeys::default(), Vec::new());
    for (name, content) in schemas {
        let shown = layout::describe(parts, &name);
        if content.trim_ascii().is_empty() {
            continue;
        }
        if content.len() > MAX_MIB << 20 {
            let message = format!("`{shown}` is larger than the limit of {MAX_MIB} MiB");
            return Err(Diagnostic::new(message));
        }
        let schema: Value = serde_json::from_slice(&content)
            .map_err(|error| Diagnostic::new(format!("`{shown}` is not valid JSON: {error}")))?;
        if let Some(target) = outside_reference(&schema) {
            let note = format!("values are not checked against `{shown}`: it refers to `{target}`");
            notes.push(Diagnostic::new(note).with_help("copy what it refers to into the schema"));
        } else {
            if name == SCHEMA_FILE {
                allowed = AllowedKeys::of(&schema);
            }
            // Written anew, so that Helm reads exactly what was checked.
            files.insert(name, schema.to_string().into_bytes().into());
        }
    }
    Ok((allowed, notes))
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
