//! Which database a store is in.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AnyConnection, Connection};
use tokio::time::timeout;

use super::StoreError;
use super::database::CONNECT;

/// Where a store is.
#[derive(Clone, Debug)]
pub struct Location {
    pub(super) url: SecretString,
    /// For SQLite.
    pub(super) file: Option<PathBuf>,
    /// That of the replicas which share it. Empty for a hub that runs alone.
    pub(super) lease: String,
}

impl Location {
    pub fn under(data_dir: &Path) -> Self {
        let file = data_dir.join("store.sqlite");
        let path = file.to_string_lossy();
        let path = utf8_percent_encode(&path, NON_ALPHANUMERIC);
        Self {
            url: format!("sqlite:{path}?mode=rwc").into(),
            file: Some(file),
            lease: String::new(),
        }
    }

    /// The error does not repeat the URL, which may hold a password.
    pub fn postgres(url: &str, lease: Option<String>) -> Result<Self, &'static str> {
        let url = url.trim();
        let is_postgres =
            url::Url::parse(url).is_ok_and(|it| matches!(it.scheme(), "postgres" | "postgresql"));
        let location = is_postgres.then(|| Self {
            url: url.into(),
            file: None,
            lease: lease.unwrap_or_default(),
        });
        location.ok_or(
            "expected a URL like postgres://USER@HOST/DATABASE, with any password percent-encoded",
        )
    }

    pub fn is_shared(&self) -> bool {
        !self.lease.is_empty()
    }

    /// Whether a PostgreSQL database takes our login, and is ours to use. It changes nothing.
    pub async fn check(&self) -> Result<(), StoreError> {
        sqlx::any::install_default_drivers();
        // Not through a pool, which tries again until its deadline and then gives no cause.
        let look = async {
            let mut connection = AnyConnection::connect(self.url.expose_secret()).await?;
            // A new database has no such table yet.
            let owner = sqlx::query_scalar("SELECT lease FROM writer")
                .fetch_one(&mut connection)
                .await;
            connection.close().await.map(|()| owner.unwrap_or_default())
        };
        match timeout(CONNECT, look)
            .await
            .map_err(|_| StoreError::Slow)??
        {
            theirs if theirs != self.lease && !String::is_empty(&theirs) => {
                Err(StoreError::Foreign(theirs))
            }
            _ => Ok(()),
        }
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
