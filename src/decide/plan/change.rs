//! A plan, as a value.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::admission::Stored;
use super::marks::Marks;
use super::{
    Admission, AffectedWorkload, Desired, DryRun, Field, Forecast, Hold, HoldKind, Survey, strands,
};
use crate::model::cluster::{ApiKind, Knowledge, Observed, Request};
use crate::model::code::Code;
use crate::model::humanize::digest;
use crate::model::karpenter::{Effect, FieldPath, LiveObject, ObjectId};
use crate::repo::fleet::Mode;

/// What becomes of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create,
    Update,
    Adopt,
    Delete,
}

/// The order of writes. A phase starts only when the ones before it have been answered, since a
/// refusal there can stop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Classes,
    Pools,
    /// A stage of an intervention.
    Stages,
    DeletePools,
    DeleteClasses,
}

/// One request, so complete that whoever sends it has nothing left to choose.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub phase: Phase,
    pub api: ApiKind,
    pub request: Request,
    /// It is safe only given the present claims, which its `resourceVersion` does not cover.
    pub rests_on_claims: bool,
}

/// A write beside the plan: it sets or lifts an intervention, and brings nothing from Git.
#[derive(Clone, Debug, PartialEq)]
pub struct InterventionWrite {
    pub id: ObjectId,
    pub api: ApiKind,
    pub request: Request,
    /// What it does, for the record.
    pub what: String,
}

/// What happens next to a change.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// This is sent.
    Write(Write),
    /// It follows other changes of this plan, in the same run.
    Later,
    /// It would go ahead, but the cluster is only observed.
    Observed,
    /// It waits for something in the cluster.
    Waiting(String),
    /// It waits for consent. Never empty.
    Held(Vec<Hold>),
    /// Another object's change could not land.
    Blocked(ObjectId),
    /// Validation found an error with this code.
    Invalid(Code),
    /// It cannot be made.
    Failed(String),
}

impl Next {
    pub fn holds(&self) -> &[Hold] {
        match self {
            Self::Held(holds) => holds,
            _ => &[],
        }
    }

    /// What is stopped for another reason than a hold stays so.
    pub(super) fn add_hold(&mut self, hold: Hold) {
        match self {
            Self::Held(holds) => holds.push(hold),
            _ if self.is_intended() => *self = Self::Held(vec![hold]),
            _ => {}
        }
    }

    /// Whether nothing but time, or the cluster's mode, stands in its way.
    pub fn is_intended(&self) -> bool {
        self.goes_ahead() || matches!(self, Self::Waiting(_) | Self::Observed)
    }

    pub fn goes_ahead(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Later)
    }
}

/// The change to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub id: ObjectId,
    pub action: Action,
    /// Empty for a create, a delete, and a change to our marks alone.
    pub fields: Vec<Field>,
    /// Unknown where it may touch nodes, and those could not be read.
    pub forecast: Knowledge<Forecast>,
    /// For a pool that is deleted, the pool that seems to be its new name.
    pub renamed_to: Option<ObjectId>,
    /// For each requirement that it widens, what that newly allows.
    pub widenings: BTreeMap<FieldPath, String>,
    /// Empty where workloads were not read.
    pub workloads: BTreeSet<AffectedWorkload>,
    pub admission: Admission,
    pub next: Next,
}

/// Everything that it takes to bring one cluster to Git.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub survey: Survey,
    /// In the order in which they are made.
    pub changes: Vec<Change>,
    /// Those that wait for consent, or would but for an approval.
    pub held: Vec<Change>,
    /// A hold on the whole cluster. It stands even where there is nothing to change.
    pub hold: Option<Hold>,
}

impl Change {
    /// One that touches no field and no node.
    pub(super) fn new(id: ObjectId, action: Action, next: Next) -> Self {
        Self {
            id,
            action,
            fields: Vec::new(),
            forecast: Ok(Forecast::default()),
            renamed_to: None,
            widenings: BTreeMap::new(),
            workloads: BTreeSet::new(),
            admission: Admission::default(),
            next,
        }
    }

    /// What an approval binds to: the fields, and any workloads that it strands. Nodes come and go
    /// while people read, so they are no part of it.
    pub fn digest(&self) -> String {
        let fields = self.fields.iter();
        let fields = fields.map(|field| json!([field.path, field.live, field.desired]));
        let stranded = self.workloads.iter().filter(|it| it.is_stranded());
        let stranded = BTreeSet::from_iter(stranded.map(|it| it.id.lasting())).into_iter();
        let parts = [json!(self.id), json!(self.action), fields.collect()];
        digest(&Vec::from_iter(
            parts.into_iter().chain(stranded.map(|it| json!(it))),
        ))
    }

    /// Whether each of its fields that reaches nodes is in the other change too.
    pub fn disrupts_no_more_than(&self, other: &Self) -> bool {
        let mut fields = self.fields.iter();
        self.id == other.id
            && fields.all(|field| {
                field.effect == Effect::ReplacesNone
                    || other.fields.iter().any(|seen| seen.path == field.path)
            })
    }

    /// It reads the same in a report, and takes a tenth of the memory.
    pub fn without_requests(mut self) -> Self {
        self.admission.dry_run = None;
        if self.next.goes_ahead() {
            self.next = Next::Later;
        }
        self
    }

    /// Whether it replaces or removes a node, or may.
    pub fn disrupts(&self) -> bool {
        self.forecast
            .as_ref()
            .ok()
            .is_none_or(|forecast| forecast.disrupted() > 0)
    }
}

