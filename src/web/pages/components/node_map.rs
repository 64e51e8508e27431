//! Nodes as boxes by zone: sized by cores, and filled as far as pods request them.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::cluster_filter::Category;
use super::cluster_map::legend;
use super::widgets::{Badge, badge, choices};
use crate::engine::ClusterView;
use crate::model::humanize::{amount, count, thousands};
use crate::model::karpenter::{Claim, label};
use crate::report::Tone;
use crate::web::pages::PageRequest;
use crate::web::pages::links::{nodes_url, url};

const FEW_BOXES: usize = 30;
const MAX_BOXES: usize = 500;
/// Each is also a column of the list of nodes.
const COLOURS: [(&str, &str); 3] = [
    ("state", "State"),
    ("capacity-type", "Capacity type"),
    ("image", "Image"),
];

/// The worst that is true of it.
pub fn state(view: &ClusterView, claim: &Claim) -> Badge {
    let is_offender = view
        .status
        .findings
        .iter()
        .any(|it| it.offenders.contains_key(claim.name()));
    let (tone, word) = match view
        .cluster_objects
        .unready_nodes
        .as_ref()
        .map(|it| it.contains(claim.display_name()))
    {
        _ if claim.is_deleting() => (Tone::Quiet, "leaving"),
        _ if !claim.status.conditions.is_true("Registered") => (Tone::Plain, "joining"),
        None => (Tone::Bad, "unknown"),
        Some(true) => (Tone::Bad, "not ready"),
        _ if is_offender => (Tone::Bad, "nonconforming"),
        _ if claim.is_drifted() => (Tone::Warn, "to be replaced"),
        _ => (Tone::Good, "ready"),
    };
    badge(tone, word)
}

/// Its version, or else its id.
pub fn image<'a>(view: &'a ClusterView, claim: &'a Claim) -> Option<&'a str> {
    let id = claim.status.image_id.as_ref()?;
    let mut known = view.status.classes.iter().flat_map(|it| &it.images);
    Some(known.find(|it| it.id == *id).map_or(id, |it| it.title()))
}

/// `pool` is empty for the whole cluster.
pub fn panel(request: &PageRequest, view: &ClusterView, pool: &str) -> Markup {
    let cluster = view.status.name.as_str();
    let (colour, _) = COLOURS
        .into_iter()
        .find(|it| it.0 == request.url.get("colour"))
        .unwrap_or(COLOURS[0]);
    let claims = view
        .cluster_objects
        .claims
        .iter()
        .flatten()
        .map(AsRef::as_ref);
    let claims =
        Vec::from_iter(claims.filter(|it: &&Claim| {
            it.is_launched() && (pool.is_empty() || it.pool() == Some(pool))
        }));
    let mut boxes = categorized(view, &claims, colour);
    let key = legend(boxes.iter().map(|it| &it.0), |it| {
        url(
            "/nodes",
            [
                ("nodes.cluster", cluster),
                ("nodes.pool", pool),
                (&format!("nodes.{colour}"), &it.name),
            ],
        )
    });
    boxes.sort_by_cached_key(|(category, claim)| {
        (
            state(view, claim).rank(),
            category.clone(),
            std::cmp::Reverse(claim.capacity("cpu")),
        )
    });
    let mut zones = BTreeMap::<_, Vec<_>>::new();
    for it @ (_, claim) in boxes.iter().take(MAX_BOXES) {
        zones
            .entry(label::value(&claim.metadata.labels, label::ZONE).unwrap_or("no zone"))
            .or_default()
            .push(it);
    }
    let pods = (!claims.is_empty())
        .then(|| request.fleet_state.pods.view(cluster))
        .flatten();
    let fullness = |claim: &Claim| pods.as_ref()?.fullness(claim);
    html! {
        section #node-map .panel {
            div .heading { h2 { "Nodes by zone" } (choices(&request.url, ("Colour by", "colour", "#node-map"), colour, COLOURS)) }
            @match &view.cluster_objects.claims {
                None => p .empty { "Its nodes are unknown, since the NodeClaims cannot be read." },
                Some(_) if claims.is_empty() => p .empty { "It has no nodes. Karpenter launches one when a pod needs it." },
                Some(_) => {
                    div .zones.few[claims.len() <= FEW_BOXES] {
                        @for (zone, members) in zones {
                            div {
                                h3 { (zone) }
                                div .boxes data-roving {
                                    @for (at, (category, claim)) in members.iter().enumerate() { (node(cluster, claim, category, fullness(claim), at == 0)) }
                                }
                            }
                        }
                    }
                    (key)
                    p .note {
                        "Area shows cores. "
                        @if pods.is_some() { "The fill is the requested share of a node's scarcest resource. " } @else { "How full they are is not known, since the pods have not been read. " }
                        @if claims.len() > MAX_BOXES {
                            "These are the " (thousands(MAX_BOXES)) " that most need attention, of " a href=(nodes_url(cluster, pool)) { (count(claims.len(), "node")) } "."
                        }
                    }
                },
            }
        }
    }
}

fn categorized<'a>(
    view: &'a ClusterView,
    claims: &[&'a Claim],
    colour: &str,
) -> Vec<(Category, &'a Claim)> {
    let value = |claim: &'a Claim| match colour {
        "image" => image(view, claim),
        _ => label::value(&claim.metadata.labels, label::CAPACITY_TYPE),
    };
    let values = BTreeSet::from_iter(claims.iter().filter_map(|it| value(it)));
    let category = |claim| match value(claim) {
        _ if colour == "state" => Category::of_badge(state(view, claim)),
        Some(value) => Category::series(values.range(..value).count(), value.into()),
        None => Category::unknown(),
    };
    claims.iter().map(|it| (category(it), *it)).collect()
}

fn node(
    cluster: &str,
    claim: &Claim,
    category: &Category,
    fullness: Option<u8>,
    is_first: bool,
) -> Markup {
    let (name, cores) = (claim.display_name(), claim.capacity("cpu"));
    let size = cores.to_f64().log2().round().clamp(1.0, 7.0);
    let instance_type =
        label::value(&claim.metadata.labels, label::INSTANCE_TYPE).unwrap_or_default();
    html! {
        a class={ (category.class) " size-" (size) @if let Some(it) = fullness { " fill-" ((it + 5) / 10) } }
            href=(url("/nodes", [("nodes.cluster", cluster), ("nodes.node", name)]))
            tabindex=(i8::from(is_first) - 1)
            aria-label={
                (name) ": " (category.name) "\n" (claim.pool().unwrap_or_default()) ", " (instance_type) ", " (amount("cpu", cores)) " vCPU"
                @if let Some(it) = fullness { "\n" (it) "% requested" }
            } {}
    }
}
