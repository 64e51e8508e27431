//! Validates a cluster's assignment again whenever something that it was judged on has changed.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::quality::RandomState;

use crate::model::cluster::Observed;
use crate::model::humanize::digest;
use crate::model::karpenter::{Crd, LiveObject, Minor, ObjectId, Role};
use crate::repo::render::{Desired, Manifest};
use crate::repo::validate::{self, Against, Finding, Problem, Verdicts};

/// The assigned revision, the newest, and those between that a rollout asks about.
const MAX_KEPT: usize = 4;

/// Equal hashes are taken for equal values, so the seed must not be known.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The last validations, newest last. Most events are about nodes, and change nothing here.
#[derive(Debug, Default)]
pub struct ValidationCache(Vec<Validation>);

#[derive(Debug)]
struct Validation {
    /// It must not keep a render that nothing else needs.
    desired: Weak<Desired>,
    basis: Basis,
    /// For each object of the render, in order.
    verdicts: Box<[Option<Vec<Problem>>]>,
    between_pools: Option<Vec<(ObjectId, Problem)>>,
    findings: Arc<[Finding]>,
}

/// What a validation reads of the cluster.
#[derive(Debug, PartialEq)]
struct Basis {
    /// For each object of the render, in order.
    objects: Box<[Option<Version>]>,
    shared: Shared,
}

/// What any object's verdict can depend on.
#[derive(Debug, PartialEq)]
struct Shared {
    /// For each kind, whether its objects can be read too.
    crds: Box<[(bool, Option<SameCrd>)]>,
    /// A digest of all but the pools. A class's subnets and images change with no new generation.
    others: String,
    kubernetes: Option<Minor>,
}

/// A hash of an object's uid, generation and spec. A new default in a CRD changes the spec with no
/// new generation. The hash is never zero, so an `Option` is no larger.
type Version = NonZeroU64;

/// Equal CRDs share one allocation, so addresses are enough.
#[derive(Debug)]
struct SameCrd(Arc<Crd>);

impl PartialEq for SameCrd {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl ValidationCache {
    pub fn on(&mut self, desired: &Arc<Desired>, observed: &Observed) -> Arc<[Finding]> {
        let basis = Basis::of(desired, observed);
        let is_same_render = |known: &Validation| known.desired.as_ptr() == Arc::as_ptr(desired);
        self.0.retain(|it| it.desired.strong_count() > 0);
        if let Some(known) = (self.0.iter()).find(|it| is_same_render(it) && it.basis == basis) {
            return Arc::clone(&known.findings);
        }
        let mut verdicts = Verdicts::default();
        for earlier in &self.0 {
            let standing = earlier.standing(desired, &basis);
            verdicts.objects.extend(standing.objects);
            verdicts.between_pools = verdicts.between_pools.or(standing.between_pools);
        }
        let findings = validate::check_with(desired, Against::Live(observed), &mut verdicts);
        let findings = Arc::<[Finding]>::from(findings);
        self.0.retain(|it| !is_same_render(it));
        self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_KEPT));
        let ids = desired.rendered.objects.keys();
        self.0.reserve_exact(1);
        self.0.push(Validation {
            desired: Arc::downgrade(desired),
            basis,
            verdicts: ids.map(|id| verdicts.objects.remove(id)).collect(),
            between_pools: verdicts.between_pools,
            findings: Arc::clone(&findings),
        });
        findings
    }
}

/// The objects that differ between two renders, or that only one has.
fn changed_objects<'a>(a: &'a Desired, b: &'a Desired) -> BTreeSet<&'a ObjectId> {
    let [a, b] = [a, b].map(|it| &it.rendered.objects);
    let is_same =
        |a: &Manifest, b: &Manifest| a.fingerprint(&*HASHER) == b.fingerprint(&*HASHER) || a == b;
    let changed = a
        .iter()
        .filter(|(id, a)| !b.get(id).is_some_and(|b| is_same(a, b)));
    let added = b.keys().filter(|id| !a.contains_key(id));
    changed.map(|(id, _)| id).chain(added).collect()
}

