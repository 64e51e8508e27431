//! `unsatisfiable`: requirements that no node can meet, which Karpenter accepts all the same.

use std::collections::BTreeMap;

use super::{Pool, requirements_path};
use crate::model::karpenter::{Constraint, Instance, Operator, fact, label};
use crate::model::{humanize, suggest};
use crate::repo::validate::{Code, Problem};

pub(super) const LAUNCHES_NOTHING: &str = "the pool reads Ready and launches nothing";

/// Faults that lie within one key.
pub(super) fn contradictions(pool: &Pool) -> Vec<Problem> {
    let keys = pool.nodes.requirements.iter();
    let problems = keys.filter_map(|(key, merged)| {
        (pool.written.get(key))
            .and_then(|written| {
                with_itself(pool, key, written).or_else(|| with_label(pool, key, written))
            })
            .or_else(|| with_every_node(pool, key, merged))
    });
    problems.collect()
}

fn with_itself(pool: &Pool, key: &str, written: &Constraint) -> Option<Problem> {
    let wants_value = written.entries().any(|entry| !entry.allows(None));
    (written.allows_no_value() && wants_value).then(|| {
        let outcome = if pool.nodes.provider.always_sets(key) {
            LAUNCHES_NOTHING
        } else {
            "no node of the pool ever has the label"
        };
        let message = format!("no value passes `{written}`: {outcome}");
        let help = "a node must pass every entry on a key: to allow either of two values, list both in one `In`";
        Code::Unsatisfiable.at(pool.path_of(key), message).with_help(help)
    })
}

fn with_label(pool: &Pool, key: &str, written: &Constraint) -> Option<Problem> {
    let value = label::value(&pool.nodes.labels, key)?;
    let path = pool
        .label_path(key)
        .filter(|_| !written.allows(Some(value)))?;
    let outcome = if pool.nodes.provider.always_sets(key) {
        LAUNCHES_NOTHING
    } else {
        "each new node has drifted already, so replacement never ends"
    };
    let message = format!("the label {key}={value} breaks the pool's own `{written}`: {outcome}");
    let help = "make the label and the requirement agree, or keep only one of them";
    Some(Code::Unsatisfiable.at(path, message).with_help(help))
}

/// For the labels that every node has.
fn with_every_node(pool: &Pool, key: &str, merged: &Constraint) -> Option<Problem> {
    let provider = pool.nodes.provider;
    if !provider.always_sets(key) {
        return None;
    }
    let (cause, help) = if merged.has(Operator::DoesNotExist) {
        (
            "every node has this label".into(),
            "remove the requirement".into(),
        )
    } else {
        let all = provider.values(key)?;
        if all.iter().any(|&value| merged.allows(Some(value))) {
            return None;
        }
        let first = merged.listed().and_then(|listed| listed.first().copied());
        let help = suggest::one_of(first.unwrap_or_default(), all);
        (
            format!("its only values are {}", humanize::list(all, 3)),
            help,
        )
    };
    let message = format!("no node passes `{merged}`, as {cause}: {LAUNCHES_NOTHING}");
    Some(
        Code::Unsatisfiable
            .at(pool.path_of(key), message)
            .with_help(help),
    )
}

/// Faults that lie between keys.
pub(super) fn no_instance_type(pool: &Pool) -> Vec<Problem> {
    let problem = all_named_are_ruled_out(pool)
        .or_else(|| none_in_catalog(pool))
        .or_else(|| too_small(pool));
    problem.into_iter().collect()
}

fn too_small(pool: &Pool) -> Option<Problem> {
    pool.nodes.has_only_too_small().then(|| {
        let message = format!(
            "the pool allows only nano, micro or small sizes, or one vCPU, which {} never uses: {LAUNCHES_NOTHING}",
            pool.nodes.provider
        );
        let mut constraints = pool.nodes.on_facts();
        let on_size = constraints.find(|(on, _)| [fact::NAME, fact::SIZE, fact::CPU].contains(on));
        let path = on_size.map_or_else(requirements_path, |(_, it)| pool.path_of(key_of(it)));
        let help = "allow a larger type, with two vCPU or more";
        Code::Unsatisfiable.at(path, message).with_help(help)
    })
}

fn all_named_are_ruled_out(pool: &Pool) -> Option<Problem> {
    let named = pool.nodes.named()?;
    let mut by_key = BTreeMap::<_, (_, Vec<&Instance>)>::new();
    for instance in &named {
        let constraint = pool.nodes.rules_out(instance)?;
        let (_, ruled_out) = by_key
            .entry(key_of(constraint))
            .or_insert((constraint, Vec::new()));
        ruled_out.push(instance);
    }
    let reasons = by_key.values().map(|(constraint, instances)| {
        let titles = humanize::list(instances.iter().map(|instance| &instance.title), 3);
        format!("`{constraint}` rules out {titles}")
    });
    let reasons = reasons.collect::<Vec<_>>().join("; ");
    let message = format!("no instance type is left, so {LAUNCHES_NOTHING}: {reasons}");
    let help = "name types that meet the other requirements, or loosen those";
    Some(
        Code::Unsatisfiable
            .at(pool.path_of(by_key.keys().next()?), message)
            .with_help(help),
    )
}

fn none_in_catalog(pool: &Pool) -> Option<Problem> {
    let catalog = pool.nodes.catalog?;
    pool.nodes.in_catalog().filter(Vec::is_empty)?;
    let constraints = fewest_in_conflict(pool, catalog.types());
    let quoted = humanize::list(constraints.iter().map(|each| format!("`{each}`")), 4);
    let message = format!("no instance type in the catalogue passes {quoted}: {LAUNCHES_NOTHING}");
    let last = constraints.last();
    let path = last.map_or_else(requirements_path, |last| pool.path_of(key_of(last)));
    let help = "check the spelling and loosen the requirements, or refresh the catalogue if the types are new";
    Some(Code::Unsatisfiable.at(path, message).with_help(help))
}

/// Drops each constraint without which there is still no type, and so leaves those at fault.
fn fewest_in_conflict<'a>(pool: &'a Pool, types: &[Instance]) -> Vec<&'a Constraint> {
    let mut kept: Vec<_> = pool.nodes.on_facts().collect();
    kept.sort_by_key(|(_, constraint)| constraint.position());
    for position in (0..kept.len()).rev() {
        let dropped = kept.remove(position);
        let passes = |instance: &Instance| {
            kept.iter()
                .all(|(fact, each)| instance.may_pass(fact, each))
        };
        if types.iter().any(passes) {
            kept.insert(position, dropped);
        }
    }
    kept.into_iter().map(|(_, constraint)| constraint).collect()
}

fn key_of(constraint: &Constraint) -> &str {
    constraint.entries().next().map_or("", |entry| &entry.key)
}
