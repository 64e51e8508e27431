//! Keeps a hub that has been replaced from writing to a database that hubs share.
//!
//! Each hub that opens the database takes the next term, and each of its transactions first checks
//! that the term is still its own. So one that was frozen at any point cannot write over its successor.

use std::sync::{Arc, OnceLock};

use sqlx::{AnyConnection, AnyPool};

use super::StoreError;
use crate::fence::Fence;

#[derive(Clone, Debug)]
pub struct Term {
    number: Arc<OnceLock<i64>>,
    fence: Fence,
}

impl Term {
    pub fn new(fence: Fence) -> Self {
        Self {
            number: Arc::default(),
            fence,
        }
    }

    /// Only the first call takes a term.
    pub async fn begin(&self, pool: &AnyPool, lease: &str) -> Result<(), StoreError> {
        while self.number.get().is_none() {
            let last: i64 = sqlx::query_scalar("SELECT term FROM writer")
                .fetch_one(pool)
                .await?;
            // Between the read and the write: if we freeze after this, a successor's term fails ours.
            if !self.fence.is_open() {
                return Err(StoreError::Superseded);
            }
            let take = sqlx::query("UPDATE writer SET term = term + 1, lease = $1 WHERE term = $2")
                .bind(lease)
                .bind(last);
            if take.execute(pool).await?.rows_affected() == 1 {
                self.number.get_or_init(|| last + 1);
            }
        }
        Ok(())
    }

    /// The row stays locked until the transaction ends, so no new term begins meanwhile.
    pub async fn check(&self, transaction: &mut AnyConnection) -> Result<(), StoreError> {
        let own = sqlx::query("SELECT term FROM writer WHERE term = $1 FOR SHARE")
            .bind(self.number.get().copied());
        if own.fetch_optional(transaction).await?.is_none() {
            self.fence.close(&StoreError::Superseded.to_string());
            return Err(StoreError::Superseded);
        }
        Ok(())
    }
}
