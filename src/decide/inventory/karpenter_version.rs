//! Which Karpenter a cluster runs. None of its own objects says.

use std::fmt;
use std::ops::RangeInclusive;

use crate::model::cluster::Observed;
use crate::model::karpenter::{GroupKind, Minor, Provider, Schema};

/// Minor releases of 1.x.
type Releases = RangeInclusive<u32>;

const LATEST: u32 = Minor::MAX.1;

/// Exact where its Deployment can be read. Otherwise the releases that its CRD and hashes allow.
#[derive(Clone, Debug, PartialEq)]
pub struct KarpenterVersion {
    pub oldest: Minor,
    pub newest: Minor,
    exact: Option<String>,
}

impl KarpenterVersion {
    pub fn exactly(release: Minor) -> Self {
        Self::between(release, release)
    }

    fn between(oldest: Minor, newest: Minor) -> Self {
        Self {
            oldest,
            newest,
            exact: None,
        }
    }

    pub fn of(observed: &Observed) -> Option<Self> {
        let controllers = observed
            .health_signals
            .controllers
            .iter()
            .flat_map(|it| it.values());
        let running = controllers.max_by_key(|controller| controller.available_replicas);
        let exact = running.and_then(|controller| controller.version.clone());
        if let Some(release) = exact.as_deref().and_then(Minor::of) {
            return Some(Self {
                exact,
                ..Self::exactly(release)
            });
        }
        if observed.is_old() {
            return Some(Self::between(Minor(0, 32), Minor(0, 37)));
        }
        let releases = match (by_hash(observed), by_crd(observed)) {
            (Some(hash), Some(crd)) => {
                let both = *hash.start().max(crd.start())..=*hash.end().min(crd.end());
                // The controller writes the hash, whereas CRDs can be left behind in an upgrade.
                if both.is_empty() { hash } else { both }
            }
            (hash, crd) => hash.or(crd)?,
        };
        Some(Self::between(
            Minor(1, *releases.start()),
            Minor(1, *releases.end()),
        ))
    }
}

impl fmt::Display for KarpenterVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.exact, self.oldest, self.newest) {
            (Some(exact), ..) => f.write_str(exact),
            (_, first, Minor::MAX) => write!(f, "{first} or later"),
            (_, first, last) if first == last => first.fmt(f),
            (_, first, last) => write!(f, "{first} to {last}"),
        }
    }
}

fn by_hash(observed: &Observed) -> Option<Releases> {
    observed.objects().find_map(|class| {
        let stamped = class.hash_stamp()?.version;
        let mut known = Provider::of_class_kind(&class.kind).hash_releases.iter();
        Some(known.find(|(version, _)| *version == stamped)?.1.clone())
    })
}

fn by_crd(observed: &Observed) -> Option<Releases> {
    let view = observed.kinds.get(&GroupKind::pool())?;
    let root = view.schema()?;
    let at = |path: &str| {
        path.split('.').try_fold(root, |schema: &Schema, name| {
            let schema = schema.items.as_deref().unwrap_or(schema);
            schema.properties.get(name)
        })
    };
    let offers = |path, choice: &str| {
        at(path).is_some_and(|field| field.constraints.choices.iter().any(|one| one == choice))
    };
    let arrivals = [
        (
            14,
            offers("spec.disruption.consolidationPolicy", "Balanced"),
        ),
        (9, offers("spec.template.spec.requirements.operator", "Gte")),
        (8, at("spec.replicas").is_some()),
        (4, at("status.nodeClassObservedGeneration").is_some()),
    ];
    let mut last = LATEST;
    for (release, has_arrived) in arrivals {
        if has_arrived {
            return Some(release..=last);
        }
        last = release - 1;
    }
    Some(0..=last)
}
