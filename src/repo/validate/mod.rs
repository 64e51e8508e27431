//! Finds, before anything is written, what the API server, Karpenter or the organisation would
//! object to. `validate`, `plan`, `sync` and the hub all call [`check`].

mod against;
mod ambiguous;
mod budget;
mod disk;
mod finding;
mod guardrail;
mod image;
mod invisible;
mod old_api;
mod overlay;
mod pool;
mod problem;
mod repeats;
pub mod schema;
mod subject;
mod user_data;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use crate::model::code::Code;
use crate::model::code::Severity;
use crate::model::karpenter::{ObjectId, Role};
use crate::repo::render::Desired;
pub use against::Against;
pub use finding::Finding;
pub use problem::Problem;
use subject::Subject;

/// The findings that take every cluster's render. None unless `renders` are of the whole fleet.
pub fn check_fleet(renders: &[&Desired]) -> Vec<Finding> {
    let Some(first) = renders
        .first()
        .filter(|it| it.fleet.clusters.len() == renders.len())
    else {
        return Vec::new();
    };
    let objects = renders
        .iter()
        .flat_map(|it| it.rendered.objects.keys().map(|id| (&it.cluster, id)));
    let pools = Vec::from_iter(objects.filter(|(_, id)| id.is_pool()));
    let notes = first
        .fleet
        .rollout
        .iter()
        .flat_map(|it| it.idle_exemptions(&pools));
    let severity =
        (first.fleet.checks).severity((Code::Render, Severity::Warning), &first.cluster, None);
    notes
        .filter_map(|note| Some(Finding::of(Code::Render, severity?, &note)))
        .collect()
}

/// Every finding about one cluster's render, with the severity that `checks:` gives it.
pub fn check(desired: &Desired, against: Against<'_>) -> Vec<Finding> {
    check_with(desired, against, &mut Verdicts::default())
}

/// The results of the checks that take most of the time.
#[derive(Debug, Default)]
pub struct Verdicts {
    /// The problems that its schema and Karpenter have with each object.
    pub objects: BTreeMap<ObjectId, Vec<Problem>>,
    /// Those between pools. They depend only on the pools' names and [`COMPARED_FIELDS`].
    pub between_pools: Option<Vec<(ObjectId, Problem)>>,
}

/// The fields of `spec` by which pools are compared with each other.
pub const COMPARED_FIELDS: [&str; 3] = ["replicas", "template", "weight"];

/// The same, given the verdicts that are known to stand. It adds the others.
pub fn check_with(
    desired: &Desired,
    against: Against<'_>,
    verdicts: &mut Verdicts,
) -> Vec<Finding> {
    let subjects = Vec::from_iter(desired.rendered.objects.values().map(|it| Subject::of(it)));
    let mut findings = Vec::new();
    let mut pools = Vec::new();
    let mut guardrails = guardrail::Guardrails::of(desired);
    for manifest in &subjects {
        let mut problems: Vec<_> = old_api::of_manifest(manifest).into_iter().collect();
        // The other checks know nothing of the old fields, and would only mislead.
        if problems.is_empty() {
            problems.clone_from(
                verdicts
                    .objects
                    .entry(manifest.id.clone())
                    .or_insert_with(|| {
                        let mut problems = against.schema(desired, manifest);
                        problems.extend(meaning(desired, manifest, &subjects, against, &problems));
                        problems.extend(invisible::check(manifest));
                        problems
                    }),
            );
            repeats::remove(&mut problems, desired, &manifest.id);
            problems.extend(guardrails.check(manifest));
            pools.extend(manifest.id.is_pool().then_some(manifest));
        }
        findings.extend(
            problems
                .into_iter()
                .map(|problem| Finding::in_object(manifest, problem)),
        );
        findings.extend(ambiguous::in_object(manifest));
    }
    let between_pools = verdicts.between_pools.get_or_insert_with(|| {
        let pools = Vec::from_iter(pools.iter().map(|it| Subject::only(it, &COMPARED_FIELDS)));
        let pools = Vec::from_iter(&pools);
        [pool::overlaps(&pools), pool::regions(&pools)].concat()
    });
    for (id, problem) in between_pools.iter() {
        let manifest = desired.rendered.objects.get(id);
        findings.extend(manifest.map(|manifest| Finding::in_object(manifest, problem.clone())));
    }
    findings.extend(ambiguous::in_values(desired));
    findings.extend(old_api::of_skipped(&desired.rendered));
    // An alpha kind has a finding of its own.
    let is_alpha = |location| desired.rendered.alpha.contains_key(location);
    let notes = desired.rendered.notes.iter();
    let notes = notes.filter(|note| !note.location.as_ref().is_some_and(is_alpha));
    let notes = notes.chain(&desired.fleet.notes);
    findings.extend(notes.map(|note| Finding::of(Code::Render, Severity::Warning, note)));

    findings.retain_mut(|finding| {
        let usual = (finding.code, finding.severity);
        let chosen =
            (desired.fleet.checks).severity(usual, &desired.cluster, finding.object.as_ref());
        chosen
            .inspect(|severity| finding.severity = *severity)
            .is_some()
    });
    findings.sort();
    findings.dedup();
    findings
}

/// What only Karpenter would tell, late or never.
fn meaning(
    desired: &Desired,
    manifest: &Subject<'_>,
    all: &[Subject<'_>],
    against: Against<'_>,
    schema: &[Problem],
) -> Vec<Problem> {
    let mut problems = Vec::new();
    match manifest.id.role() {
        Some(Role::Pool) => {
            let around = against.surroundings(manifest, all);
            problems.extend(pool::check(
                manifest,
                desired.catalogs().instance_types(),
                around,
            ));
            // A malformed budget reads as zero, which would be a second finding for one fault.
            let malformed = |problem: &Problem| problem.path.is_within("spec.disruption.budgets");
            if !schema.iter().any(malformed) {
                problems.extend(budget::check(manifest));
            }
            problems.extend(against.missing_class(desired, manifest));
        }
        Some(Role::Class) => {
            problems.extend(image::check(desired, manifest, against));
            problems.extend(user_data::check(manifest));
            problems.extend(disk::check(manifest));
        }
        Some(Role::Overlay) => problems.extend(overlay::check(manifest, all)),
        None => {}
    }
    problems
}
