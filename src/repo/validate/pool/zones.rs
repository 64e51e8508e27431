//! `wrong-zone`: names that cannot be zones, and zones of two regions in one cluster.

use std::collections::BTreeSet;

use super::{Pool, requirements_path};
use crate::model::code::Severity;
use crate::model::humanize;
use crate::model::karpenter::{FieldPath, ObjectId, Operator, Provider, Requirement, label};
use crate::repo::validate::{Code, Problem, Subject};

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let entries = pool.spec.requirements();
    entries
        .flat_map(|(at, entry)| {
            of_requirement(&entry, pool.nodes.provider, &requirements_path().index(at))
        })
        .collect()
}

/// Each value, in any operator, that the provider would never give a zone. A list of several
/// regions' zones works, and clusters may share one on purpose, so it gets only a note.
pub(super) fn of_requirement(
    entry: &Requirement,
    provider: &'static Provider,
    path: &FieldPath,
) -> Vec<Problem> {
    let (key, path) = (label::canonical(&entry.key), path.key("values"));
    let Some(format) = provider.zone_format(key) else {
        return Vec::new();
    };
    let (mut problems, mut regions) = (Vec::new(), BTreeSet::new());
    for (index, name) in entry.values.iter().enumerate() {
        if let Some(region) = region(provider, key, name) {
            regions.insert(region);
        } else if !format.no_zone.contains(&name.as_str()) {
            let message = format!("`{name}` cannot be a value of {key}, so it matches no node");
            let problem = Code::WrongZone.at(path.index(index), message);
            problems.push(problem.with_help(format!("write it like `{}`", format.example)));
        }
    }
    if entry.operator == Operator::In && regions.len() > 1 {
        let message = format!(
            "these zones are in {}: a cluster is in one region, so only some can be used",
            humanize::list(regions, 3)
        );
        problems.push(
            Code::WrongZone
                .at(path, message)
                .with_severity(Severity::Info),
        );
    }
    problems
}

fn region(provider: &'static Provider, key: &str, value: &str) -> Option<String> {
    let region = match key {
        label::ZONE | label::ZONE_ID => provider.region_of(key, value),
        _ => Some(value),
    };
    region.map(String::from)
}

/// The regions in which one key of a pool lets it launch.
struct Regions<'a> {
    id: &'a ObjectId,
    pool: &'a Pool<'a>,
    key: &'static str,
    names: BTreeSet<String>,
}

/// Compares the v1 pools of one cluster. The region that most of them name is taken for the
/// cluster's, and each pool that rules it out gets one problem.
pub fn regions(manifests: &[&Subject<'_>]) -> Vec<(ObjectId, Problem)> {
    let pools = Vec::from_iter(manifests.iter().map(|it| (&it.id, Pool::alone(it))));
    let mut found = Vec::new();
    // A zone ID abbreviates its region, so IDs are compared only with each other.
    for keys in [&[label::ZONE, label::REGION][..], &[label::ZONE_ID]] {
        let all = pools.iter().flat_map(|(id, pool)| {
            keys.iter().filter_map(move |&key| {
                let listed = pool.nodes.requirements.get(key)?.listed()?;
                let names = listed.iter().map(|it| region(pool.nodes.provider, key, it));
                let names: BTreeSet<_> = names.collect::<Option<_>>()?;
                (!names.is_empty()).then_some(Regions {
                    id,
                    pool,
                    key,
                    names,
                })
            })
        });
        found.extend(outliers(&all.collect::<Vec<_>>()));
    }
    found
}

fn outliers(all: &[Regions]) -> Vec<(ObjectId, Problem)> {
    let votes = |name: &String| all.iter().filter(|it| it.names.contains(name)).count();
    let names = BTreeSet::from_iter(all.iter().flat_map(|it| &it.names));
    let Some(usual) = names.into_iter().rev().max_by_key(|name| votes(name)) else {
        return Vec::new();
    };
    let others = all.iter().filter(|it| !it.names.contains(usual));
    let problems = others.filter_map(|other| {
        let witness = all.iter().find(|it| it.names.is_disjoint(&other.names))?;
        let message = format!(
            "pool `{}` needs the region {}, and pool `{}` needs {}: a cluster is in one region, so one of them launches nothing",
            other.id.name,
            humanize::list(&other.names, 3),
            witness.id.name,
            humanize::list(&witness.names, 3),
        );
        let problem = Code::WrongZone.at(other.pool.path_of(other.key), message);
        Some((other.id.clone(), problem.with_help("name zones of the cluster's own region")))
    });
    problems.collect()
}
