//! Remembers the writes that failed, so that none is sent again and again.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::delivery::{Failure, Outcome};
use crate::model::backoff::Backoff;
use crate::model::cluster::Observed;
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::repo::render::Desired;

const MAX_WAIT: Duration = Duration::from_mins(5);

/// One cluster's failed writes.
#[derive(Debug, Default)]
pub struct WriteBackoff(BTreeMap<ObjectId, FailedWrite>);

#[derive(Debug)]
struct FailedWrite {
    failure: Failure,
    basis: Basis,
    attempts: u32,
    retry: Option<Timestamp>,
}

/// What a write was made from. If that changes, so may the answer.
#[derive(Debug, PartialEq)]
struct Basis {
    manifest: Option<Value>,
    generation: Option<i64>,
}

impl Basis {
    fn of(id: &ObjectId, desired: &Desired, live: Option<&LiveObject>) -> Self {
        Self {
            manifest: desired
                .rendered
                .objects
                .get(id)
                .map(|manifest| manifest.to_json()),
            generation: live.map(|live| live.metadata.generation),
        }
    }
}

impl WriteBackoff {
    /// The objects that are not to be tried now.
    pub fn standing(
        &mut self,
        desired: &Desired,
        observed: &Observed,
        now: Timestamp,
    ) -> BTreeMap<ObjectId, Failure> {
        (self.0).retain(|id, failed_write| {
            failed_write.basis == Basis::of(id, desired, observed.get(id))
        });
        let standing = self
            .0
            .iter()
            .filter(|(_, failed_write)| failed_write.stands(now));
        standing
            .map(|(id, failed_write)| (id.clone(), failed_write.failure.clone()))
            .collect()
    }

    /// Says whether the run added any.
    pub fn record(&mut self, desired: &Desired, outcome: &Outcome, now: Timestamp) -> bool {
        for (id, failure) in &outcome.failures {
            let standing = outcome.plan.survey.objects.get(id);
            let live = standing.and_then(|standing| standing.live.as_deref());
            let attempts = self.0.get(id).map_or(0, |earlier| earlier.attempts) + 1;
            let failed_write = FailedWrite {
                failure: failure.clone(),
                basis: Basis::of(id, desired, live),
                attempts,
                retry: wait(failure, attempts).and_then(|wait| now.checked_add(wait).ok()),
            };
            self.0.insert(id.clone(), failed_write);
        }
        !outcome.failures.is_empty()
    }

    pub fn next_retry(&self, now: Timestamp) -> Option<Timestamp> {
        let retries = self
            .0
            .values()
            .filter_map(|failed_write| failed_write.retry);
        retries.filter(|retry| *retry > now).min()
    }
}

impl FailedWrite {
    fn stands(&self, now: Timestamp) -> bool {
        self.retry.is_none_or(|retry| now < retry)
    }
}

/// A refusal can end when someone grants a permission or upgrades a CRD. A write that was accepted
/// and did not stick would be accepted, to no effect, for ever.
fn wait(failure: &Failure, attempts: u32) -> Option<Duration> {
    let first = match failure {
        Failure::NoAnswer(_) | Failure::Contended => 1,
        Failure::Refused(_) => 10,
        Failure::DidNotStick(_) | Failure::Undone(_) => return None,
    };
    Some(Backoff::new(Duration::from_secs(first), MAX_WAIT).delay(attempts))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::plan::fixtures::{NOW, Server, desired, pool, with};
    use crate::model::karpenter::GroupKind;

    fn after(seconds: u64) -> Timestamp {
        NOW.checked_add(Duration::from_secs(seconds)).unwrap()
    }

    fn failed(failure: Failure) -> Outcome {
        Outcome {
            failures: [(GroupKind::pool().named("web"), failure)].into(),
            ..Outcome::default()
        }
    }

    #[test]
    fn a_refused_write_is_tried_again_ever_more_slowly() {
        let (git, observed) = (desired("", &[pool("web")]), Server::default().observed());
        let mut write_backoff = WriteBackoff::default();
        write_backoff.record(&git, &failed(Failure::Refused("no".into())), NOW);
        assert_eq!(write_backoff.standing(&git, &observed, after(9)).len(), 1);
        assert_eq!(write_backoff.standing(&git, &observed, after(10)).len(), 0);
        write_backoff.record(&git, &failed(Failure::Refused("no".into())), after(10));
        assert_eq!(write_backoff.next_retry(after(10)), Some(after(30)));
    }

    #[test]
    fn a_write_that_did_not_stick_waits_for_git_to_change() {
        let (git, observed) = (desired("", &[pool("web")]), Server::default().observed());
        let mut write_backoff = WriteBackoff::default();
        write_backoff.record(
            &git,
            &failed(Failure::DidNotStick("spec.weight".into())),
            NOW,
        );
        assert_eq!(
            write_backoff
                .standing(&git, &observed, after(1_000_000))
                .len(),
            1
        );
        let fixed = desired("", &[with(pool("web"), "/spec/weight", 5)]);
        assert_eq!(write_backoff.standing(&fixed, &observed, after(1)).len(), 0);
    }
}
