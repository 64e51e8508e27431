//! The images that each class resolves now, and those that its nodes run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::cluster::Observed;
use crate::model::karpenter::{Claim, ImageTerm, LiveObject, ObjectId, PoolSpec, Provider, Text};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ClassImages {
    #[serde(flatten)]
    pub id: ObjectId,
    pub family: Option<String>,
    /// Empty where the cloud chooses the image, or the class has gone.
    pub selector: String,
    /// Whether only a commit can change what it resolves.
    pub pinned: bool,
    /// Those that nodes run come first.
    pub images: Vec<ImageUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct ImageUse {
    pub id: Text,
    /// For one that no class resolves any more, what its nodes call their operating system.
    pub name: Option<Text>,
    pub version: Option<String>,
    #[schemars(with = "Option<String>")]
    pub released: Option<Date>,
    pub nodes: usize,
    /// Whether new nodes get it.
    pub resolved: bool,
    /// Whether its class is known to resolve others instead.
    pub superseded: bool,
    pub deprecated: bool,
    pub old: bool,
    /// Its nodes, by the version of their kubelet.
    pub kubelets: BTreeMap<Text, usize>,
}

impl ClassImages {
    /// `is_old` judges the start of a release's day.
    pub fn all(observed: &Observed, is_old: impl Fn(Timestamp) -> bool) -> Vec<Self> {
        let mut claims = BTreeMap::from_iter(observed.classes().map(|it| (it.id(), Vec::new())));
        let all = observed.claims.iter().flat_map(BTreeMap::values);
        for claim in all.filter(|claim| claim.is_launched()) {
            let of_pool = || class_of_pool(observed, claim);
            match claim
                .spec
                .node_class_ref
                .as_ref()
                .and_then(|id| claims.get_mut(id))
            {
                Some(of_class) => of_class.push(&**claim),
                None => {
                    let id = claim.spec.node_class_ref.clone().or_else(of_pool);
                    id.into_iter()
                        .for_each(|id| claims.entry(id).or_default().push(&**claim));
                }
            }
        }
        let class = |(id, claims): (_, Vec<_>)| Self::of(observed, id, &claims, &is_old);
        claims.into_iter().map(class).collect()
    }

    fn of(
        observed: &Observed,
        id: ObjectId,
        claims: &[&Claim],
        is_old: impl Fn(Timestamp) -> bool,
    ) -> Self {
        let (live, provider) = (observed.get(&id), Provider::of_class_kind(&id.kind.kind));
        let mut images = BTreeMap::new();
        for image in live.iter().flat_map(|it| &it.status.images) {
            let used = ImageUse {
                id: image.id.as_str().into(),
                name: image.name.as_deref().map(Text::from),
                resolved: true,
                deprecated: image.deprecated,
                ..ImageUse::default()
            };
            images.insert(image.id.as_str(), used);
        }
        for claim in claims {
            let node = observed.node_of(claim);
            let system = node.and_then(|it| it.os_image());
            let id = claim
                .status
                .image_id
                .as_deref()
                .or(system)
                .unwrap_or("unknown");
            let used = images.entry(id).or_insert_with(|| ImageUse {
                id: id.into(),
                ..ImageUse::default()
            });
            used.nodes += 1;
            used.name = used.name.take().or_else(|| system.map(Text::from));
            if let Some(kubelet) = node.and_then(|it| it.kubelet_version()) {
                // Interning takes a lock, so it is done once for each version.
                match used.kubelets.iter_mut().find(|(it, _)| **it == kubelet) {
                    Some((_, nodes)) => *nodes += 1,
                    None => drop(used.kubelets.insert(kubelet.into(), 1)),
                }
            }
        }
        let mut images = Vec::from_iter(images.into_values());
        let resolves_any = images.iter().any(|it| it.resolved);
        for image in &mut images {
            image.superseded = resolves_any && !image.resolved;
            let alias = live.filter(|_| image.resolved).and_then(resolved_alias);
            let names = [Some(image.id.as_str()), image.name.as_deref(), alias];
            let release = names.into_iter().flatten().find_map(provider.image_release);
            (image.released, image.version) =
                release.map_or((None, None), |it| (it.date, Some(it.version)));
            image.old = image.released_at().is_some_and(&is_old);
        }
        images.sort_by_key(|it| std::cmp::Reverse(it.nodes));
        let terms = Vec::from_iter(live.iter().flat_map(|it| ImageTerm::all(&it.spec)));
        Self {
            family: live
                .and_then(|it| (provider.image_family)(&it.spec))
                .map(String::from),
            selector: Vec::from_iter(terms.iter().map(ToString::to_string)).join(", "),
            pinned: !terms.is_empty() && terms.iter().all(|it| it.floats().is_none()),
            images,
            id,
        }
    }

    pub fn nodes(&self) -> usize {
        self.images.iter().map(|it| it.nodes).sum()
    }
}

impl ImageUse {
    pub fn released_at(&self) -> Option<Timestamp> {
        Some(
            self.released?
                .to_zoned_datetime(TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    }

    /// Whether a person could mean it by this id, name or version.
    pub fn is_called(&self, text: &str) -> bool {
        let is_version = |it: &str| it.trim_start_matches('v') == text.trim_start_matches('v');
        self.id == text
            || self.name.as_deref() == Some(text)
            || self.version.as_deref().is_some_and(is_version)
    }

    /// Its version, or else its id.
    pub fn title(&self) -> &str {
        self.version.as_deref().unwrap_or(&self.id)
    }
}

/// The version in a class's alias, once its status speaks of that alias.
fn resolved_alias(class: &LiveObject) -> Option<&str> {
    class.is_ready().then_some(())?;
    let alias = ImageTerm::all(&class.spec).find(|it| it.alias_family().is_some())?;
    Some(alias.pin()?.text)
}

/// A v1beta1 claim names its class with no group.
fn class_of_pool(observed: &Observed, claim: &Claim) -> Option<ObjectId> {
    let pool = observed
        .pools()
        .find(|it| Some(it.metadata.name.as_str()) == claim.pool())?;
    let name = PoolSpec(&pool.spec).class_name()?;
    Some(observed.classes().find(|it| it.metadata.name == name)?.id())
}
