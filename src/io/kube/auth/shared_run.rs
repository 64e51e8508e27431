//! Lets clusters with equal plugin entries share one run, as client-go does.
//!
//! Each cluster still keeps its own credential, so one that refuses it takes it from no other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};

use super::cache::EXPIRY_MARGIN;
use super::{Issued, Renewal};
use crate::io::kube::access::{Exec, Variable};
use crate::io::kube::lock;
use crate::model::cluster::ClusterError;

/// Even a failure is reused this long, so that the clusters that waited for it do not each try.
const MIN_REUSE: SignedDuration = SignedDuration::from_secs(2);

/// The command, its arguments, its variables, and `KUBERNETES_EXEC_INFO`.
type Key = (PathBuf, Vec<String>, Vec<Variable>, String);
type Latest = Arc<tokio::sync::Mutex<Option<Run>>>;

struct Run {
    number: u64,
    result: Result<Issued, ClusterError>,
    reusable_until: Timestamp,
}

/// One cluster's handle on the runs of a plugin.
pub struct SharedRun {
    latest: Latest,
    /// The last run that this cluster took. It asks again only when that one no longer serves.
    taken: AtomicU64,
}

impl SharedRun {
    pub fn of(exec: &Exec, info: &str) -> Self {
        static ALL: Mutex<BTreeMap<Key, Latest>> = Mutex::new(BTreeMap::new());
        let key = (
            exec.command.clone(),
            exec.args.clone(),
            exec.env.clone(),
            info.into(),
        );
        Self {
            latest: Arc::clone(lock(&ALL).entry(key).or_default()),
            taken: AtomicU64::new(0),
        }
    }

    pub(super) async fn reuse_or(
        &self,
        run: impl Future<Output = Result<Issued, ClusterError>>,
    ) -> Result<Issued, ClusterError> {
        let mut latest = self.latest.lock().await;
        let taken = self.taken.load(Ordering::Relaxed);
        let latest = match &*latest {
            Some(it) if it.number > taken && Timestamp::now() < it.reusable_until => it,
            earlier => {
                let number = earlier.as_ref().map_or(1, |it| it.number + 1);
                let result = run.await;
                let expiry = match result.as_ref().map(|issued| issued.renewal) {
                    Ok(Renewal::Before(expiry)) => expiry.checked_sub(EXPIRY_MARGIN).ok(),
                    Ok(_) => Some(Timestamp::MAX),
                    Err(_) => None,
                };
                let reusable_until = expiry.unwrap_or_default().max(Timestamp::now() + MIN_REUSE);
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
