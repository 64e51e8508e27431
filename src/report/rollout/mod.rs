//! The rollout report: which revision each wave and cluster is on, and what it waits for.

mod layout;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::decide::rollout::{Act, Freeze, Held, Outcome, Phase, Sight, State, World};
use crate::model::karpenter::{DateTime, StringMap};
use crate::model::snapshot::Revision;
use crate::repo::fleet::Fleet;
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
pub struct WaveReport {
    pub name: String,
    /// That of the cluster that most needs attention.
    pub state: Phase,
    /// The one that it has taken.
    pub revision: Option<String>,
    pub passed: Option<String>,
    /// The id of the plan that awaits approval.
    pub plan: Option<String>,
    pub clusters: Vec<ClusterRollout>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRollout {
    pub name: String,
    pub labels: StringMap,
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
    pub replaced: usize,
    pub remaining: usize,
    pub approved_by: Option<String>,
    pub held: Vec<Held>,
    pub frozen: Option<Act>,
    /// The pools that a freeze has not reached, or cannot.
    pub thawed: Vec<String>,
}

impl RolloutReport {
    pub fn new(state: &State, outcome: &Outcome, world: World<'_>, fleet: &Fleet) -> Self {
        let id =
            |revision: &Option<Revision>| revision.as_ref().map(|revision| revision.id.clone());
        let labels: std::collections::BTreeMap<_, _> = fleet
            .clusters
            .iter()
            .map(|it| (&it.name, &it.labels))
            .collect();
        let cluster = |name: &String| {
            let (standing, order) = outcome.standings.get(name).zip(outcome.orders.get(name))?;
            let look = match world.sights.get(name) {
                Some(Sight::Seen(look)) => Some(look),
                _ => None,
            };
            let is_unanswered = |held: &&Held| {
                held.holds.iter().any(|hold| {
                    !order
                        .consents
                        .iter()
                        .any(|it| it.hold == *hold && held.is_met_by(it))
                })
            };
            Some(ClusterRollout {
                name: name.clone(),
                labels: labels.get(name).copied().cloned().unwrap_or_default(),
                state: standing.phase,
                reason: standing.reason.clone(),
                next: standing.next.clone().map(|(_, reason)| reason),
                revision: id(&standing.revision),
                last_good: id(&standing.good),
                is_due: standing.is_due,
                skipped: standing.is_skipped,
                replaced: standing.replaced,
                remaining: standing.remaining,
                approved_by: standing.approved_by.clone(),
                held: look
                    .iter()
                    .flat_map(|look| &look.held)
                    .filter(is_unanswered)
                    .cloned()
                    .collect(),
                frozen: match &order.freeze {
                    Some(Freeze::On(act)) => Some(act.clone()),
                    _ => look.and_then(|look| look.frozen.clone()),
                },
                thawed: look.map(|look| look.thawed.clone()).unwrap_or_default(),
            })
        };
        let waves = world
            .rules
            .waves
            .iter()
            .zip(&outcome.waves)
            .map(|(wave, standing)| {
                let clusters: Vec<_> = wave.clusters.iter().filter_map(cluster).collect();
                WaveReport {
                    name: wave.name.clone(),
                    state: clusters
                        .iter()
                        .map(|cluster| cluster.state)
                        .min()
                        .unwrap_or_default(),
                    revision: standing
                        .target
                        .as_ref()
                        .map(|(_, revision)| revision.id.clone()),
                    passed: id(&standing.passed),
                    plan: standing.plan.clone(),
                    clusters,
                }
            });
        let halts = state.halts.iter().map(|halt| HaltReport {
            revision: halt.revision.id.clone(),
            cluster: halt.cluster.clone(),
            since: halt.since,
            reason: halt.reason.clone(),
            evidence: halt.evidence.clone(),
            failed: halt.is_failure(),
            can_roll_back: !halt.is_found && !halt.rolls_back,
            rolls_back: halt.rolls_back,
            nodes_again: halt.nodes_again,
        });
        let newest = world.outlines.get(world.newest).and_then(Option::as_ref);
        let newest = newest.map(|outline| &outline.revision);
        let phases = || outcome.standings.values().map(|standing| standing.phase);
        Self {
            state: match &state.halts[..] {
                [] if state.paused.is_some() => RolloutState::Paused,
                [] if phases().any(Phase::is_moving) => RolloutState::Rolling,
                [] if outcome.is_complete => RolloutState::Complete,
                [] => RolloutState::Waiting,
                _ if outcome.is_mending && phases().any(Phase::is_moving) => RolloutState::Rolling,
                halts if halts.iter().any(|halt| halt.rolls_back) => RolloutState::RolledBack,
                _ => RolloutState::Halted,
            },
            revision: newest
                .map(|revision| revision.id.clone())
                .unwrap_or_default(),
            subject: newest.and_then(|revision| revision.subject.clone()),
            error: None,
            gated: world.rules.gated,
            paused: state.paused.clone(),
            halts: halts.collect(),
            nodes_replacing: outcome
                .standings
                .values()
                .map(|standing| standing.remaining)
                .sum(),
            max_nodes_replacing: world.rules.most_nodes,
            waves: waves.collect(),
        }
    }

    pub fn stopped_by(self, error: Option<String>) -> Self {
        let state = if error.is_some() {
            RolloutState::Waiting
        } else {
            self.state
        };
        Self {
            error: error.map(|error| format!("nothing moves, since {error}")),
            state,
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

/// What `approve` shows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownPlan {
    /// For a wave, the id that an approval must give.
    pub plan: Option<String>,
    /// For a cluster, each held change with its id.
    pub held: Vec<Held>,
    /// As `plan` prints it.
    pub text: String,
    #[schemars(with = "Vec<super::ClusterPlan>")]
    pub clusters: serde_json::Value,
}
