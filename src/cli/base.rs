//! `plan --base`: a branch compared with its merge base, with no cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::args::Shared;
use super::inputs::Target;
use super::{Error, output};
use crate::decide::drift::UserData;
use crate::decide::plan;
use crate::io::helm;
use crate::model::snapshot::FileError;
use crate::repo::fleet::FLEET_FILE;
use crate::repo::render::Desired;
use crate::repo::validate::schema::Schemas;
use crate::repo::validate::{self, Against};
use crate::report::{ClusterPlan, Comparison, Verdict};

pub fn run(shared: &Shared, rev: &str, user_data: UserData) -> Result<Verdict, Error> {
    let source = shared.source()?;
    source.deepen()?;
    let snapshot = source.snapshot()?;
    let fleet = Arc::new(shared.load(&snapshot)?);
    let targets = shared.render(&snapshot, &fleet)?;
    let schemas = Schemas::saved(&snapshot)?.unwrap_or_else(Schemas::built_in);

    let merge_base = source.merge_base(snapshot.revision(), rev)?;
    let base = merge_base.snapshot;
    if merge_base.is_behind_base {
        output::note(&format!(
            "note: comparing with the merge base, {}; `{rev}` has later commits",
            base.revision().short()
        ));
    }
    let base_fleet = match base
        .base()
        .join(FLEET_FILE)
        .and_then(|path| base.read(&path))
    {
        // The revision that starts a fleet is compared with nothing.
        Err(FileError::NotFound(_)) => None,
        _ => Some(Arc::new(shared.load(&base).map_err(|fault| {
            fault.with_help(format!("that is in the base, `{rev}`"))
        })?)),
    };
    let mut before = BTreeMap::new();
    if let Some(base_fleet) = &base_fleet {
        let clusters: Vec<_> = base_fleet.clusters.iter().collect();
        let names = clusters.iter().map(|cluster| cluster.name.as_str());
        before.extend(names.zip(Desired::render(&base, base_fleet, &clusters, helm::run)));
    }

    let compare = |target: &Target| {
        let name = target.cluster.name.as_str();
        match (
            before.get(name).map(Result::as_ref).transpose(),
            &target.desired,
        ) {
            (_, Err(fault)) => ClusterPlan::failed(name, fault),
            (Err(fault), _) => {
                ClusterPlan::failed(name, format!("the base, `{rev}`, does not render: {fault}"))
            }
            (Ok(base), Ok(head)) => {
                let schemas = schemas.of(name);
                let findings = validate::check(
                    head,
                    base.map_or(Against::Offline(&schemas), |base| {
                        Against::Base(&schemas, base)
                    }),
                );
                ClusterPlan::offline(
                    name,
                    &plan::between(base, head, &schemas, &findings),
                    &findings,
                    user_data,
                )
            }
        }
    };
    let comparison = Comparison {
        notices: base_fleet
            .iter()
            .flat_map(|base| fleet.notices_since(base))
            .collect(),
        clusters: targets.iter().map(compare).collect(),
    };
    output::document(&comparison, || comparison.page(), shared.output)?;
    Ok(comparison.verdict())
}
