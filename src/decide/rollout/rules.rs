//! `rollout:`, with each cluster put in its wave.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::Release;
use crate::repo::fleet::{Approval, LAST_WAVE, OnFailure, Selection, Window};

/// How the newest release says that releases go out.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// If not, there is one wave, and a cluster passes once it has been written to.
    pub gated: bool,
    /// Never empty. The last has a cluster, unless the fleet has none.
    pub waves: Vec<Wave>,
    pub on_failure: OnFailure,
    pub max_nodes: Option<usize>,
    /// The share of nodes that a gate waits for, in percent.
    pub threshold: usize,
    /// How long a gate gives consolidation to launch a node.
    pub consolidation_wait: SignedDuration,
    /// The clusters of earlier waves that this driver was not given. It judges them, and never writes.
    pub read_only: BTreeSet<String>,
    pub job: Option<Job>,
    positions: HashMap<String, usize>,
}

/// How a `sync` differs from a hub. It writes no release but its own, except in a rollback.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    /// It was given a commit, not a branch, so only a revert on the branch stops it.
    pub is_pinned: bool,
    pub allows_stale: bool,
    pub ignores_waves: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Wave {
    pub name: String,
    pub clusters: BTreeSet<String>,
    pub soak: SignedDuration,
    pub checks: Vec<String>,
    pub max_parallel: Option<usize>,
    pub needs_approval: bool,
    pub windows: Vec<Window>,
}

impl Rules {
    pub fn of(newest: &Release, selection: &Selection, job: Option<Job>) -> Self {
        let declared = newest.fleet.rollout.as_ref();
        let declared = declared.filter(|_| job.is_none_or(|job| !job.ignores_waves));
        let rollout = declared.cloned().unwrap_or_default();
        let mut members = vec![BTreeSet::new(); rollout.waves.len() + 1];
        let (mut positions, mut read_only) = (HashMap::new(), BTreeSet::new());
        let clusters = newest.fleet.clusters.iter();
        for cluster in clusters.filter(|it| newest.renders.contains_key(&it.name)) {
            let position = rollout.wave_of(cluster);
            members[position].insert(cluster.name.clone());
            positions.insert(cluster.name.clone(), position);
            read_only.extend((!selection.includes(cluster)).then(|| cluster.name.clone()));
        }
        // A share of a wave is one of all its clusters, whichever shards have them.
        let mut sizes = Vec::from_iter(members.iter().map(BTreeSet::len));
        let unread = newest
            .fleet
            .clusters
            .iter()
            .filter(|it| selection.shards.is_some() && !positions.contains_key(&it.name));
        unread.for_each(|it| sizes[rollout.wave_of(it)] += 1);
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
        let waves = rollout.waves.into_iter().zip(members).zip(sizes);
        let waves = waves.map(|((wave, clusters), size)| Wave {
            name: wave.name.into_inner(),
            soak: wave.soak,
            checks: wave.checks.iter().map(|name| name.to_string()).collect(),
            max_parallel: wave.max_parallel.map(|max| max.of(size)),
            needs_approval: wave.approval == Approval::Required,
            windows: wave.windows,
            clusters,
        });
        let last = positions.values().max().copied().unwrap_or_default();
        Self {
            gated: declared.is_some(),
            waves: waves.chain([rest]).take(last + 1).collect(),
            on_failure: rollout.on_failure,
            max_nodes: rollout.max_nodes_replacing.map(usize::from),
            threshold: rollout.replaced_threshold.unwrap_or(100),
            consolidation_wait: newest.fleet.health.grace,
            read_only,
            job,
            positions,
        }
    }

    /// In the order of their waves.
    pub fn clusters(&self) -> impl Iterator<Item = &String> {
        self.clusters_from(0)
    }

    /// Those of this wave and the later ones.
    pub fn clusters_from(&self, position: usize) -> impl Iterator<Item = &String> {
        self.waves
            .iter()
            .skip(position)
            .flat_map(|wave| &wave.clusters)
    }

    /// The index of a cluster's wave.
    pub fn position_of(&self, cluster: &str) -> Option<usize> {
        self.positions.get(cluster).copied()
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
