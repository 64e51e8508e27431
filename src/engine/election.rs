//! Chooses the one replica that writes.
//!
//! No replica reads another's clock. A candidate waits until the Lease has stood unchanged for its
//! whole length, and the holder gives up after two thirds of that.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::io::fence::{self, Fence};
use crate::io::kube::{Connection, LeaseName, LeaseRecord};
use crate::model::cluster::ClusterError;

pub struct Election {
    pub management: Connection,
    pub lease: LeaseName,
    /// In whole seconds.
    pub length: Duration,
    /// No other process, earlier or later, has the same.
    pub identity: String,
    /// Where the other replicas can reach this one.
    pub address: Option<SocketAddr>,
    pub fence: Fence,
}

/// What a candidate has seen of the Lease.
#[derive(Default)]
struct LeaseObservation {
    seen: Option<(LeaseRecord, Instant)>,
    /// Of its last holder. One whose Lease was deleted may still be writing.
    length: Duration,
}

impl LeaseObservation {
    fn is_free(&mut self, record: &LeaseRecord, now: Instant) -> bool {
        let is_absent = *record == LeaseRecord::default();
        self.seen.take_if(|(seen, _)| seen != record);
        let (_, since) = self.seen.get_or_insert_with(|| (record.clone(), now));
        if !is_absent {
            self.length = Duration::from_secs(record.seconds());
        }
        (record.holder().is_empty() && !is_absent) || now.duration_since(*since) >= self.length
    }
}

enum Attempt {
    Won,
    LostTo(String),
}

impl Election {
    /// Returns once this replica leads. Until then it tells where the leader is.
    pub async fn win(&self, leader: &watch::Sender<Option<SocketAddr>>) {
        let (mut vigil, mut said) = (LeaseObservation::default(), None);
        loop {
            match self.try_to_win(&mut vigil, leader).await {
                Ok(Attempt::Won) => return tracing::info!("leading, as `{}`", self.identity),
                Ok(Attempt::LostTo(holder)) if said.as_ref() != Some(&holder) => {
                    tracing::info!("standing by, while `{holder}` holds the Lease");
                    said = Some(holder);
                }
                Err(error) if said != Some(error.to_string()) => {
                    tracing::error!("cannot take part in the election: {error}");
                    said = Some(error.to_string());
                }
                _ => {}
            }
            sleep(self.length / 8).await;
        }
    }

    async fn try_to_win(
        &self,
        vigil: &mut LeaseObservation,
        leader: &watch::Sender<Option<SocketAddr>>,
    ) -> Result<Attempt, ClusterError> {
        let record = self.management.lease(&self.lease).await?;
        let (holder, is_free) = (
            record.holder().to_owned(),
            vigil.is_free(&record, Instant::now()),
        );
        let is_ours = holder == self.identity;
        let address = record.address().and_then(|address| address.parse().ok());
        leader.send_replace(address.filter(|_| !is_ours));
        Ok(match (is_ours || is_free) && self.hold(record).await? {
            true => Attempt::Won,
            false => Attempt::LostTo(holder),
        })
    }

    /// Renews the Lease until the fence closes.
    pub async fn keep(&self) {
        while self.fence.is_open() {
            sleep(self.length / 8).await;
            let renew = async {
                match self.management.lease(&self.lease).await? {
                    record if record.holder() == self.identity => drop(self.hold(record).await?),
                    _ => self.fence.close("its Lease was taken"),
                }
                Ok::<_, ClusterError>(())
            };
            if let Ok(Err(error)) = timeout(self.length / 3, renew).await {
                tracing::warn!("cannot renew the Lease: {error}");
            }
        }
    }

    /// Lets another replica take over at once. Call it only when all writing has ended.
    pub async fn resign(&self) {
        let resign = async {
            let record = self.management.lease(&self.lease).await.ok();
            let record = record.filter(|record| record.holder() == self.identity)?;
            self.management
                .put_lease(&self.lease, &record.held_by("", None, 1))
                .await
                .ok()
        };
        timeout(self.length / 3, resign).await.ok();
    }

    /// The time counts from before the request, so it ends before any candidate's does.
    async fn hold(&self, record: LeaseRecord) -> Result<bool, ClusterError> {
        let (since, address) = (fence::now(), self.address.map(|it| it.to_string()));
        let record = record.held_by(&self.identity, address.as_deref(), self.length.as_secs());
        let is_held = self.management.put_lease(&self.lease, &record).await?;
        if is_held {
            self.fence.extend(since, self.length * 2 / 3);
        }
        Ok(is_held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_free_once_it_is_given_up_or_has_stood_still_for_its_length() {
        let (mut vigil, start, none) = (
            LeaseObservation::default(),
            Instant::now(),
            LeaseRecord::default(),
        );
        let mut is_free = |record: &LeaseRecord, second| {
            vigil.is_free(record, start + Duration::from_secs(second))
        };
        let [first, second, nobody] =
            ["a", "b", ""].map(|holder| none.clone().held_by(holder, None, 15));
        assert!(is_free(&none, 0));
        assert!(!is_free(&first, 0) && !is_free(&first, 14));
        assert!(!is_free(&second, 15) && !is_free(&second, 29) && is_free(&second, 30));
        assert!(
            !is_free(&none, 31) && is_free(&none, 46),
            "deleted under its holder"
        );
        assert!(is_free(&nobody, 47));
    }
}
