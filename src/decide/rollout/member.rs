//! One cluster as a driver knows it: its record, and the last that was seen of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::gate::GateProgress;
use super::observation::{Delivery, Detail, Preview};
use super::{Act, Halt, Inherited, Observation, Phase, Reachability, Record, ReleaseKey, Wait};
use crate::decide::plan::Consent;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    /// `None` until the cluster has been read. It may be ahead of what is saved there.
    pub record: Option<Arc<Record>>,
    /// The serial of the last record that was seen on the cluster.
    pub saved: u64,
    pub consents: Vec<Consent>,
    pub freeze: Option<Freeze>,
    pub inherited: Option<Inherited>,
    /// Counts its releases, so that an observation made under an earlier one is not judged.
    #[serde(skip)]
    pub epoch: u64,
    #[serde(skip)]
    pub reachability: Reachability,
    /// At a gate or in a rollback: how it last stood, and since when no node has gone.
    #[serde(skip)]
    pub progress: Option<(Wait, GateProgress, Timestamp)>,
}

/// An operator's order, which the cluster's pools show once it is carried out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Freeze {
    On(Act),
    Off,
}

impl Member {
    pub const UNKNOWN: Self = Self {
        record: None,
        saved: 0,
        consents: Vec::new(),
        freeze: None,
        inherited: None,
        epoch: 0,
        reachability: Reachability::Connecting,
        progress: None,
    };

    /// What another driver has saved wins over what this one has yet to.
    pub fn observe(&mut self, reachability: Reachability, writer: &str) {
        self.reachability = reachability;
        let Some(seen) = self.seen().ok().and_then(|it| it.record.clone()) else {
            return;
        };
        let is_news = self.record.as_ref().is_none_or(|own| {
            let is_foreign = seen.writer != writer && seen.serial > 0;
            let is_later = seen.serial > self.saved || (seen.serial == own.serial && seen != *own);
            seen.serial > own.serial || (is_foreign && is_later)
        });
        self.saved = if is_news {
            seen.serial
        } else {
            self.saved.max(seen.serial)
        };
        if is_news {
            self.replace(seen);
        }
    }

    pub fn edit(&mut self, writer: &str, change: impl FnOnce(&mut Record)) {
        let Some(before) = &self.record else { return };
        let mut record = Record::clone(before);
        change(&mut record);
        if record != **before {
            (record.serial, record.writer) = (record.serial.saturating_add(1), writer.into());
            self.replace(Arc::new(record));
        }
    }

    fn replace(&mut self, record: Arc<Record>) {
        let assignment = |it: &Record| it.release.as_ref().map(|it| (it.digest.clone(), it.since));
        if self.record.as_deref().map(assignment) != Some(assignment(&record)) {
            (self.epoch, self.progress) = (self.epoch + 1, None);
        }
        (self.record, self.inherited) = (Some(record), None);
    }

    pub fn drop_spent_orders(&mut self) {
        let Reachability::Seen(seen) = &self.reachability else {
            return;
        };
        if seen.epoch == self.epoch && seen.planned.is_some() {
            // One that is used up must not cover the same hand edit next week.
            (self.consents).retain(|consent| seen.held.iter().any(|held| held.is_met_by(consent)));
        }
        self.freeze = match (self.freeze.take(), &seen.frozen) {
            (Some(Freeze::Off), None) => None,
            (None, Some(act)) => Some(Freeze::On(act.clone())),
            (order, _) => order,
        };
    }

    pub fn seen(&self) -> Result<&Arc<Observation>, Wait> {
        match &self.reachability {
            Reachability::Seen(seen) => Ok(seen),
            Reachability::Lost(cause) => Err((Phase::Unreachable, cause.clone())),
            Reachability::Connecting => Err((Phase::Planning, "connecting".into())),
        }
    }

    /// The cluster as it is under its present release.
    pub fn current(&self) -> Result<&Observation, Wait> {
        let seen = self.seen()?;
        match seen.epoch == self.epoch {
            true => Ok(seen),
            false => Err((Phase::Delivering, "taking up its revision".into())),
        }
    }

    pub fn detail(&self) -> Result<&Detail, Wait> {
        match &self.seen()?.detail {
            Some(Ok(detail)) => Ok(detail),
            Some(Err(cause)) => Err((Phase::Unreachable, cause.clone())),
            None => Err((Phase::Planning, "reading its nodes".into())),
        }
    }

    pub fn preview(&self, key: &ReleaseKey) -> Result<Arc<Preview>, Wait> {
        self.detail()?;
        let current = self.current().ok();
        // A plan made in mid-write is against what the cluster is about to stop being.
        let settled = current.filter(|it| !matches!(it.delivery, Delivery::Writing(_)));
        let preview = settled.and_then(|it| it.previews.get(key)).cloned();
        preview.ok_or_else(|| (Phase::Planning, "making its plan".into()))
    }

    /// The pools of a halt that a fix or a rollback has yet to reach. `None` while that is unknown.
    pub fn still_frozen(&self, halt: &Halt) -> Option<BTreeSet<String>> {
        let seen = self
            .current()
            .ok()
            .filter(|it| it.planned.is_some() && !matches!(it.delivery, Delivery::Writing(_)))?;
        let detail = seen.detail.as_ref()?.as_ref().ok()?;
        let unwritten = detail
            .unwritten
            .iter()
            .filter_map(|id| detail.objects.get(id));
        Some(
            unwritten
                .flat_map(|object| &*object.pools & &halt.pools)
                .collect(),
        )
    }

    pub fn is_connecting(&self) -> bool {
        self.reachability == Reachability::Connecting
    }

    pub fn phase(&self) -> Option<Phase> {
        self.progress.as_ref().map(|((phase, _), ..)| *phase)
    }

    /// What it counts for against `maxNodesReplacing`.
    pub fn load(&self) -> usize {
        let forecast = || Some(self.record.as_ref()?.state.gate()?.at_risk);
        let counted = self.progress.as_ref().map(|(_, counts, _)| counts.load);
        counted.or_else(forecast).unwrap_or_default()
    }
}
