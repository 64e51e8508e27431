//! Our marks on an object. With them the cluster alone tells drifted from behind.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Desired;
use super::content::Content;
use super::manager::last_writer;
use crate::model::audit::{self, LoggedWrite, Operation};
use crate::model::cluster::{FIELD_MANAGER, Observed};
use crate::model::humanize::digest;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{Difference, FieldPath, LiveObject, StringMap, user_data_digest};
use crate::repo::render::Manifest;
use crate::repo::yaml::{Shape, View};

pub const FLEET_LABEL: &str = "fleetwright.dev/fleet";
pub const CLUSTER: &str = "fleetwright.dev/cluster";
pub const REVISION: &str = "fleetwright.dev/revision";
pub const REVISION_TIME: &str = "fleetwright.dev/revision-time";
pub const ROLLED_BACK: &str = "fleetwright.dev/rolled-back-from";
pub const APPLIED: &str = "fleetwright.dev/applied";
pub const ADMITTED: &str = "fleetwright.dev/admitted";
pub const ROLLOUT: &str = "fleetwright.dev/rollout";
pub const PAUSED_UNTIL: &str = "fleetwright.dev/paused-until";

/// The commit that last changed an object.
pub fn last_revision(live: &LiveObject) -> Option<&str> {
    live.metadata.annotations.get(REVISION).map(String::as_str)
}

/// The commits on a cluster's objects that Git must be asked about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamedCommits {
    /// Each with whether it has landed on every object that has it.
    pub expedited: BTreeMap<String, bool>,
    /// Those that objects have from a run of `sync`.
    pub synced: BTreeMap<String, Synced>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    pub committed: Option<Timestamp>,
    /// The revisions that the objects had before.
    pub replaced: BTreeSet<String>,
}

impl NamedCommits {
    pub fn on(observed: &Observed, desired: &Desired) -> Self {
        let mut named = Self::default();
        for live in observed.objects() {
            // Nearly every object of a hub has no log, and is spared the parsing.
            if !live.metadata.annotations.contains_key(audit::MARK)
                || Marks::on(live, desired) != Marks::Ours
            {
                continue;
            }
            for it in Interventions::on(live).expedites {
                *named.expedited.entry(it.commit).or_insert(true) &= it.has_landed;
            }
            let write = last_revision(live).and_then(|id| LoggedWrite::sync_of(live, id));
            if let Some(Operation::Sync {
                revision, replaced, ..
            }) = write.map(|it| it.operation)
            {
                let synced = named.synced.entry(revision).or_default();
                synced.committed = Provenance::of(live, desired).and_then(|it| it.committed);
                synced.replaced.extend(replaced);
            }
        }
        named
    }
}

/// What an object of ours says of its last change.
pub struct Provenance {
    pub revision: String,
    pub committed: Option<Timestamp>,
    /// The commit that this change took back.
    pub rejected: Option<String>,
}

impl Provenance {
    pub fn of(live: &LiveObject, desired: &Desired) -> Option<Self> {
        let mark = |key| live.metadata.annotations.get(key).cloned();
        (Marks::on(live, desired) == Marks::Ours).then(|| Self {
            revision: mark(REVISION).unwrap_or_default(),
            committed: mark(REVISION_TIME).and_then(|time| time.parse().ok()),
            rejected: mark(ROLLED_BACK),
        })
    }
}

/// Whose marks an object carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Marks {
    /// Nobody's. An object that lost its label, or someone's copy of one of ours, is not ours, so
    /// that it cannot be deleted.
    None,
    /// This fleet's and this cluster's.
    Ours,
    /// This fleet's, for the cluster of that name.
    OtherCluster(String),
    /// The fleet of that name.
    OtherFleet(String),
}

impl Marks {
    pub fn on(live: &LiveObject, desired: &Desired) -> Self {
        Self::naming(live, &desired.fleet.name, &desired.cluster.name)
    }

    pub fn naming(live: &LiveObject, our_fleet: &str, our_cluster: &str) -> Self {
        if Applied::is_of_another(live) {
            return Self::None;
        }
        let fleet = live.metadata.labels.get(FLEET_LABEL);
        let cluster = live.metadata.annotations.get(CLUSTER);
        match (fleet, cluster) {
            (Some(fleet), _) if fleet != our_fleet => Self::OtherFleet(fleet.clone()),
            (_, Some(name)) if name != our_cluster => Self::OtherCluster(name.clone()),
            (Some(_), Some(_)) => Self::Ours,
            _ => Self::None,
        }
    }

