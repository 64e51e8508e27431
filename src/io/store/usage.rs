//! Each cluster's usage, as one document for each day.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::database::{ROWS_PER_INSERT, insert};
use super::sql::Statement;
use super::{Store, StoreError};
use crate::decide::capacity::DailyUsage;

impl Store {
    /// By cluster.
    pub async fn usage(&self, day: Date) -> Result<BTreeMap<String, DailyUsage>, StoreError> {
        let select = Statement::new("SELECT cluster, body FROM daily_usage WHERE day = $1");
        let rows: Vec<(String, String)> =
            self.database()?.fetch(select.text(day.to_string())).await?;
        let parse = |(cluster, body): (String, String)| {
            Ok((
                cluster,
                serde_json::from_str(&body).map_err(StoreError::document("usage"))?,
            ))
        };
        rows.into_iter().map(parse).collect()
    }

    pub async fn save_usage(
        &self,
        day: Date,
        clusters: &BTreeMap<String, DailyUsage>,
    ) -> Result<(), StoreError> {
        let (database, day) = (self.database()?, day.to_string());
        for rows in Vec::from_iter(clusters).chunks(ROWS_PER_INSERT) {
            let replace = "(day, cluster) DO UPDATE SET body = excluded.body";
            let mut insert = insert("daily_usage", "day, cluster, body", rows.len(), replace);
            for (cluster, usage) in rows {
                let body = serde_json::to_string(usage).map_err(StoreError::document("usage"))?;
                insert = insert.text(&day).text(*cluster).text(body);
            }
            database
                .execute(insert)
                .await
                .inspect_err(|error| self.fail(error.clone()))?;
        }
        Ok(())
    }

    pub async fn prune_usage(&self, first_kept: Date) -> Result<(), StoreError> {
        let delete = Statement::new("DELETE FROM daily_usage WHERE day < $1");
        self.database()?
            .execute(delete.text(first_kept.to_string()))
            .await
            .map(drop)
    }
}
