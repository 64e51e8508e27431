//! Runs a statement on SQLite or PostgreSQL.
//!
//! A pooler such as PgBouncer may give each transaction another server connection. So no state is
//! kept in a session: statements are unnamed, and each is prepared and run within one transaction.

use std::sync::Arc;
use std::time::Duration;

use sqlx::database::HasStatementCache;
use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::query::Query;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{
    AssertSqlSafe, Database, Encode, FromRow, PgPool, Postgres, Result, SqlSafeStr, SqlStr, Sqlite,
    SqlitePool, Type,
};

pub const CONNECT: Duration = Duration::from_secs(10);

pub struct Statement {
    sql: SqlStr,
    parameters: Vec<Parameter>,
}

enum Parameter {
    Integer(i64),
    Text(Option<String>),
}

impl Statement {
    pub fn new(sql: impl SqlSafeStr) -> Self {
        Self {
            sql: sql.into_sql_str(),
            parameters: Vec::new(),
        }
    }

    /// Binds the next parameter.
    pub fn integer(mut self, value: i64) -> Self {
        self.parameters.push(Parameter::Integer(value));
        self
    }

    /// Binds the next parameter.
    pub fn text(self, value: impl Into<String>) -> Self {
        self.text_or_null(Some(value))
    }

    /// Binds the next parameter.
    pub fn text_or_null(mut self, value: Option<impl Into<String>>) -> Self {
        self.parameters.push(Parameter::Text(value.map(Into::into)));
        self
    }

    fn query<DB>(self) -> Query<'static, DB, DB::Arguments>
    where
        DB: Database + HasStatementCache,
        i64: Encode<'static, DB> + Type<DB>,
        Option<String>: Encode<'static, DB> + Type<DB>,
    {
        let mut query = sqlx::query::<DB>(self.sql).persistent(false);
        for parameter in self.parameters {
            query = match parameter {
                Parameter::Integer(value) => query.bind(value),
                Parameter::Text(value) => query.bind(value),
            };
        }
        query
    }
}

/// A tuple of columns that either database can give.
pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> {}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow>> Row for T {}

/// `sqlx::AnyPool` would do, but it cannot take [`postgres_options`].
#[derive(Clone, Debug)]
pub enum Pool {
    Sqlite(SqlitePool),
    /// With what begins each transaction.
    Postgres(PgPool, SqlStr),
}

pub fn postgres_options(url: &str) -> Result<PgConnectOptions> {
    // By default PgBouncer refuses a client that sets this, and we store no floats.
    Ok(url.parse::<PgConnectOptions>()?.extra_float_digits(None))
}

impl Pool {
    pub fn sqlite(url: &str) -> Result<Self> {
        let options = match url {
            // Such a database lasts as long as its connection.
            super::location::IN_MEMORY => Self::options()
                .max_connections(1)
                .idle_timeout(None)
                .max_lifetime(None),
            _ => Self::options(),
        };
        // A negative size is in KiB. The default is 2 MB for each connection, of pages that the
        // operating system caches too.
        let connection = (url.parse::<SqliteConnectOptions>()?).pragma("cache_size", "-256");
        Ok(Self::Sqlite(options.connect_lazy_with(connection)))
    }

    pub fn postgres(url: &str, schema: Option<&str>) -> Result<Self> {
        let pool = Self::options().connect_lazy_with(postgres_options(url)?);
        // Or a hub that froze in a transaction would keep its successor waiting.
        let mut begin =
            String::from("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'");
        begin.extend(schema.map(|it| format!("; SET LOCAL search_path = {it}")));
        Ok(Self::Postgres(
            pool,
            AssertSqlSafe(Arc::<str>::from(begin)).into_sql_str(),
        ))
    }

    fn options<DB: Database>() -> PoolOptions<DB> {
        PoolOptions::new()
            .max_connections(4)
            .acquire_timeout(CONNECT)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        crate::io::batching::note_request();
        match self {
            Self::Sqlite(pool) => pool.begin().await.map(Transaction::Sqlite),
            Self::Postgres(pool, begin) => pool
                .begin_with(begin.clone())
                .await
                .map(Transaction::Postgres),
        }
    }

    /// Runs one statement in a transaction of its own.
    pub async fn fetch<T: Row>(&self, statement: Statement) -> Result<Vec<T>> {
        let mut transaction = self.begin().await?;
        let rows = transaction.fetch(statement).await?;
        transaction.commit().await.map(|()| rows)
    }

    /// Runs SQL that has no parameters. On SQLite, that is outside any transaction.
    pub async fn run_script(&self, sql: &'static str) -> Result<()> {
        match self {
            Self::Sqlite(pool) => sqlx::raw_sql(sql).execute(pool).await.map(drop),
            Self::Postgres(..) => {
                let mut transaction = self.begin().await?;
                transaction.run_script(sql).await?;
                transaction.commit().await
            }
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool, _) => pool.close().await,
        }
    }
}

/// Rolls back if it is dropped.
pub enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

impl Transaction {
    pub async fn fetch<T: Row>(&mut self, statement: Statement) -> Result<Vec<T>> {
        match self {
            Self::Sqlite(open) => {
                let rows = statement.query::<Sqlite>().fetch_all(&mut **open).await?;
                rows.iter().map(T::from_row).collect()
            }
            Self::Postgres(open) => {
                let rows = statement.query::<Postgres>().fetch_all(&mut **open).await?;
                rows.iter().map(T::from_row).collect()
            }
        }
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(&mut self, statement: Statement) -> Result<u64> {
        Ok(match self {
            Self::Sqlite(open) => {
                let done = statement.query::<Sqlite>().execute(&mut **open).await?;
                done.rows_affected()
            }
            Self::Postgres(open) => {
                let done = statement.query::<Postgres>().execute(&mut **open).await?;
                done.rows_affected()
            }
        })
    }

    /// Runs any number of statements that have no parameters.
    pub async fn run_script(&mut self, sql: impl SqlSafeStr) -> Result<()> {
        match self {
            Self::Sqlite(open) => sqlx::raw_sql(sql).execute(&mut **open).await.map(drop),
            Self::Postgres(open) => sqlx::raw_sql(sql).execute(&mut **open).await.map(drop),
        }
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(open) => open.commit().await,
            Self::Postgres(open) => open.commit().await,
        }
    }
}
