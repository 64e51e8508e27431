//! What Karpenter's conditions say of pools and classes.

use jiff::{SignedDuration, Timestamp};

use super::{Code, Finding, Severity};
use crate::cluster::Observed;
use crate::karpenter::{Condition, ConditionStatus, GroupKind, LiveObject, PoolSpec, Role};

/// How long Karpenter may take to judge a new spec. It normally needs a few seconds.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

pub fn findings(observed: &Observed, now: Timestamp) -> Vec<Finding> {
    let in_use = |class: &LiveObject| {
        let id = class.id();
        (observed.pools()).any(|pool| PoolSpec(&pool.spec).class().as_ref() == Some(&id))
    };
    let finding = |object: &LiveObject| match object.id().role()? {
        Role::Pool => not_ready(object, Code::PoolNotReady, Severity::Error, now),
        Role::Class if in_use(object) => {
            not_ready(object, Code::ClassNotReady, Severity::Error, now)
        }
        Role::Class => not_ready(object, Code::ClassNotReady, Severity::Warning, now),
        Role::Overlay => None,
    };
    observed
        .objects()
        .filter_map(finding)
        .chain(no_pools(observed))
        .collect()
}

fn no_pools(observed: &Observed) -> Option<Finding> {
    let pools = observed
        .kinds
        .get(&GroupKind::pool())?
        .objects
        .as_ref()
        .ok()?;
    let message = "the cluster has no NodePool, so Karpenter can launch nothing";
    let all = GroupKind::pool().named("*");
    pools
        .is_empty()
        .then(|| Code::NoPools.on(&all, Severity::Warning, message.into()))
}

fn not_ready(object: &LiveObject, code: Code, worst: Severity, now: Timestamp) -> Option<Finding> {
    let (severity, message, since) = match object.condition("Ready") {
        _ if object.is_deleting() => (
            worst,
            "it is being deleted".into(),
            object.metadata.deletion_timestamp,
        ),
        Some(ready) if ready.status == ConditionStatus::True => return None,
        Some(ready) if ready.status == ConditionStatus::False => {
            (worst, cause(object, ready), ready.last_transition_time)
        }
        undecided => {
            let since = undecided.map_or(object.spec_written(), |ready| ready.last_transition_time);
            let overdue = since.is_some_and(|since| now.duration_since(since) > PATIENCE);
            let message = match undecided {
                Some(ready) => cause(object, ready),
                None => "Karpenter has not reported on its present spec".into(),
            };
            (
                if overdue { worst } else { Severity::Warning },
                message,
                since,
            )
        }
    };
    Some(Finding {
        since,
        ..code.on(&object.id(), severity, message)
    })
}

/// `Ready` only lists the conditions that it sums up; they hold the reasons.
fn cause(object: &LiveObject, ready: &Condition) -> String {
    let all = object.status.conditions.0.iter();
    let named: Vec<_> = ready.message.split([',', ' ', '=']).collect();
    let listed = all.filter(|part| named.contains(&part.name.as_str()));
    let causes: Vec<_> = listed.map(Condition::to_string).collect();
    if causes.is_empty() {
        ready.to_string()
    } else {
        causes.join("; ")
    }
}
