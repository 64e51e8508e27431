//! `overlay-rejected`: NodeOverlays that the API server accepts, and Karpenter then ignores.

use serde::Deserialize;
use serde_json::Value;

use super::{Code, Problem, Subject, pool};
use crate::model::code::Severity;
use crate::model::karpenter::{
    AWS, Constraint, FieldPath, Instance, PoolSpec, Provider, Requirement, Requirements, Role,
    label,
};

/// What AWS's instance types supply themselves. The schema refuses `cpu` and its like. GPUs of
/// NVIDIA and AMD are not among these.
const AWS_RESOURCES: [&str; 5] = [
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
    "vpc.amazonaws.com/efa",
    "vpc.amazonaws.com/pod-eni",
];

/// `all` are the objects of the cluster's render.
pub fn check(overlay: &Subject<'_>, all: &[Subject<'_>]) -> Vec<Problem> {
    let provider = provider(all);
    let path = FieldPath::of(&["spec", "requirements"]);
    let mut problems: Vec<_> = requirements(overlay)
        .flat_map(|(at, entry)| pool::overlay_requirement(&entry, provider, &path.index(at)))
        .collect();
    let restricted = |name: &&str| provider.is_ec2 && AWS_RESOURCES.contains(name);
    problems.extend(resources(overlay).filter(restricted).map(|name| {
        pool::Refused::Overlay.at(
            FieldPath::of(&["spec", "capacity"]).key(name),
            format!("`{name}` is a resource that {provider} sets itself"),
            "remove it: an overlay can add only other extended resources",
        )
    }));
    if problems.is_empty() {
        problems.extend(
            all.iter()
                .find_map(|other| conflict(overlay, other, provider)),
        );
    }
    problems
}

/// An overlay names no provider, so the cluster's pools and classes tell. With none, AWS's rules
/// apply: they refuse only names that are AWS's own, or that every provider refuses.
fn provider(all: &[Subject<'_>]) -> &'static Provider {
    let of_object = |object: &Subject<'_>| match object.id.role()? {
        Role::Pool => Some(Provider::of_pool(PoolSpec(object.spec()))),
        Role::Class => Some(Provider::of_group(&object.id.kind.group)),
        Role::Overlay => None,
    };
    all.iter().find_map(of_object).unwrap_or(&AWS)
}

fn requirements<'a>(overlay: &'a Subject<'_>) -> impl Iterator<Item = (usize, Requirement)> + 'a {
    let entries = overlay.spec()["requirements"].as_array();
    let entries = entries.into_iter().flatten().enumerate();
    entries.filter_map(|(at, entry)| Some((at, Requirement::deserialize(entry).ok()?)))
}

fn resources<'a>(overlay: &'a Subject<'_>) -> impl Iterator<Item = &'a str> {
    let capacity = overlay.spec()["capacity"].as_object();
    capacity
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str())
}

/// Of two overlays with one weight that set the same thing on an instance type, Karpenter keeps the
/// one whose name sorts last. It is a warning, since no pool may have such a type.
fn conflict(
    overlay: &Subject<'_>,
    other: &Subject<'_>,
    provider: &'static Provider,
) -> Option<Problem> {
    let weight = |spec: &Value| spec["weight"].as_u64().unwrap_or(0);
    if other.id.kind != overlay.id.kind
        || other.id.name <= overlay.id.name
        || weight(other.spec()) != weight(overlay.spec())
    {
        return None;
    }
    let sets_price = |spec: &Value| !(spec["price"].is_null() && spec["priceAdjustment"].is_null());
    let both_set = (sets_price(overlay.spec()) && sets_price(other.spec()))
        .then_some("the price")
        .or_else(|| resources(overlay).find(|name| resources(other).any(|it| it == *name)))?;
    let [ours, theirs] = [overlay, other]
        .map(|it| Requirements::from_iter(requirements(it).map(|(_, entry)| entry)));
    (selects_part_of(&ours, &theirs, provider) || selects_part_of(&theirs, &ours, provider)).then(|| {
        let message = format!(
            "{} has the same weight, and sets {both_set} on the same instance types: Karpenter ignores this whole overlay",
            other.id
        );
        (Code::OverlayRejected.at(FieldPath::of(&["spec", "weight"]), message))
            .with_severity(Severity::Warning)
            .with_help("give the two different weights, or requirements that do not overlap")
    })
}

