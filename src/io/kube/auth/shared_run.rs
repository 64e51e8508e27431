//! Lets clusters share one run of a plugin, as client-go does, or one look-up of AWS credentials.
//!
//! Each cluster still keeps its own credential, so one that refuses it takes it from no other.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

use crate::io::kube::lock;

/// Even a failure is reused this long, so that the clusters that waited for it do not each try.
const MIN_REUSE: Duration = Duration::from_secs(2);

pub type Runs<K, T> = Mutex<BTreeMap<K, Latest<T>>>;
type Latest<T> = Arc<tokio::sync::Mutex<Option<Run<T>>>>;

pub struct Run<T> {
    number: u64,
    result: T,
    reusable_until: Timestamp,
}

/// One user's handle on the runs for a key.
pub struct SharedRun<T> {
    latest: Latest<T>,
    /// The last run that this user took. It asks again only when that one no longer serves.
    taken: AtomicU64,
}

impl<T: Clone> SharedRun<T> {
    pub fn of<K: Ord>(all: &Runs<K, T>, key: K) -> Self {
        Self {
            latest: Arc::clone(lock(all).entry(key).or_default()),
            taken: AtomicU64::new(0),
        }
    }

    pub async fn reuse_or(
        &self,
        run: impl Future<Output = T>,
        good_until: fn(&T) -> Option<Timestamp>,
    ) -> T {
        let mut latest = self.latest.lock().await;
        let taken = self.taken.load(Ordering::Relaxed);
        let latest = match &*latest {
            Some(it) if it.number > taken && Timestamp::now() < it.reusable_until => it,
            earlier => {
                let number = earlier.as_ref().map_or(1, |it| it.number + 1);
                let result = run.await;
                let least = Timestamp::now() + MIN_REUSE;
                let reusable_until = good_until(&result).map_or(least, |it| it.max(least));
                &*latest.insert(Run {
                    number,
                    result,
                    reusable_until,
                })
            }
        };
        self.taken.store(latest.number, Ordering::Relaxed);
        latest.result.clone()
    }
}
