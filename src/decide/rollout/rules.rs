//! `rollout:`, with each cluster put in its wave.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::repo::fleet::{Approval, Cluster, Fleet, LAST_WAVE, OnFailure, Window};

/// How the newest revision says that revisions go out.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// If not, there is one wave, and a cluster passes once it has been written to.
    pub gated: bool,
    /// Never empty, and none of them is, unless the fleet is.
    pub waves: Vec<Wave>,
    pub on_failure: OnFailure,
    pub most_nodes: Option<usize>,
    /// In percent.
    pub threshold: usize,
    /// Clusters that are judged, and that this run must not write to.
    pub read_only: BTreeSet<String>,
    /// Whether a change that we find in place has soaked since it was written, or only from now.
    pub trusts_the_past: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Wave {
    pub name: String,
    pub clusters: BTreeSet<String>,
    pub soak: SignedDuration,
    pub most_parallel: Option<usize>,
    pub needs_approval: bool,
    pub windows: Vec<Window>,
}

impl Rules {
    pub fn of(fleet: &Fleet, includes: impl Fn(&Cluster) -> bool) -> Self {
        let rollout = fleet.rollout.clone().unwrap_or_default();
        let mut members = vec![BTreeSet::new(); rollout.waves.len() + 1];
        for cluster in fleet.clusters.iter().filter(|cluster| includes(cluster)) {
            members[rollout.wave_of(cluster)].insert(cluster.name.clone());
        }
        let rest = Wave {
            name: if rollout.waves.is_empty() {
                "all"
            } else {
                LAST_WAVE
            }
            .into(),
            clusters: members.pop().unwrap_or_default(),
            ..Wave::default()
        };
        let waves = rollout.waves.into_iter().zip(members);
        let waves = waves.map(|(wave, clusters)| Wave {
            name: wave.name.into_inner(),
            soak: wave.soak,
            most_parallel: wave.max_parallel.map(|most| most.of(clusters.len())),
            needs_approval: wave.approval == Approval::Required,
            windows: wave.windows,
            clusters,
        });
        let mut waves: Vec<_> = waves.filter(|wave| !wave.clusters.is_empty()).collect();
        if waves.is_empty() || !rest.clusters.is_empty() {
            waves.push(rest);
        }
        Self {
            gated: fleet.rollout.is_some(),
            waves,
            on_failure: rollout.on_failure,
            most_nodes: rollout.max_nodes_replacing.map(usize::from),
            threshold: rollout.replaced_threshold.unwrap_or(100),
            read_only: BTreeSet::new(),
            trusts_the_past: false,
        }
    }

    /// In the order of their waves.
    pub fn clusters(&self) -> impl Iterator<Item = &String> {
        self.waves.iter().flat_map(|wave| &wave.clusters)
    }

    pub fn waves_after(&self, wave: &Wave) -> impl Iterator<Item = &Wave> + Clone {
        let waves = self.waves.iter();
        waves.skip_while(|other| other.name != wave.name).skip(1)
    }

    pub fn wave_of(&self, cluster: &str) -> Option<&Wave> {
        let mut waves = self.waves.iter();
        waves.find(|wave| wave.clusters.contains(cluster))
    }
}

impl Wave {
    /// When a window next opens, unless one is open.
    pub fn closed_until(&self, now: Timestamp) -> Option<Timestamp> {
        let openings = self.windows.iter().filter_map(|window| window.next(now));
        let first = openings.map(|opening| opening.start).min();
        first.filter(|start| *start > now)
    }
}