/// Whether each key of `wide` is known to let through some of what `narrow` selects.
fn selects_part_of(
    narrow: &Requirements,
    wide: &Requirements,
    provider: &'static Provider,
) -> bool {
    let takes_one_of = |a: &Constraint, b: &Constraint| {
        (b.listed().into_iter().flatten()).any(|value| a.allows(Some(value)))
    };
    let named = narrow
        .get(label::INSTANCE_TYPE)
        .and_then(Constraint::listed);
    let named = Vec::from_iter(
        named
            .iter()
            .flatten()
            .map(|name| Instance::named(provider, name)),
    );
    wide.iter().all(|(key, theirs)| match narrow.get(key) {
        Some(ours) => {
            ours.entries().eq(theirs.entries())
                || takes_one_of(ours, theirs)
                || takes_one_of(theirs, ours)
        }
        // Every instance type is offered in several of these.
        None if [label::CAPACITY_TYPE, label::ZONE].contains(&key) => true,
        None => (named.iter())
            .filter_map(|instance| instance.fact(provider.fact(key)?))
            .any(|value| theirs.allows(value)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::plan::fixtures::{self, with};
    use crate::repo::render::Manifest;

    fn overlay(name: &str, entries: &[&str], mut spec: Value) -> Value {
        spec["requirements"] = json!(Vec::from_iter(
            entries.iter().map(|it| Requirement::from(*it))
        ));
        json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
    }

    /// The problems of the first object.
    fn problems(objects: &[Value]) -> Vec<(Severity, String)> {
        let manifests = Vec::from_iter(objects.iter().cloned().map(Manifest::from_json));
        let all = Vec::from_iter(manifests.iter().map(Subject::of));
        let found = check(&all[0], &all);
        assert!(found.iter().all(|it| it.code == Code::OverlayRejected));
        (found.iter().map(|it| (it.severity, it.path.to_string()))).collect()
    }

    #[test]
    fn requirements_are_validated_as_a_pools_are() {
        let run = |entry| problems(&[overlay("a", &[entry], json!({})), fixtures::pool("web")]);
        for (entry, field) in [
            ("karpenter.sh/capacity-type In [ondemand]", "values"),
            ("node.kubernetes.io/instance-type In [m5.*]", "values[0]"),
            ("karpenter.k8s.aws/instance-famliy In [m5]", "key"),
        ] {
            let path = format!("spec.requirements[0].{field}");
            assert_eq!(run(entry), [(Severity::Error, path)]);
        }
        assert_eq!(run("karpenter.sh/nodepool In [web]"), []);
        assert_eq!(run("karpenter.sh/capacity-type In [on-demand]"), []);
    }

    #[test]
    fn the_clusters_provider_decides_the_resources_and_values() {
        let adding = |name: &str| overlay("a", &[], json!({"capacity": {name: "2"}}));
        let group = "/spec/template/spec/nodeClassRef/group";
        let azure = with(fixtures::pool("web"), group, "karpenter.azure.com");
        assert_eq!(problems(&[adding("vpc.amazonaws.com/efa")]).len(), 1);
        assert_eq!(problems(&[adding("nvidia.com/gpu")]), []);
        assert_eq!(problems(&[adding("habana.ai/gaudi"), azure.clone()]), []);
        let reserved = overlay(
            "a",
            &["karpenter.sh/capacity-type In [reserved]"],
            json!({}),
        );
        assert_eq!(
            problems(&[reserved.clone(), fixtures::class("general")]),
            []
        );
        assert_eq!(problems(&[reserved, azure]).len(), 1);
    }

    #[test]
    fn overlays_can_conflict_through_different_keys() {
        let beside_m5 = |entry| {
            let price = json!({"price": "1"});
            let family = overlay(
                "b",
                &["karpenter.k8s.aws/instance-family In [m5]"],
                price.clone(),
            );
            problems(&[overlay("a", &[entry], price), family]).len()
        };
        assert_eq!(
            beside_m5("node.kubernetes.io/instance-type In [m5.large]"),
            1
        );
        assert_eq!(beside_m5("karpenter.sh/capacity-type In [spot]"), 1);
        assert_eq!(
            beside_m5("node.kubernetes.io/instance-type In [c5.large]"),
            0
        );
        assert_eq!(beside_m5("kubernetes.io/arch In [arm64]"), 0);
    }

    #[test]
    fn of_two_that_conflict_the_name_that_sorts_first_is_ignored() {
        let spot = "karpenter.sh/capacity-type In [spot]";
        let price = json!({"priceAdjustment": "-10%"});
        let first = overlay("a", &[spot], price.clone());
        let second = overlay(
            "b",
            &[spot, "kubernetes.io/arch In [arm64]"],
            json!({"price": "1"}),
        );
        assert_eq!(
            problems(&[first.clone(), second.clone()]),
            [(Severity::Warning, "spec.weight".into())]
        );
        assert_eq!(problems(&[second.clone(), first.clone()]), []);
        for other in [
            with(second, "/spec/weight", 10),
            overlay("b", &["karpenter.sh/capacity-type In [on-demand]"], price),
            overlay(
                "b",
                &[spot],
                json!({"capacity": {"example.com/slots": "1"}}),
            ),
        ] {
            assert_eq!(problems(&[first.clone(), other]), []);
        }
    }
}
