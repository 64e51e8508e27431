//! Reading the timeline.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::StoreError;
use super::database::{COLUMNS, Database};
use super::sql::Statement;
use crate::decide::timeline::{Event, Record};

/// The types of [`COLUMNS`].
type Columns = (
    i64,
    i64,
    Option<String>,
    Option<String>,
    String,
    Option<String>,
    String,
    String,
);

impl Record {
    fn read((id, micros, cluster, pool, kind, actor, summary, details): Columns) -> Self {
        Self {
            id,
            time: Timestamp::from_microsecond(micros).unwrap_or_default(),
            cluster,
            pool,
            kind,
            actor,
            summary,
            details: serde_json::from_str(&details).unwrap_or_default(),
        }
    }
}

/// A place in the timeline. Unlike an offset, it does not move as entries come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    micros: i64,
    id: i64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{:x}", self.micros, self.id)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |hex| u64::from_str_radix(hex, 16).ok().map(u64::cast_signed);
        let parts = text.split_once('.');
        let parts = parts.and_then(|(micros, id)| number(micros).zip(number(id)));
        let (micros, id) = parts.ok_or("expected the `next` of an earlier page")?;
        Ok(Self { micros, id })
    }
}

/// Which entries to read. An empty list allows any value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub clusters: Vec<String>,
    pub pools: Vec<String>,
    pub kinds: Vec<String>,
    pub actors: Vec<String>,
    /// Included.
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
    pub after: Option<Cursor>,
    pub limit: u16,
    pub is_oldest_first: bool,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            clusters: Vec::new(),
            pools: Vec::new(),
            kinds: Vec::new(),
            actors: Vec::new(),
            since: None,
            until: None,
            after: None,
            limit: 100,
            is_oldest_first: false,
        }
    }
}

impl Query {
    pub const LARGEST_PAGE: u16 = 1_000;

    fn lists(&self) -> [(&'static str, &[String]); 4] {
        [
            ("cluster", &self.clusters),
            ("pool", &self.pools),
            ("kind", &self.kinds),
            ("actor", &self.actors),
        ]
    }

    /// Its parameters are the far end, the near end's time and id, the limit, and then the lists' values.
    fn statement(&self) -> AssertSqlSafe<String> {
        let (far, near, order) = if self.is_oldest_first {
            ("<", ">", "ASC")
        } else {
            (">=", "<", "DESC")
        };
        let mut sql = format!(
            "SELECT {COLUMNS} FROM timeline WHERE micros {far} $1 AND (micros, id) {near} ($2, $3)"
        );
        let mut places = (5..).map(|number| format!("${number}"));
        for (column, values) in self.lists() {
            if !values.is_empty() {
                let places: Vec<_> = places.by_ref().take(values.len()).collect();
                sql += &format!(" AND {column} IN ({})", places.join(", "));
            }
        }
        AssertSqlSafe(format!(
            "{sql} ORDER BY micros {order}, id {order} LIMIT $4"
        ))
    }
}

/// Audit entries are kept for longer than the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinds {
    All,
    NotAudit,
}

impl Kinds {
    pub(super) fn condition(self) -> String {
        match self {
            Self::All => "1 = 1".into(),
            Self::NotAudit => format!("kind NOT IN ('{}')", Event::AUDIT_KINDS.join("', '")),
        }
    }
}

impl Database {
    pub async fn oldest(&self, kinds: Kinds) -> Result<Option<Timestamp>, StoreError> {
        let oldest = format!(
            "SELECT micros FROM timeline WHERE {} ORDER BY micros LIMIT 1",
            kinds.condition()
        );
        let oldest = Statement::new(AssertSqlSafe(oldest));
        let oldest: Option<(i64,)> = self.fetch(oldest).await?.pop();
        Ok(oldest.and_then(|(micros,)| Timestamp::from_microsecond(micros).ok()))
    }

    pub async fn history(
        &self,
        query: &Query,
    ) -> Result<(Vec<Record>, Option<Cursor>), StoreError> {
        let until = query.until.unwrap_or(Timestamp::MAX).as_microsecond();
        let after = query.after.map(|cursor| (cursor.micros, cursor.id));
        let since = query.since.unwrap_or(Timestamp::MIN).as_microsecond();
        let (far, (near, near_id)) = match query.is_oldest_first {
            true => (until, after.into_iter().fold((since, i64::MIN), Ord::max)),
            false => (since, after.into_iter().fold((until, i64::MIN), Ord::min)),
        };
        // One more than is wanted tells whether there is another page.
        let mut select = Statement::new(query.statement())
            .integer(far)
            .integer(near)
            .integer(near_id)
            .integer(i64::from(query.limit) + 1);
        for value in query.lists().into_iter().flat_map(|(_, values)| values) {
            select = select.text(value);
        }
        let mut rows = self.fetch(select).await?.into_iter();
        let page = Vec::from_iter(rows.by_ref().take(query.limit.into()).map(Record::read));
        let last = page.last().filter(|_| rows.next().is_some());
        let next = last.map(|last| Cursor {
            micros: last.time.as_microsecond(),
            id: last.id,
        });
        Ok((page, next))
    }
}
