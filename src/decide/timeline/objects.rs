//! What others do to a cluster's objects: the writes of our own commands, and objects that come and go.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::FieldChange;
use super::{Entry, Event, Look, is_delete, pool_of};
use crate::decide::plan::{Action, Change};
use crate::model::audit::{self, Bypass, LoggedField, LoggedWrite, Operation};
use crate::model::cluster::{FIELD_MANAGER, RECORD_MANAGER};
use crate::model::humanize::{digest, list};
use crate::model::intervention::{Interventions, KeptLimits, is_retiring};
use crate::model::karpenter::{LiveObject, ObjectId};
use crate::model::snapshot::Revision;

/// As the timeline last had them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Objects {
    /// By name, as in `NodePool/web`. `None` before the first look.
    known: Option<BTreeMap<String, Known>>,
    /// Digests of the last few. A command gives one entry, however many objects it writes.
    bypasses: Vec<String>,
}

const MAX_BYPASSES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Known {
    /// A digest of its uid.
    uid: String,
    /// Those of its log of writes, and of the last entry in that.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<[String; 2]>,
    /// The interventions that come and go with its revision.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    amendments: BTreeSet<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_retiring: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_deleted_by_us: bool,
}

impl Objects {
    pub fn wrote(&mut self, change: &Change) {
        if let Some(known) = self
            .known
            .as_mut()
            .and_then(|all| all.get_mut(&change.id.to_string()))
        {
            known.is_deleted_by_us |= is_delete(change);
        }
    }

    fn is_news(&mut self, entry: &Entry) -> bool {
        if !matches!(entry.event, Event::Bypass { .. }) {
            return true;
        }
        let key = digest(&(entry.time, &entry.event));
        let is_news = !self.bypasses.contains(&key);
        self.bypasses.extend(is_news.then_some(key));
        self.bypasses
            .drain(..self.bypasses.len().saturating_sub(MAX_BYPASSES));
        is_news
    }

    pub fn look(&mut self, look: Look<'_>, not_from_git: &mut BTreeSet<ObjectId>) -> Vec<Entry> {
        let Some(observed) = look.observed.filter(|it| it.unread().is_none()) else {
            return Vec::new();
        };
        let (is_first, mut before) = (self.known.is_none(), self.known.take().unwrap_or_default());
        let (mut entries, mut after) = (Vec::new(), BTreeMap::new());
        for live in observed.objects().filter(|live| !live.is_deleting()) {
            let (id, uid) = (live.id(), digest(&live.metadata.uid));
            let (same, other): (Vec<_>, Vec<_>) = before
                .remove(&id.to_string())
                .into_iter()
                .partition(|it| it.uid == uid);
            entries.extend(
                other
                    .iter()
                    .filter_map(|it| it.deletion(&id.to_string(), look.now)),
            );
            let is_new = same.is_empty();
            entries.extend(creation(live, look.now).filter(|_| is_new && !is_first));
            let mut known = same.into_iter().next().unwrap_or(Known {
                uid,
                ..Known::default()
            });
            let mut writes = known.new_writes(live);
            // Records begin now, so only what is still in force belongs in them.
            let present = Interventions::on(live);
            writes.retain(|it| !is_first || is_in_force(it, &present));
            for write in &writes {
                match write.operation {
                    Operation::Sync { .. } => not_from_git.remove(&id),
                    _ => not_from_git.insert(id.clone()),
                };
            }
            let is_commanded = writes
                .iter()
                .any(|it| !matches!(it.operation, Operation::Sync { .. }));
            let written = writes.into_iter().flat_map(|it| of_write(it, live));
            entries.extend(written.filter(|entry| self.is_news(entry)));
            let changes = known.amend(&present).into_iter().filter(|_| !is_commanded);
            entries.extend(changes.map(|what| {
                Event::Intervention {
                    object: id.to_string(),
                    what,
                }
                .at(look.now)
                .in_pool(pool_of(&id))
            }));
            known.is_retiring = is_retiring(live);
            after.insert(id.to_string(), known);
        }
        entries.extend(
            before
                .iter()
                .filter_map(|(name, it)| it.deletion(name, look.now)),
        );
        self.known = Some(after);
        entries
    }
}

impl Known {
    fn new_writes(&mut self, live: &LiveObject) -> Vec<LoggedWrite> {
        let whole = live.metadata.annotations.get(audit::MARK).map(digest);
        let Some(whole) = whole.filter(|it| self.log.as_ref().is_none_or(|[seen, _]| seen != it))
        else {
            return Vec::new();
        };
        let mut writes = LoggedWrite::all_on(live);
        let seen = self.log.replace([whole, digest(&writes.last())]);
        let seen = seen.and_then(|[_, last]| writes.iter().rposition(|it| digest(it) == last));
        writes.split_off(seen.map_or(0, |at| at + 1))
    }

