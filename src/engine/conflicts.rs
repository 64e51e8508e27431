//! Notices another writer that keeps undoing our writes. Each round of such a fight can replace
//! every node, so after a few we stop and say who it is.

use jiff::{SignedDuration, Timestamp};
use litemap::LiteMap;

use crate::decide::health::Finding;
use crate::decide::plan::{Change, Next, Plan};
use crate::model::cluster::{FIELD_MANAGER, RECORD_MANAGER};
use crate::model::code::Code;
use crate::model::humanize::digest;
use crate::model::karpenter::ObjectId;
use crate::repo::render::Desired;

const MAX_ROUNDS: usize = 4;
/// Rounds this far apart are separate edits. It is also how long we stay out of a fight.
const MEMORY: SignedDuration = SignedDuration::from_mins(30);

/// One cluster's recent writes.
#[derive(Debug, Default)]
pub struct Conflicts(LiteMap<ObjectId, Streak>);

/// The same write, made again and again.
#[derive(Debug)]
struct Streak {
    write: Repeat,
    rounds: usize,
    last: Timestamp,
}

/// What makes two writes the same one.
#[derive(Debug, PartialEq)]
struct Repeat(String);

impl Repeat {
    fn of(desired: &Desired, change: &Change) -> Option<Self> {
        let Next::Write(write) = &change.next else {
            return None;
        };
        let manifest = desired.rendered.objects.get(&change.id).map(|it| &**it);
        let fields = Vec::from_iter(change.fields.iter().map(|field| &field.path));
        // The spec tells the steps of a retirement apart.
        Some(Self(digest(&(
            manifest,
            fields,
            write.request.sent("/spec"),
        ))))
    }
}

impl Conflicts {
    pub fn record(&mut self, desired: &Desired, written: &[Change], now: Timestamp) {
        self.0
            .retain(|_, streak| now.duration_since(streak.last) < MEMORY);
        for change in written {
            let Some(write) = Repeat::of(desired, change) else {
                continue;
            };
            let earlier = self
                .0
                .get(&change.id)
                .filter(|streak| streak.write == write);
            let rounds = earlier.map_or(0, |streak| streak.rounds) + 1;
            self.0.insert(
                change.id.clone(),
                Streak {
                    write,
                    rounds,
                    last: now,
                },
            );
        }
    }

    /// A finding for each write of this plan that would be one round too many.
    pub fn find(&self, desired: &Desired, plan: &Plan, now: Timestamp) -> Vec<Finding> {
        let finding = |change: &Change| {
            let streak = self.0.get(&change.id)?;
            let again = Repeat::of(desired, change)? == streak.write
                && now.duration_since(streak.last) < MEMORY;
            (again && streak.rounds >= MAX_ROUNDS).then(|| {
                let rival = rival(plan, change).map_or("another writer".into(), |manager| format!("`{manager}`"));
                let message = format!(
                    "{rival} has undone our write {MAX_ROUNDS} times, so we have stopped for half an hour; \
                     stop that writer, or leave it the field with `drift.ignore`"
                );
                Finding {
                    since: Some(streak.last),
                    advice: "Stop that writer, or leave it the field with `drift.ignore`.".into(),
                    ..Code::WriteConflict.on(&change.id, Code::WriteConflict.severity(), message)
                }
            })
        };
        plan.changes.iter().filter_map(finding).collect()
    }
}

/// A removed field has no manager, so then it is the object's latest writer besides Karpenter.
fn rival<'a>(plan: &'a Plan, change: &'a Change) -> Option<&'a str> {
    let is_rival = |manager: &&str| ![FIELD_MANAGER, RECORD_MANAGER, "karpenter"].contains(manager);
    let latest = || {
        let live = plan.survey.objects.get(&change.id)?.live.as_ref()?;
        let writers = live
            .metadata
            .managed_fields
            .iter()
            .filter(|entry| is_rival(&entry.manager.as_str()));
        Some(writers.max_by_key(|entry| entry.time)?.manager.as_str())
    };
    let mut managers = change
        .fields
        .iter()
        .filter_map(|field| field.manager.as_deref());
    managers.find(is_rival).or_else(latest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::plan::fixtures::{NOW, Server, desired, pool, with};

    fn edited(git: &Desired, pointer: &str) -> Plan {
        let mut server = Server::synced(git);
        server.edit("NodePool/web", pointer, 7);
        server.plan(git, &[])
    }

    #[test]
    fn only_the_same_write_again_is_a_fight_and_a_commit_or_time_ends_it() {
        let git = desired("drift: {heal: always}", &[pool("web")]);
        let plan = edited(&git, "/spec/weight");
        let mut conflicts = Conflicts::default();
        for _ in 0..MAX_ROUNDS {
            assert_eq!(conflicts.find(&git, &plan, NOW), []);
            conflicts.record(&git, &plan.changes, NOW);
        }
        assert_eq!(conflicts.find(&git, &plan, NOW).len(), 1);

        assert_eq!(
            conflicts.find(&git, &edited(&git, "/spec/limits/cpu"), NOW),
            []
        );
        assert_eq!(
            conflicts.find(&git, &plan, NOW.checked_add(MEMORY).unwrap()),
            []
        );
        let next = desired(
            "drift: {heal: always}",
            &[with(pool("web"), "/spec/weight", 1)],
        );
        assert_eq!(
            conflicts.find(&next, &edited(&next, "/spec/weight"), NOW),
            []
        );
    }
}
