//! Decides what one receiver is told: a function of the state, the reports and the time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::message::{Instance, Message, Status};
use super::{Problem, Reports, Source, Timing};
use crate::decide::health::Coverage;
use crate::model::code::Severity;
use crate::model::humanize::name_of;

pub const MAX_UNSENT: usize = 500;
const MAX_INSTANCES: usize = 10;

/// What a receiver has been told, and what it is still owed. It is stored before anything is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertState {
    /// By cause.
    alerts: BTreeMap<String, Alert>,
    /// Oldest first.
    unsent: VecDeque<Message>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Alert {
    started: Timestamp,
    /// The worst that it has been told with. `None` during the group wait.
    told: Option<Severity>,
    /// By source. A place that has cleared stays, so that the last message can name it.
    places: Vec<Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    source: Source,
    /// The first of its worst, when it last showed.
    problem: Problem,
    sight: Coverage,
    /// Not stored: a hub that has just started must itself see the problem stay away.
    #[serde(skip)]
    clear_since: Option<Timestamp>,
    /// It has stayed away for long enough. This is stored, so that the alert does not come to wait
    /// for a cluster that was fixed long ago.
    is_over: bool,
}

/// What a step did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// Whether a restart from the state as it was would decide otherwise.
    pub must_save: bool,
    /// The oldest unsent messages that had to make room.
    pub dropped: usize,
}

impl AlertState {
    pub fn advance(
        &mut self,
        reports: &Reports,
        least: Severity,
        timing: Timing,
        now: Timestamp,
    ) -> Step {
        let mut must_save = false;
        let mut present = by_cause(reports, least);
        for cause in present.keys() {
            self.alerts.entry((*cause).into()).or_insert(Alert {
                started: now,
                told: None,
                places: Vec::new(),
            });
        }
        let mut messages = Vec::new();
        self.alerts.retain(|cause, alert| {
            let places = present.remove(cause.as_str()).unwrap_or_default();
            must_save |= alert.update(places, reports, timing, now);
            match (alert.told, alert.clear_since()) {
                (None, Some(_)) => return false,
                (Some(_), Some(since)) if alert.places.iter().all(|place| place.is_over) => {
                    messages.extend(alert.message(&reports.fleet, Some(since)));
                    return false;
                }
                (Some(_), Some(_)) => {}
                (None, None) if !has_passed(timing.group_wait, alert.started, now) => {}
                (_, None) => messages.extend(alert.announce(&reports.fleet)),
            }
            true
        });
        must_save |= !messages.is_empty();
        self.unsent.extend(messages);
        let dropped = self.unsent.len().saturating_sub(MAX_UNSENT);
        self.unsent.drain(..dropped);
        Step { must_save, dropped }
    }

    pub fn next_unsent(&self) -> Option<&Message> {
        self.unsent.front()
    }

    /// The message needs no further attempt.
    pub fn settle(&mut self, id: &str) {
        self.unsent.retain(|message| message.id != id);
    }

    /// Every alert that has been told and is not over, as it now stands.
    pub fn firing(&self, fleet: &str) -> Vec<Message> {
        let alerts = self.alerts.values();
        alerts
            .filter_map(|alert| alert.message(fleet, None))
            .collect()
    }

    /// Takes in an earlier run's state, which a store that was not working may give up late.
    pub fn inherit(&mut self, mut earlier: Self) {
        for (cause, alert) in earlier.alerts {
            if self
                .alerts
                .get(&cause)
                .is_none_or(|ours| ours.told.is_none())
            {
                self.alerts.insert(cause, alert);
            }
        }
        earlier.unsent.append(&mut self.unsent);
        self.unsent = earlier.unsent;
    }
}

fn has_passed(wait: Duration, since: Timestamp, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(since)).is_ok_and(|age| age >= wait)
}

