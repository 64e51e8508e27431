//! One kubeconfig file.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::KubeconfigError;
use crate::cluster::access::{Cluster, User, or_default, read_file, unless_empty};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct File {
    /// Only a discovered file's counts.
    #[serde(rename = "current-context", deserialize_with = "unless_empty")]
    pub current: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub clusters: Vec<Named<Cluster>>,
    #[serde(deserialize_with = "or_default")]
    pub users: Vec<Named<User>>,
    #[serde(deserialize_with = "or_default")]
    pub contexts: Vec<Named<Context>>,
}

#[derive(Deserialize)]
pub struct Named<T> {
    pub name: String,
    #[serde(alias = "cluster", alias = "user", alias = "context")]
    pub entry: Option<T>,
}

/// A cluster and a user, by name. They may be in other files.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: String,
    #[serde(deserialize_with = "unless_empty")]
    pub user: Option<String>,
}

impl File {
    /// Reads the file, and makes the paths in it absolute.
    pub fn read(path: &Path) -> Result<Self, KubeconfigError> {
        let unreadable = |error| KubeconfigError::Unreadable {
            path: path.to_owned(),
            error,
        };
        let bytes = read_file(path).map_err(unreadable)?;
        // The parser's message quotes the text, which may be a credential. Keep only the place.
        let parsed: Option<Self> =
            serde_saphyr::from_slice(&bytes).map_err(|error| KubeconfigError::Invalid {
                path: path.to_owned(),
                place: error.location().map(|at| (at.line(), at.column())),
            })?;
        let mut file = parsed.unwrap_or_default();
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        if let Some(folder) = absolute.parent() {
            file.paths().for_each(|path| *path = folder.join(&*path));
        }
        Ok(file)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let clusters = self.clusters.iter_mut().flat_map(|named| &mut named.entry);
        let users = self.users.iter_mut().flat_map(|named| &mut named.entry);
        let authorities = clusters.flat_map(|cluster| &mut cluster.certificate_authority);
        authorities.chain(users.flat_map(user_paths))
    }
}

pub fn user_paths(user: &mut User) -> impl Iterator<Item = &mut PathBuf> {
    // A bare command is looked up on `PATH`.
    let command = user.exec.as_mut().map(|exec| &mut exec.command);
    let paths = [
        user.token_file.as_mut(),
        user.client_certificate.as_mut(),
        user.client_key.as_mut(),
        command.filter(|command| command.components().count() > 1),
    ];
    paths.into_iter().flatten()
}
