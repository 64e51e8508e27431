//! One pool of one cluster.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

use super::components::list::List;
use super::components::widgets::{Badge, badge, figure, usage};
use super::components::{budgets, finding, node_map};
use super::links::{cluster_link, encoded, nodes_url};
use super::{PageRequest, cluster, nodes};
use crate::engine::ClusterView;
use crate::model::code::Severity;
use crate::model::humanize::count;
use crate::model::karpenter::{FieldPath, GroupKind, LiveObject, PoolSpec};
use crate::repo::render::Origin;
use crate::report::{Tone, value_texts};
use crate::web::detail::{self, PoolDetail};

/// A field that Git sets, or that differs from Git.
struct Field<'a> {
    path: &'a FieldPath,
    origin: Option<&'a Origin>,
    git: String,
    live: Option<String>,
    difference: Option<Badge>,
}

pub async fn page(request: PageRequest, Path((cluster, name)): Path<(String, String)>) -> Response {
    if let Some(owner) = request.redirect_to_owner(&cluster) {
        return owner;
    }
    let content = request.views().and_then(|views| {
        let pool = PoolDetail::of(&views, &cluster, &name, request.now)?;
        Ok(content(&request, detail::find(&views, &cluster)?, &pool))
    });
    request.page(&format!("{name} in {cluster}"), content)
}

fn content(request: &PageRequest, view: &ClusterView, pool: &PoolDetail<'_>) -> Markup {
    let live = view
        .cluster_objects
        .object(&GroupKind::pool().named(pool.name));
    let joined = pool
        .nodes
        .as_ref()
        .map(|all| all.iter().filter(|it| it.registered).count());
    html! {
        div .title {
            h1 { (cluster_link(pool.cluster)) span .quiet { " / " } (pool.name) " " @if let Some(verdict) = verdict(pool) { (verdict) } }
            a .button href={ "/pools/" (encoded(pool.name)) } { "Compare with " (count(pool.elsewhere.len(), "other cluster")) }
        }
        (cluster::errors(request, view))
        @for what in pool.status.iter().flat_map(|it| &it.interventions) { p .banner.is-warn { (request.prose(what)) } }
        dl .figures {
            (figure("Sync", Badge::from(pool.state), html! { @if let Some(it) = &view.revision { "The cluster follows " (request.commit(&it.id)) } }))
            @if let Some(status) = pool.status {
                (figure("Nodes", html! { a href=(nodes_url(pool.cluster, pool.name)) { (status.describe_nodes()) } }, status.describe_other_limits()))
                (figure("CPU", usage(status, "cpu"), ""))
                (figure("Memory", usage(status, "memory"), ""))
            }
        }
        (node_map::panel(request, view, pool.name))
        (finding::of_clusters(request, pool.findings.iter().map(|it| (pool.cluster, *it)), ""))
        (cluster::pending(request, pool.cluster, view.status.pending.iter()))
        (spec(request, view, pool, live.as_ref()))
        @if let Some((live, joined)) = live.as_ref().zip(joined) { (budgets::panels(request, PoolSpec(&live.spec), joined)) }
        (nodes::list(request, nodes::of(view).filter(|(_, it)| it.pool() == Some(pool.name))).table())
    }
}

/// Its worst error or warning, or else its `Ready` condition.
fn verdict(pool: &PoolDetail<'_>) -> Option<Badge> {
    let worst = pool.findings.iter().map(|it| it.severity).min();
    let worst = worst.filter(|it| *it != Severity::Info).map(Badge::from);
    worst.or(pool.status.map(|it| it.ready.into()))
}

fn spec(
    request: &PageRequest,
    view: &ClusterView,
    pool: &PoolDetail<'_>,
    live: Option<&LiveObject>,
) -> Markup {
    let object = live.map(|it| {
        let metadata =
            json!({"labels": it.metadata.labels, "annotations": it.metadata.annotations});
        json!({"metadata": metadata, "spec": it.spec})
    });
    let differing = view.drift.pool(pool.name).map_or(&[][..], |it| &it.fields);
    let difference = |path: &FieldPath| {
        let field = differing.iter().find(|it| it.path.overlaps(path))?;
        Some(if field.drifted {
            badge(Tone::Bad, "drifted")
        } else {
            badge(Tone::Warn, "behind")
        })
    };
    let settings = pool.manifest.iter().filter(|it| {
        !["apiVersion", "kind", "metadata.name"]
            .iter()
            .any(|path| it.path.matches(path))
    });
    let in_git = settings.map(|origin| {
        let mut values = vec![
            origin.value.as_ref(),
            object.as_ref().and_then(|it| origin.path.get(it)),
        ];
        values.dedup();
        let texts = value_texts(&origin.path, values);
        let (git, live) = (
            texts.first().cloned().unwrap_or_default(),
            object.as_ref().and(texts.last().cloned()),
        );
        Field {
            path: &origin.path,
            origin: Some(origin),
            git,
            live,
            difference: difference(&origin.path),
        }
    });
    let added = differing
        .iter()
        .filter(|it| {
            pool.manifest
                .iter()
                .all(|origin| !origin.path.overlaps(&it.path))
        })
        .map(|it| {
            let [live, git] = it.texts();
            Field {
                path: &it.path,
                origin: None,
                git,
                live: Some(live),
                difference: difference(&it.path),
            }
        });
    let mut fields = Vec::from_iter(in_git.chain(added));
    fields.sort_by_key(|it| it.difference.is_none());
    let revision = view
        .drift
        .revision
        .as_deref()
        .map(crate::model::snapshot::Revision::shorten);
    let title = format!(
        "Live values beside Git{}",
        String::from_iter(revision.map(|it| format!(" at {it}")))
    );
    List::new(request, "spec", &title, &fields)
        .column("Field", |it| it.path.to_string()).shown_as(|it| html! { code .path { (it.path.to_string()) } })
        .column("Git", |it| &it.git).shown_as(|it| html! { code .path { (it.git) } })
        .column("Live", |it| it.live.as_ref()).shown_as(|it| html! { code .path.differs[it.difference.is_some()] { (it.live.as_deref().unwrap_or("unknown")) } })
        .column("Difference", |it| it.difference.clone())
        .column("Set by", |it| it.origin.map(|it| it.place.to_string()))
        .shown_as(|it| html! { @if let Some(origin) = it.origin { div .prose.quiet { (origin.place.to_string()) @for step in origin.steps() { br; small { (step) } } } } })
        .or_else("This pool is not in Git.")
        .table()
}
