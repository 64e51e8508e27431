//! The fleet's capacity over time, in bounded room.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Totals;
use crate::model::karpenter::{DateTime, Price};

const MAX_SAMPLES: usize = 720;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Oldest first. It is stored as JSON, so a field is only ever added, with a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(pub Vec<Sample>);

/// The fleet at one moment, and its launches in the `seconds` before that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    #[schemars(with = "DateTime")]
    pub time: Timestamp,
    pub seconds: i64,
    pub nodes: usize,
    pub vcpu: f64,
    pub spot_nodes: usize,
    pub usd_per_hour: Option<f64>,
    /// Their nodes are not in the totals.
    pub clusters_unknown: usize,
    /// Nodes that became ready, and how long they took in all.
    pub launches: u64,
    pub launch_seconds: u64,
    /// Claims that got no machine, or whose machine never joined.
    pub failures: u64,
}

impl Sample {
    /// The entries of the timeline that [`Self::note`] reads.
    pub const KINDS: [&str; 2] = ["node-launched", "node-removed"];

    /// From each cluster's totals, where they are known.
    pub fn of(time: Timestamp, clusters: impl Iterator<Item = Option<Totals>> + Clone) -> Self {
        let totals: Totals = clusters.clone().flatten().sum();
        Self {
            time,
            nodes: totals.nodes,
            vcpu: totals.vcpu.to_f64(),
            spot_nodes: totals.spot_nodes,
            usd_per_hour: totals.cost.usd_per_hour.map(Price::dollars),
            clusters_unknown: clusters.filter(Option::is_none).count(),
            ..Self::default()
        }
    }

    pub fn note(&mut self, kind: &str, details: &Value) {
        match (kind, details["secondsToReady"].as_u64()) {
            ("node-launched", Some(seconds)) => {
                self.launches += 1;
                self.launch_seconds += seconds;
            }
            ("node-removed", _) if details["reason"] == "never-registered" => self.failures += 1,
            _ => {}
        }
    }

    fn absorb(&mut self, earlier: Self) {
        self.seconds += earlier.seconds;
        self.launches += earlier.launches;
        self.launch_seconds += earlier.launch_seconds;
        self.failures += earlier.failures;
    }
}

impl Series {
    /// When it is full, two neighbours become one: those that span the least for their age.
    pub fn push(&mut self, sample: Sample) {
        let age = |old: &Sample| sample.time.duration_since(old.time);
        self.0.retain(|old| age(old) <= KEPT_FOR);
        self.0.push(sample);
        if self.0.len() > MAX_SAMPLES {
            let coarseness = |pair: &[Sample; 2]| {
                (pair[0].seconds + pair[1].seconds) as f64 / age(&pair[0]).as_secs_f64().max(1.0)
            };
            let pairs = self.0.array_windows().map(coarseness).enumerate();
            let finest = pairs.min_by(|a, b| a.1.total_cmp(&b.1));
            let first = finest.map_or(0, |(first, _)| first);
            let earlier = self.0.remove(first);
            self.0[first].absorb(earlier);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn old_samples_merge_and_lose_no_failure() {
        let mut series = Series::default();
        for minute in 1..=2_000 {
            series.push(Sample {
                time: Timestamp::from_second(minute * 60).unwrap(),
                seconds: 60,
                failures: 1,
                ..Sample::default()
            });
        }
        assert_eq!(series.0.len(), MAX_SAMPLES);
        assert_eq!(series.0.iter().map(|it| it.failures).sum::<u64>(), 2_000);
        assert!(series.0.iter().rev().take(60).all(|it| it.seconds == 60));
    }

    #[test]
    fn a_cluster_that_was_not_read_is_counted_as_such() {
        let known = Totals {
            nodes: 3,
            ..Totals::default()
        };
        let sample = Sample::of(Timestamp::UNIX_EPOCH, [Some(known), None].into_iter());
        assert_eq!((sample.nodes, sample.clusters_unknown), (3, 1));
    }

    #[test]
    fn a_machine_that_never_joins_is_one_failure_and_no_launch() {
        let mut sample = Sample::default();
        sample.note("node-launched", &json!({"secondsToReady": null}));
        sample.note("node-removed", &json!({"reason": "never-registered"}));
        sample.note("node-launched", &json!({"secondsToReady": 40}));
        sample.note("node-removed", &json!({"reason": "empty"}));
        let counts = (sample.launches, sample.launch_seconds, sample.failures);
        assert_eq!(counts, (1, 40, 1));
    }
}
