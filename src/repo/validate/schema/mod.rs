//! Gives the verdict that an API server would give on an object, from its CRD.
//!
//! ```text
//! store, or a cluster ──Crd──▶ compiled ──▶ walk ──▶ keywords, lists, rule ──▶ Problem
//! ```
//!
//! A false error stops a delivery, and a missed one is caught by the server. So whatever we cannot
//! judge exactly as the server does is reported as not checked.

mod compiled;
mod format;
mod hints;
mod keywords;
mod lists;
mod metadata;
mod pattern;
mod place;
mod rule;
mod store;
mod walk;

#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::{Value, json};

use super::{Code, Problem};
use crate::model::humanize::list;
use crate::model::karpenter::{Crd, FieldPath, LiveObject};
use crate::repo::render::Manifest;
use compiled::Compiled;
use hints::Hints;
pub(super) use metadata::check as check_without_crd;
pub use store::{ClusterSchemas, Lookup, Record, SAVED_FOLDER, SavedCopy, SchemaSource, Schemas};

/// Checks objects against CRDs. What it learns of a CRD is of bounded size, and is dropped once
/// nothing else uses that CRD.
#[derive(Default)]
pub struct SchemaChecker {
    compiled: Mutex<Vec<(Weak<Crd>, Arc<Compiled>)>>,
}

impl SchemaChecker {
    /// What the server would say to a create of `manifest`, or to an update of `live`.
    pub fn check(
        &self,
        manifest: &Manifest,
        crd: &Arc<Crd>,
        live: Option<&LiveObject>,
    ) -> Vec<Problem> {
        let version = manifest.api_version.rsplit('/').next().unwrap_or_default();
        let compiled = self.compile(crd);
        let (Some(schema), Some(root)) = (crd.schema(version), compiled.root(version)) else {
            return vec![version_not_served(manifest, crd)];
        };
        let mut object = manifest.to_json();
        schema.apply_defaults(&mut object);
        if let Some(fields) = object.as_object_mut() {
            // A schema sees no more of `metadata` than the name, and no default of `status`.
            fields.insert("metadata".into(), json!({"name": manifest.id.name}));
            fields.remove("status");
        }
        let stored = live.map(|live| stored(live, manifest));
        let context = walk::Context {
            root,
            stored: stored.as_ref(),
            verdicts: &compiled.verdicts,
            hints: Hints {
                crd,
                version,
                root: schema,
                object: &object,
            },
        };
        let mut problems = context.walk(&object);
        problems.extend(metadata::check(manifest));
        problems.extend(too_many_replicas(crd, version, &object));
        problems.sort();
        problems.dedup();
        problems
    }

    fn compile(&self, crd: &Arc<Crd>) -> Arc<Compiled> {
        let mut all = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(source, _)| source.strong_count() > 0);
        let source = Arc::downgrade(crd);
        if let Some((_, compiled)) = all.iter().find(|(known, _)| known.ptr_eq(&source)) {
            return Arc::clone(compiled);
        }
        let compiled = Arc::new(Compiled::new(crd));
        all.push((source, Arc::clone(&compiled)));
        compiled
    }
}

/// The live object, as the schema of the manifest's version sees it.
fn stored(live: &LiveObject, manifest: &Manifest) -> Value {
    let mut object = json!({
        "apiVersion": manifest.api_version,
        "kind": live.kind,
        "metadata": {"name": live.metadata.name},
    });
    if !live.spec.is_null() {
        object["spec"] = live.spec.clone();
    }
    object
}

fn version_not_served(manifest: &Manifest, crd: &Crd) -> Problem {
    let kind = crd.kind();
    let served = (crd.versions()).map(|(version, _)| format!("`{}/{version}`", kind.group));
    let served = Some(list(served, 8)).filter(|served| !served.is_empty());
    let message = format!(
        "`apiVersion` is `{}`, but the CRD of {kind} serves {}",
        manifest.api_version,
        served.map_or("no version".into(), |served| format!("only {served}")),
    );
    Code::Schema.at(FieldPath::of(&["apiVersion"]), message)
}

/// The `scale` subresource has a bound of its own, whatever the schema allows.
fn too_many_replicas(crd: &Crd, version: &str, object: &Value) -> Option<Problem> {
    let path = crd.replicas_path(version)?;
    let (replicas, most) = (path.get(object)?.as_i64()?, i64::from(i32::MAX));
    (replicas > most).then(|| {
        let message = format!("`{path}` is {replicas}, but must be at most {most}");
        Code::Schema.at(path, message)
    })
}
