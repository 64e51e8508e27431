//! The one function that decides, and the rules that hold between objects.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    Action, Change, Consent, Desired, Hold, HoldKind, Next, Plan, Replies, Survey, removal, stale,
    strands, uncapped, update,
};
use crate::model::cluster::Observed;
use crate::model::karpenter::{Catalog, ObjectId, PoolSpec};
use crate::repo::fleet::Mode;
use crate::repo::validate::Finding;

/// All that a decision depends on.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub desired: &'a Desired,
    pub observed: &'a Observed,
    /// What validation found. An error stops its object.
    pub findings: &'a [Finding],
    /// The holds that the operator has lifted.
    pub allowed: &'a BTreeSet<HoldKind>,
    /// Those that they have lifted for one change.
    pub consents: &'a [Consent],
    /// The revisions that are known to be newer than the desired one.
    pub newer: &'a BTreeSet<String>,
    /// Objects that cannot be written, such as those the server has refused, with the reason.
    pub failed: &'a BTreeMap<ObjectId, String>,
    /// The server's answers to the dry runs of earlier plans.
    pub replies: &'a Replies,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    pub(super) fn catalog(&self) -> Option<&'a Catalog> {
        self.observed
            .catalogs(self.desired.catalogs())
            .instance_types()
    }

    pub(super) fn allows(&self, id: &ObjectId, hold: HoldKind) -> bool {
        let is_for_it =
            |consent: &Consent| consent.hold == hold && consent.object == id.to_string();
        self.allowed.contains(&hold) || self.consents.iter().any(is_for_it)
    }

    /// `Some` if anything stops the object: a failure, or one of these holds that is not lifted.
    pub(super) fn stop(
        &self,
        id: &ObjectId,
        holds: impl IntoIterator<Item = Option<Hold>>,
    ) -> Option<Next> {
        if let Some(reason) = self.failed.get(id) {
            return Some(Next::Failed(reason.clone()));
        }
        let stands = |hold: &Hold| hold.kind == HoldKind::Paused || !self.allows(id, hold.kind);
        let holds: Vec<_> = holds.into_iter().flatten().filter(stands).collect();
        (!holds.is_empty()).then_some(Next::Held(holds))
    }
}

/// Plans one cluster. Planning again after the plan's writes gives no write.
pub fn decide(context: Context<'_>) -> Plan {
    let unapproved = decide_with(Context {
        consents: &[],
        ..context
    });
    let is_current = |consent: &&Consent| {
        unapproved
            .held
            .iter()
            .any(|change| change.digest() == consent.change)
    };
    let consents: Vec<_> = context
        .consents
        .iter()
        .filter(is_current)
        .cloned()
        .collect();
    if consents.is_empty() {
        return unapproved;
    }
    Plan {
        held: unapproved.held,
        ..decide_with(Context {
            consents: &consents,
            ..context
        })
    }
}

/// What a revision would do to a cluster, given no consent.
pub fn preview(
    desired: &Desired,
    observed: &Observed,
    findings: &[Finding],
    replies: &Replies,
    now: Timestamp,
) -> Plan {
    decide(Context {
        desired,
        observed,
        findings,
        replies,
        now,
        allowed: &BTreeSet::new(),
        consents: &[],
        newer: &BTreeSet::new(),
        failed: &BTreeMap::new(),
    })
}

/// Every consent counts, whatever its change has become.
fn decide_with(context: Context<'_>) -> Plan {
    let mut survey = Survey::take(context.desired, context.observed);
    let standings = survey.objects.values_mut();
    let mut changes: Vec<_> = standings
        .filter_map(|standing| update::plan(context, standing))
        .collect();

    uncapped::hold_all(context, &survey, &mut changes);

    let mut not_landed = survey.unread.clone();
    let stopped = changes
        .iter()
        .filter(|change| keeps_git_from_landing(change));
    not_landed.extend(stopped.map(|change| change.id.clone()));
    block_pools_of(&not_landed, context.desired, &mut changes);
    if context.desired.emergency.is_none() {
        changes.extend(removal::plan(
            context,
            &survey,
            &changes,
            not_landed.first(),
        ));
    }
    strands::forecast_and_hold(context, &survey, &mut changes);

    let doubt = survey
        .mistaken_identity()
        .filter(|_| !context.allowed.contains(&HoldKind::Identity));
    let may_be_stale = !changes.is_empty() && !context.allowed.contains(&HoldKind::Stale);
    let hold = doubt
        .map(|reason| HoldKind::Identity.because(reason))
        .or_else(|| may_be_stale.then(|| stale::hold(context))?);
    if let Some(hold) = &hold {
        changes
            .iter_mut()
            .for_each(|change| change.next = Next::Held(vec![hold.clone()]));
    }
    if context.desired.cluster.mode == Mode::Observe {
        let going = changes
            .iter_mut()
            .filter(|change| change.next.is_intended());
        going.for_each(|change| change.next = Next::Observed);
    }
    let held = changes
        .iter()
        .filter(|change| !change.next.holds().is_empty());
    Plan {
        survey,
        held: held.cloned().collect(),
        changes,
        hold,
    }
}

/// A hand edit that is merely left in place keeps nothing of Git's from landing.
fn keeps_git_from_landing(change: &Change) -> bool {
    let from_git = change.fields.iter().any(|field| field.changed_in_git);
    !change.next.goes_ahead() && (change.action == Action::Create || from_git)
}

/// A pool's change was written for its class as Git has it, so it waits for that class.
pub(super) fn block_pools_of(
    not_landed: &BTreeSet<ObjectId>,
    desired: &Desired,
    changes: &mut [Change],
) {
    if not_landed.is_empty() {
        return;
    }
    for change in changes.iter_mut().filter(|change| change.next.goes_ahead()) {
        let manifest = desired.rendered.objects.get(&change.id);
        let class = manifest.and_then(|manifest| PoolSpec(&manifest.spec()).class());
        if let Some(class) = class.filter(|class| not_landed.contains(class)) {
            change.next = Next::Blocked(class);
        }
    }
}
