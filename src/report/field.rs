//! One differing field, as every report shows it.

use serde_json::Value;

use super::page::printable;
use crate::decide::drift::FieldReport;
use crate::model::karpenter::{Effect, FieldPath, Step};

impl FieldReport {
    /// The live value and Git's, for people.
    pub fn texts(&self) -> [String; 2] {
        let mut texts = texts(&self.path, [self.live.as_ref(), self.desired.as_ref()]).into_iter();
        [(); 2].map(|()| texts.next().unwrap_or_default())
    }

    pub fn describe_effect(&self) -> Option<&'static str> {
        match self.effect {
            Effect::ReplacesAll => Some("replaces all nodes"),
            Effect::ReplacesUnmatched => Some("replaces nodes that no longer match"),
            Effect::CloudLookup => Some("depends on a cloud look-up"),
            Effect::Unknown => Some("effect unknown for this provider"),
            Effect::ReplacesNone => None,
        }
    }

    /// Whether it shows digests in place of `userData`.
    pub fn is_digest(&self) -> bool {
        let mut values = self.live.iter().chain(&self.desired);
        self.path.is_user_data()
            && values.all(|value| {
                value
                    .as_str()
                    .is_some_and(|text| text.starts_with("sha256:"))
            })
    }

    /// `kubectl-edit at 2030-01-31T18:00:00Z`.
    pub fn writer(&self) -> Option<String> {
        let manager = self.manager.as_ref()?;
        Some(match self.time {
            Some(time) => format!("{manager} at {time}"),
            None => manager.clone(),
        })
    }
}

/// A field's values, for people. Strings get quotes only where nothing else would tell two apart,
/// as with `"1"` and `1`.
pub fn texts<'a>(
    path: &FieldPath,
    values: impl IntoIterator<Item = Option<&'a Value>>,
) -> Vec<String> {
    let is_entry = matches!(path.steps().last(), Some(Step::Entry(_)));
    let values = Vec::from_iter(values);
    let shown = |show: fn(&Value) -> String| {
        let texts = values
            .iter()
            .map(|value| value.map_or("(absent)".into(), |value| printable(&show(value))));
        Vec::from_iter(texts)
    };
    let texts = shown(if is_entry { entry_text } else { value_text });
    match std::collections::BTreeSet::from_iter(&texts).len() == texts.len() {
        true => texts,
        false => shown(Value::to_string),
    }
}

pub(super) fn value_text(value: &Value) -> String {
    match value {
        Value::String(text) if text.starts_with("sha256:") => text.chars().take(19).collect(),
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(value_text).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let field = |(name, value)| format!("{name}: {}", value_text(value));
            format!(
                "{{{}}}",
                fields.iter().map(field).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// A requirement as `In [a, b]`, a taint as `value:Effect`. The path shows the key.
pub(super) fn entry_text(entry: &Value) -> String {
    if let Value::Array(entries) = entry {
        return entries
            .iter()
            .map(entry_text)
            .collect::<Vec<_>>()
            .join(" and ");
    }
    let field = |name: &str| entry.get(name).map(value_text);
    let min_values = field("minValues").map(|least| format!("(at least {least})"));
    let requirement = [field("operator"), field("values"), min_values];
    let taint = [field("value"), field("effect")];
    let (parts, between) = match entry.get("operator") {
        Some(_) => (&requirement[..], " "),
        None => (&taint[..], ":"),
    };
    parts
        .iter()
        .flatten()
        .cloned()
        .collect::<Vec<_>>()
        .join(between)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::drift::UserData;
    use crate::decide::plan::Field;
    use crate::model::karpenter::Effect;
    use serde_json::json;

    fn report(path: &str, live: Value, desired: Value, user_data: UserData) -> FieldReport {
        let field = Field {
            path: path.parse().unwrap(),
            desired: Some(desired),
            live: Some(live),
            drifted: true,
            changed_in_git: false,
            effect: Effect::ReplacesNone,
            manager: None,
            time: None,
        };
        FieldReport::all(&[field], user_data).remove(0)
    }

    #[test]
    fn user_data_shows_as_a_digest_unless_asked_for() {
        let hidden = report(
            "spec.userData",
            json!("abc"),
            json!("secret"),
            UserData::Digest,
        );
        assert_eq!(hidden.texts()[0], "sha256:ba7816bf8f01");
        assert!(!json!(hidden).to_string().contains("secret"));
        let typo = report(
            "spec.userdata",
            json!(null),
            json!("secret"),
            UserData::Digest,
        );
        assert!(!json!(typo).to_string().contains("secret"));
        let shown = report(
            "spec.userData",
            json!("abc"),
            json!("secret"),
            UserData::Text,
        );
        assert_eq!(shown.texts(), ["abc", "secret"]);
    }

    #[test]
    fn values_that_differ_never_look_alike() {
        let field = report("spec.tags.a", json!("1"), json!(1), UserData::Digest);
        assert_eq!(field.texts(), ["\"1\"", "1"]);
    }

    #[test]
    fn requirements_and_taints_read_as_people_say_them() {
        let requirement = json!({"key": "k", "operator": "In", "values": ["a", "b"]});
        let taint = json!({"key": "k", "value": "v", "effect": "NoSchedule"});
        let field = report("spec.list[k]", requirement, taint, UserData::Digest);
        assert_eq!(field.texts(), ["In [a, b]", "v:NoSchedule"]);
    }
}
