//! What is counted and timed as it happens. None of it has a label for its cluster: a histogram for
//! each of a thousand would be most of the page.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::decide::timeline::Event;
use crate::engine::delivery::Outcome;
use crate::model::humanize::name_of;
use crate::model::karpenter::Claim;

pub type Labels = Vec<(&'static str, String)>;

/// Cheap to clone, and the clones count together.
#[derive(Clone, Debug)]
pub struct EngineMetrics {
    fetches: Histogram,
    deliveries: Histogram,
    launches: Histogram,
    writes: Family<Labels, Counter>,
    failed_writes: Counter,
    failed_launches: Counter,
    removals: Family<Labels, Counter>,
}

impl Default for EngineMetrics {
    fn default() -> Self {
        let from = |seconds, buckets| Histogram::new(exponential_buckets(seconds, 2.0, buckets));
        Self {
            fetches: from(0.01, 13),
            deliveries: from(0.01, 13),
            launches: from(7.5, 8),
            writes: Family::default(),
            failed_writes: Counter::default(),
            failed_launches: Counter::default(),
            removals: Family::default(),
        }
    }
}

impl EngineMetrics {
    pub fn fetched(&self, took: Duration) {
        self.fetches.observe(took.as_secs_f64());
    }

    pub fn delivered(&self, outcome: &Outcome, took: Duration) {
        self.deliveries.observe(took.as_secs_f64());
        self.failed_writes.inc_by(outcome.failures.len() as u64);
    }

    /// Not from the timeline, which tells of a pool's dead claims only every few minutes.
    pub fn deleted(&self, claims: &[Arc<Claim>]) {
        let unlaunched = claims.iter().filter(|claim| !claim.is_launched());
        self.failed_launches.inc_by(unlaunched.count() as u64);
    }

    pub fn failed_launches(&self) -> u64 {
        self.failed_launches.get()
    }

    pub fn note(&self, event: &Event) {
        let count = |family: &Family<Labels, Counter>, label, value| {
            family.get_or_create(&vec![(label, value)]).inc();
        };
        match event {
            Event::Write { action, .. } => count(&self.writes, "action", name_of(action)),
            Event::NodeRemoved(node) => count(&self.removals, "reason", name_of(node.reason)),
            Event::NodeLaunched(node) => {
                (node.seconds_to_ready.iter()).for_each(|&took| self.launches.observe(took as f64));
            }
            _ => {}
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        let all = self.clone();
        let help = "Time to read the newest revision";
        registry.register("fetch_duration_seconds", help, all.fetches);
        let help = "Time to send one cluster its writes";
        registry.register("delivery_duration_seconds", help, all.deliveries);
        let help = "Time from a NodeClaim's creation to its node being ready";
        registry.register("node_launch_duration_seconds", help, all.launches);
        registry.register("writes", "Objects written", all.writes);
        registry.register(
            "write_failures",
            "Writes that did not take",
            all.failed_writes,
        );
        let help = "NodeClaims that died with no machine";
        registry.register("launch_failures", help, all.failed_launches);
        registry.register("node_removals", "Nodes removed", all.removals);
    }
}
