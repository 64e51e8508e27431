//! Takes up each cluster's last good revision from an earlier run, with no network.

use std::sync::Arc;

use super::HubError;
use super::assign::{Assignment, Assignments};
use crate::fleet::{Fleet, Selection};
use crate::render::Desired;
use crate::source::{Snapshot, Source};

/// What cannot be restored is logged: the newest revision may well make up for it.
pub fn restore(source: &mut Source, selection: &Selection) -> Assignments {
    let pinned = pinned_revisions(source)
        .inspect_err(warn)
        .unwrap_or_default();
    let rendered = pinned
        .iter()
        .map(|(snapshot, names)| render(snapshot, names, selection));
    rendered
        .flat_map(|renders| renders.inspect_err(warn).unwrap_or_default())
        .map(|desired| (desired.cluster.name.clone(), Assignment::of(desired)))
        .collect()
}

/// Each revision once, with the clusters that are on it.
fn pinned_revisions(source: &mut Source) -> Result<Vec<(Snapshot, Vec<String>)>, HubError> {
    let mut revisions: Vec<(Snapshot, Vec<String>)> = Vec::new();
    for name in source.pins()? {
        let Ok(Some(snapshot)) = source.pinned(&name).inspect_err(warn) else {
            continue;
        };
        match revisions
            .iter_mut()
            .find(|(known, _)| known.same_as(&snapshot))
        {
            Some((_, names)) => names.push(name),
            None => revisions.push((snapshot, vec![name])),
        }
    }
    Ok(revisions)
}

fn render(
    snapshot: &Snapshot,
    names: &[String],
    selection: &Selection,
) -> Result<Vec<Desired>, HubError> {
    let fleet = Arc::new(Fleet::load(snapshot)?);
    let clusters: Vec<_> = (fleet.clusters.iter())
        .filter(|cluster| names.contains(&cluster.name) && selection.includes(cluster))
        .collect();
    let renders = Desired::render(snapshot, &fleet, &clusters).into_iter();
    Ok(renders
        .flat_map(|render| render.inspect_err(warn))
        .collect())
}

fn warn(error: &impl std::fmt::Display) {
    tracing::warn!("cannot restore a last good revision: {error}");
}
