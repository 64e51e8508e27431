//! Keeps a hub that has been replaced from writing to a database that hubs share.
//!
//! Each hub that opens the database takes the next term, and each of its transactions first checks
//! that the term is still its own. So one that was frozen at any point cannot write over its successor.

use std::sync::{Arc, OnceLock};

use super::StoreError;
use super::sql::{Pool, Statement, Transaction};
use crate::io::fence::Fence;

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
    pub async fn begin(&self, pool: &Pool, lease: &str) -> Result<(), StoreError> {
        while self.number.get().is_none() {
            let read = Statement::new("SELECT term FROM writer");
            let (last,): (i64,) =
                (pool.fetch(read).await?.pop()).ok_or(sqlx::Error::RowNotFound)?;
            // Between the read and the write: if we freeze after this, a successor's term fails ours.
            if !self.fence.is_open() {
                return Err(StoreError::Superseded);
            }
            let take =
                "UPDATE writer SET term = term + 1, lease = $1 WHERE term = $2 RETURNING term";
            let take = Statement::new(take).text(lease).integer(last);
            if let Some((taken,)) = pool.fetch::<(i64,)>(take).await?.pop() {
                self.number.get_or_init(|| taken);
            }
        }
        Ok(())
    }

    /// The row stays locked until the transaction ends, so no new term begins meanwhile.
    pub async fn check(&self, transaction: &mut Transaction) -> Result<(), StoreError> {
        let read = Statement::new("SELECT term FROM writer FOR SHARE");
        let current: Vec<(i64,)> = transaction.fetch(read).await?;
        if self.number.get().is_none_or(|&own| current != [(own,)]) {
            self.fence.close(&StoreError::Superseded.to_string());
            return Err(StoreError::Superseded);
        }
        Ok(())
    }
}
