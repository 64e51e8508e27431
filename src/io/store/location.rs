//! Which database a store is in.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::time::timeout;

use super::StoreError;
use super::sql::{CONNECT, postgres_options};

const POSTGRES_UNDEFINED_TABLE: &str = "42P01";

pub(super) const IN_MEMORY: &str = "sqlite::memory:";

/// Where a store is.
#[derive(Clone, Debug)]
pub struct Location {
    pub(super) url: SecretString,
    /// For SQLite.
    pub(super) file: Option<PathBuf>,
    /// That of the replicas which share it. Empty for a hub that runs alone.
    pub(super) lease: String,
    pub(super) shard: Option<String>,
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
            shard: None,
        }
    }

    /// Lost when the program ends.
    pub fn in_memory() -> Self {
        Self {
            url: IN_MEMORY.into(),
            file: None,
            lease: String::new(),
            shard: None,
        }
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.url.expose_secret().starts_with("sqlite:")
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
            shard: None,
        });
        location.ok_or(
            "expected a URL like postgres://USER@HOST/DATABASE, with any password percent-encoded",
        )
    }

    pub fn of_shard(self, shard: Option<String>) -> Self {
        Self { shard, ..self }
    }

    /// Where a shard's own tables are, quoted.
    pub(super) fn schema(&self) -> Option<String> {
        Some(format!(
            "\"shard_{}\"",
            self.shard.as_ref()?.replace('"', "")
        ))
    }

    pub fn is_shared(&self) -> bool {
        !self.lease.is_empty()
    }

    /// Whether a PostgreSQL database takes our login, and is ours to use. It changes nothing.
    pub async fn check(&self) -> Result<(), StoreError> {
        // Not through a pool, which tries again until its deadline and then gives no cause.
        let look = async {
            let options = postgres_options(self.url.expose_secret())?;
            let mut connection = PgConnection::connect_with(&options).await?;
            // Unprepared, so that behind a pooler it needs no transaction.
            let owner = sqlx::raw_sql(AssertSqlSafe(format!(
                "SELECT lease FROM {}writer",
                String::from_iter(self.schema().map(|it| it + "."))
            )))
            .fetch_one(&mut connection)
            .await;
            connection.close().await?;
            match owner {
                // A new database.
                Err(sqlx::Error::Database(error))
                    if error.code().as_deref() == Some(POSTGRES_UNDEFINED_TABLE) =>
                {
                    Ok(String::new())
                }
                owner => owner?.try_get::<String, _>(0),
            }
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
            None if self.is_sqlite() => f.write_str("the store in memory"),
            None => f.write_str("the PostgreSQL store"),
        }
    }
}
