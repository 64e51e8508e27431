//! Every node that Karpenter has launched.

use std::sync::Arc;

use axum::response::Response;
use maud::{Markup, html};

use super::PageRequest;
use super::components::cluster_filter::ClusterFilter;
use super::components::list::List;
use super::components::node_map::{image, state};
use super::components::widgets::{share_bar, unread};
use super::links::{cluster_url, pool_url};
use crate::decide::capacity::Cost;
use crate::engine::ClusterView;
use crate::model::karpenter::{Claim, GIB, label};

pub async fn page(request: PageRequest) -> Response {
    let content = request.views().map(|all| {
        let filter = ClusterFilter::new(&request, &all);
        // Sized first, since growing by steps would take twice the memory.
        let claims = (filter.chosen.iter()).flat_map(|it| &it.cluster_objects.claims);
        let mut rows = Vec::with_capacity(claims.map(Vec::len).sum());
        rows.extend(filter.chosen.iter().flat_map(|view| of(view)));
        html! {
            div .title { h1 { "Nodes" } (filter.form("", None)) }
            (unread(filter.chosen.iter().filter(|it| it.totals.is_none()).count()))
            (list(&request, rows).or_else("No node is known.").table())
        }
    });
    request.page("Nodes", content)
}

pub type Row<'a> = (&'a ClusterView, &'a Claim);

pub(super) fn of(view: &ClusterView) -> impl Iterator<Item = Row<'_>> {
    let claims = view
        .cluster_objects
        .claims
        .iter()
        .flatten()
        .map(Arc::as_ref);
    claims
        .filter(|it| it.is_launched())
        .map(move |it| (view, it))
}

pub(super) fn list<'a>(
    request: &'a PageRequest,
    rows: impl IntoIterator<Item = Row<'a>>,
) -> List<'a, Row<'a>> {
    let labelled = |key| move |(_, claim): Row<'a>| label::value(&claim.metadata.labels, key);
    let fullness = |(view, claim): Row<'_>| {
        request
            .fleet_state
            .pods
            .last(&view.status.name)?
            .fullness(claim)
    };
    List::new(request, "nodes", "Nodes", rows)
        .column("Node", |(_, it)| it.display_name())
        .column("Cluster", |(view, _)| &view.status.name)
        .linked(|(view, _)| cluster_url(&view.status.name))
        .column("Pool", |(_, it)| it.pool())
        .linked(|(view, it)| pool_url(&view.status.name, it.pool().unwrap_or_default()))
        .column("State", |(view, it)| state(view, it))
        .column("Type", labelled(label::INSTANCE_TYPE))
        .column("Zone", labelled(label::ZONE))
        .column("Capacity type", labelled(label::CAPACITY_TYPE))
        .column("vCPU", |(_, it)| it.capacity("cpu").to_f64())
        .column("Memory GiB", |(_, it)| it.capacity("memory").to_f64() / GIB)
        .hidden()
        .column("Requested", move |row| fullness(row).map(usize::from))
        .shown_as(move |row| requested(fullness(row)))
        .column("Hourly cost", |(view, it)| {
            Cost::of(it, view.prices.as_ref()).usd_per_hour
        })
        .column("Image", |(view, it)| image(view, it))
        .column("Image id", |(_, it)| it.status.image_id.as_deref())
        .hidden()
        .column("Claim", |(_, it)| it.name())
        .hidden()
        .column(
            "Drifted",
            |(_, it)| if it.is_drifted() { "yes" } else { "no" },
        )
        .hidden()
        .column("Drift reason", |(_, it)| {
            it.drift_reason().filter(|_| it.is_drifted())
        })
        .hidden()
        .column("Created", |(_, it)| it.metadata.creation_timestamp.get())
}

fn requested(percent: Option<u8>) -> Markup {
    html! { @match percent { Some(it) => span .usage { (share_bar(f64::from(it) / 100.0, "is-plain")) (it) "%" }, None => span .quiet { "–" } } }
}
