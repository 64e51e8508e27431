//! Turns the board into reports for the couriers, twice a second.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Board, ClusterView};
use crate::alert::{Courier, Problem, Report, Reports, Source};
use crate::code::Severity;
use crate::health::{Sight, causes};
use crate::store::StoreStatus;

const EVERY: Duration = Duration::from_millis(500);
/// How long a request in flight gets when the hub stops.
const GRACE: Duration = Duration::from_secs(2);

pub async fn run(couriers: Vec<Courier>, board: &Board, stop: &CancellationToken) {
    if couriers.is_empty() {
        return;
    }
    let publish = watch::Sender::new(Arc::default());
    let start =
        |courier: Courier| AbortOnDropHandle::new(tokio::spawn(courier.run(publish.subscribe())));
    let tasks: Vec<_> = couriers.into_iter().map(start).collect();
    while (stop.run_until_cancelled(tokio::time::sleep(EVERY)).await).is_some() {
        if let Some(reports) = reports(board) {
            publish.send_replace(Arc::new(reports));
        }
    }
    drop(publish);
    tokio::time::timeout(GRACE, join_all(tasks)).await.ok();
}

/// `None` until the hub knows its clusters, since an empty fleet would clear every alert.
fn reports(board: &Board) -> Option<Reports> {
    let clusters = board.clusters()?;
    let sources = (clusters.iter())
        .map(|view| (Source::Cluster(view.status.name.clone()), of_cluster(view)))
        .chain([(
            Source::Hub("store".into()),
            Some(of_store(board.store.status())),
        )]);
    Some(Reports {
        fleet: board.source().fleet?,
        sources: sources.collect(),
    })
}

fn of_cluster(view: &ClusterView) -> Option<Report> {
    Some(Report {
        sight: view.sight.clone()?,
        problems: causes(&view.status.findings).map(Problem::from).collect(),
    })
}

fn of_store(status: StoreStatus) -> Report {
    let problem = |message| Problem {
        cause: "store-failing".into(),
        code: "store-failing".into(),
        severity: Severity::Error,
        object: "hub".into(),
        message,
        evidence: Vec::new(),
        advice: "Watching, delivery and alerts go on, but history is not being stored.".into(),
    };
    Report {
        sight: Sight::ALL,
        problems: status.error.map(problem).into_iter().collect(),
    }
}