/// Whether the checks between pools would see no difference.
fn compares_alike(a: &Manifest, b: &Manifest) -> bool {
    let is_same = |name: &&str| {
        let [a, b] = [a, b].map(|it| it.spec_view()?.get(name));
        a == b
    };
    a.api_version == b.api_version && validate::COMPARED_FIELDS.iter().all(is_same)
}

impl Basis {
    fn of(desired: &Desired, observed: &Observed) -> Self {
        let version = |live: &LiveObject| {
            let parts = (&live.metadata.uid, live.metadata.generation, &live.spec);
            NonZeroU64::MIN | HASHER.hash_one(parts)
        };
        let crds = observed.kinds.values();
        let crds = crds.map(|it| (it.objects.is_ok(), it.crd.clone().ok().map(SameCrd)));
        let kinds = observed.kinds.iter();
        let others = kinds.filter(|(kind, _)| kind.role() != Some(Role::Pool));
        let others = others.flat_map(|(kind, view)| {
            let is_class = kind.role() == Some(Role::Class);
            let objects = view.objects.iter().flat_map(|all| all.values());
            objects.map(move |live| (version(live), is_class.then_some(&live.status)))
        });
        let ids = desired.rendered.objects.keys();
        Self {
            objects: ids.map(|id| observed.get(id).map(version)).collect(),
            shared: Shared {
                crds: crds.collect(),
                others: digest(&Vec::from_iter(others)),
                kubernetes: observed.kubernetes(),
            },
        }
    }
}

