//! `unsatisfiable`: a `minValues` that the pool's instance types cannot reach.

use std::collections::BTreeSet;

use super::{Pool, requirements_path};
use crate::model::code::Severity;
use crate::model::humanize;
use crate::model::karpenter::Constraint;
use crate::repo::validate::{Code, Problem};

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let provider = pool.nodes.provider;
    let problems = pool.spec.requirements().filter_map(|(position, entry)| {
        let (key, least) = (&entry.key, entry.min_values?);
        let path = requirements_path().index(position).key("minValues");
        let merged = pool.nodes.requirements.get(key)?;
        if let Some(most) = most_values(pool, key, merged).filter(|&most| most < least) {
            let most = humanize::count(most, "value");
            let message = format!(
                "`minValues` is {least}, but the pool's requirements leave at most {most} of {key}: it launches nothing"
            );
            let help = "allow more instance types, or lower `minValues`";
            return Some(Code::Unsatisfiable.at(path, message).with_help(help));
        }
        (provider.has_known_labels() && provider.is_custom(key)).then(|| {
            let message = format!(
                "`minValues` counts the values that instance types offer, and none offers the custom label {key}"
            );
            (Code::Unsatisfiable.at(path, message))
                .with_severity(Severity::Warning)
                .with_help("remove `minValues`: under Karpenter's default policy it stops every launch")
        })
    });
    problems.collect()
}

/// An upper bound on the different values of the label among the pool's nodes.
fn most_values(pool: &Pool, key: &str, merged: &Constraint) -> Option<usize> {
    let provider = pool.nodes.provider;
    let listed = merged.listed().map(|values| values.len());
    let fact = provider.fact(key);
    // An instance type offers all its capacity types at once, whichever the pool excludes.
    let closed = provider.values(key).map(|all| {
        let counts = |value: &&&str| fact.is_none() || merged.allows(Some(value));
        all.iter().filter(counts).count()
    });
    let offered = fact.and_then(|fact| {
        let instances = pool.nodes.instances()?;
        let values: Option<BTreeSet<_>> = instances.iter().map(|each| each.fact(fact)).collect();
        Some(values?.into_iter().flatten().count())
    });
    [listed, closed, offered].into_iter().flatten().min()
}
