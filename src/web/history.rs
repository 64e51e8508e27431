//! `/api/v1/history`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{self, State};
use axum::http::StatusCode;
use jiff::Timestamp;

use super::{Refusal, WebState};
use crate::decide::timeline::Event;
use crate::engine::FleetState;
use crate::io::store::{Kinds, Query, StoreError};
use crate::model::period::parse_moment;
use crate::model::suggest;
use crate::repo::fleet::Selector;
use crate::report::History;

pub const PARAMETERS: [(&str, &str); 10] = [
    ("cluster", "Only these clusters, with commas between"),
    ("selector", "Only the clusters whose labels match"),
    ("pool", "Only these pools"),
    ("kind", "Only these kinds of entry"),
    (
        "actor",
        "Only the entries of this person or field manager; can be repeated",
    ),
    ("since", "A time, a date, or an age such as `2h`"),
    ("until", "The same"),
    ("order", "`newest` first, as by default, or `oldest`"),
    ("limit", "The most entries to give"),
    ("cursor", "The `next` of the page before"),
];
/// Of clusters, pools and kinds together. Each is a parameter of the statement.
const MAX_VALUES: usize = 10_000;

pub async fn history(
    State(site): State<Arc<WebState>>,
    extract::Query(parameters): extract::Query<Vec<(String, String)>>,
) -> Result<Json<History>, Refusal> {
    read(&site.fleet_state, &parameters).await.map(Json)
}

pub async fn read(
    fleet_state: &FleetState,
    parameters: &[(String, String)],
) -> Result<History, Refusal> {
    let (mut query, selector) = parse(parameters, Timestamp::now()).map_err(bad_request)?;
    check_names(&query, fleet_state).await?;
    if let Some(selector) = selector {
        query.clusters = selected(&selector, &query.clusters, fleet_state).map_err(bad_request)?;
    }
    let page = fleet_state.store.history(&query).await;
    let (entries, next) = page.map_err(|error| unavailable(&error, fleet_state))?;
    let oldest = async |kinds| {
        let oldest = fleet_state.store.oldest(kinds).await;
        oldest.map_err(|error| unavailable(&error, fleet_state))
    };
    Ok(History {
        entries,
        oldest: oldest(Kinds::All).await?,
        oldest_operational: oldest(Kinds::NotAudit).await?,
        next: next.map(|cursor| cursor.to_string()),
        store: fleet_state.store.status(),
    })
}

fn parse(
    parameters: &[(String, String)],
    now: Timestamp,
) -> Result<(Query, Option<Selector>), String> {
    let (mut query, mut selector) = (Query::default(), None);
    for (name, value) in parameters {
        let wrong = |why: &str| format!("`{name}` is wrong: {why}");
        let values = || value.split(',').map(|it| it.trim().to_owned());
        match name.as_str() {
            "cluster" => query.clusters.extend(values()),
            "pool" => query.pools.extend(values()),
            "kind" => query.kinds.extend(values()),
            // A name can have a comma in it.
            "actor" => query.actors.push(value.trim().into()),
            "selector" => {
                let parsed = value.parse::<Selector>();
                selector = Some(parsed.map_err(|error| wrong(&error.to_string()))?);
            }
            "since" => query.since = Some(parse_moment(value, now).map_err(wrong)?),
            "until" => query.until = Some(parse_moment(value, now).map_err(wrong)?),
            "cursor" => query.after = Some(value.parse().map_err(wrong)?),
            "order" => {
                query.is_oldest_first = match value.as_str() {
                    "newest" => false,
                    "oldest" => true,
                    _ => return Err(wrong("expected `newest` or `oldest`")),
                }
            }
            "limit" => {
                let allowed = |limit: &u16| (1..=Query::LARGEST_PAGE).contains(limit);
                let expected = || wrong(&format!("expected 1 to {}", Query::LARGEST_PAGE));
                query.limit = value.parse().ok().filter(allowed).ok_or_else(expected)?;
            }
            _ => {
                let help = suggest::one_of(name, &PARAMETERS.map(|(name, _)| name));
                return Err(format!("unknown parameter `{name}` ({help})"));
            }
        }
    }
    if query
        .since
        .zip(query.until)
        .is_some_and(|(since, until)| since > until)
    {
        return Err("`since` is later than `until`".into());
    }
    if query.clusters.len() + query.pools.len() + query.kinds.len() + query.actors.len()
        > MAX_VALUES
    {
        return Err(format!("there are more than {MAX_VALUES} names"));
    }
    Ok((query, selector))
}

/// A slip must not read as "nothing happened". A name that is not current is good if entries have
/// it: a cluster that has left, or a kind from another release.
async fn check_names(query: &Query, fleet_state: &FleetState) -> Result<(), Refusal> {
    let has_entries = async |query: Query| {
        let page = fleet_state
            .store
            .history(&Query { limit: 1, ..query })
            .await;
        let (entries, _) = page.map_err(|error| unavailable(&error, fleet_state))?;
        Ok::<_, Refusal>(!entries.is_empty())
    };
    for kind in &query.kinds {
        let of_kind = Query {
            kinds: vec![kind.clone()],
            ..Query::default()
        };
        if !Event::KINDS.contains(&kind.as_str()) && !has_entries(of_kind).await? {
            let help = suggest::one_of(kind, Event::KINDS);
            return Err(bad_request(format!("unknown kind `{kind}` ({help})")));
        }
    }
    for actor in &query.actors {
        if !has_entries(Query {
            actors: vec![actor.clone()],
            ..Query::default()
        })
        .await?
        {
            return Err(bad_request(format!("no entry has the actor `{actor}`")));
        }
    }
    let Some(views) = fleet_state.clusters() else {
        return Ok(());
    };
    let clusters = views.iter().map(|view| view.status.name.as_str());
    let pools = views.iter().flat_map(|view| view.pool_names());
    let of_cluster: fn(_) -> _ = |clusters| Query {
        clusters,
        ..Query::default()
    };
    let of_pool: fn(_) -> _ = |pools| Query {
        pools,
        ..Query::default()
    };
    for (what, given, known, query_of) in [
        (
            "cluster",
            &query.clusters,
            BTreeSet::from_iter(clusters),
            of_cluster,
        ),
        ("pool", &query.pools, BTreeSet::from_iter(pools), of_pool),
    ] {
        for name in given {
            if !known.contains(name.as_str()) && !has_entries(query_of(vec![name.clone()])).await? {
                let help = suggest::did_you_mean(name, known.iter().copied());
                let help = help.map(|help| format!(" ({help})")).unwrap_or_default();
                return Err(bad_request(format!(
                    "the hub knows of no {what} named `{name}`{help}"
                )));
            }
        }
    }
    Ok(())
}

/// By the labels that the clusters have now.
fn selected(
    selector: &Selector,
    named: &[String],
    fleet_state: &FleetState,
) -> Result<Vec<String>, String> {
    let views = fleet_state.clusters().unwrap_or_default();
    let names: Vec<_> = (views.iter())
        .filter(|view| selector.matches_named(&view.status.name, &view.labels))
        .map(|view| view.status.name.clone())
        .filter(|name| named.is_empty() || named.contains(name))
        .collect();
    if names.is_empty() {
        return Err("no cluster matches the selector".into());
    }
    Ok(names)
}

fn bad_request(why: String) -> Refusal {
    (StatusCode::BAD_REQUEST, why + "\n")
}

fn unavailable(error: &StoreError, fleet_state: &FleetState) -> Refusal {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        fleet_state.store.describe(error) + "\n",
    )
}
