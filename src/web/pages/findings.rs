//! Every cluster's findings.

use axum::response::Response;
use maud::html;

use super::PageRequest;
use super::components::cluster_filter::ClusterFilter;
use super::components::finding;
use super::components::widgets::unread;

pub async fn page(request: PageRequest) -> Response {
    let content = request.whole_fleet().map(|all| {
        let filter = ClusterFilter::new(&request, &all);
        let findings = filter.chosen.iter().flat_map(|view| {
            view.status
                .findings
                .iter()
                .map(|it| (view.status.name.as_str(), it))
        });
        let mut findings = Vec::from_iter(findings);
        findings.sort_by_key(|(_, it)| (it.severity, it.code));
        html! {
            div .title { h1 { "Findings" } (filter.form("", None)) }
            (unread(filter.chosen.iter().filter(|it| it.status.error.is_some()).count()))
            (finding::of_clusters(&request, findings, "There is no finding in what can be read."))
        }
    });
    request.page("Findings", content)
}
