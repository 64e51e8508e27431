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
}
