//! The documents that shards leave for each other. All else of a shard is in a schema of its own.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::in_time;
use super::sql::{Statement, Transaction};
use super::{Store, StoreError};

/// Held until the transaction ends. Any number would do.
pub(super) const LOCK: &str = "SELECT pg_advisory_xact_lock(7051978)";
pub(super) const TABLE: &str = "CREATE SCHEMA IF NOT EXISTS shards;
    CREATE TABLE IF NOT EXISTS shards.documents (shard TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (name, shard))";

impl Store {
    pub async fn share(&self, name: &str, document: &impl Serialize) -> Result<(), StoreError> {
        self.database()?
            .execute(self.upsert(name, document)?)
            .await
            .map(drop)
    }

    pub async fn shared<T: DeserializeOwned>(
        &self,
        shard: &str,
        name: &str,
    ) -> Result<Option<T>, StoreError> {
        let one =
            Statement::new("SELECT body FROM shards.documents WHERE shard = $1 AND name = $2");
        let body: Option<(String,)> = self
            .database()?
            .fetch(one.text(shard).text(name))
            .await?
            .pop();
        body.map(|(it,)| serde_json::from_str(&it).map_err(StoreError::document(name)))
            .transpose()
    }

    /// Gives `decide` every shard's document of this name, and stores the new one that it makes for
    /// this shard. No other shard does so meanwhile, so what it decides on is still true.
    pub async fn exchange<T: Serialize + DeserializeOwned + PartialEq, R>(
        &self,
        name: &str,
        decide: impl FnOnce(&BTreeMap<String, T>) -> (T, R),
    ) -> Result<R, StoreError> {
        in_time(async {
            let mut transaction: Transaction = self.database()?.begin_write().await?;
            transaction.run_script(LOCK).await?;
            let all = Statement::new("SELECT shard, body FROM shards.documents WHERE name = $1")
                .text(name);
            let parse =
                |(shard, body): (String, String)| serde_json::from_str(&body).map(|it| (shard, it));
            let all = transaction
                .fetch(all)
                .await?
                .into_iter()
                .map(parse)
                .collect::<Result<_, _>>();
            let all = all.map_err(StoreError::document(name))?;
            let (own, result) = decide(&all);
            if all.get(self.shard()) != Some(&own) {
                transaction.execute(self.upsert(name, &own)?).await?;
            }
            transaction.commit().await?;
            Ok::<_, StoreError>(result)
        })
        .await
    }

    fn shard(&self) -> &str {
        self.0.location.shard.as_deref().unwrap_or_default()
    }

    fn upsert(&self, name: &str, document: &impl Serialize) -> Result<Statement, StoreError> {
        let body = serde_json::to_string(document).map_err(StoreError::document(name))?;
        let upsert = "INSERT INTO shards.documents VALUES ($1, $2, $3) ON CONFLICT (name, shard) DO UPDATE SET body = excluded.body";
        Ok(Statement::new(upsert)
            .text(self.shard())
            .text(name)
            .text(&body))
    }
}
