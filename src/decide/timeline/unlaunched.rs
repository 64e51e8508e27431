//! Claims that die without a machine. A pool can lose several a second, so they are counted.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Entry, Event, Look};
use crate::model::karpenter::Claim;

const BETWEEN_ENTRIES: SignedDuration = SignedDuration::from_mins(5);

/// By pool.
#[derive(Clone, Debug, Default)]
pub struct Tally(BTreeMap<Option<String>, Deaths>);

/// Those since the pool's last entry.
#[derive(Clone, Debug, Default)]
struct Deaths {
    claims: usize,
    first: Option<Timestamp>,
    reason: Option<String>,
    last_entry: Option<Timestamp>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first death is told at once, and later ones together.
    pub fn look(&mut self, look: Look<'_>) -> Vec<Entry> {
        for claim in look.deleted.iter().filter(|claim| !claim.is_launched()) {
            let deaths = self.0.entry(claim.pool().map(Into::into)).or_default();
            deaths.claims += 1;
            deaths.first.get_or_insert(look.now);
            deaths.reason = reason(claim, look).or(deaths.reason.take());
        }
        let mut entries = Vec::new();
        self.0.retain(|pool, deaths| {
            let is_recent = |last| look.now.duration_since(last) < BETWEEN_ENTRIES;
            if deaths.last_entry.is_some_and(is_recent) {
                return true;
            }
            let Some(since) = deaths.first.take() else {
                return false;
            };
            let event = Event::LaunchesFailed {
                claims: std::mem::take(&mut deaths.claims),
                since,
                reason: deaths.reason.take(),
            };
            entries.push(event.at(look.now).in_pool(pool.as_deref()));
            deaths.last_entry = Some(look.now);
            true
        });
        entries
    }
}

/// A claim that dies for want of capacity says nothing: only an Event does.
fn reason(claim: &Claim, look: Look<'_>) -> Option<String> {
    let launched = claim.status.conditions.get("Launched");
    let events = look.events_on(claim).map(|event| event.reason.as_str());
    let mut reasons = launched
        .map(|it| it.reason.as_str())
        .into_iter()
        .chain(events);
    (reasons.find(|reason| !["", "AwaitingReconciliation"].contains(reason))).map(Into::into)
}
