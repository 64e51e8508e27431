//! What a release was made from, kept under a name: its commit, and the clusters discovered then.

use std::path::PathBuf;
use std::sync::Arc;

use crate::io::git::Source;
use crate::model::humanize::digest;
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Discovered;

pub struct Pins {
    pub source: Arc<Source>,
    /// It holds names and labels, and no credential. With none, nothing is kept.
    pub folder: Option<PathBuf>,
}

impl Pins {
    /// Delivery goes on if this fails: a full disk must not keep a fix from the clusters.
    pub fn set(&self, name: &str, snapshot: &Snapshot, discovered: &Discovered) {
        let Some((folder, file)) = self.folder.as_ref().zip(self.file(name)) else {
            return;
        };
        let keep = || -> Result<(), Box<dyn std::error::Error>> {
            if !discovered.0.is_empty() || file.exists() {
                std::fs::create_dir_all(folder)?;
                let aside = file.with_extension("new");
                std::fs::write(&aside, serde_json::to_vec(discovered)?)?;
                std::fs::rename(aside, &file)?;
            }
            Ok(self.source.pin(name, snapshot)?)
        };
        if let Err(error) = keep() {
            tracing::error!("cannot keep a revision, so a restart may lose it: {error}");
        }
    }

    pub fn snapshot(&self, name: &str) -> Option<Snapshot> {
        self.folder.as_ref()?;
        self.source.pinned(name).inspect_err(warn).ok().flatten()
    }

    /// Any commit of the repository. A shallow clone is deepened for it.
    pub fn commit(&self, id: &str) -> Option<Snapshot> {
        let found = self.source.at(id).and_then(|found| match found {
            None => self.source.deepen().and_then(|()| self.source.at(id)),
            found => Ok(found),
        });
        found.inspect_err(warn).ok()?
    }

    pub fn discovered(&self, name: &str) -> Option<Arc<Discovered>> {
        serde_json::from_slice(&std::fs::read(self.file(name)?).ok()?).ok()
    }

    /// Removes the pins that have this prefix, unless `is_needed` says so of the rest of the name.
    pub fn retain(&self, prefix: &str, is_needed: impl Fn(&str) -> bool) {
        let pins = self
            .folder
            .iter()
            .flat_map(|_| self.source.pins().unwrap_or_default());
        for pin in pins.filter(|pin| pin.strip_prefix(prefix).is_some_and(|it| !is_needed(it))) {
            self.source.unpin(&pin).inspect_err(warn).ok();
            self.file(&pin).map(std::fs::remove_file);
        }
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(
            self.folder
                .as_ref()?
                .join(digest(&name))
                .with_extension("json"),
        )
    }
}

pub fn warn(error: &impl std::fmt::Display) {
    tracing::warn!("cannot use an earlier revision: {error}");
}
