//! The hold on a change that leaves a workload with no pool.

use std::collections::BTreeSet;

use super::workloads::{self, Outcome, WorkloadEffect};
use super::{Action, Change, Context, Field, HoldKind, Next, Survey, decide, forecast};
use crate::model::humanize::list;
use crate::model::karpenter::{Quantity, Role};
use crate::model::workload::Workloads;

/// The fields that have a say in which pods fit, and so could leave one with no pool.
const PLACEMENT_FIELDS: [&str; 13] = [
    "spec.amiFamily",
    "spec.amiSelectorTerms",
    "spec.blockDeviceMappings",
    "spec.capacity",
    "spec.capacityReservationSelectorTerms",
    "spec.imageFamily",
    "spec.instanceStorePolicy",
    "spec.kubelet",
    "spec.subnetSelectorTerms",
    "spec.template.metadata.labels",
    "spec.template.spec.nodeClassRef",
    "spec.template.spec.requirements",
    "spec.template.spec.taints",
];

impl Change {
    fn may_strand(&self) -> bool {
        let narrows = |field: &Field| {
            let [before, after] =
                [&field.live, &field.desired].map(|it| it.as_ref().and_then(Quantity::from_json));
            let is_cap =
                field.path.is_within("spec.limits") || field.path.is_within("spec.replicas");
            let is_lowered = field.desired.is_some()
                && before
                    .zip(after)
                    .is_none_or(|(before, after)| after < before);
            let is_parent = field.path.matches("spec.template.metadata");
            (is_cap && is_lowered)
                || is_parent
                || PLACEMENT_FIELDS.iter().any(|it| field.path.is_within(it))
        };
        (self.action == Action::Delete && self.id.role() != Some(Role::Class))
            || self.fields.iter().any(narrows)
    }

    /// Whether it could change the pool that a pod gets.
    fn bears_on_placement(&self) -> bool {
        let is_reweighted = self
            .fields
            .iter()
            .any(|it| it.path.is_within("spec.weight"));
        self.may_strand() || is_reweighted || (self.action == Action::Create && self.id.is_pool())
    }

    fn is_coming(&self) -> bool {
        self.next.is_intended() || matches!(self.next, Next::Held(_) | Next::Blocked(_))
    }
}

/// Whether a plan of these changes depends on the cluster's workloads.
pub fn needs_workloads(survey: &Survey, changes: &[Change]) -> bool {
    let has_pools = (survey.objects.values()).any(|it| it.id.is_pool() && it.live.is_some());
    has_pools
        && changes
            .iter()
            .any(|it| it.is_coming() && (it.bears_on_placement() || it.disrupts()))
}

/// Gives each change the workloads that it affects, and holds those that strand one.
pub fn forecast_and_hold(context: Context<'_>, survey: &Survey, changes: &mut [Change]) {
    match &context.observed.workloads {
        None => {}
        Some(Ok(workloads)) => hold_known(context, workloads, survey, changes),
        Some(Err(unknown)) => {
            for change in changes.iter_mut().filter(|it| it.may_strand()) {
                hold(
                    context,
                    change,
                    format!("cannot tell whether it strands a workload: {unknown}"),
                );
            }
            block_dependants(context, changes);
        }
    }
}

fn hold_known(
    context: Context<'_>,
    workloads: &Workloads,
    survey: &Survey,
    changes: &mut [Change],
) {
    for change in changes.iter_mut().filter(|it| it.is_coming()) {
        change
            .workloads
            .extend(workloads::blocking(context, change));
    }
    if workloads.all.is_empty()
        || !changes
            .iter()
            .any(|it| it.is_coming() && it.bears_on_placement())
    {
        return;
    }
    let outcomes = workloads::outcomes(context, workloads, survey, changes, Change::is_coming);
    assign(survey, changes, &outcomes, Change::is_coming);
    for change in changes.iter_mut() {
        forecast::add_consolidation_of_moved(context.observed, workloads, change);
    }
    // A change that is stopped may be the one that gave another's workloads a new pool.
    let mut landing = changes.iter().filter(|it| it.is_coming()).count();
    loop {
        for change in changes.iter_mut() {
            let stranded = change.workloads.iter().filter(|it| it.is_stranded());
            let names = BTreeSet::from_iter(stranded.map(|it| it.id.to_string()));
            if !names.is_empty() {
                hold(context, change, format!("it strands {}", list(names, 3)));
            }
        }
        block_dependants(context, changes);
        let lands = |change: &Change| change.next.is_intended();
        let left = changes.iter().filter(|it| lands(it)).count();
        if left == std::mem::replace(&mut landing, left)
            || !changes.iter().any(|it| lands(it) && it.may_strand())
        {
            return;
        }
        let mut outcomes = workloads::outcomes(context, workloads, survey, changes, lands);
        outcomes.retain(|it| it.affected.is_stranded());
        assign(survey, changes, &outcomes, lands);
    }
}

fn assign(
    survey: &Survey,
    changes: &mut [Change],
    outcomes: &[Outcome],
    lands: impl Fn(&Change) -> bool,
) {
    for change in changes
        .iter_mut()
        .filter(|it| lands(it) && it.bears_on_placement())
    {
        let may_strand = change.may_strand();
        let caused = outcomes.iter().filter(|it| {
            (may_strand || it.affected.effect == WorkloadEffect::Moves)
                && workloads::bears_on(survey, &change.id, &it.pools)
        });
        for Outcome { affected, .. } in caused {
            change
                .workloads
                .retain(|it| it.effect != WorkloadEffect::Moves || it.id != affected.id);
            change.workloads.insert(affected.clone());
        }
    }
}

fn hold(context: Context<'_>, change: &mut Change, reason: String) {
    let is_held = change
        .next
        .holds()
        .iter()
        .any(|it| it.kind == HoldKind::Strands);
    if !is_held && !context.allows(&change.id, HoldKind::Strands) {
        change.next.add_hold(HoldKind::Strands.because(reason));
    }
}

/// As with any other change that does not land: its pools wait for a class, and nothing is deleted.
fn block_dependants(context: Context<'_>, changes: &mut [Change]) {
    let is_held = |it: &&Change| {
        it.next
            .holds()
            .iter()
            .any(|hold| hold.kind == HoldKind::Strands)
    };
    let held = BTreeSet::from_iter(changes.iter().filter(is_held).map(|it| it.id.clone()));
    decide::block_pools_of(&held, context.desired, changes);
    let deletions = changes
        .iter_mut()
        .filter(|it| it.action == Action::Delete && it.next.goes_ahead());
    for (deletion, first) in deletions.zip(held.first().into_iter().cycle()) {
        deletion.next = Next::Blocked(first.clone());
    }
}
