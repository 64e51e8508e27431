//! The rollout report: which revision each wave and cluster is on, and what it waits for.

mod layout;

use std::collections::{BTreeMap, HashMap};

use internment::ArcIntern;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::decide::rollout::{
    Act, Cause, Condition, Halt, Held, Outcome, Phase, Release, ReleaseKey, Rules,
};
use crate::model::karpenter::{DateTime, StringMap};
use crate::model::snapshot::Revision;
use crate::repo::yaml::Diagnostic;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutReport {
    pub state: RolloutState,
    /// The newest.
    pub revision: String,
    pub subject: Option<String>,
    /// Why the newest commit cannot be fetched or used, or no decision is being acted on.
    pub error: Option<String>,
    /// Whether `fleet.yaml` has `rollout:`.
    pub gated: bool,
    pub paused: Option<Act>,
    pub halts: Vec<HaltReport>,
    /// What `rollout rollback` would do.
    pub rollback: Option<RollbackReport>,
    pub nodes_replacing: usize,
    pub max_nodes_replacing: Option<usize>,
    pub waves: Vec<WaveReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RolloutState {
    Complete,
    Rolling,
    /// For a person, a window, a commit or a repair.
    Waiting,
    Paused,
    Halted,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HaltReport {
    pub revision: String,
    pub cluster: Option<String>,
    #[schemars(with = "DateTime")]
    pub since: Timestamp,
    pub reason: String,
    pub evidence: Vec<String>,
    /// If not, it stands for a rollback.
    pub failed: bool,
    pub can_roll_back: bool,
    pub rolls_back: bool,
    pub nodes_again: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RollbackReport {
    /// The id that binds the command to this plan.
    pub plan: String,
    /// The revision that is taken back.
    pub from: String,
    /// The revision that each cluster returns to.
    pub clusters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaveReport {
    pub name: String,
    /// That of the cluster that most needs attention.
    pub state: Phase,
    /// The one that it has taken.
    pub revision: Option<String>,
    pub passed: Option<String>,
    /// In place of `passed`, the revision for which an operator skipped all its clusters.
    #[serde(default)]
    pub skipped: Option<String>,
    /// The id of the plan that awaits approval.
    pub plan: Option<String>,
    /// Whether later waves wait for it, though it has no managed cluster.
    #[serde(default)]
    pub needs_skip: bool,
    pub clusters: Vec<ClusterRollout>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRollout {
    pub name: String,
    #[schemars(with = "StringMap")]
    pub labels: ArcIntern<StringMap>,
    pub state: Phase,
    pub reason: String,
    /// For a cluster at its gate, what its next revision waits for.
    pub next: Option<String>,
    pub revision: Option<String>,
    pub last_good: Option<String>,
    /// Whether it has yet to pass its wave's revision.
    #[serde(rename = "due")]
    pub is_due: bool,
    pub skipped: bool,
    /// For a cluster at its gate, the first condition that it has not met.
    #[serde(default)]
    pub waits_for: Option<Condition>,
    pub replaced: usize,
    pub remaining: usize,
    pub approved_by: Option<String>,
    pub held: Vec<Held>,
    pub frozen: Option<Box<Act>>,
    /// A pause of this cluster alone.
    pub paused: Option<Box<Act>>,
    /// The run of `sync` that gave it `revision`, if that was ahead of its wave or from another branch.
    pub synced: Option<Box<Act>>,
    /// The pools that a freeze has not reached, or cannot.
    pub thawed: Vec<String>,
}

impl RolloutReport {
    pub fn new(outcome: &Outcome, rules: &Rules, newest: &Release) -> Self {
        let commit = |key: &Option<ReleaseKey>| key.as_ref().map(|key| key.commit().to_owned());
        let labels = HashMap::<_, _>::from_iter(
            newest
                .fleet
                .clusters
                .iter()
                .map(|it| (&it.name, &it.labels)),
        );
        let cluster = |name: &String| {
            let progress = outcome.clusters.get(name)?.clone();
            Some(ClusterRollout {
                name: name.clone(),
                labels: labels.get(name).copied().cloned().unwrap_or_default(),
                state: progress.phase,
                reason: progress.reason,
                next: progress.next.map(|(_, reason)| reason),
                revision: progress.revision,
                last_good: progress.last_good,
                is_due: progress.is_due,
                skipped: progress.is_skipped,
                waits_for: progress.waits_for,
                replaced: progress.replaced,
                remaining: progress.remaining,
                approved_by: progress.approved_by,
                held: progress.held,
                frozen: progress.frozen,
                paused: progress.paused,
                synced: progress.synced,
                thawed: progress.thawed,
            })
        };
        let waves = rules
            .waves
            .iter()
            .zip(&outcome.waves)
            .map(|(wave, progress)| {
                let mut clusters = Vec::with_capacity(wave.clusters.len());
                clusters.extend(wave.clusters.iter().filter_map(cluster));
                let states = clusters.iter().map(|cluster| cluster.state);
                WaveReport {
                    name: wave.name.clone(),
                    state: states
                        .chain(progress.needs_skip.then_some(Phase::NeedsOperator))
                        .min()
                        .unwrap_or_default(),
                    revision: commit(&progress.target),
                    passed: commit(&progress.passed).filter(|_| !progress.is_skipped),
                    skipped: commit(&progress.passed).filter(|_| progress.is_skipped),
                    plan: progress.plan.clone(),
                    needs_skip: progress.needs_skip,
                    clusters,
                }
            });
        let rollback = outcome.rollback.as_ref().map(|plan| RollbackReport {
            plan: plan.id(),
            from: plan.from.commit().into(),
            clusters: plan
                .clusters
                .iter()
                .map(|(name, to)| (name.clone(), to.key.commit().into()))
                .collect(),
        });
        Self {
            state: RolloutState::of(outcome),
            revision: newest.revision.id.clone(),
            subject: newest.revision.subject.clone(),
            error: None,
            gated: rules.gated,
            paused: outcome.paused.clone(),
            halts: HaltReport::all(outcome),
            rollback,
            nodes_replacing: outcome.clusters.values().map(|it| it.remaining).sum(),
            max_nodes_replacing: rules.max_nodes,
            waves: waves.collect(),
        }
    }

    pub fn stopped_by(self, error: &str) -> Self {
        Self {
            error: Some(format!("nothing moves, since {error}")),
            state: RolloutState::Waiting,
            ..self
        }
    }

    /// A newest commit that cannot be used is not rolled out, however well the last one went.
    pub fn behind(mut self, unusable: Option<&(Revision, Diagnostic)>) -> Self {
        if let Some((revision, fault)) = unusable {
            (self.revision, self.subject) = (revision.id.clone(), revision.subject.clone());
            self.incomplete(format!("it cannot be used: {fault}"));
        }
        self
    }

    /// Nor is one that was never fetched.
    pub fn fetch_failed(&mut self, error: &str) {
        self.incomplete(format!("newer commits may exist: {error}"));
    }

    fn incomplete(&mut self, error: String) {
        self.error.get_or_insert(error);
        if self.is_complete() {
            self.state = RolloutState::Waiting;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.state == RolloutState::Complete
    }

    pub fn clusters(&self) -> impl Iterator<Item = &ClusterRollout> {
        self.waves.iter().flat_map(|wave| &wave.clusters)
    }

    pub fn verdict(&self) -> Verdict {
        match (&self.error, self.state) {
            (Some(_), _) => Verdict::Incomplete,
            (None, RolloutState::Complete) => Verdict::Clean,
            (None, _) => Verdict::Found,
        }
    }
}

impl WaveReport {
    /// The revision that it lets on, by a pass or a skip.
    pub fn cleared(&self) -> Option<&String> {
        self.passed.as_ref().or(self.skipped.as_ref())
    }
}

impl RolloutState {
    fn of(outcome: &Outcome) -> Self {
        let is_moving = outcome.clusters.values().any(|it| it.phase.is_moving());
        match &outcome.halts[..] {
            [] if outcome.paused.is_some() => Self::Paused,
            [] if is_moving || outcome.is_deciding => Self::Rolling,
            [] if outcome.is_complete => Self::Complete,
            [] => Self::Waiting,
            _ if is_moving && !outcome.is_barred => Self::Rolling,
            halts if halts.iter().any(|(_, halt)| halt.rolls_back) => Self::RolledBack,
            _ => Self::Halted,
        }
    }
}

impl HaltReport {
    /// One for each cause, however many clusters it has reached.
    fn all(outcome: &Outcome) -> Vec<Self> {
        let mut causes = BTreeMap::<Option<&String>, Vec<&Halt>>::new();
        for (name, halt) in &outcome.halts {
            let origin = match &halt.cause {
                Cause::Failure { .. } | Cause::Marks => Some(name),
                Cause::FailureIn { cluster } => Some(cluster),
                Cause::Operator { .. } => None,
            };
            causes.entry(origin).or_default().push(halt);
        }
        let report = |(origin, halts): (Option<&String>, Vec<&Halt>)| {
            let halt = *halts.iter().max_by_key(|halt| halt.is_failure())?;
            let rolls_back = halts.iter().any(|halt| halt.rolls_back);
            Some(Self {
                revision: halt.release.commit().into(),
                cluster: origin.cloned(),
                since: halt.since,
                reason: halt.reason(),
                evidence: match &halt.cause {
                    Cause::Failure { evidence, .. } => evidence.clone(),
                    _ => Vec::new(),
                },
                failed: matches!(halt.cause, Cause::Failure { .. } | Cause::FailureIn { .. }),
                can_roll_back: !rolls_back && outcome.rollback.is_some(),
                rolls_back,
                nodes_again: halts
                    .iter()
                    .map(|halt| halt.nodes_again)
                    .fold(0, usize::saturating_add),
            })
        };
        causes.into_iter().filter_map(report).collect()
    }
}

/// What `approve` and `rollout rollback` show.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownPlan {
    /// For a wave or a rollback, the id that the command must give.
    pub plan: Option<String>,
    /// For a cluster, each held change with its id.
    pub held: Vec<Held>,
    /// As `plan` prints it.
    pub text: String,
    #[schemars(with = "Vec<super::ClusterPlan>")]
    pub clusters: serde_json::Value,
}
