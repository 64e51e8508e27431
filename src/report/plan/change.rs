//! One change of a plan.

use schemars::JsonSchema;
use serde::Serialize;

use crate::decide::drift::{FieldReport, UserData};
use crate::decide::plan::{
    Action, Change, CostChange, Fate, Field, Forecast, Hold, HoldKind, Impact, Next, Scene,
};
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::{Effect, ImageTerm};
use crate::report::Tone;

/// What became of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Progress {
    Done,
    /// `sync` would make it.
    Planned,
    /// `sync` would make it, were the cluster not in `mode: observe`.
    Observed,
    Waiting,
    Held,
    Blocked,
    Invalid,
    Failed,
}

/// The nodes that a change touches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    pub replaced: usize,
    pub maybe_replaced: usize,
    /// The claims that are replaced for certain.
    pub names: Vec<String>,
    pub maybe_names: Vec<String>,
    /// Removed and not replaced, because `replicas` falls.
    pub removed: usize,
    /// Still to go with a retirement that is under way.
    pub retiring: usize,
    pub already_drifted: usize,
    /// Drifted now, and no longer once the change is made.
    pub spared: usize,
    #[serde(skip)]
    disrupted: usize,
}

/// One change, as it is reported.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeReport {
    pub kind: String,
    pub name: String,
    pub action: Action,
    pub state: Progress,
    /// The first of `holds`.
    pub hold: Option<HoldKind>,
    pub holds: Vec<HoldKind>,
    /// Why it does not go ahead, and how to give consent.
    pub message: Option<String>,
    pub fields: Vec<FieldReport>,
    /// `None` where it may touch nodes, and those were not read.
    pub nodes: Option<Nodes>,
    pub pools: Vec<Impact>,
    /// An estimate. `None` where it changes no cost, or that cannot be bounded.
    pub cost_change: Option<CostChange>,
    pub renamed_to: Option<String>,
    pub warnings: Vec<String>,
    /// The reason for each of `holds`, without the way to consent.
    #[serde(skip)]
    hold_reasons: Vec<String>,
    /// Whether its nodes are left out of the cluster's count.
    #[serde(skip)]
    pub(super) is_stopped: bool,
}

impl Nodes {
    pub(super) fn of(forecast: &Forecast) -> Self {
        let names = |fate| forecast.names(fate).map(String::from).collect::<Vec<_>>();
        let count = |fate| forecast.names(fate).count();
        Self {
            replaced: count(Fate::Replaced),
            maybe_replaced: count(Fate::MaybeReplaced) + count(Fate::MaybeConsolidated),
            names: names(Fate::Replaced),
            maybe_names: [Fate::MaybeReplaced, Fate::MaybeConsolidated]
                .map(names)
                .concat(),
            removed: forecast.removed(),
            already_drifted: count(Fate::AlreadyDrifted),
            spared: count(Fate::Spared),
            retiring: count(Fate::Retiring),
            disrupted: forecast.disrupted(),
        }
    }

    /// Certain and possible alike.
    pub fn disrupted(&self) -> usize {
        self.disrupted
    }
}

impl ChangeReport {
    pub(super) fn new(change: &Change, user_data: UserData) -> Self {
        let holds = change.next.holds();
        let (state, message) = outcome(change);
        let mut fields = FieldReport::all(&change.fields, user_data);
        for field in &mut fields {
            field.newly_allows = change.widenings.get(&field.path).cloned();
        }
        Self {
            kind: change.id.kind.to_string(),
            name: change.id.name.clone(),
            action: change.action,
            state,
            hold: holds.first().map(|hold| hold.kind),
            holds: holds.iter().map(|hold| hold.kind).collect(),
            hold_reasons: holds.iter().map(|hold| hold.reason.clone()).collect(),
            message,
            fields,
            nodes: change.forecast.as_ref().ok().map(Nodes::of),
            pools: Vec::new(),
            cost_change: None,
            renamed_to: change.renamed_to.as_ref().map(|id| id.name.clone()),
            warnings: warnings(change),
            is_stopped: !change.next.is_intended(),
        }
    }