impl Validation {
    /// Its verdicts that also hold for another render and state. Most commits and writes change one
    /// pool. That affects only that pool's verdict and the overlays'.
    fn standing(&self, desired: &Desired, basis: &Basis) -> Verdicts {
        let Some(own) = &self.desired.upgrade() else {
            return Verdicts::default();
        };
        let [before, after] = [own, desired].map(|it| &it.rendered.objects);
        let changed = changed_objects(own, desired);
        let has_same_pools = changed.iter().all(|id| {
            let both = before.get(id).zip(after.get(id));
            both.is_some_and(|(a, b)| compares_alike(a, b))
        });
        let has_same_context = self.basis.shared == basis.shared
            && own.catalogs().instance_types() == desired.catalogs().instance_types()
            // A rollout raises the severity of a floating image.
            && own.fleet.rollout.is_some() == desired.fleet.rollout.is_some()
            && changed.iter().all(|id| id.is_pool());

        let ignored = |render: &Desired, id| render.fleet.ignored_paths(&render.cluster, id);
        let versions =
            (before.keys().zip(&self.basis.objects)).zip(after.keys().zip(&basis.objects));
        let same = versions.zip(&self.verdicts).filter(|((before, after), _)| {
            let id = before.0;
            has_same_context
                && id.role() != Some(Role::Overlay)
                && before == after
                && !changed.contains(id)
                && ignored(own, id) == ignored(desired, id)
        });
        let objects =
            same.filter_map(|(((id, _), _), verdict)| Some((id.clone(), verdict.clone()?)));
        Verdicts {
            objects: objects.collect(),
            between_pools: self.between_pools.clone().filter(|_| has_same_pools),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::plan::fixtures::{Server, class, desired, pool, with};
    use crate::model::code::Severity;

    #[test]
    fn it_finds_what_a_whole_validation_finds_whatever_has_changed() {
        let budgets = |nodes| {
            with(
                pool("web"),
                "/spec/disruption",
                json!({"budgets": [{"nodes": nodes}]}),
            )
        };
        let windows = with(
            class("general"),
            "/spec/amiSelectorTerms",
            json!([{"alias": "windows2022@latest"}]),
        );
        let linux = json!([{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]);
        let batch = with(pool("batch"), "/spec/template/spec/requirements", linux);
        let renders = [
            vec![class("general"), batch.clone(), budgets("10%")],
            vec![class("general"), batch.clone(), budgets("0")],
            vec![windows, batch.clone(), budgets("0")],
            vec![batch, budgets("0")],
            vec![class("general"), budgets("10%")],
        ]
        .map(|objects| Arc::new(desired("", &objects)));
        let clusters = [Server::default(), Server::synced(&renders[0])].map(|it| it.observed());
        let (mut cache, mut results) = (ValidationCache::default(), Vec::new());
        for observed in &clusters {
            for render in renders.iter().chain(renders.iter().rev()) {
                let whole = validate::check(render, Against::Live(observed));
                assert_eq!(cache.on(render, observed)[..], whole);
                results.push(whole);
            }
        }
        assert!(
            results[..5].windows(2).all(|it| it[0] != it[1]),
            "{results:#?}"
        );
    }

    #[test]
    fn pools_are_compared_again_once_a_field_that_ranks_them_has_changed() {
        let labelled = |name, arch| {
            let only = json!([{"key": "kubernetes.io/arch", "operator": "In", "values": [arch]}]);
            let pool = with(pool(name), "/spec/template/spec/requirements", only);
            with(
                pool,
                "/spec/template/metadata",
                json!({"labels": {"team": "a"}}),
            )
        };
        let renders = [
            ("/spec/limits/cpu", json!(1000)),
            ("/spec/weight", json!(9)),
            ("/spec/replicas", json!(1)),
            ("/spec/template/metadata", json!({})),
        ]
        .map(|(field, value)| {
            let arm = with(labelled("arm", "arm64"), field, value);
            Arc::new(desired(
                "",
                &[class("general"), arm, labelled("x86", "amd64")],
            ))
        });
        let (observed, mut cache) = (Server::default().observed(), ValidationCache::default());
        let mut overlaps = Vec::new();
        for render in &renders {
            let whole = validate::check(render, Against::Live(&observed));
            assert_eq!(cache.on(render, &observed)[..], whole);
            let overlap = whole
                .iter()
                .find(|it| it.code == validate::Code::OverlappingPools);
            overlaps.push(overlap.map(|it| it.message.clone()));
        }
        overlaps.dedup();
        assert_eq!(overlaps.len(), renders.len(), "{overlaps:#?}");
    }

    #[test]
    fn a_class_is_checked_again_once_the_fleet_has_a_rollout() {
        let latest = json!([{"alias": "al2023@latest"}]);
        let objects = [with(class("general"), "/spec/amiSelectorTerms", latest)];
        let renders = ["", "rollout: {waves: [{name: all}]}"];
        let renders = renders.map(|settings| Arc::new(desired(settings, &objects)));
        let observed = Server::synced(&renders[0]).observed();
        let mut cache = ValidationCache::default();
        let severities = renders.each_ref().map(|render| {
            let findings = cache.on(render, &observed);
            let mut floating =
                (findings.iter()).filter(|it| it.code == validate::Code::FloatingImage);
            floating.next().map(|it| it.severity)
        });
        assert_eq!(severities, [Some(Severity::Info), Some(Severity::Warning)]);
    }

    #[test]
    fn an_object_is_checked_again_if_its_spec_changes_with_no_new_generation() {
        let render = Arc::new(desired("", &[class("general"), pool("web")]));
        let (observed, mut cache) = (
            Server::synced(&render).observed(),
            ValidationCache::default(),
        );
        cache.on(&render, &observed);
        for id in render.rendered.objects.keys() {
            let mut relisted = observed.clone();
            let objects = relisted.kinds.get_mut(&id.kind).unwrap().objects.as_mut();
            let live = objects.unwrap().get_mut(&id.name).unwrap();
            Arc::make_mut(live).spec["defaulted"] = json!(true);
            let standing = cache.0[0].standing(&render, &Basis::of(&render, &relisted));
            assert!(!standing.objects.contains_key(id), "{id}");
        }
    }

    #[test]
    fn a_change_to_one_pool_leaves_the_verdicts_on_the_others() {
        let render = |weight| {
            desired(
                "",
                &[
                    class("general"),
                    pool("batch"),
                    with(pool("web"), "/spec/weight", weight),
                ],
            )
        };
        let (before, after, mut cache) =
            (Arc::new(render(1)), render(2), ValidationCache::default());
        let observed = Server::synced(&before).observed();
        cache.on(&before, &observed);
        let standing = cache.0[0].standing(&after, &Basis::of(&after, &observed));
        assert!((standing.objects.keys().map(|id| &id.name)).eq(["general", "batch"]));
    }
}
