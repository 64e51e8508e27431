//! What Karpenter would make of a pool's requirements, labels and taints, and say late or never.

mod class;
mod invalid;
mod keys;
mod limits;
mod min_values;
mod narrow;
mod overlap;
#[cfg(test)]
mod tests;
mod unsatisfiable;
mod zones;

pub use class::PoolContext;
pub use invalid::{Refused, overlay_requirement};
pub use overlap::overlaps;
pub use zones::regions;

use super::{Code, Problem};
use crate::model::code::Severity;
use crate::model::humanize;
use crate::model::karpenter::{Catalog, FieldPath, Launchable, PoolSpec, Requirements, label};
use crate::repo::validate::Subject;

/// Checks one v1 pool. What every release's schema refuses is left to the schema check.
pub fn check(pool: &Subject<'_>, catalog: Option<&Catalog>, around: PoolContext) -> Vec<Problem> {
    let pool = Pool::new(PoolSpec(pool.spec()), catalog, around);
    let mut problems = keys::check(&pool);
    problems.extend(invalid::check(&pool));
    // Each step runs only on what the last one left standing, so one fault is one problem.
    for step in [
        unsatisfiable::contradictions,
        unsatisfiable::no_instance_type,
        class::operating_system,
        class::live_status,
        limits::check,
        min_values::check,
        zones::check,
        narrow::check,
        count_types,
    ] {
        let failed = problems
            .iter()
            .any(|found| found.severity == Severity::Error);
        if failed || !pool.is_well_formed() {
            break;
        }
        problems.extend(step(&pool));
    }
    problems
}

fn count_types(pool: &Pool) -> Vec<Problem> {
    let counts = pool.nodes.catalog.zip(pool.nodes.in_catalog());
    let problem = counts.map(|(catalog, left)| {
        let left = humanize::thousands(left.len());
        let all = humanize::count(catalog.types().len(), "instance type");
        let message = format!("can launch {left} of the catalogue's {all}");
        Code::InstanceTypes.at(requirements_path(), message)
    });
    problem.into_iter().collect()
}

/// A pool, read once for all checks.
struct Pool<'a> {
    spec: PoolSpec<'a>,
    /// Its `requirements` alone, without the template's labels.
    written: Requirements,
    nodes: Launchable<'a>,
    around: PoolContext<'a>,
}

impl<'a> Pool<'a> {
    fn new(spec: PoolSpec<'a>, catalog: Option<&'a Catalog>, around: PoolContext<'a>) -> Self {
        Self {
            spec,
            written: Requirements::of_pool(spec),
            nodes: Launchable::of_pool(spec, catalog),
            around,
        }
    }

    /// From its manifest alone.
    fn alone(manifest: &'a Subject<'_>) -> Self {
        Self::new(PoolSpec(manifest.spec()), None, PoolContext::default())
    }

    /// Whether we could read every requirement, and so know what the pool allows.
    fn is_well_formed(&self) -> bool {
        let read = self.written.iter().flat_map(|(_, merged)| merged.entries());
        let all = self.spec.0["template"]["spec"]["requirements"].as_array();
        all.is_some_and(|all| all.len() == read.count())
    }

    /// The template's label with this key, however it is spelt.
    fn label_path(&self, key: &str) -> Option<FieldPath> {
        let mut keys = self.nodes.labels.keys();
        let found = keys.find(|found| label::canonical(found) == label::canonical(key))?;
        Some(labels_path().key(found))
    }

    /// Where the pool constrains a key: its last requirement on it, or else its label.
    fn path_of(&self, key: &str) -> FieldPath {
        match self.written.get(key) {
            Some(constraint) => requirements_path().index(constraint.position()),
            None => self.label_path(key).unwrap_or_else(requirements_path),
        }
    }
}

fn template_path(field: &str) -> FieldPath {
    FieldPath::of(&["spec", "template", "spec", field])
}

fn requirements_path() -> FieldPath {
    template_path("requirements")
}

fn labels_path() -> FieldPath {
    FieldPath::of(&["spec", "template", "metadata", "labels"])
}
