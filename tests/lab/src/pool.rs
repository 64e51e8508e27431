//! The API servers that all tests of one process share.

use std::ops::Deref;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use anyhow::{Result, anyhow, ensure};

use crate::{Cluster, Lab, in_parallel, lock};

/// Each takes about 300 MB.
const MOST_SERVERS: usize = 6;

static LAB: LazyLock<Result<Arc<Lab>>> = LazyLock::new(Lab::start);
static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    holders: Vec::new(),
});
static RETURNED: Condvar = Condvar::new();

struct Pool {
    idle: Vec<Cluster>,
    /// One entry for each server that is leased, or being made ready for a lease.
    holders: Vec<ThreadId>,
}

/// Sole use of a clean cluster, until this is dropped.
pub struct Lease {
    cluster: Cluster,
    _slot: Slot,
}

impl Deref for Lease {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&POOL).idle.push(self.cluster.clone());
    }
}

/// The right to one server. It is given back even if the server fails to start.
struct Slot(ThreadId);

impl Drop for Slot {
    fn drop(&mut self) {
        let mut pool = lock(&POOL);
        if let Some(index) = pool.holders.iter().position(|&holder| holder == self.0) {
            pool.holders.swap_remove(index);
        }
        RETURNED.notify_all();
    }
}

/// Leases one cluster.
pub fn cluster() -> Result<Lease> {
    clusters().map(|[lease]| lease)
}

/// Leases `N` clusters, waiting until that many are free. A test takes all that it needs in one
/// call: tests that each held some and waited for more could wait for ever.
pub fn clusters<const N: usize>() -> Result<[Lease; N]> {
    let lab = LAB.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let leases = in_parallel(reserve(N)?, |(slot, used)| {
        // A server that a test broke is dropped, and so stopped.
        let cluster = match used.filter(|cluster| cluster.reset().is_ok()) {
            Some(cluster) => cluster,
            None => Cluster::start(lab)?,
        };
        Ok(Lease {
            cluster,
            _slot: slot,
        })
    })?;
    leases
        .try_into()
        .map_err(|_| anyhow!("the pool did not reserve {N} servers"))
}

fn reserve(count: usize) -> Result<Vec<(Slot, Option<Cluster>)>> {
    ensure!(
        count <= MOST_SERVERS,
        "a test can lease {MOST_SERVERS} clusters at most, not {count}"
    );
    let me = thread::current().id();
    let pool = lock(&POOL);
    ensure!(
        !pool.holders.contains(&me),
        "this thread already holds a lease: take all clusters in one call to `clusters`"
    );
    let mut pool = RETURNED
        .wait_while(pool, |pool| pool.holders.len() + count > MOST_SERVERS)
        .unwrap_or_else(PoisonError::into_inner);
    pool.holders.extend(std::iter::repeat_n(me, count));
    Ok((0..count).map(|_| (Slot(me), pool.idle.pop())).collect())
}
