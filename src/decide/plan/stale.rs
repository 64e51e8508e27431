//! Keeps an older revision from being written over a newer one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::marks::{Marks, REVISION, REVISION_TIME};
use super::{Context, Desired, Hold, HoldKind};
use crate::model::cluster::Observed;
use crate::model::karpenter::LiveObject;
use crate::model::snapshot::Revision;

/// The revisions that this fleet's objects are marked with, and the time that each mark gives.
pub fn marked_revisions(
    desired: &Desired,
    observed: &Observed,
) -> BTreeMap<String, Option<Timestamp>> {
    let mut revisions = BTreeMap::new();
    for (live, id) in marked(observed).filter(|(live, _)| is_of_this_fleet(live, desired)) {
        let latest = revisions.entry(id.clone()).or_default();
        *latest = time_on(live).max(*latest);
    }
    revisions
}

/// The revisions outside `judged` whose marks give a later time than ours. Such a mark has landed
/// since Git was asked, and its time is all that there is to go by.
pub fn later_revisions<'a>(
    desired: &'a Desired,
    observed: &'a Observed,
    judged: &'a BTreeSet<String>,
) -> impl Iterator<Item = &'a String> {
    let ours = desired.revision.time;
    let is_later = move |live| ours.is_some() && time_on(live) > ours;
    marked(observed)
        .filter(move |(live, id)| !judged.contains(*id) && is_later(live))
        .map(|(_, id)| id)
}

/// One newer object holds the whole cluster: its commit may also have added or removed others.
pub fn hold(context: Context<'_>) -> Option<Hold> {
    let (live, id) = marked(context.observed).find(|(live, id)| {
        context.newer.contains(*id) && is_of_this_fleet(live, context.desired)
    })?;
    Some(HoldKind::Stale.because(format!(
        "{} was last changed by {}, which is newer than {}",
        live.id(),
        Revision::shorten(id),
        context.desired.revision.short()
    )))
}

fn marked(observed: &Observed) -> impl Iterator<Item = (&LiveObject, &String)> {
    let objects = observed.kinds.values().flat_map(|view| &view.objects);
    objects
        .flat_map(BTreeMap::values)
        .filter_map(|live| Some((&**live, live.metadata.annotations.get(REVISION)?)))
}

/// Under any cluster's name, so that consent to a rename is not also consent to go back.
fn is_of_this_fleet(live: &LiveObject, desired: &Desired) -> bool {
    matches!(
        Marks::on(live, desired),
        Marks::Ours | Marks::OtherCluster(_)
    )
}

fn time_on(live: &LiveObject) -> Option<Timestamp> {
    live.metadata.annotations.get(REVISION_TIME)?.parse().ok()
}
