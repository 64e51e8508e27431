//! Keeps a copy of the rollout in the store. The clusters' records overrule it, so it serves for
//! those that cannot be reached, and for the orders that have yet to get to one.

mod format1;

use serde::{Deserialize, Serialize};

use crate::decide::rollout::Rollout;
use crate::io::store::{Store, StoreError};

const KEY: &str = "rollout-cache";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub rollout: Rollout,
    /// The newest commit that any replica has acted on.
    pub newest: Option<String>,
}

pub async fn load(store: &Store) -> Result<Saved, StoreError> {
    match store.load(KEY).await? {
        Some(saved) => Ok(saved),
        None => format1::load(store).await,
    }
}

/// Writes a [`Saved`] from borrowed parts, since copying a large fleet's rollout takes megabytes.
pub async fn save(
    store: &Store,
    rollout: &Rollout,
    newest: Option<&str>,
) -> Result<(), StoreError> {
    #[derive(Serialize)]
    struct Borrowed<'a> {
        rollout: &'a Rollout,
        newest: Option<&'a str>,
    }
    store.save(KEY, &Borrowed { rollout, newest }).await
}
