//! The schema. Every statement must run on both SQLite and PostgreSQL.
//!
//! `sqlx`'s own migrator cannot say which release wrote a schema that it does not know.

use super::StoreError;
use super::sql::{Pool, Statement};

/// Add to the end, and never change one that has been released.
const MIGRATIONS: [&str; 3] = [
    "
    CREATE TABLE timeline (
        id BIGINT NOT NULL UNIQUE,
        micros BIGINT NOT NULL,
        cluster TEXT,
        pool TEXT,
        kind TEXT NOT NULL,
        actor TEXT,
        summary TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE INDEX timeline_by_time ON timeline (micros, id);
    CREATE INDEX timeline_by_cluster ON timeline (cluster, micros, id);
    CREATE INDEX timeline_by_pool ON timeline (pool, micros, id);
    CREATE INDEX timeline_by_kind ON timeline (kind, micros, id);
    CREATE TABLE checkpoints (source TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE documents (name TEXT PRIMARY KEY, body TEXT NOT NULL);
",
    "
    CREATE TABLE writer (term BIGINT NOT NULL, lease TEXT NOT NULL);
    INSERT INTO writer (term, lease) VALUES (0, '');
",
    "
    CREATE TABLE daily_usage (day TEXT NOT NULL, cluster TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (day, cluster));
",
];

/// Every release reads this table, so its shape is fixed.
const LEDGER: &str =
    "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY, release TEXT NOT NULL)";

/// Brings the schema up to date, each step in a transaction. Writes nothing to a newer one.
pub async fn run(pool: &Pool) -> Result<(), StoreError> {
    pool.run_script(LEDGER).await?;
    let newest = "SELECT version, release FROM migrations ORDER BY version DESC LIMIT 1";
    let mut newest: Vec<(i64, String)> = pool.fetch(Statement::new(newest)).await?;
    let (version, release) = newest.pop().unwrap_or_default();
    let known = MIGRATIONS.len() as i64;
    if version > known {
        return Err(StoreError::Newer {
            release,
            version,
            known,
        });
    }
    for (next, statements) in (1..).zip(MIGRATIONS).filter(|(next, _)| *next > version) {
        let mut step = pool.begin().await?;
        step.run_script(statements).await?;
        let note = Statement::new("INSERT INTO migrations (version, release) VALUES ($1, $2)");
        step.execute(note.integer(next).text(env!("CARGO_PKG_VERSION")))
            .await?;
        step.commit().await?;
    }
    Ok(())
}
