//! A CustomResourceDefinition, and the defaults that a server applies from it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// The part of a CRD that says what its objects look like.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Crd {
    spec: CrdSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct CrdSpec {
    versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
    schema: VersionSchema,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct VersionSchema {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema,
}

impl Crd {
    /// The schema of a whole object, if that version is served.
    pub fn schema(&self, version: &str) -> Option<&Schema> {
        let mut versions = self.spec.versions.iter();
        let found = versions.find(|candidate| candidate.served && candidate.name == version)?;
        Some(&found.schema.root)
    }
}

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
