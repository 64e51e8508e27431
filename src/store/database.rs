//! An open database, and the statements that we send it. All but the settings are portable.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use sqlx::any::{AnyArguments, AnyPoolOptions};
use sqlx::query::Query;
use sqlx::{Any, AnyPool, AssertSqlSafe, Transaction};

use super::queue::Batch;
use super::{Location, Retention, StoreError, Term, migrations};

const DEADLINE: Duration = Duration::from_secs(30);
pub const CONNECT: Duration = Duration::from_secs(10);
/// Deleting more at once would keep other writes waiting.
const PRUNED_AT_ONCE: i64 = 5_000;
const ROWS_PER_INSERT: usize = 100;
pub(super) const COLUMNS: &str = "id, micros, cluster, pool, kind, actor, summary, details";

const SAVE_DOCUMENT: &str = "INSERT INTO documents (name, body) VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET body = excluded.body";
const SAVE_CHECKPOINT: &str = "INSERT INTO checkpoints (source, body) VALUES ($1, $2)
    ON CONFLICT (source) DO UPDATE SET body = excluded.body";

#[derive(Clone, Debug)]
pub struct Database {
    pub(super) pool: AnyPool,
    /// `None` for SQLite, whose file the data directory's lock guards.
    term: Option<Term>,
}

impl Database {
    pub async fn open(location: &Location, term: &Term) -> Result<Self, StoreError> {
        sqlx::any::install_default_drivers();
        if location.file.is_none() {
            location.check().await?;
        }
        let options = AnyPoolOptions::new()
            .max_connections(4)
            .acquire_timeout(CONNECT);
        let database = Self {
            pool: options.connect_lazy(location.url.expose_secret())?,
            term: location.file.is_none().then(|| term.clone()),
        };
        let prepare = async {
            migrations::run(&database.pool).await?;
            if let Some(term) = &database.term {
                term.begin(&database.pool, &location.lease).await?;
            } else {
                // So that readers and the writer do not wait for each other.
                let pragma = sqlx::raw_sql("PRAGMA journal_mode = WAL");
                pragma.execute(&database.pool).await?;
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
        let check = sqlx::query_scalar("PRAGMA quick_check(1)");
        let verdict: String = check.fetch_one(&self.pool).await?;
        match verdict.lines().last() {
            Some("ok") | None => Ok(()),
            Some(damage) => Err(StoreError::Damaged(damage.into())),
        }
    }

    pub async fn checkpoints(&self) -> Result<Vec<(String, String)>, StoreError> {
        let all = sqlx::query_as("SELECT source, body FROM checkpoints");
        in_time(all.fetch_all(&self.pool)).await
    }

    pub async fn load(&self, key: &str) -> Result<Option<String>, StoreError> {
        let one = sqlx::query_scalar("SELECT body FROM documents WHERE name = $1");
        in_time(one.bind(key).fetch_optional(&self.pool)).await
    }

    pub async fn save(&self, key: &str, json: &str) -> Result<(), StoreError> {
        let save = sqlx::query(SAVE_DOCUMENT).bind(key).bind(json);
        self.execute(save).await.map(drop)
    }

    async fn begin(&self) -> Result<Transaction<'static, Any>, StoreError> {
        // Or a hub that froze in a transaction would keep its successor waiting.
        const BOUNDED: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'";
        let Some(term) = &self.term else {
            return Ok(self.pool.begin().await?);
        };
        let mut transaction = self.pool.begin_with(BOUNDED).await?;
        term.check(&mut transaction).await?;
        Ok(transaction)
    }

    /// Gives the number of rows that it changed.
    async fn execute(&self, statement: Query<'_, Any, AnyArguments>) -> Result<u64, StoreError> {
        in_time(async {
            let mut transaction = self.begin().await?;
            let done = statement.execute(&mut *transaction).await?;
            transaction.commit().await?;
            Ok::<_, StoreError>(done.rows_affected())
        })
        .await
    }

    /// All or nothing. Writing a batch again is harmless, so one whose fate is unknown can be retried.
    pub async fn write(&self, batch: &Batch) -> Result<(), StoreError> {
        in_time(async {
            let mut all = self.begin().await?;
            for records in batch.records.chunks(ROWS_PER_INSERT) {
                let mut insert = sqlx::query(insert_statement(records.len())).persistent(false);
                for record in records {
                    insert = (insert.bind(record.id))
                        .bind(record.time.as_microsecond())
                        .bind(record.cluster.clone())
                        .bind(record.pool.clone())
                        .bind(record.kind.as_str())
                        .bind(record.actor.clone())
                        .bind(record.summary.as_str())
                        .bind(record.details.to_string());
                }
                insert.execute(&mut *all).await?;
            }
            for (source, json) in &batch.checkpoints {
                let save = sqlx::query(SAVE_CHECKPOINT).bind(source.as_str());
                save.bind(&**json).execute(&mut *all).await?;
            }
            all.commit().await.map_err(StoreError::from)
        })
        .await
    }

    /// Deletes some of the entries that are too old or too many, and says whether more may be left.
    pub async fn prune(&self, retention: Retention, now: Timestamp) -> Result<bool, StoreError> {
        const OLDEST_BEFORE: &str = "DELETE FROM timeline WHERE id IN
            (SELECT id FROM timeline WHERE micros < $1 ORDER BY micros, id LIMIT $2)";
        let delete = |before: i64, most: i64| {
            let delete = sqlx::query(OLDEST_BEFORE).bind(before).bind(most);
            self.execute(delete)
        };
        let expired = now.checked_sub(retention.age).unwrap_or(Timestamp::MIN);
        let deleted = delete(expired.as_microsecond(), PRUNED_AT_ONCE).await?;
        if deleted == PRUNED_AT_ONCE.unsigned_abs() {
            return Ok(true);
        }
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM timeline");
        let count: i64 = in_time(count.fetch_one(&self.pool)).await?;
        let excess = count - i64::from(retention.entries);
        if excess > 0 {
            delete(i64::MAX, excess.min(PRUNED_AT_ONCE)).await?;
        }
        Ok(excess > PRUNED_AT_ONCE)
    }
}

fn insert_statement(rows: usize) -> AssertSqlSafe<String> {
    let width = COLUMNS.split(',').count();
    let row = |row: usize| {
        let places = (1..=width).map(|column| format!("${}", row * width + column));
        format!("({})", places.collect::<Vec<_>>().join(", "))
    };
    let rows = (0..rows).map(row).collect::<Vec<_>>().join(", ");
    AssertSqlSafe(format!(
        "INSERT INTO timeline ({COLUMNS}) VALUES {rows} ON CONFLICT (id) DO NOTHING"
    ))
}

pub(super) async fn in_time<T, E: Into<StoreError>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, StoreError> {
    let answer = tokio::time::timeout(DEADLINE, call).await;
    answer.map_err(|_| StoreError::Slow)?.map_err(Into::into)
}