    /// With what only the live cluster can tell.
    pub(super) fn within(mut self, scene: Scene<'_>, change: &Change) -> Self {
        self.pools = scene.impacts(change);
        self.warnings.extend(scene.disruption_warnings(change));
        self.warnings.extend(scene.limits_below_use(change));
        self.warnings.extend(scene.releases(change));
        self.cost_change = scene.cost_change(change);
        let uncounted = change.forecast.as_ref().err();
        self.warnings
            .extend(uncounted.map(|cause| format!("its nodes cannot be counted: {cause}")));
        self
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    pub fn reason(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }

    /// The same, for a page on which consent is a button.
    pub fn cause(&self) -> String {
        match &self.hold_reasons[..] {
            [] => self.reason().into(),
            reasons => reasons.join(". Also, "),
        }
    }

    pub fn stalls(&self) -> Vec<String> {
        let blockers = self.pools.iter().flat_map(|it| {
            it.blockers
                .iter()
                .map(|blocker| format!("pool {} will stall: {blocker}", it.pool))
        });
        blockers.collect()
    }

    /// `done`, or `held (adopt)`.
    pub fn describe_state(&self) -> String {
        let holds: Vec<_> = self.holds.iter().map(|hold| hold.name()).collect();
        match holds[..] {
            [] => name_of(self.state),
            _ => format!("held ({})", holds.join(", ")),
        }
    }

    pub fn tone(&self) -> Tone {
        match self.state {
            Progress::Done => Tone::Good,
            Progress::Planned | Progress::Observed => Tone::Quiet,
            Progress::Waiting | Progress::Held | Progress::Blocked => Tone::Warn,
            Progress::Invalid | Progress::Failed => Tone::Bad,
        }
    }
}

fn outcome(change: &Change) -> (Progress, Option<String>) {
    let explain = |hold: &Hold| {
        format!(
            "{}; {}",
            hold.reason,
            hold.consent(&change.id.kind.kind, &change.id.name)
        )
    };
    let (state, message) = match &change.next {
        Next::Write(_) | Next::Later => return (Progress::Planned, None),
        Next::Observed => (Progress::Observed, "the cluster is only observed".into()),
        Next::Waiting(reason) => (Progress::Waiting, reason.clone()),
        Next::Held(holds) => (
            Progress::Held,
            holds
                .iter()
                .map(explain)
                .collect::<Vec<_>>()
                .join(". Also, "),
        ),
        Next::Blocked(by) => (
            Progress::Blocked,
            format!("the change to {by} has not landed"),
        ),
        Next::Invalid(code) => (
            Progress::Invalid,
            format!("validation found an error: {}", name_of(code)),
        ),
        Next::Failed(reason) => (Progress::Failed, reason.clone()),
    };
    (state, Some(message))
}

fn warnings(change: &Change) -> Vec<String> {
    let new_image = |field: &Field| {
        ImageTerm::is_within_selector(&field.path) && field.effect != Effect::ReplacesNone
    };
    let shrinks = |field: &Field| {
        let [before, after] = [&field.live, &field.desired]
            .map(|side| side.as_ref().and_then(|value| value.as_u64()));
        field.path.matches("spec.replicas") && after < before
    };
    let renamed = change.renamed_to.as_ref().map(|to| {
        format!("this looks like a rename to {to}. Karpenter cannot rename a pool, so it costs every node; keeping the old name costs none")
    });
    let image_warning = match change.forecast.as_ref().map(Forecast::disrupted) {
        Ok(1) => "a new image replaces the only node".into(),
        Ok(nodes) => format!("a new image replaces all {}", count(nodes, "node")),
        Err(_) => "a new image replaces all nodes of this class".into(),
    };
    let widened = change.widenings.keys().map(|path| {
        format!("it widens `{path}`, so new nodes may be of a kind that the pool ruled out")
    });
    let if_disruptive = [
        (change.fields.iter().any(new_image), image_warning.as_str()),
        (
            change.fields.iter().any(shrinks),
            "budgets do not pace a lower `replicas`: the surplus nodes go at once",
        ),
        (
            change.action == Action::Delete && change.id.is_pool(),
            "budgets do not pace a pool's deletion, so it is first emptied in stages, within them",
        ),
    ];
    let applicable = if_disruptive
        .into_iter()
        .filter(|(applies, _)| *applies && change.disrupts());
    renamed
        .into_iter()
        .chain(admission_warning(change))
        .chain(widened)
        .chain(applicable.map(|(_, text)| text.into()))
        .collect()
}

/// A failed change gives its own reason.
fn admission_warning(change: &Change) -> Option<String> {
    let admission = &change.admission;
    let paths = admission.mutations.iter().map(|it| &it.path);
    match &admission.error {
        _ if matches!(change.next, Next::Failed(_)) => None,
        Some(error) => Some(format!(
            "its dry run failed, so this forecast leaves out any mutating admission: {error}"
        )),
        None if admission.mutations.is_empty() => None,
        None => Some(format!(
            "a mutating webhook or policy sets {}",
            list(paths, 5)
        )),
    }
}
