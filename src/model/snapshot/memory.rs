//! Files held in memory: those that `import` has yet to write, and those of tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::tree::{Entry, Tree};
use super::{FileError, RepoPath};

#[derive(Default)]
pub(super) struct Memory {
    files: BTreeMap<RepoPath, Arc<[u8]>>,
    folders: BTreeMap<RepoPath, BTreeSet<Vec<u8>>>,
}

impl Memory {
    pub fn new<'a, C: AsRef<[u8]>>(
        files: impl IntoIterator<Item = (&'a str, C)>,
    ) -> Result<Self, FileError> {
        let mut memory = Self::default();
        for (path, content) in files {
            let mut path = RepoPath::default().join(path)?;
            memory.files.insert(path.clone(), content.as_ref().into());
            while let Some((folder, name)) = path.split() {
                let names = memory.folders.entry(folder.clone()).or_default();
                names.insert(name.into());
                path = folder;
            }
        }
        Ok(memory)
    }
}

impl Tree for Memory {
    fn entry(&self, path: &RepoPath) -> Result<Option<Entry>, FileError> {
        let file = self.files.get(path).map(|_| Entry::File);
        Ok(file.or(self.folders.get(path).map(|_| Entry::Folder)))
    }

    fn names(&self, folder: &RepoPath) -> Result<Vec<Vec<u8>>, FileError> {
        let names = self.folders.get(folder).into_iter().flatten();
        Ok(names.cloned().collect())
    }

    fn content(&self, file: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        Ok(self.files[file].clone())
    }
}
