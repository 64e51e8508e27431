//! Watches a cluster's pods, but only while a gate or a roll needs them.

use jiff::Timestamp;

use crate::decide::health::{self, DeadClaims, MovedPods, PodBaseline, PodHistory};
use crate::io::kube::{Connection, PodWatch, Watch};
use crate::model::cluster::Observed;
use crate::repo::fleet::HealthSettings;

#[derive(Default)]
pub struct PodWatcher {
    watch: Option<PodWatch>,
    history: PodHistory,
    /// A finding keeps the watch going for as long as it lasts.
    is_failing: bool,
}

impl PodWatcher {
    pub fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    /// The next look starts again, on another connection.
    pub fn disconnect(&mut self) {
        self.watch = None;
    }

    /// Adds the pods to the view, and judges them. `None` while they are not needed, or not known.
    pub fn look(
        &mut self,
        (connection, watch): (&Connection, &Watch),
        observed: &mut Observed,
        baseline: Option<&PodBaseline>,
        dead: &DeadClaims,
        settings: &HealthSettings,
    ) -> Option<MovedPods> {
        let now = Timestamp::now();
        let is_needed = baseline.is_some()
            || self.is_failing
            || health::is_rolling(observed, dead, settings.evidence_window, now);
        if !is_needed {
            *self = Self::default();
            return None;
        }
        let pods = self
            .watch
            .get_or_insert_with(|| watch.follow_pods(connection));
        observed.health_signals.pods = pods.current();
        let moved = self.history.assess(observed, baseline, settings, now)?;
        self.is_failing = !moved.findings.is_empty();
        Some(moved)
    }
}
