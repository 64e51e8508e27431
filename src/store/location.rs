//! Which database a store is in.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;

/// Where a store is.
#[derive(Clone, Debug)]
pub struct Location {
    pub(super) url: SecretString,
    /// For SQLite.
    pub(super) file: Option<PathBuf>,
}

impl Location {
    pub fn under(data_dir: &Path) -> Self {
        let file = data_dir.join("store.sqlite");
        let path = file.to_string_lossy();
        let path = utf8_percent_encode(&path, NON_ALPHANUMERIC);
        Self {
            url: format!("sqlite:{path}?mode=rwc").into(),
            file: Some(file),
        }
    }

    /// The error does not repeat the URL, which may hold a password.
    pub fn postgres(url: &str) -> Result<Self, &'static str> {
        let url = url.trim();
        let is_postgres =
            url::Url::parse(url).is_ok_and(|it| matches!(it.scheme(), "postgres" | "postgresql"));
        let location = is_postgres.then(|| Self {
            url: url.into(),
            file: None,
        });
        location.ok_or(
            "expected a URL like postgres://USER@HOST/DATABASE, with any password percent-encoded",
        )
    }

    /// SQLite would go on writing to a file that no later hub will find.
    pub(super) fn is_vacant(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.exists())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "the store `{}`", file.display()),
            None => f.write_str("the PostgreSQL store"),
        }
    }
}
