//! The rollout report, for people.

use std::collections::{BTreeMap, BTreeSet};

use super::{ClusterRollout, HaltReport, RollbackReport, RolloutReport, RolloutState, WaveReport};
use crate::decide::rollout::Phase;
use crate::model::humanize::{count, list, name_of, tally};
use crate::model::snapshot::Revision;
use crate::report::page::plain;
use crate::report::{Page, Tone};

/// Past this, a wave's table shows only the clusters that most need attention.
const MAX_ROWS: usize = 12;

impl RolloutReport {
    /// `advice` has the commands that move it on, which differ between a hub and `sync`.
    pub fn add_to(&self, page: &mut Page, advice: &[String]) {
        for wave in &self.waves {
            wave.add_to(page);
        }
        for halt in &self.halts {
            page.heading(halt.headline());
            let evidence = halt
                .evidence
                .iter()
                .map(|text| Tone::Quiet.on(format!("> {text}")));
            let again = (halt.rolls_back && halt.nodes_again > 0).then(|| {
                plain(format!(
                    "the rollback replaces up to {} again",
                    count(halt.nodes_again, "node")
                ))
            });
            let stays = halt.failed && !halt.rolls_back && !halt.can_roll_back;
            let stays = stays
                .then(|| plain("it cannot be rolled back from here: revert the commit in Git"));
            page.item(
                [Tone::Bad.on(&halt.reason)],
                evidence.chain(again).chain(stays).collect::<Vec<_>>(),
            );
        }
        if !advice.is_empty() {
            page.heading("Next");
            advice.iter().for_each(|line| page.item([plain(line)], []));
        }
        let subject = self.subject.iter().map(|subject| format!(" ({subject})"));
        let mut summary = format!(
            "{}{}: {}",
            Revision::shorten(&self.revision),
            String::from_iter(subject),
            name_of(self.state)
        );
        summary.extend(
            self.paused
                .iter()
                .map(|act| format!("; {} paused it at {:.0}{}", act.by, act.at, act.note())),
        );
        if self.nodes_replacing > 0 {
            summary += &format!("; {} to be replaced", count(self.nodes_replacing, "node"));
        }
        summary.extend(self.error.iter().map(|error| format!("; {error}")));
        page.paragraph(plain(summary + "."));
    }
}

impl RollbackReport {
    /// `nodes` gives how many a cluster has, which is the most that any change can replace.
    pub fn describe(
        &self,
        fields: Option<BTreeSet<String>>,
        nodes: impl Fn(&str) -> Option<usize>,
    ) -> String {
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        for (name, revision) in &self.clusters {
            targets
                .entry(Revision::shorten(revision))
                .or_default()
                .push(name);
        }
        let moves = targets
            .iter()
            .map(|(to, names)| format!("{} to {to}", list(names, 5)));
        let bound = match self.clusters.keys().map(|name| nodes(name)).sum() {
            Some(nodes) => format!("It can replace any of their {}", count(nodes, "node")),
            None => "It can replace any of their nodes, and not all of those can be counted".into(),
        };
        let (from, moves) = (
            Revision::shorten(&self.from),
            Vec::from_iter(moves).join("; "),
        );
        let fields = match fields {
            None => "Which fields it changes could not be worked out".into(),
            Some(none) if none.is_empty() => "It changes only settings of fleet.yaml".into(),
            Some(fields) => format!("It changes {}", list(fields, MAX_ROWS)),
        };
        format!(
            "This returns {moves}, taking back {from} and any commit in between. {fields}. {bound}."
        )
    }
}

impl HaltReport {
    pub fn headline(&self) -> String {
        let revision = Revision::shorten(&self.revision);
        match (&self.cluster, self.rolls_back) {
            (Some(cluster), _) if !self.failed => format!("{revision} is kept from {cluster}"),
            (Some(cluster), true) => format!("{revision} failed in {cluster}, and is rolled back"),
            (Some(cluster), false) => format!("{revision} failed in {cluster}"),
            (None, _) => format!("{revision} is rolled back"),
        }
    }
}

impl WaveReport {
    /// `wave prod: 2 soaking, 6 queued`.
    pub fn headline(&self) -> String {
        let states = tally(self.clusters.iter().map(|cluster| cluster.state));
        let but = if self.needs_skip {
            "; it has no managed cluster"
        } else {
            ""
        };
        let states = if self.clusters.is_empty() {
            "empty"
        } else {
            &states
        };
        format!("wave {}: {states}{but}", self.name)
    }

    fn add_to(&self, page: &mut Page) {
        page.heading(self.headline());
        let mut clusters: Vec<_> = self.clusters.iter().collect();
        clusters.sort_by_key(|cluster| {
            (
                cluster.state,
                cluster.frozen.is_none() && cluster.paused.is_none(),
            )
        });
        let more = clusters.split_off(clusters.len().min(MAX_ROWS)).len();
        let row = |cluster: &&ClusterRollout| {
            let revision = cluster.revision.as_deref().map(Revision::shorten);
            vec![
                plain(&cluster.name),
                revision.map_or(Tone::Quiet.on("(unknown)"), plain),
                Tone::from(cluster.state).on(name_of(cluster.state)),
                plain(cluster.describe()),
            ]
        };
        let more = (more > 0).then(|| vec![Tone::Quiet.on(format!("({more} more)"))]);
        let rows = clusters.iter().map(row).chain(more);
        page.table(&["Cluster", "Revision", "State", "Detail"], rows.collect());
    }
}

impl ClusterRollout {
    pub fn describe(&self) -> String {
        let frozen = self.frozen.as_ref().map(|act| match &self.thawed[..] {
            [] => format!("frozen by {}{}", act.by, act.note()),
            pools => format!(
                "frozen by {}{}, but for {}",
                act.by,
                act.note(),
                list(pools, 3)
            ),
        });
        let parts = [
            Some(self.reason.clone()).filter(|reason| !reason.is_empty()),
            self.next.as_ref().map(|next| format!("next: {next}")),
            self.approved_by
                .as_ref()
                .map(|by| format!("approved by {by}")),
            frozen,
            (self.paused.iter().filter(|_| self.state != Phase::Paused))
                .map(|act| format!("paused by {}{}", act.by, act.note()))
                .next(),
            self.synced
                .as_ref()
                .map(|act| format!("{} wrote its revision with `sync`{}", act.by, act.note())),
            self.skipped.then(|| "skipped".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

impl From<Phase> for Tone {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Failed | Phase::RollingBack | Phase::Unreachable => Self::Bad,
            Phase::Done => Self::Good,
            Phase::Queued => Self::Quiet,
            phase if phase.is_moving() => Self::Plain,
            _ => Self::Warn,
        }
    }
}

impl From<RolloutState> for Tone {
    fn from(state: RolloutState) -> Self {
        match state {
            RolloutState::Complete => Self::Good,
            RolloutState::Rolling => Self::Plain,
            RolloutState::Waiting | RolloutState::Paused => Self::Warn,
            RolloutState::Halted | RolloutState::RolledBack => Self::Bad,
        }
    }
}
