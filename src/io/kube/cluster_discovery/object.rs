//! What discovery keeps of the management cluster's objects.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::io::kube::reduced::Reduced;
use crate::model::karpenter::StringMap;

/// A Secret, or a Cluster.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: Metadata,
    pub data: StringMap,
    pub spec: Spec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub paused: bool,
}

impl Reduced for Object {}

impl Object {
    pub fn secret_name(&self, suffix: &str) -> SecretName {
        SecretName {
            namespace: self.metadata.namespace.clone(),
            name: format!("{}{suffix}", self.metadata.name),
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8(BASE64_STANDARD.decode(self.data.get(key)?).ok()?).ok()?;
        Some(text).filter(|text| !text.trim().is_empty())
    }
}

#[derive(Clone, PartialEq)]
pub struct SecretName {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
