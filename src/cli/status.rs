//! `status`. It renders nothing: a broken template must not hide an outage.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::args::{Shared, StatusArgs};
use super::{Error, fanout, output};
use crate::cluster::{Kubeconfigs, Scope};
use crate::fleet::{Cluster, FLEET_FILE, Fleet};
use crate::health::{self, DeadClaims, Policy};
use crate::report::{ClusterStatus, Verdict};

/// A context, and its place in a fleet if it has one.
type Target = (String, Option<(Arc<Fleet>, Cluster)>);

pub async fn run(shared: &Shared, args: &StatusArgs) -> Result<Verdict, Error> {
    let members = match args.all_contexts {
        true => None,
        false => Some(of_fleet(shared).await?),
    };
    let connector = shared.connector();
    let kubeconfigs = Kubeconfigs::load(&connector.kubeconfigs)?;
    let targets = members.map_or_else(|| of_kubeconfigs(shared, &kubeconfigs), Ok)?;
    let task = |(context, member): Target| {
        let connection = kubeconfigs.connect(&context, connector.timeout);
        let name = (member.as_ref()).map_or(context, |(_, cluster)| cluster.name.clone());
        (name.clone(), async move {
            let observed = async { connection?.observe(Scope::Health).await }.await;
            let policy = (member.as_ref()).map_or_else(Policy::default, |(fleet, cluster)| {
                Policy::of(fleet, cluster)
            });
            let (dead, now) = (DeadClaims::default(), Timestamp::now());
            ClusterStatus::new(
                &name,
                health::assess(&observed, policy, &dead, Vec::new(), now),
            )
        })
    };
    output::report(
        fanout::each(targets.into_iter().map(task)).await?,
        shared.output,
    )
}

async fn of_fleet(shared: &Shared) -> Result<Vec<Target>, Error> {
    let repository = &shared.repository;
    if repository.fleet.is_none() && repository.repo.is_none() && !Path::new(FLEET_FILE).exists() {
        return Err(Error::Usage(format!(
            "there is no {FLEET_FILE} here: `fleetwright status --all-contexts` needs only a kubeconfig, \
             and `fleetwright init` starts a fleet"
        )));
    }
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    let clusters = shared.selection().of(&fleet)?.into_iter();
    let target = |cluster: &Cluster| {
        (
            cluster.context.clone(),
            Some((Arc::clone(&fleet), cluster.clone())),
        )
    };
    Ok(clusters.map(target).collect())
}

/// A name that is no context is reported like any other cluster that cannot be reached.
fn of_kubeconfigs(shared: &Shared, kubeconfigs: &Kubeconfigs) -> Result<Vec<Target>, Error> {
    let usage = |message: &str| Err(Error::Usage(message.into()));
    if shared.clusters.selector.is_some() {
        return usage(
            "contexts have no labels for -l to select: with --all-contexts, use --cluster",
        );
    }
    let mut contexts = shared.clusters.cluster.clone();
    contexts.sort();
    contexts.dedup();
    if contexts.is_empty() {
        contexts = kubeconfigs.contexts();
    }
    if contexts.is_empty() {
        return usage("the kubeconfig has no context: give one with --kubeconfig or KUBECONFIG");
    }
    Ok(contexts
        .into_iter()
        .map(|context| (context, None))
        .collect())
}
