//! An open database, and the statements that we send it. All but the settings are portable.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use sqlx::AssertSqlSafe;

use super::queue::Batch;
use super::sql::{Pool, Row, Statement, Transaction};
use super::{Kinds, Location, Retention, StoreError, Term, migrations, shards};

const DEADLINE: Duration = Duration::from_secs(30);
/// Deleting more at once would keep other writes waiting.
const PRUNED_AT_ONCE: i64 = 5_000;
pub(super) const ROWS_PER_INSERT: usize = 100;
pub(super) const COLUMNS: &str = "id, micros, cluster, pool, kind, actor, summary, details";

const SAVE_DOCUMENT: &str = "INSERT INTO documents (name, body) VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET body = excluded.body";

#[derive(Clone, Debug)]
pub struct Database {
    pub(super) pool: Pool,
    /// `None` for SQLite, whose file the data directory's lock guards.
    term: Option<Term>,
}

impl Database {
    pub async fn open(location: &Location, term: &Term) -> Result<Self, StoreError> {
        let url = location.url.expose_secret();
        let pool = if location.is_sqlite() {
            Pool::sqlite(url)?
        } else {
            location.check().await?;
            Pool::postgres(url, location.schema().as_deref())?
        };
        let database = Self {
            pool,
            term: (!location.is_sqlite()).then(|| term.clone()),
        };
        let prepare = async {
            if let Some(schema) = location.schema() {
                let mut setup = database.pool.begin().await?;
                let (lock, table) = (shards::LOCK, shards::TABLE);
                setup
                    .run_script(AssertSqlSafe(format!(
                        "{lock}; {table}; CREATE SCHEMA IF NOT EXISTS {schema}"
                    )))
                    .await?;
                setup.commit().await?;
            }
            migrations::run(&database.pool).await?;
            if let Some(term) = &database.term {
                term.begin(&database.pool, &location.lease).await?;
            } else {
                // So that readers and the writer do not wait for each other.
                database
                    .pool
                    .run_script("PRAGMA journal_mode = WAL")
                    .await?;
            }
            Ok::<_, StoreError>(())
        };
        match in_time(prepare).await {
            Ok(()) => Ok(database),
            Err(error) => {
                database.close().await;
                Err(error)
            }
        }
    }

    pub async fn close(&self) {
        tokio::time::timeout(DEADLINE, self.pool.close()).await.ok();
    }

    /// Reads every page, so it takes as long as the file is large.
    pub async fn verify(&self) -> Result<(), StoreError> {
        if self.term.is_some() {
            return Ok(());
        }
        let check = Statement::new("PRAGMA quick_check(1)");
        let verdict: Vec<(String,)> = self.pool.fetch(check).await?;
        match verdict.first().and_then(|(text,)| text.lines().last()) {
            Some("ok") | None => Ok(()),
            Some(damage) => Err(StoreError::Damaged(damage.into())),
        }
    }

    pub async fn checkpoints(&self) -> Result<Vec<(String, String)>, StoreError> {
        self.fetch(Statement::new("SELECT source, body FROM checkpoints"))
            .await
    }

    pub async fn load(&self, key: &str) -> Result<Option<String>, StoreError> {
        let one = Statement::new("SELECT body FROM documents WHERE name = $1").text(key);
        Ok(self.fetch(one).await?.pop().map(|(body,)| body))
    }

    pub async fn save(&self, key: &str, json: String) -> Result<(), StoreError> {
        let save = Statement::new(SAVE_DOCUMENT).text(key).text(json);
        self.execute(save).await.map(drop)
    }

    pub(super) async fn fetch<T: Row>(&self, statement: Statement) -> Result<Vec<T>, StoreError> {
        in_time(self.pool.fetch(statement)).await
    }

    pub(super) async fn begin_write(&self) -> Result<Transaction, StoreError> {
        let mut transaction = self.pool.begin().await?;
        if let Some(term) = &self.term {
            term.check(&mut transaction).await?;
        }
        Ok(transaction)
    }

