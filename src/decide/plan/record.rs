//! Where a cluster's rollout record is kept: in an annotation on one of our objects.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::marks::{Marks, ROLLOUT};
use super::{Desired, Hold, request};
use crate::model::cluster::{Observed, Request};
use crate::model::karpenter::LiveObject;

/// The record on an object of this fleet, and whether the object has this cluster's name.
pub fn text_on<'a>(live: &'a LiveObject, desired: &Desired) -> Option<(&'a str, bool)> {
    let text = any_text_on(live)?;
    match Marks::on(live, desired) {
        Marks::Ours => Some((text, true)),
        Marks::OtherCluster(_) => Some((text, false)),
        Marks::None | Marks::OtherFleet(_) => None,
    }
}

/// The record on an object, whichever fleet it is of.
pub fn any_text_on(live: &LiveObject) -> Option<&str> {
    live.metadata.annotations.get(ROLLOUT).map(String::as_str)
}

/// The objects that can take the record, best first. One that stays in Git outlives the others,
/// and a class is written less often by Karpenter than a pool, so it conflicts less.
pub fn holders<'a>(
    observed: &'a Observed,
    desired: &Desired,
    now: Timestamp,
) -> Vec<&'a LiveObject> {
    let is_open = |live: &&LiveObject| {
        Marks::on(live, desired) == Marks::Ours
            && !live.is_deleting()
            && Hold::paused(live, now).is_none()
    };
    let mut holders = Vec::from_iter(observed.objects().filter(is_open));
    holders.sort_by_cached_key(|live| {
        let (id, has_one) = (live.id(), live.metadata.annotations.contains_key(ROLLOUT));
        Reverse((
            desired.rendered.objects.contains_key(&id),
            has_one,
            !id.is_pool(),
        ))
    });
    holders
}

pub fn save(live: &LiveObject, record: &str) -> Request {
    request::annotate(live, ROLLOUT, record)
}
