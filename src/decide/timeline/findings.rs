//! Findings opening and closing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Entry, Event, Look, pool_of};
use crate::decide::health::{Coverage, Finding, Severity};
use crate::model::humanize::name_of;

/// Some findings rest on what the hub has watched happen, and take a while to show after a restart.
const TIME_TO_REAPPEAR: SignedDuration = SignedDuration::from_mins(2);

/// The findings that the timeline has as open, by object and cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Open(BTreeMap<String, OpenFinding>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OpenFinding {
    code: String,
    object: String,
    cause: String,
    pool: Option<String>,
    /// The worst so far.
    severity: Severity,
    opened: Timestamp,
    /// When it last showed.
    sight: Coverage,
}

/// The findings of an earlier run that this one has not seen, each with when it was first missed.
#[derive(Clone, Debug, Default)]
pub struct Inherited(BTreeMap<String, Option<Timestamp>>);

impl Inherited {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Open {
    pub fn inherit(&self) -> Inherited {
        Inherited(self.0.keys().map(|key| (key.clone(), None)).collect())
    }

    pub fn look(&mut self, look: Look<'_>, inherited: &mut Inherited) -> Vec<Entry> {
        let Some(sight) = look.sight else {
            return Vec::new();
        };
        let (mut entries, mut present) = (Vec::new(), BTreeSet::new());
        let findings = look.findings.iter();
        for finding in findings.filter(|it| it.severity < Severity::Info && !it.is_routine()) {
            let key = format!("{} {}", finding.object, finding.cause);
            inherited.0.remove(&key);
            entries.extend(self.note(key.clone(), finding, sight, look.now));
            present.insert(key);
        }
        self.0.retain(|key, open| {
            if present.contains(key) || !sight.covers(&open.sight) {
                return true;
            }
            let missed = inherited.0.get_mut(key);
            let missed = missed.map(|missed| *missed.get_or_insert(look.now));
            if missed.is_some_and(|missed| look.now.duration_since(missed) < TIME_TO_REAPPEAR) {
                return true;
            }
            inherited.0.remove(key);
            entries.push(open.closed(missed.unwrap_or(look.now)));
            false
        });
        entries
    }

    /// A finding is news when it is new, and when it is worse than it has been.
    fn note(
        &mut self,
        key: String,
        finding: &Finding,
        sight: &Coverage,
        now: Timestamp,
    ) -> Option<Entry> {
        let open = self.0.entry(key).or_insert_with(|| OpenFinding {
            code: name_of(finding.code),
            object: finding.object.to_string(),
            cause: finding.cause.clone(),
            pool: pool_of(&finding.object).map(Into::into),
            severity: Severity::Info,
            opened: now,
            sight: Coverage::Nothing,
        });
        open.sight.clone_from(sight);
        if finding.severity >= open.severity {
            return None;
        }
        open.severity = finding.severity;
        let event = Event::FindingOpened {
            code: finding.code,
            severity: finding.severity,
            object: open.object.clone(),
            cause: open.cause.clone(),
            message: finding.message.clone(),
            evidence: finding.evidence.clone(),
        };
        Some(event.at(now).in_pool(open.pool.as_deref()))
    }
}

impl OpenFinding {
    fn closed(&self, time: Timestamp) -> Entry {
        let event = Event::FindingClosed {
            code: self.code.clone(),
            object: self.object.clone(),
            cause: self.cause.clone(),
            opened: self.opened,
        };
        event.at(time).in_pool(self.pool.as_deref())
    }
}
