//! Label and field selectors, of the forms `key`, `key=value` and `key!=value`.

use serde_json::Value;

use super::Failure;

/// The fields that Fleetwright selects by, and where an object has them.
const FIELDS: [(&str, &str); 8] = [
    ("metadata.name", "/metadata/name"),
    ("metadata.namespace", "/metadata/namespace"),
    ("spec.nodeName", "/spec/nodeName"),
    ("status.phase", "/status/phase"),
    ("source", "/source/component"),
    ("type", "/type"),
    ("reason", "/reason"),
    ("involvedObject.kind", "/involvedObject/kind"),
];

/// What can be selected by.
pub struct Facts {
    /// A line of `key=value` for each.
    labels: String,
    fields: [String; FIELDS.len()],
}

impl Facts {
    pub fn of(object: &Value) -> Self {
        let text =
            |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let labels = object["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        Self {
            labels: labels
                .map(|(key, value)| format!("{key}={}\n", text(Some(value))))
                .collect(),
            fields: FIELDS.map(|(_, pointer)| text(object.pointer(pointer))),
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        (self.labels.lines()).find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

enum Subject {
    Label(String),
    Field(usize),
}

/// Each term's subject, its value if it names one, and whether the two must agree.
pub struct Selector(Vec<(Subject, Option<String>, bool)>);

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, Failure> {
        let labels = terms(labels)
            .map(|(key, value, agrees)| Ok((Subject::Label(key.into()), value, agrees)));
        let fields = terms(fields).map(|(key, value, agrees)| {
            let field = FIELDS.iter().position(|(name, _)| *name == key);
            let field = field.ok_or((400, format!("field label not supported: {key}")))?;
            Ok((Subject::Field(field), value, agrees))
        });
        labels.chain(fields).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, facts: &Facts) -> bool {
        self.0.iter().all(|(subject, wanted, agrees)| {
            let found = match subject {
                Subject::Label(key) => facts.label(key),
                Subject::Field(index) => Some(facts.fields[*index].as_str()),
            };
            found.is_some_and(|found| wanted.iter().all(|wanted| wanted == found)) == *agrees
        })
    }
}

fn terms(selector: &str) -> impl Iterator<Item = (&str, Option<String>, bool)> {
    let terms = selector.split(',').filter(|term| !term.is_empty());
    terms.map(|term| match (term.split_once("!="), term.split_once('=')) {
        (Some((key, value)), _) => (key, Some(value.into()), false),
        (None, Some((key, value))) => (key, Some(value.into()), true),
        (None, None) => (term, None, true),
    })
}
