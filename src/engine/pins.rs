//! What a release was made from, kept under a name: its commit, and the clusters discovered then.

use std::path::PathBuf;
use std::sync::Arc;

use crate::io::git::Source;
use crate::model::humanize::digest;
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Discovered;

pub struct Pins {
    pub source: Source,
    /// It holds names and labels, and no credential.
    pub folder: PathBuf,
}

impl Pins {
    /// Delivery goes on if this fails: a full disk must not keep a fix from the clusters.
    pub fn set(&self, name: &str, snapshot: &Snapshot, discovered: &Discovered) {
        let keep = || -> Result<(), Box<dyn std::error::Error>> {
            if !discovered.0.is_empty() || self.file(name).exists() {
                std::fs::create_dir_all(&self.folder)?;
                let aside = self.file(name).with_extension("new");
                std::fs::write(&aside, serde_json::to_vec(discovered)?)?;
                std::fs::rename(aside, self.file(name))?;
            }
            Ok(self.source.pin(name, snapshot)?)
        };
        if let Err(error) = keep() {
            tracing::error!("cannot keep a revision, so a restart may lose it: {error}");
        }
    }

    pub fn snapshot(&self, name: &str) -> Option<Snapshot> {
        self.source.pinned(name).inspect_err(warn).ok().flatten()
    }

    pub fn discovered(&self, name: &str) -> Option<Arc<Discovered>> {
        serde_json::from_slice(&std::fs::read(self.file(name)).ok()?).ok()
    }

    pub fn remove(&self, name: &str) {
        self.source.unpin(name).inspect_err(warn).ok();
        std::fs::remove_file(self.file(name)).ok();
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(digest(&name)).with_extension("json")
    }
}

pub fn warn(error: &impl std::fmt::Display) {
    tracing::warn!("cannot use a revision from the hub's clone: {error}");
}
