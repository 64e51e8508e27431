//! The way from the root of an object to one of its fields.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// A field, or a key of a map.
    Key(String),
    /// A list's item, by position.
    Index(usize),
    /// The requirements or taints that have this `key`.
    Entry(String),
}

/// Written as `spec.limits.cpu`, `spec.tags["a.b/c"]`, `spec.disruption.budgets[0]` or
/// `spec.template.spec.taints[dedicated]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String")]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    /// The path through these fields.
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| Step::Key(key.into())).collect())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn key(&self, key: impl Into<String>) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Whether one of the two lies within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    /// Misspelt or misplaced, it holds the same secrets.
    pub fn is_user_data(&self) -> bool {
        let named = |key: &str| key.replace(['_', '-'], "").eq_ignore_ascii_case("userdata");
        (self.steps().iter()).any(|step| matches!(step, Step::Key(key) if named(key)))
    }

    /// Whether this lies at or below a dotted pattern, in which `*` stands for any one step.
    pub fn is_within(&self, pattern: &str) -> bool {
        let mut steps = self.0.iter();
        pattern.split('.').all(|part| match steps.next() {
            Some(Step::Key(key)) => part == "*" || part == key,
            Some(Step::Index(_) | Step::Entry(_)) => part == "*",
            None => false,
        })
    }

    /// Whether this is exactly such a pattern.
    pub fn matches(&self, pattern: &str) -> bool {
        self.is_within(pattern) && self.0.len() == pattern.split('.').count()
    }

    /// The value here. Of several entries with one key, the first.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
            Step::Entry(key) => value.as_array()?.iter().find(|item| item["key"] == **key),
        })
    }

    /// Sets the value here, or with `None` removes it. The maps and lists on the way are made if need
    /// be. A list is only ever entered by key, and several entries with one key are given as a list.
    pub fn set(&self, root: &mut Value, value: Option<Value>) {
        set(&self.0, root, value);
    }
}

fn set(steps: &[Step], parent: &mut Value, value: Option<Value>) {
    let mut set_entries = |key: &str, value: Option<Value>| {
        let mut entries = parent.as_array().cloned().unwrap_or_default();
        let at = entries.iter().position(|it| it["key"] == key);
        entries.retain(|it| it["key"] != key);
        let at = at.unwrap_or(entries.len());
        match value {
            Some(Value::Array(several)) => drop(entries.splice(at..at, several)),
            one => drop(entries.splice(at..at, one)),
        }
        *parent = entries.into();
    };
    match steps {
        [] => {}
        [Step::Entry(key), ..] => set_entries(key, value),
        // A key that is a number reads back as an index.
        [Step::Index(key), ..] => set_entries(&key.to_string(), value),
        [Step::Key(key), below @ ..] => {
            let mut fields = parent.as_object().cloned().unwrap_or_default();
            match value {
                None if below.is_empty() || !fields.contains_key(key) => drop(fields.remove(key)),
                Some(value) if below.is_empty() => drop(fields.insert(key.clone(), value)),
                value => set(below, fields.entry(key).or_insert(Value::Null), value),
            }
            *parent = fields.into();
        }
    }
}

impl FromIterator<Step> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if key.is_empty() || key.contains(['.', '[', ']', '"']) => {
                    write!(f, "[{}]", Value::from(key.as_str()))?;
                }
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Entry(key) => write!(f, "[{key}]")?,
            }
        }
        Ok(())
    }
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

/// Text that is not a field path.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(r#"`{0}` is not a field path: write it like spec.limits.cpu or spec.tags["a.b/c"]"#)]
pub struct InvalidPath(String);

impl FromStr for FieldPath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let mut steps = Vec::new();
        let mut rest = text;
        while !rest.is_empty() || steps.is_empty() {
            let (step, after) =
                next_step(rest, steps.is_empty()).ok_or_else(|| InvalidPath(text.into()))?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

fn next_step(text: &str, first: bool) -> Option<(Step, &str)> {
    let Some(inside) = text.strip_prefix('[') else {
        let text = if first { text } else { text.strip_prefix('.')? };
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let plain = !key.is_empty() && !key.contains([']', '"']);
        return plain.then(|| (Step::Key(key.into()), rest));
    };
    if inside.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inside).into_iter::<String>();
        let key = strings.next()?.ok()?;
        let rest = inside.get(strings.byte_offset()..)?.strip_prefix(']')?;
        return Some((Step::Key(key), rest));
    }
    let (name, rest) = inside.split_once(']')?;
    let step = name
        .parse()
        .map_or_else(|_| Step::Entry(name.into()), Step::Index);
    (!name.is_empty()).then_some((step, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_printed_path_reads_back_and_finds_its_value() {
        let object = json!({"spec": {
            "tags": {"a.b/c": 1},
            "budgets": [{"nodes": 2}],
            "taints": [{"key": "x"}, {"key": "a.b/gpu", "value": 3}],
        }});
        for (text, expected) in [
            (r#"spec.tags["a.b/c"]"#, 1),
            ("spec.budgets[0].nodes", 2),
            ("spec.taints[a.b/gpu].value", 3),
        ] {
            let path: FieldPath = text.parse().unwrap();
            assert_eq!(path.to_string(), text);
            assert_eq!(path.get(&object), Some(&json!(expected)));
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", ".a", "a.", "a..b", "a[", "a[]", "a[\"b]", "a[0]b", "a]"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}
