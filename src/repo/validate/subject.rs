//! The object that is being checked.

use std::cell::OnceCell;
use std::ops::Deref;

use serde_json::Value;

use crate::repo::render::Manifest;

/// A manifest, with its spec made into JSON when a check first needs it.
pub struct Subject<'a> {
    manifest: &'a Manifest,
    spec: OnceCell<Value>,
}

impl<'a> Subject<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        Self {
            manifest,
            spec: OnceCell::new(),
        }
    }

    /// As if its spec had no other fields.
    pub fn only(manifest: &'a Manifest, fields: &[&str]) -> Self {
        let spec = manifest.spec_view();
        let field = |name: &&str| Some((name.to_string(), spec?.get(name)?.to_json()));
        Self {
            manifest,
            spec: Value::from_iter(fields.iter().filter_map(field)).into(),
        }
    }

    pub fn spec(&self) -> &Value {
        self.spec.get_or_init(|| self.manifest.spec())
    }
}

impl Deref for Subject<'_> {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        self.manifest
    }
}