    /// Says what has begun and ended.
    fn amend(&mut self, present: &Interventions) -> Vec<String> {
        let expedites = present
            .active_expedites()
            .map(|it| format!("the expedite of {}", Revision::shorten(&it.commit)));
        let now =
            BTreeSet::from_iter(expedites.chain(present.kept_limits.iter().map(KeptLimits::name)));
        let before = std::mem::replace(&mut self.amendments, now);
        let ended = before
            .difference(&self.amendments)
            .map(|it| format!("{it} has ended with the new revision"));
        ended
            .chain(
                self.amendments
                    .difference(&before)
                    .map(|it| format!("{it} is in force")),
            )
            .collect()
    }

    fn deletion(&self, object: &str, now: Timestamp) -> Option<Entry> {
        let event = Event::ObjectDeleted {
            object: object.into(),
            was_retiring: self.is_retiring,
        };
        (!self.is_deleted_by_us).then(|| event.at(now).in_pool(object.strip_prefix("NodePool/")))
    }
}

/// `None` if one of our own runs made it, which has its own entry.
fn creation(live: &LiveObject, now: Timestamp) -> Option<Entry> {
    let writers = live
        .metadata
        .managed_fields
        .iter()
        .filter(|it| it.fields_v1.get("f:spec").is_some());
    let manager = writers
        .min_by_key(|it| it.time)
        .map(|it| it.manager.clone());
    let id = live.id();
    let is_ours = manager
        .as_deref()
        .is_some_and(|it| [FIELD_MANAGER, RECORD_MANAGER].contains(&it));
    (!is_ours).then(|| {
        Event::ObjectCreated {
            object: id.to_string(),
        }
        .at(now)
        .in_pool(pool_of(&id))
        .by(manager)
    })
}

fn is_in_force(write: &LoggedWrite, present: &Interventions) -> bool {
    let zones = present.avoided_zones.iter().map(|it| &it.act);
    zones
        .chain(present.active_expedites().map(|it| &it.act))
        .any(|act| *act == write.act)
}

/// At the time of the command, since the hub may have been away.
fn of_write(
    LoggedWrite {
        act,
        operation,
        fields,
    }: LoggedWrite,
    live: &LiveObject,
) -> Vec<Entry> {
    let (id, reason) = (live.id(), act.reason.clone());
    let text = |value: Option<String>| value.unwrap_or_else(|| "(absent)".into());
    let field = |it: LoggedField| FieldChange {
        path: it.path,
        from: text(it.from),
        to: text(it.to),
    };
    let fields = Vec::from_iter(fields.into_iter().map(field));
    let intervention = |what: String, shows_fields: bool| {
        let fields = match (&fields[..], shows_fields) {
            ([], _) => ", which changes no field".into(),
            (_, true) => format!(": {}", list(&fields, 2)),
            (_, false) => String::new(),
        };
        Event::Intervention {
            object: id.to_string(),
            what: format!("{what}{fields}{}", act.note()),
        }
    };
    let (event, revision, bypasses) = match operation {
        Operation::AvoidZone { zone } => (
            intervention(format!("zone {zone} is avoided"), false),
            None,
            vec![],
        ),
        Operation::RestoreZone { zone } => (
            intervention(format!("zone {zone} is restored"), false),
            None,
            vec![],
        ),
        Operation::Expedite { commit } => {
            let event = intervention(format!("{} is expedited", Revision::shorten(&commit)), true);
            (event, Some(commit), vec![Bypass::Expedite])
        }
        Operation::CancelExpedite { commit } => (
            intervention(
                format!("{} is no longer expedited", Revision::shorten(&commit)),
                true,
            ),
            None,
            vec![],
        ),
        Operation::Sync {
            revision,
            created,
            bypasses,
            ..
        } => {
            let event = Event::Write {
                object: id.to_string(),
                action: if created {
                    Action::Create
                } else {
                    Action::Update
                },
                revision: revision.clone(),
                reverts_drift: false,
                stage: false,
                fields,
                nodes: None,
                by_sync: true,
                reason: reason.clone(),
            };
            (event, Some(revision), bypasses)
        }
    };
    let bypasses = bypasses.into_iter().map(|what| {
        Event::Bypass {
            what,
            revision: revision.clone(),
            reason: reason.clone(),
        }
        .at(act.at)
    });
    let entries = bypasses.chain([event.at(act.at).in_pool(pool_of(&id))]);
    entries.map(|it| it.by(Some(act.by.clone()))).collect()
}
