//! The kinds that every simulated cluster serves, and what their schemas do to an object.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::store::{Stored, key_of};
use crate::CrdSet;

const BUILT_IN: [(&str, &str); 12] = [
    ("v1", "nodes"),
    ("v1", "pods"),
    ("v1", "events"),
    ("v1", "persistentvolumeclaims"),
    ("v1", "persistentvolumes"),
    ("apps/v1", "daemonsets"),
    ("apps/v1", "deployments"),
    ("apps/v1", "statefulsets"),
    ("batch/v1", "cronjobs"),
    ("coordination.k8s.io/v1", "leases"),
    ("policy/v1", "poddisruptionbudgets"),
    ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
];

pub struct Catalogue {
    pub crds: BTreeMap<String, Arc<Stored>>,
    /// Aggregated, as JSON.
    pub discovery: String,
    /// By API version and plural. Null for a built-in kind.
    schemas: BTreeMap<(String, String), Value>,
}

impl Catalogue {
    pub fn load() -> Result<Self> {
        let built_in =
            BUILT_IN.map(|(version, plural)| ((version.into(), plural.into()), Value::Null));
        let (mut crds, mut schemas) = (BTreeMap::new(), BTreeMap::from(built_in));
        let mut offers = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for crd in CrdSet::Aws.load()? {
            let mut crd = Value::clone(&crd);
            crd["metadata"]["resourceVersion"] = "1".into();
            // An agent knows its cluster by this.
            crd["metadata"]["uid"] = "simulated".into();
            let spec = &crd["spec"];
            let (group, plural) = (text(&spec["group"]), text(&spec["names"]["plural"]));
            for version in spec["versions"].as_array().into_iter().flatten() {
                let (name, schema) = (
                    text(&version["name"]),
                    &version["schema"]["openAPIV3Schema"],
                );
                schemas.insert((format!("{group}/{name}"), plural.clone()), schema.clone());
                let offer = json!({"resource": plural, "scope": spec["scope"], "responseKind": {"kind": spec["names"]["kind"]}});
                offers
                    .entry(group.clone())
                    .or_default()
                    .entry(name)
                    .or_default()
                    .push(offer);
            }
            crds.insert(key_of(&crd), Stored::new(&crd));
        }
        let groups = offers.into_iter().map(|(group, versions)| {
            let versions = versions
                .into_iter()
                .map(|(name, offers)| json!({"version": name, "resources": offers}));
            json!({"metadata": {"name": group}, "versions": Vec::from_iter(versions)})
        });
        let discovery =
            json!({"kind": "APIGroupDiscoveryList", "items": Vec::from_iter(groups)}).to_string();
        Ok(Self {
            crds,
            discovery,
            schemas,
        })
    }

    pub fn schema(&self, api_version: &str, plural: &str) -> Option<&Value> {
        self.schemas.get(&(api_version.into(), plural.into()))
    }
}

/// Fills in the defaults and drops the nulls. Unknown fields are dropped too, and noted.
pub fn conform(value: &mut Value, schema: &Value, path: &str, unknown: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform(item, &schema["items"], &format!("{path}[{index}]"), unknown);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let Some(known) = schema["properties"].as_object() else {
                return;
            };
            for (name, field) in known
                .iter()
                .filter(|(_, field)| !field["default"].is_null())
            {
                fields
                    .entry(name)
                    .or_insert_with(|| field["default"].clone());
            }
            fields.retain(|name, field| {
                let path = format!("{path}.{name}");
                match known.get(name) {
                    Some(schema) => conform(field, schema, &path, unknown),
                    None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => {
                        unknown.push(path[1..].to_owned());
                        return false;
                    }
                }
                true
            });
        }
        _ => {}
    }
}
