//! A CRD's schema, and the defaults that a server applies from it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// One node of a structural schema.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    pub properties: BTreeMap<String, Schema>,
    /// The schema of a map's values.
    #[serde(deserialize_with = "schema_or_flag")]
    pub additional_properties: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,
    pub default: Option<Value>,
    pub all_of: Vec<Schema>,
    pub any_of: Vec<Schema>,
    pub one_of: Vec<Schema>,
    pub not: Option<Box<Schema>>,
    pub pattern: Option<String>,
    #[serde(rename = "x-kubernetes-validations")]
    pub rules: Vec<ValidationRule>,
    #[serde(flatten)]
    pub constraints: Constraints,
}

/// What a schema asks of a value itself, in plain figures.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraints {
    #[serde(rename = "type")]
    pub value_type: Option<ValueType>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub int_or_string: bool,
    pub nullable: bool,
    pub format: Option<String>,
    #[serde(rename = "enum")]
    pub choices: Vec<Value>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub exclusive_minimum: bool,
    pub exclusive_maximum: bool,
    pub multiple_of: Option<f64>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub min_items: Option<usize>,
    pub max_items: Option<usize>,
    #[serde(rename = "x-kubernetes-list-type")]
    pub list_type: ListType,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub list_keys: Vec<String>,
    pub min_properties: Option<usize>,
    pub max_properties: Option<usize>,
    pub required: Vec<String>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub is_resource: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

/// What tells a list's items apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListType {
    /// Their position.
    #[default]
    Atomic,
    /// Their value.
    Set,
    /// Some of their fields.
    Map,
}

/// A CEL rule.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValidationRule {
    pub rule: String,
    pub message: Option<String>,
    /// The field to report, such as `.weight`, if not the value that has the rule.
    pub field_path: Option<String>,
    pub optional_old_self: bool,
}

impl Schema {
    /// The schema of a field, or of a map's value.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let declared = self.properties.get(name);
        declared.or(self.additional_properties.as_deref())
    }

    /// Fills in what the server would: a default applies only where its parent exists, and a
    /// default that is an object gains its own fields' defaults.
    pub fn apply_defaults(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                for (name, schema) in &self.properties {
                    if let Some(default) = &schema.default
                        && fields.get(name).is_none_or(Value::is_null)
                    {
                        fields.insert(name.clone(), default.clone());
                    }
                }
                for (name, field) in fields {
                    if let Some(schema) = self.field(name) {
                        schema.apply_defaults(field);
                    }
                }
            }
            Value::Array(items) => {
                if let Some(schema) = &self.items {
                    items
                        .iter_mut()
                        .for_each(|item| schema.apply_defaults(item));
                }
            }
            _ => {}
        }
    }
}

/// `additionalProperties: true` allows any value, and `false` none.
fn schema_or_flag<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(allowed) => Ok(allowed.then(Box::default)),
        schema => Option::deserialize(schema).map_err(serde::de::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn defaulted(mut value: Value) -> Value {
        let schema = Schema::deserialize(json!({"properties": {
            "disruption": {"default": {"after": "0s"}, "properties": {
                "budgets": {"default": [{}], "items": {"properties": {"nodes": {"default": "10%"}}}},
            }},
            "gpu": {"properties": {"mode": {"default": "Driver"}}},
        }}));
        schema.unwrap().apply_defaults(&mut value);
        value
    }

    #[test]
    fn a_default_gains_its_own_defaults_but_an_absent_parent_stays_absent() {
        let expected = json!({"disruption": {"after": "0s", "budgets": [{"nodes": "10%"}]}});
        assert_eq!(defaulted(json!({})), expected);
    }

    #[test]
    fn an_empty_list_is_not_defaulted() {
        let spec = json!({"disruption": {"budgets": []}});
        assert_eq!(defaulted(spec.clone()), spec);
    }
}