    /// Gives the number of rows that it changed.
    pub(super) async fn execute(&self, statement: Statement) -> Result<u64, StoreError> {
        in_time(async {
            let mut transaction = self.begin_write().await?;
            let changed = transaction.execute(statement).await?;
            transaction.commit().await?;
            Ok::<_, StoreError>(changed)
        })
        .await
    }

    /// All or nothing. Writing a batch again is harmless, so one whose fate is unknown can be retried.
    pub async fn write(&self, batch: &Batch) -> Result<(), StoreError> {
        in_time(async {
            let mut all = self.begin_write().await?;
            for records in batch.records.chunks(ROWS_PER_INSERT) {
                let mut insert = insert("timeline", COLUMNS, records.len(), "(id) DO NOTHING");
                for record in records {
                    insert = (insert.integer(record.id))
                        .integer(record.time.as_microsecond())
                        .text_or_null(record.cluster.as_deref())
                        .text_or_null(record.pool.as_deref())
                        .text(&record.kind)
                        .text_or_null(record.actor.as_deref())
                        .text(&record.summary)
                        .text(record.details.to_string());
                }
                all.execute(insert).await?;
            }
            for checkpoints in batch.checkpoints.chunks(ROWS_PER_INSERT) {
                let replace = "(source) DO UPDATE SET body = excluded.body";
                let mut insert = insert("checkpoints", "source, body", checkpoints.len(), replace);
                for (source, json) in checkpoints {
                    insert = insert.text(source).text(json.text());
                }
                all.execute(insert).await?;
            }
            all.commit().await.map_err(StoreError::from)
        })
        .await
    }

    /// Deletes some of the entries that are too old or too many, and says whether more may be left.
    pub async fn prune(&self, retention: Retention, now: Timestamp) -> Result<bool, StoreError> {
        let delete = |kinds: Kinds, before: i64, most: i64| {
            let sql = format!(
                "DELETE FROM timeline WHERE id IN
                (SELECT id FROM timeline WHERE micros < $1 AND {} ORDER BY micros, id LIMIT $2)",
                kinds.condition()
            );
            self.execute(
                Statement::new(AssertSqlSafe(sql))
                    .integer(before)
                    .integer(most),
            )
        };
        for (kinds, age) in [
            (Kinds::NotAudit, retention.age),
            (Kinds::All, retention.audit_age.max(retention.age)),
        ] {
            let expired = now.checked_sub(age).unwrap_or(Timestamp::MIN);
            if delete(kinds, expired.as_microsecond(), PRUNED_AT_ONCE).await?
                == PRUNED_AT_ONCE.unsigned_abs()
            {
                return Ok(true);
            }
        }
        let count = Statement::new("SELECT COUNT(*) FROM timeline");
        let (count,): (i64,) = self.fetch(count).await?.pop().unwrap_or_default();
        let excess = count - i64::from(retention.entries);
        let mut left = excess.min(PRUNED_AT_ONCE);
        for kinds in [Kinds::NotAudit, Kinds::All] {
            if left > 0 {
                left -= delete(kinds, i64::MAX, left).await?.cast_signed();
            }
        }
        Ok(excess > PRUNED_AT_ONCE)
    }
}

/// An `INSERT` of this many rows, whose values are still to be bound.
pub(super) fn insert(table: &str, columns: &str, rows: usize, on_conflict: &str) -> Statement {
    let width = columns.split(',').count();
    let row = |row: usize| {
        let places = (1..=width).map(|column| format!("${}", row * width + column));
        format!("({})", places.collect::<Vec<_>>().join(", "))
    };
    let rows = (0..rows).map(row).collect::<Vec<_>>().join(", ");
    Statement::new(AssertSqlSafe(format!(
        "INSERT INTO {table} ({columns}) VALUES {rows} ON CONFLICT {on_conflict}"
    )))
}

pub(super) async fn in_time<T, E: Into<StoreError>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, StoreError> {
    let answer = tokio::time::timeout(DEADLINE, call).await;
    answer.map_err(|_| StoreError::Slow)?.map_err(Into::into)
}
