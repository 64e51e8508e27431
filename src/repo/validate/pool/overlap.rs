//! `overlapping-pools`: pods that select one pool's label can get another pool's nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::Pool;
use crate::model::humanize;
use crate::model::karpenter::{Constraint, ObjectId, label};
use crate::repo::validate::{Code, Problem, Subject};

/// A custom label's key and value.
type Label<'a> = (&'a str, &'a str);

/// Compares the v1 pools of one cluster. A pair gives at most one problem, which belongs to the
/// pool that can launch nodes that the other forbids. So does a label that several pools name.
pub fn overlaps(pools: &[&Subject<'_>]) -> Vec<(ObjectId, Problem)> {
    let rivals = pools.iter().map(|manifest| CompetingPool {
        id: &manifest.id,
        pool: Pool::alone(manifest),
    });
    let mut rivals: Vec<_> = rivals.filter(|rival| rival.pool.is_well_formed()).collect();
    rivals.sort_by(|a, b| b.rank().cmp(&a.rank()));
    let mut named_by = BTreeMap::<Label, usize>::new();
    for label in rivals.iter().flat_map(CompetingPool::named_labels) {
        *named_by.entry(label).or_default() += 1;
    }
    named_by.retain(|label, _| {
        rivals.len() < label::MIN_POOLS_FOR_COMMON_LABEL
            || !rivals.iter().all(|it| it.always_sets(*label))
    });
    let (mut found, mut reported) = (Vec::new(), BTreeSet::new());
    for (position, first) in rivals.iter().enumerate() {
        for second in &rivals[position + 1..] {
            // The winner's intrusion happens every day, so it is the one to report.
            let mut directions = [(first, second), (second, first)].into_iter();
            let overlap = directions.find_map(|(intruder, owner)| {
                // The label that the fewest pools name is the likeliest to be selected.
                let label = (owner.named_labels())
                    .filter(|&(key, value)| intruder.offers(key, value))
                    .filter(|label| named_by.contains_key(label))
                    .min_by_key(|label| named_by.get(label))?;
                Some((intruder, label, intruder.intrudes_on(owner, label)?))
            });
            if let Some((intruder, label, problem)) = overlap {
                // Each open requirement is a mistake of its own.
                let is_open = !intruder.named_labels().any(|named| named == label);
                if reported.insert((label, is_open.then_some(intruder.id))) {
                    found.push((intruder.id.clone(), problem));
                }
            }
        }
    }
    found
}

struct CompetingPool<'a> {
    id: &'a ObjectId,
    pool: Pool<'a>,
}

