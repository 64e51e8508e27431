//! Credentials: where they come from, and when they are renewed.

mod cache;
pub mod eks;
mod impersonation;
mod plugin;
mod shared_run;
mod source;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;
use tokio::sync::Mutex;

use self::cache::Cache;
pub use self::impersonation::impersonation_headers;
pub use self::source::Reread;
use self::source::Source;
use super::access::{Cluster, User};
use super::transport::Identity;
use crate::model::cluster::ClusterError;

/// What one request proves itself with.
#[derive(Clone, Default, PartialEq)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
}

/// A credential, and how long it can be used for.
#[derive(Clone)]
struct Issued {
    credential: Credential,
    renewal: Renewal,
}

#[derive(Clone, Copy)]
enum Renewal {
    /// It lasts until the server refuses it.
    OnRefusal,
    /// It expires.
    Before(Timestamp),
    /// Its source can change without notice.
    Every(Duration),
}

/// One user's credential for one cluster, kept fresh.
pub struct Credentials {
    source: Source,
    /// Held while the source is asked, so that concurrent requests share one answer.
    cache: Mutex<Cache>,
}

impl Credentials {
    pub fn new(
        cluster: &Cluster,
        user: User,
        reread: Option<Reread>,
        timeout: Duration,
    ) -> Result<Self, ClusterError> {
        Ok(Self {
            source: Source::new(cluster, user, reread, timeout)?,
            cache: Mutex::default(),
        })
    }

    pub async fn current(&self) -> Result<Arc<Credential>, ClusterError> {
        let mut cache = self.cache.lock().await;
        if let Some(answer) = cache.answer(Timestamp::now()) {
            return answer;
        }
        let issued = self.source.issue().await;
        cache.store(issued, Timestamp::now())
    }

    /// Takes up a discovered user's new credential, within a minute or at the next 401.
    pub fn rotate(&self, user: User) {
        self.source.rotate(user);
    }

    /// Another credential to try in place of one that the server refused, if there is one.
    pub async fn instead_of(
        &self,
        refused: &Credential,
    ) -> Result<Option<Arc<Credential>>, ClusterError> {
        let mut cache = self.cache.lock().await;
        if cache.refuse(refused, Timestamp::now()) {
            self.source.on_refusal().await;
        }
        drop(cache);
        let current = self.current().await?;
        Ok((*current != *refused).then_some(current))
    }
}
