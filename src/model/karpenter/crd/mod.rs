//! A CustomResourceDefinition, less all that has no bearing on which objects a server accepts.

pub(super) mod extend;
mod schema;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{FieldPath, GroupKind};
pub use schema::{Constraints, ListType, Schema, ValidationRule, ValueType};

/// The part of a CRD that says what its objects look like.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Crd {
    kind: GroupKind,
    served: Vec<Version>,
    document: Value,
}

impl PartialEq for Crd {
    fn eq(&self, other: &Self) -> bool {
        self.document == other.document
    }
}

#[derive(Deserialize)]
struct Document {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Version {
    name: String,
    served: bool,
    schema: VersionSchema,
    #[serde(default)]
    subresources: Value,
}

#[derive(Clone, Debug, Deserialize)]
struct VersionSchema {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema,
}

impl TryFrom<Value> for Crd {
    type Error = serde_path_to_error::Error<serde_json::Error>;

    fn try_from(whole: Value) -> Result<Self, Self::Error> {
        let document = essentials(whole);
        let Document { mut spec } = serde_path_to_error::deserialize(&document)?;
        spec.versions.retain(|version| version.served);
        Ok(Self {
            kind: GroupKind::new(spec.group, spec.names.kind),
            served: spec.versions,
            document,
        })
    }
}

impl Crd {
    pub fn kind(&self) -> &GroupKind {
        &self.kind
    }

    /// The versions that are served, each with the schema of a whole object.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &Schema)> {
        let served = self.served.iter();
        served.map(|version| (version.name.as_str(), &version.schema.root))
    }

    /// The schema of a whole object, if that version is served.
    pub fn schema(&self, version: &str) -> Option<&Schema> {
        Some(&self.version(version)?.schema.root)
    }

    /// The field that `kubectl scale` sets.
    pub fn replicas_path(&self, version: &str) -> Option<FieldPath> {
        let path = self.version(version)?.subresources["scale"]["specReplicasPath"].as_str()?;
        path.strip_prefix('.')?.parse().ok()
    }

    /// The CRD as a manifest. It is the same for every cluster that has the same schema.
    pub fn document(&self) -> &Value {
        &self.document
    }

    fn version(&self, name: &str) -> Option<&Version> {
        self.served.iter().find(|version| version.name == name)
    }
}

/// Leaves out prose, and what differs from one installation to the next.
fn essentials(mut whole: Value) -> Value {
    let mut take = |pointer| whole.pointer_mut(pointer).map(Value::take);
    let (name, mut spec) = (take("/metadata/name"), take("/spec").unwrap_or_default());
    if let Some(spec) = spec.as_object_mut() {
        spec.retain(|key, _| matches!(key.as_str(), "group" | "names" | "scope" | "versions"));
    }
    let versions = spec.get_mut("versions").and_then(Value::as_array_mut);
    for version in versions.into_iter().flatten() {
        if let Some(version) = version.as_object_mut() {
            version.remove("additionalPrinterColumns");
        }
        if let Some(schema) = version.pointer_mut("/schema/openAPIV3Schema") {
            drop_descriptions(schema);
        }
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// Follows the schema's own structure, since a field or a default may be called `description` too.
fn drop_descriptions(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.remove("description");
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(drop_descriptions);
            }
            ("items" | "additionalProperties", schema) => drop_descriptions(schema),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(root: Value, installation: &str) -> Result<Crd, serde_json::Error> {
        serde_json::from_value(json!({
            "metadata": {"name": "moons.example.com", "uid": installation},
            "spec": {
                "group": "example.com",
                "names": {"kind": "Moon"},
                "conversion": {"webhook": {"clientConfig": {"caBundle": installation}}},
                "versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": root}}],
            },
            "status": {"storedVersions": [installation]},
        }))
    }

    #[test]
    fn prose_and_installation_make_no_difference_but_a_field_called_description_does() {
        let described = |text| json!({"description": text, "properties": {"description": {"description": text}}});
        let first = crd(described("one"), "a").unwrap();
        assert_eq!(first, crd(described("two"), "b").unwrap());
        assert_ne!(first, crd(json!({"properties": {}}), "a").unwrap());
    }

    #[test]
    fn a_malformed_schema_is_refused_with_its_place() {
        let error = crd(json!({"properties": {"size": {"pattern": 5}}}), "a").unwrap_err();
        assert!(
            error.to_string().contains("properties.size.pattern"),
            "{error}"
        );
    }
}
