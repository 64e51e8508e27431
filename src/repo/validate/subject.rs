//! The object that is being checked.

use std::ops::Deref;

use serde_json::Value;

use crate::repo::render::Manifest;

/// A manifest, with its spec made into JSON once for all checks.
pub struct Subject<'a> {
    manifest: &'a Manifest,
    pub spec: Value,
}

impl<'a> Subject<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        Self {
            manifest,
            spec: manifest.spec(),
        }
    }
}

impl Deref for Subject<'_> {
    type Target = Manifest;

    fn deref(&self) -> &Manifest {
        self.manifest
    }
}
