//! Works on many clusters at once, so that a slow one does not delay the others.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tracing::Instrument;

use super::Error;
use super::args::Shared;
use super::inputs::Target;
use crate::decide::plan::NamedCommits;
use crate::engine::AncestryCache;
use crate::io::git::Source;
use crate::io::kube::{Connection, Scope};
use crate::io::limiter::ConcurrencyLimiter;
use crate::model::cluster::{ClusterError, Observed};
use crate::repo::render::Desired;
use crate::repo::yaml::Diagnostic;

/// With thousands of tasks waiting for a core, answers would be read only after their deadlines.
static TASKS: ConcurrencyLimiter = ConcurrencyLimiter::new(128, Duration::from_secs(1));

/// A cluster that rendered and answered.
pub struct Reached {
    pub connection: Connection,
    pub desired: Desired,
    pub observed: Observed,
    pub lineage: Arc<AncestryCache>,
}

/// Runs one task for each named cluster. The results keep their order.
pub async fn each<T, F>(tasks: impl IntoIterator<Item = (String, F)>) -> Result<Vec<T>, Error>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let spawn = |(name, task): (String, F)| {
        tokio::spawn(
            TASKS
                .take(Box::pin(task))
                .instrument(tracing::info_span!("cluster", name)),
        )
    };
    let results = try_join_all(tasks.into_iter().map(spawn)).await;
    results.map_err(|error| Error::io("finish a cluster's task")(error.into()))
}

/// Renders and reads each chosen cluster, and hands `work` its name with the result or the reason
/// why there is none.
pub async fn each_reached<T, F>(
    shared: &Shared,
    work: impl Fn(String, Result<Reached, String>) -> F + Clone + Send + 'static,
) -> Result<Vec<T>, Error>
where
    T: Send + 'static,
    F: Future<Output = T> + Send,
{
    let (source, targets) = shared.off_thread(Shared::source_and_targets).await?;
    reach(shared, Arc::new(source), targets, work).await
}

/// The same, for clusters that have been rendered.
pub async fn reach<T, F>(
    shared: &Shared,
    source: Arc<Source>,
    targets: Vec<Target>,
    work: impl Fn(String, Result<Reached, String>) -> F + Clone + Send + 'static,
) -> Result<Vec<T>, Error>
where
    T: Send + 'static,
    F: Future<Output = T> + Send,
{
    let lineage = Arc::new(AncestryCache::new(source));
    let connector = shared.connector();
    let kubeconfigs = connector.load_for(targets.iter().map(|it| &it.cluster))?;
    let task = |Target { cluster, desired }| {
        let connection = kubeconfigs.reach(&cluster, connector.timeout);
        let (lineage, work) = (Arc::clone(&lineage), work.clone());
        // Both steps are boxed when they start, so a cluster that waits its turn takes little memory.
        (cluster.name.clone(), async move {
            let reached = Box::pin(read(desired, connection, lineage)).await;
            Box::pin(work(cluster.name, reached)).await
        })
    };
    each(targets.into_iter().map(task)).await
}

async fn read(
    desired: Result<Desired, Diagnostic>,
    connection: Result<Connection, ClusterError>,
    lineage: Arc<AncestryCache>,
) -> Result<Reached, String> {
    let mut desired = desired.map_err(|fault| fault.to_string())?;
    let connection = connection.map_err(|error| error.to_string())?;
    let observed = connection.observe(Scope::Config).await;
    let observed = observed.map_err(|unknown| unknown.to_string())?;
    desired.ancestry = lineage
        .of_expedited(&desired, &NamedCommits::on(&observed, &desired))
        .await?;
    Ok(Reached {
        observed,
        connection,
        desired,
        lineage,
    })
}