impl Plan {
    /// The changes that will disrupt nodes, or may, without anyone being asked again.
    pub fn disruptions(&self) -> impl Iterator<Item = &Change> {
        let coming = |change: &&Change| change.next.is_intended() && change.next != Next::Observed;
        self.changes
            .iter()
            .filter(coming)
            .filter(|change| change.disrupts())
    }

    /// Whether it can be trusted only once the cluster's workloads have been read.
    pub fn needs_workloads(&self) -> bool {
        self.hold.is_none() && strands::needs_workloads(&self.survey, &self.changes)
    }

    /// Whether a pool is partway through stages that only wait for the cluster.
    pub fn has_stages_left(&self) -> bool {
        (self.changes.iter())
            .any(|change| change.id.is_pool() && matches!(change.next, Next::Waiting(_)))
    }

    /// The live object, if it is ours to write, and this plan is not about to.
    pub(super) fn open_to_intervention(
        &self,
        desired: &Desired,
        id: &ObjectId,
        now: Timestamp,
    ) -> Option<&LiveObject> {
        let standing = self.survey.objects.get(id)?;
        let live = standing.live.as_deref()?;
        let open = desired.cluster.mode == Mode::Manage
            && self.hold.iter().all(|hold| hold.kind != HoldKind::Identity)
            && standing.marks == Marks::Ours
            && !live.is_deleting()
            && Hold::paused(live, now).is_none()
            && self.writes().all(|(change, _)| change.id != *id);
        open.then_some(live)
    }

    /// Pools scale while people read, so what is compared is which fields disrupt nodes.
    pub fn disrupts_no_more_than(&self, seen: &Self) -> bool {
        let was_seen = |change: &Change| {
            seen.disruptions()
                .any(|it| change.disrupts_no_more_than(it))
        };
        self.disruptions().all(was_seen)
    }

    /// Offers no overwrite of a hand edit that a newer revision has, given the plan for that one.
    pub fn keep_edits_that_are_in(&mut self, newer: &Desired, plan: &Self) {
        let is_kept = |change: &Change| {
            let standing = plan
                .survey
                .objects
                .get(&change.id)
                .filter(|_| newer.rendered.objects.contains_key(&change.id));
            let is_in_git = |field: &Field| {
                standing.is_some_and(|it| {
                    it.fields
                        .iter()
                        .all(|other| !other.path.overlaps(&field.path))
                })
            };
            change
                .next
                .holds()
                .iter()
                .any(|hold| hold.kind == HoldKind::Overwrite)
                && change.fields.iter().all(|field| !field.changed_in_git)
                && change.fields.iter().any(is_in_git)
        };
        self.held.retain(|change| !is_kept(change));
        for change in self.changes.iter_mut().filter(|change| is_kept(change)) {
            change.next = Next::Waiting("the edit is in Git, and waits for its wave".into());
        }
    }

    /// Makes every change wait that would have gone ahead.
    pub fn postpone(&mut self, reason: &str) {
        let going = self
            .changes
            .iter_mut()
            .filter(|change| change.next.goes_ahead());
        going.for_each(|change| change.next = Next::Waiting(reason.into()));
    }

    /// Whether its report stays the same as time passes, given the same dry-run replies. Budgets,
    /// holds and pods all depend on the time.
    pub fn is_time_independent(&self) -> bool {
        let is_stable = |change: &Change| {
            change.action != Action::Delete
                && change.next.is_intended()
                && change.admission.error.is_none()
                && change.forecast == Ok(Forecast::default())
        };
        self.changes.iter().all(is_stable) && !self.needs_workloads()
    }

    /// When the clock alone will change this plan.
    pub fn expires(&self) -> Option<Timestamp> {
        let holds = self.changes.iter().flat_map(|change| change.next.holds());
        holds.filter_map(|hold| hold.until).min()
    }

    /// The dry runs whose replies it takes into account. A cluster that is held as a whole may be
    /// the wrong one, and is sent none.
    pub fn dry_runs(&self) -> impl Iterator<Item = (&Change, &DryRun)> {
        let changes = self.changes.iter().filter(|_| self.hold.is_none());
        changes.filter_map(|change| Some((change, change.admission.dry_run.as_ref()?)))
    }

    /// Whether admission plays a part in an object, going by what its dry run would store.
    pub fn is_mutated(&self, id: &ObjectId, stored: &LiveObject, observed: &Observed) -> bool {
        let standing = self.survey.objects.get(id);
        standing.is_none_or(|it| Stored::of(it, stored, observed).is_some())
    }

    /// All that an operator agrees to, in a form that is small enough to keep for a whole fleet.
    pub fn only_disruptions(&self) -> Self {
        let changes = self.disruptions().cloned();
        Self {
            changes: changes.map(Change::without_requests).collect(),
            ..Self::default()
        }
    }

    /// Whether all of the cluster was read, and nothing is left to do or to say.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.hold.is_none() && self.survey.unknown.is_empty()
    }

    /// Whether it only brings a commit's changes to our own objects, and undoes nobody's edit.
    pub fn only_follows_git(&self) -> bool {
        self.changes.iter().all(|change| {
            change.action == Action::Update
                && matches!(change.next, Next::Write(_))
                && change.fields.iter().all(|field| !field.drifted)
        })
    }

    /// The requests that can be sent on what is known now.
    pub fn writes(&self) -> impl Iterator<Item = (&Change, &Write)> {
        self.changes.iter().filter_map(|change| match &change.next {
            Next::Write(write) => Some((change, write)),
            _ => None,
        })
    }
}
