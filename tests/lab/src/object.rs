//! Reading and wording the parts that all objects share.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub type Labels = BTreeMap<String, String>;

/// Lenient access to JSON: what is absent reads as empty.
pub trait Json {
    /// A string.
    fn text(&self) -> &str;
    /// The items of a list.
    fn items(&self) -> &[Value];
    /// A map of strings, such as labels.
    fn strings(&self) -> Labels;
    /// An object's `metadata.name`.
    fn name(&self) -> &str;
    /// Whether an object has a `deletionTimestamp`.
    fn is_deleting(&self) -> bool;
    /// An object's condition of this type.
    fn condition(&self, kind: &str) -> Option<&Value>;
    /// Whether a condition is `True`.
    fn is(&self, kind: &str) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn strings(&self) -> Labels {
        let entries = self.as_object().into_iter().flatten();
        entries
            .map(|(key, value)| (key.clone(), value.text().to_owned()))
            .collect()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        self["status"]["conditions"]
            .items()
            .iter()
            .find(|condition| condition["type"] == kind)
    }

    fn is(&self, kind: &str) -> bool {
        self.condition(kind)
            .is_some_and(|condition| condition["status"] == "True")
    }
}

/// An object's next conditions. One whose status stays the same keeps its transition time.
pub struct Conditions<'a> {
    object: &'a Value,
    now: &'a str,
    list: Vec<Value>,
}

impl<'a> Conditions<'a> {
    pub fn new(object: &'a Value, now: &'a str) -> Self {
        Self {
            object,
            now,
            list: Vec::new(),
        }
    }

    pub fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let unchanged = self
            .object
            .condition(kind)
            .filter(|old| old["status"] == status);
        self.list.push(json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "observedGeneration": self.object["metadata"]["generation"],
            "lastTransitionTime": unchanged.map_or(self.now, |old| old["lastTransitionTime"].text()),
        }));
    }

    pub fn set_true(&mut self, kind: &str) {
        self.set(kind, "True", kind, "");
    }

    /// Ends the list with `Ready`, which sums up the conditions that it depends on.
    pub fn finish(mut self, dependents: &[&str]) -> Value {
        let unmet: Vec<_> = self
            .list
            .iter()
            .filter(|each| dependents.contains(&each["type"].text()) && each["status"] != "True")
            .map(|each| format!("{}={}", each["type"].text(), each["status"].text()))
            .collect();
        match unmet.join(", ") {
            message if message.is_empty() => self.set_true("Ready"),
            message if message.contains("=False") => {
                self.set("Ready", "False", "UnhealthyDependents", &message)
            }
            message => self.set("Ready", "Unknown", "ReconcilingDependents", &message),
        }
        self.list.into()
    }
}

pub fn owner_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner.name(), "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true,
    })
}

const BINARY: [(&str, i32); 6] = [
    ("Ei", 6),
    ("Pi", 5),
    ("Ti", 4),
    ("Gi", 3),
    ("Mi", 2),
    ("Ki", 1),
];
const DECIMAL: [(&str, i32); 7] = [
    ("E", 6),
    ("P", 5),
    ("T", 4),
    ("G", 3),
    ("M", 2),
    ("k", 1),
    ("m", -1),
];

/// The value of a Kubernetes quantity.
pub fn quantity(value: &Value) -> f64 {
    let binary = BINARY.map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let decimal = DECIMAL.map(|(suffix, power)| (suffix, 1000_f64.powi(power)));
    let scaled = |(suffix, scale): (&str, f64)| {
        Some(value.as_str()?.strip_suffix(suffix)?.parse::<f64>().ok()? * scale)
    };
    let mut units = binary.into_iter().chain(decimal).chain([("", 1.0)]);
    value
        .as_f64()
        .or_else(|| units.find_map(scaled))
        .unwrap_or_default()
}

/// A number of bytes, in the largest binary unit that divides it.
pub fn bytes(amount: f64) -> String {
    let mut units = BINARY
        .iter()
        .map(|&(suffix, power)| (amount / 1024_f64.powi(power), suffix));
    let whole = units.find(|(count, _)| *count >= 1.0 && count.fract() == 0.0);
    whole.map_or_else(
        || amount.to_string(),
        |(count, suffix)| format!("{count}{suffix}"),
    )
}
