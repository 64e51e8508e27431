//! The rollout as the web server reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ClusterView;
use crate::decide::rollout::{Outcome, Phase, ReleaseKey, RollbackPlan};
use crate::report::{ClusterPlan, RolloutReport};

/// The report, with the plans that its ids stand for. They are of one moment, so that what is
/// approved is what was shown.
#[derive(Clone, Debug)]
pub struct RolloutView {
    pub report: RolloutReport,
    pub(super) rollback: Option<RollbackPlan>,
    targets: BTreeMap<String, ReleaseKey>,
    views: BTreeMap<String, Arc<ClusterView>>,
}

impl RolloutView {
    pub(super) fn new(
        report: RolloutReport,
        outcome: &Outcome,
        views: BTreeMap<String, Arc<ClusterView>>,
    ) -> Self {
        let waves = report.waves.iter().zip(&outcome.waves);
        let targets = waves.filter_map(|(wave, it)| Some((wave.name.clone(), it.target.clone()?)));
        Self {
            targets: targets.collect(),
            rollback: outcome.rollback.clone(),
            report,
            views,
        }
    }

    /// What a wave's revision would change in each cluster that has yet to get it.
    pub fn plans_of_wave(&self, name: &str) -> Vec<ClusterPlan> {
        let wave = self.report.waves.iter().find(|wave| wave.name == name);
        let clusters = wave.into_iter().flat_map(|wave| &wave.clusters);
        let plan = |cluster: &crate::report::ClusterRollout| {
            let unread = || {
                ClusterPlan::failed(
                    &cluster.name,
                    format!("its plan cannot be shown: {}", cluster.reason),
                )
            };
            let (view, target) = (self.views.get(&cluster.name), self.targets.get(name)?);
            let plan = view.and_then(|it| it.previews.get(target)).cloned();
            // A paused cluster is no part of the approval, and asks for its own later.
            plan.or_else(|| (cluster.is_due && cluster.state != Phase::Paused).then(unread))
        };
        clusters.filter_map(plan).collect()
    }

    /// As it was when the report was made, if it had a plan to approve or is only observed.
    pub fn cluster(&self, name: &str) -> Option<&ClusterView> {
        self.views.get(name).map(Arc::as_ref)
    }
}
