//! `plan --base`: two revisions compared, with no cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::args::Shared;
use super::inputs::Target;
use super::{Error, output};
use crate::fleet::FLEET_FILE;
use crate::helm;
use crate::plan;
use crate::render::Desired;
use crate::report::{ClusterPlan, Comparison, UserData, Verdict};
use crate::source::{FileError, Origin, Snapshot, Source};
use crate::validate::schema::Schemas;
use crate::validate::{self, Against};

pub fn run(shared: &Shared, rev: &str, user_data: UserData) -> Result<Verdict, Error> {
    let (snapshot, fleet) = shared.fleet()?;
    let targets = shared.render(&snapshot, &fleet)?;
    let schemas = Schemas::saved(&snapshot)?.unwrap_or_else(Schemas::built_in);

    let base = Source::open(
        base_origin(shared.origin()?, &snapshot, rev)?,
        shared.git.options(),
        None,
    )?
    .snapshot()?;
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

/// The same place at another revision. A folder's revisions are those of the work tree around it.
fn base_origin(head: Origin, snapshot: &Snapshot, rev: &str) -> Result<Origin, Error> {
    let url = match head {
        Origin::Git { url, .. } => url,
        Origin::Folder(folder) => {
            let folder = folder
                .canonicalize()
                .map_err(Error::io(format!("find `{}`", folder.display())))?;
            let depth = snapshot
                .base()
                .as_str()
                .split('/')
                .filter(|part| !part.is_empty())
                .count();
            folder
                .ancestors()
                .nth(depth)
                .unwrap_or(&folder)
                .display()
                .to_string()
        }
    };
    Ok(Origin::Git {
        url,
        rev: Some(rev.into()),
        path: Some(snapshot.base().to_string()),
    })
}
