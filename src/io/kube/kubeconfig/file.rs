//! One kubeconfig file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource};

use super::KubeconfigError;
use crate::io::kube::access::{Cluster, User, or_default, read_file, unless_empty};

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

/// Why a text is not a kubeconfig. It never quotes the text.
#[derive(Debug)]
pub struct ParseError {
    /// `:LINE:COLUMN`, or empty.
    pub place: String,
    pub cause: String,
}

impl File {
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        // The default allows about 5,000 of the entries that `aws eks update-kubeconfig` writes.
        let budget = serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000 };
        let options = serde_saphyr::options! { budget: budget };
        let parsed = serde_saphyr::from_slice_with_options::<Option<Self>>(bytes, options);
        parsed
            .map(Option::unwrap_or_default)
            .map_err(|error| ParseError {
                place: (error.location())
                    .map_or_else(String::new, |at| format!(":{}:{}", at.line(), at.column())),
                cause: cause(error.original_error()),
            })
    }

    /// Reads the file, and makes the paths in it absolute.
    pub fn read(path: &Path) -> Result<Self, KubeconfigError> {
        let unreadable = |error| KubeconfigError::Unreadable {
            path: path.to_owned(),
            error,
        };
        let bytes = read_file(path).map_err(unreadable)?;
        let mut file = Self::parse(&bytes).map_err(|error| KubeconfigError::Invalid {
            path: path.to_owned(),
            error,
        })?;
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

/// The parser's own messages quote values and keys, and any of those may be a credential.
fn cause(error: &Error) -> String {
    match error {
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => match error.kind() {
                ErrorKind::Custom(_) | ErrorKind::UnexpectedCharacter { .. } => {
                    "this character cannot stand here in YAML".into()
                }
                kind => format!("invalid YAML: {kind}"),
            },
            _ => "invalid YAML".into(),
        },
        Error::Unexpected { expected, .. } => match *expected {
            "mapping start" => "expected a map".into(),
            "sequence start" => "expected a list".into(),
            "string scalar" => "expected a string".into(),
            other => format!("expected {other}"),
        },
        Error::SerdeInvalidType { expected, .. } => format!("expected {expected}"),
        Error::InvalidScalar { ty, .. } => format!("expected a {ty}"),
        Error::NullIntoString { .. } => "expected a string, but the value is empty".into(),
        Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        Error::DuplicateMappingKey { .. } => "this key is given twice".into(),
        Error::MultipleDocuments { .. } => "expected only one YAML document".into(),
        Error::UnknownAnchor { .. } => "this alias has no anchor".into(),
        Error::InvalidUtf8Input => "it is not UTF-8 text".into(),
        Error::Eof { .. } => "it ends too early".into(),
        Error::Budget { .. } => "it is too large or too deeply nested".into(),
        _ => "this value is not of the expected type".into(),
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