/// Each cause's places.
fn by_cause(reports: &Reports, least: Severity) -> BTreeMap<&str, BTreeMap<&Source, Place>> {
    let mut causes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (source, report) in &reports.sources {
        let Some(report) = report else { continue };
        let mut problems: Vec<_> = report.problems.iter().collect();
        problems.retain(|problem| problem.severity <= least);
        problems.sort_by_key(|problem| problem.severity);
        for problem in problems {
            let places = causes.entry(problem.cause.as_str()).or_default();
            places.entry(source).or_insert_with(|| Place {
                source: source.clone(),
                problem: problem.clone(),
                sight: report.sight.clone(),
                clear_since: None,
                is_over: false,
            });
        }
    }
    causes
}

impl Alert {
    /// Says whether what it waits for has changed.
    fn update(
        &mut self,
        mut present: BTreeMap<&Source, Place>,
        reports: &Reports,
        timing: Timing,
        now: Timestamp,
    ) -> bool {
        let mut changed = false;
        for place in &mut self.places {
            if let Some(again) = present.remove(&place.source) {
                changed |= again.sight != place.sight || place.is_over;
                *place = again;
                continue;
            }
            let is_clear = match reports.sources.get(&place.source) {
                Some(Some(report)) => {
                    report.sight.covers(&place.sight)
                        && !report.explained.contains(&place.problem.cause)
                }
                Some(None) => false,
                None => true,
            };
            // A place that has been seen clear is not in doubt again when its cluster goes dark.
            if is_clear || place.is_over || place.clear_since.is_some() {
                let since = *place.clear_since.get_or_insert(now);
                if !place.is_over && has_passed(timing.clear_after, since, now) {
                    (place.is_over, changed) = (true, true);
                }
            }
        }
        changed |= !present.is_empty();
        self.places.extend(present.into_values());
        self.places.sort_by(|a, b| a.source.cmp(&b.source));
        changed && self.told.is_some()
    }

    /// Since when it has been nowhere.
    fn clear_since(&self) -> Option<Timestamp> {
        let times: Option<Vec<_>> = self.places.iter().map(|place| place.clear_since).collect();
        times?.into_iter().max()
    }

    /// The first message, or one more if it has got worse.
    fn announce(&mut self, fleet: &str) -> Option<Message> {
        let standing = self
            .places
            .iter()
            .filter(|place| place.clear_since.is_none());
        let worst = standing.map(|place| place.problem.severity).min()?;
        if self.told.is_some_and(|told| told <= worst) {
            return None;
        }
        let escalated_from = self.told.replace(worst);
        Some(Message {
            escalated_from,
            ..self.message(fleet, None)?
        })
    }

    fn message(&self, fleet: &str, ends_at: Option<Timestamp>) -> Option<Message> {
        let severity = self.told?;
        let mut places: Vec<_> = self.places.iter().collect();
        if self.clear_since().is_none() {
            places.retain(|place| place.clear_since.is_none());
        }
        let clusters = places.iter().filter_map(|place| place.source.cluster());
        let clusters = clusters.map(Into::into).collect();
        places.sort_by_key(|place| place.problem.severity);
        let lead = &places.first()?.problem;
        let status = ends_at.map_or(Status::Firing, |_| Status::Resolved);
        let key = hex::encode(&Sha256::digest(format!("{fleet}\n{}", lead.cause))[..8]);
        let started = self.started.as_millisecond();
        Some(Message {
            id: format!("{key}-{started}-{}-{}", name_of(severity), name_of(status)),
            key,
            status,
            fleet: fleet.into(),
            cause: lead.cause.clone(),
            code: lead.code.clone(),
            headline: lead.headline.clone(),
            severity,
            escalated_from: None,
            starts_at: self.started,
            ends_at,
            clusters,
            findings: places
                .iter()
                .take(MAX_INSTANCES)
                .map(|place| place.instance())
                .collect(),
            advice: lead.advice.clone(),
        })
    }
}

impl Place {
    fn instance(&self) -> Instance {
        Instance {
            cluster: self.source.cluster().map(Into::into),
            object: self.problem.object.clone(),
            message: self.problem.message.clone(),
            evidence: self.problem.evidence.clone(),
        }
    }
}