    /// Whom the marks name, if it is not us.
    pub fn stranger(&self) -> Option<String> {
        match self {
            Self::None | Self::Ours => None,
            Self::OtherCluster(name) => Some(format!("cluster `{name}`")),
            Self::OtherFleet(name) => Some(format!("fleet `{name}`")),
        }
    }
}

/// The value of the `applied` mark: what we last applied, with `userData` as its digest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Applied {
    /// The object that it was applied to. A copy of that object carries the marks too.
    name: String,
    #[serde(flatten)]
    pub content: Content,
}

impl Applied {
    pub fn of(name: &str, content: &Content) -> Self {
        Self {
            name: name.into(),
            content: content.digested().into_owned(),
        }
    }

    /// Whether the mark is, to the letter, the one that we would write for this manifest.
    pub fn is_exactly(live: &LiveObject, manifest: &Manifest) -> bool {
        /// In the order of the keys of a JSON value.
        #[derive(Serialize)]
        struct Mark<'a> {
            #[serde(skip_serializing_if = "StringMap::is_empty")]
            annotations: &'a StringMap,
            #[serde(skip_serializing_if = "StringMap::is_empty")]
            labels: &'a StringMap,
            name: &'a str,
            spec: BTreeMap<&'a str, Field<'a>>,
        }
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Field<'a> {
            Given(View<'a>),
            Digest(String),
        }
        let fields = manifest.spec_view().into_iter().flat_map(View::fields);
        let fields = fields.map(|(name, value)| match (name, value.shape()) {
            ("userData", Shape::String(text)) => (name, Field::Digest(user_data_digest(text))),
            _ => (name, Field::Given(value)),
        });
        let mark = serde_json::to_string(&Mark {
            annotations: &manifest.annotations,
            labels: &manifest.labels,
            name: &live.metadata.name,
            spec: fields.collect(),
        });
        mark.is_ok_and(|mark| live.metadata.annotations.get(APPLIED) == Some(&mark))
    }

    /// `None` if the mark is lost or damaged.
    pub fn on(live: &LiveObject) -> Option<Self> {
        serde_json::from_str(live.metadata.annotations.get(APPLIED)?).ok()
    }

    fn is_of_another(live: &LiveObject) -> bool {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let mark = live.metadata.annotations.get(APPLIED);
        // This is asked many times on each pass, and most marks start with the name.
        let has_own_name = |mark: &&String| {
            let rest = mark.strip_prefix(r#"{"name":""#);
            rest.and_then(|it| it.strip_prefix(&live.metadata.name))
                .is_some_and(|it| it.starts_with('"'))
        };
        let mark = mark.filter(|mark| !has_own_name(mark));
        let named = mark.and_then(|mark| serde_json::from_str::<Named>(mark).ok());
        named.is_some_and(|it| it.name != live.metadata.name)
    }

    /// Whether someone else wrote the mark, as by applying a saved copy of the object. Then it no
    /// longer shows that the object is as we left it.
    pub fn is_forged(live: &LiveObject) -> bool {
        let path = FieldPath::of(&["metadata", "annotations", APPLIED]);
        last_writer(live, &path).is_some_and(|writer| writer.manager != FIELD_MANAGER)
    }
}

/// The value of the `admitted` mark: the fields that mutating admission added to what we last
/// applied, each with a digest of that addition. They are no config drift.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admitted(StringMap);

impl Admitted {
    /// From differences in which `userData` is its digest.
    pub fn of(additions: &[Difference]) -> Self {
        Self(additions.iter().map(Self::entry).collect())
    }

    /// Empty if the mark is absent or damaged.
    pub fn on(live: &LiveObject) -> Self {
        let mark = live.metadata.annotations.get(ADMITTED);
        mark.and_then(|mark| serde_json::from_str(mark).ok())
            .unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn explains(&self, difference: &Difference) -> bool {
        let (path, digest) = Self::entry(difference);
        self.0.get(&path) == Some(&digest)
    }

    fn entry(it: &Difference) -> (String, String) {
        (it.path.to_string(), digest(&(&it.before, &it.after)))
    }
}

/// An operator's request to leave an object alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pause {
    Until(Timestamp),
    /// Whoever mistyped the time still meant us to keep off.
    Unreadable(String),
}

impl Pause {
    pub fn on(live: &LiveObject, now: Timestamp) -> Option<Self> {
        let text = live.metadata.annotations.get(PAUSED_UNTIL)?;
        match text.parse() {
            Ok(until) => (now < until).then_some(Self::Until(until)),
            Err(_) => Some(Self::Unreadable(text.clone())),
        }
    }
}