impl CompetingPool<'_> {
    /// Pods go to the highest: a static pool's nodes are there already, and for a new node
    /// Karpenter takes the greater weight and then the later name.
    fn rank(&self) -> (bool, u64, &str) {
        (self.is_static(), self.weight(), &self.id.name)
    }

    fn is_static(&self) -> bool {
        self.pool.spec.replicas().is_some()
    }

    fn weight(&self) -> u64 {
        self.pool.spec.0["weight"].as_u64().unwrap_or(0)
    }

    fn intrudes_on(&self, owner: &Self, (key, value): Label) -> Option<Problem> {
        if self.is_told_apart_from(owner) || self.repels_pods_of(owner) {
            return None;
        }
        let differences = self.forbidden_by(owner);
        if differences.is_empty() {
            return None;
        }
        let (name, other) = (&self.id.name, &owner.id.name);
        let message = format!(
            "pods that select {key}={value} can land on pool `{name}` as well as `{other}`, and \
             `{name}` can launch nodes that `{other}` rules out ({}); {}",
            humanize::list(differences, 3),
            self.who_wins(owner),
        );
        let help = format!(
            "stop offering {key}={value} here, taint this pool, or give it the requirements of `{other}`"
        );
        let problem = Code::OverlappingPools.at(self.pool.path_of(key), message);
        Some(problem.with_help(help))
    }

    fn custom(&self) -> impl Iterator<Item = (&str, &Constraint)> {
        let nodes = &self.pool.nodes;
        (nodes.requirements.iter()).filter(|(key, _)| nodes.provider.is_custom(key))
    }

    /// The custom labels that the pool spells out, in its template or an `In`.
    fn named_labels(&self) -> impl Iterator<Item = Label<'_>> {
        self.custom().flat_map(|(key, constraint)| {
            let values = constraint.listed().into_iter().flatten();
            values.map(move |value| (key, value))
        })
    }

    fn always_sets(&self, (key, value): Label) -> bool {
        let constraint = self.pool.nodes.requirements.get(key);
        constraint.and_then(Constraint::listed) == Some(BTreeSet::from([value]))
    }

    /// An open requirement takes its value from the pod, and no pod asks for a static pool's nodes.
    fn offers(&self, key: &str, value: &str) -> bool {
        self.pool
            .nodes
            .requirements
            .get(key)
            .is_some_and(|constraint| {
                constraint.allows(Some(value))
                    && (!self.is_static() || constraint.listed().is_some())
            })
    }

    /// With `team=a` against `team=b`, a label such as `env=prod` on both is not what pods select.
    fn is_told_apart_from(&self, owner: &Self) -> bool {
        owner.custom().any(|(key, theirs)| {
            let ours = self.pool.nodes.requirements.get(key);
            (ours.zip(theirs.listed()))
                .is_some_and(|(ours, values)| !values.iter().any(|&value| ours.allows(Some(value))))
        })
    }

    /// The owner's pods tolerate the owner's taints, and we assume no others.
    fn repels_pods_of(&self, owner: &Self) -> bool {
        let tolerated: Vec<_> = owner
            .pool
            .spec
            .taints("taints")
            .map(|(_, taint)| taint)
            .collect();
        let mut taints = self.pool.spec.taints("taints");
        taints.any(|(_, taint)| taint.is_hard() && !tolerated.contains(&taint))
    }

    /// Examples such as `arch arm64`, in the order of the owner's requirements.
    fn forbidden_by(&self, owner: &Self) -> Vec<String> {
        let (ours, theirs) = (&self.pool.nodes, &owner.pool.nodes);
        let shared = |key: &str| ours.provider.knows(key) && theirs.provider.knows(key);
        let mut constraints: Vec<_> = theirs
            .requirements
            .iter()
            .filter(|(key, _)| shared(key))
            .collect();
        // Linux goes without saying, so a pool that leaves it out does not differ.
        constraints.retain(|(key, merged)| {
            *key != label::OS
                || ours.requirements.get(key).is_some()
                || merged.listed() != Some(BTreeSet::from(["linux"]))
        });
        constraints.sort_by_key(|(_, constraint)| constraint.position());
        let examples = constraints.into_iter().filter_map(|(key, constraint)| {
            let escape = constraint.entries().find_map(|entry| ours.escape(entry))?;
            let name = label::name(key);
            Some(match escape.value {
                _ if escape.is_invented => format!("another {name}"),
                Some(value) => format!("{name} {value}"),
                None => format!("no {name}"),
            })
        });
        examples.collect()
    }

    fn who_wins(&self, other: &Self) -> String {
        let (winner, loser) = if self.rank() > other.rank() {
            (self, other)
        } else {
            (other, self)
        };
        let (first, second) = (&winner.id.name, &loser.id.name);
        let reason = match (winner.is_static(), loser.is_static()) {
            (true, true) => return "both are static, so pods take whichever node has room".into(),
            (true, false) => {
                return format!(
                    "`{first}` is static, so `{second}` launches once its nodes are full"
                );
            }
            _ if winner.weight() > loser.weight() => {
                format!("by weight ({} against {})", winner.weight(), loser.weight())
            }
            _ => "by name, as the weights are equal".into(),
        };
        format!("`{first}` wins {reason}, and `{second}` launches when `{first}` cannot")
    }
}
