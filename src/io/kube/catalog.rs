//! Reads the instance types and prices that Karpenter publishes, through the API server's proxy.

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use http::StatusCode;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::collection::{Collection, escape};
use super::{Connection, lock};
use crate::io::limiter::ConcurrencyLimiter;
use crate::model::backoff::Backoff;
use crate::model::cluster::{Knowledge, Unknown, UnknownKind};
use crate::model::karpenter::{Catalog, CatalogError, Controller, Lease};
use crate::model::memo::Memo;

const REFRESH_AFTER: Duration = Duration::from_hours(1);
const RETRY: Backoff = Backoff::new(Duration::from_secs(15), REFRESH_AFTER);
/// Spot prices move, so older ones are no longer believed.
const MAX_AGE: Duration = Duration::from_hours(24);
/// The proxy picks a replica at random, and only the leader has offerings.
const TRIES: usize = 10;

/// What was last read over one connection.
#[derive(Default)]
pub struct CatalogCache {
    last: Mutex<Option<(Instant, Knowledge<Catalog>)>>,
    /// Held through the first read, so that callers share it.
    first_read: tokio::sync::Mutex<()>,
}

impl CatalogCache {
    pub fn known(&self) -> Option<Catalog> {
        self.last()?.ok()
    }

    fn last(&self) -> Option<Knowledge<Catalog>> {
        Some(lock(&self.last).as_ref()?.1.clone())
    }

    /// A failure keeps the last good answer for a while.
    fn put(&self, read: Knowledge<Catalog>) {
        let mut last = lock(&self.last);
        let is_good =
            |(time, kept): &(Instant, Knowledge<_>)| kept.is_ok() && time.elapsed() < MAX_AGE;
        if read.is_ok() || !last.as_ref().is_some_and(is_good) {
            *last = Some((Instant::now(), read));
        }
    }
}

impl Connection {
    /// Waits only if it has never been read. Each [`Observed`](crate::model::cluster::Observed) then has it too.
    pub async fn catalog(&self) -> Knowledge<Catalog> {
        let _turn = self.catalog.first_read.lock().await;
        if let Some(last) = self.catalog.last() {
            return last;
        }
        let read = self.read_catalog().await;
        self.catalog.put(read.clone());
        read
    }

    /// Never returns. It calls `changed` when the known prices change.
    pub(super) async fn follow_catalog(&self, changed: impl Fn()) {
        // Each answer is megabytes, and a fleet starts together.
        static READS: ConcurrencyLimiter = ConcurrencyLimiter::new(4, Duration::from_secs(1));
        let (mut failures, mut known) = (0_u32, None);
        // Boxed once it has a place, so that the clusters that wait allocate no request.
        let mut read = Box::pin(READS.place().await.run(self.catalog())).await;
        loop {
            if std::mem::replace(&mut known, self.catalog.known()) != known {
                changed();
            }
            failures = match read.map_err(|unknown| unknown.kind) {
                Ok(_) | Err(UnknownKind::Forbidden | UnknownKind::OutOfScope) => 0,
                Err(_) => failures.saturating_add(1),
            };
            tokio::time::sleep(if failures == 0 {
                REFRESH_AFTER
            } else {
                RETRY.delay(failures)
            })
            .await;
            read = Box::pin(READS.place().await.run(self.read_catalog())).await;
            self.catalog.put(read.clone());
        }
    }

    async fn read_catalog(&self) -> Knowledge<Catalog> {
        let unknown = |cause: String| Unknown::new(UnknownKind::Other, cause);
        // With leader election off there is no Lease, and the chart's usual namespace is the best guess.
        let leases = self
            .read_all::<Lease>(Collection::leases())
            .await
            .unwrap_or_default();
        let leader = leases.iter().max_by_key(|(_, lease)| lease.spec.renew_time);
        let namespace = leader
            .and_then(|(key, _)| key.split_once('/'))
            .map_or("kube-system", |it| it.0);
        let service = Controller::METRICS_SERVICE;
        let action = format!("get services/proxy {service} in {namespace}");
        let path = format!(
            "/api/v1/namespaces/{}/services/{service}/proxy/metrics",
            escape(namespace)
        );
        for _ in 0..TRIES {
            let page = self
                .get(&action, &path)
                .await
                .map_err(|error| match error.code() {
                    Some(StatusCode::NOT_FOUND) => Unknown::new(
                        UnknownKind::OutOfScope,
                        format!("there is no Service {service} in {namespace}"),
                    ),
                    _ => error.into(),
                })?;
            let catalog = parse(&encoding_rs::UTF_8.decode(&page).0);
            if let Some(catalog) = catalog
                .map_err(|it| unknown(format!("cannot read Karpenter's metrics: {}", it.message)))?
            {
                return Ok(catalog);
            }
        }
        Err(unknown("Karpenter's metrics have no offerings: only its leader publishes them, once it has a NodePool".into()))
    }
}

/// The clusters of a region mostly publish the same series, which are then parsed once.
fn parse(page: &str) -> Result<Option<Catalog>, CatalogError> {
    static PARSED: LazyLock<Memo<Result<Option<Catalog>, CatalogError>, 32>> =
        LazyLock::new(Memo::default);
    let series = Catalog::series_in(page).fold(Sha256::new(), Sha256::chain_update);
    PARSED.get(&series.finalize(), || Catalog::of_metrics(page))
}
