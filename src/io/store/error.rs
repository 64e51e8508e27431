//! Why the store cannot be used, and what to do about it.

const POSTGRES_FULL: &str = "53100";
const SQLITE_CORRUPT: u32 = 11;
const SQLITE_FULL: u32 = 13;
const SQLITE_NOTADB: u32 = 26;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error(
        "it was written by Fleetwright {release}, and has schema {version} where this release \
         knows only {known}. It is untouched: run {release} or later, or use another store"
    )]
    Newer {
        release: String,
        version: i64,
        known: i64,
    },
    #[error("the disk is full. Make room, and it carries on by itself")]
    Full,
    #[error(
        "it is damaged ({0}). Nothing of it has been deleted: restore it, or move it away and a \
         new one is started"
    )]
    Damaged(String),
    #[error("its file has been moved or deleted")]
    Moved,
    #[error("it did not answer in time")]
    Slow,
    #[error("another hub has taken over its database")]
    Superseded,
    #[error(
        "it belongs to the hub with `--lease {0}`. If that hub has gone for good, free it with \
         `UPDATE writer SET lease = ''`"
    )]
    Foreign(String),
    #[error("it is closed")]
    Closed,
    #[error("the document `{key}` is malformed: {cause}")]
    Document { key: String, cause: String },
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// For `map_err`.
    pub(super) fn document(key: &str) -> impl FnOnce(serde_json::Error) -> Self {
        |cause| Self::Document {
            key: key.into(),
            cause: cause.to_string(),
        }
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let Some(refusal) = error.as_database_error() else {
            return match error {
                sqlx::Error::PoolTimedOut => Self::Slow,
                other => Self::Other(other.to_string()),
            };
        };
        let sqlite = refusal.try_downcast_ref::<sqlx::sqlite::SqliteError>();
        let extended = sqlite.and_then(|_| refusal.code()?.parse::<u32>().ok());
        match extended.map(|code| code & 0xff) {
            Some(SQLITE_FULL) => Self::Full,
            Some(SQLITE_CORRUPT | SQLITE_NOTADB) => Self::Damaged(refusal.message().into()),
            None if refusal.code().is_some_and(|code| code == POSTGRES_FULL) => Self::Full,
            _ => Self::Other(refusal.message().into()),
        }
    }
}
