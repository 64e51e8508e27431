//! The clusters of a command that needs no repository: a fleet's, or every context of a kubeconfig.

use std::path::Path;
use std::sync::Arc;

use super::args::{ContextArgs, Shared};
use super::{Error, fanout};
pub use crate::engine::reports::Target;
use crate::io::kube::{Kubeconfigs, Scope};
use crate::model::cluster::{Knowledge, Observed};
use crate::repo::fleet::names::cluster_name;
use crate::repo::fleet::{Cluster, FLEET_FILE, Fleet};

type Member = Option<(Arc<Fleet>, Cluster)>;
/// Each with its context.
pub type Members = Vec<(String, Member)>;

/// A cluster, and its pools, classes and overlays.
pub type Sight = (Target, Knowledge<Observed>);

/// A cluster's name in its fleet, or the one that it would be given in a fleet of all these.
pub fn own_name<'a>(target: &'a Target, all: &'a [Sight]) -> &'a str {
    match target.member {
        Some(_) => &target.name,
        None => cluster_name(&target.name, all.iter().map(|(it, _)| it.name.as_str())),
    }
}

pub async fn read(targets: Vec<Target>) -> Result<Vec<Sight>, Error> {
    let task = |target: Target| {
        (target.name.clone(), async move {
            let observed = target.observe(Scope::Config).await;
            (target, observed)
        })
    };
    fanout::each(targets.into_iter().map(task)).await
}

pub async fn choose(shared: &Shared, args: &ContextArgs) -> Result<Vec<Target>, Error> {
    if !args.all_contexts {
        return of_members(shared, of_fleet(shared).await?);
    }
    let kubeconfigs = shared.connector().load()?;
    Ok(connect(
        shared,
        &kubeconfigs,
        of_kubeconfigs(shared, &kubeconfigs)?,
    ))
}

pub fn of_members(shared: &Shared, members: Members) -> Result<Vec<Target>, Error> {
    let clusters = members
        .iter()
        .flat_map(|(_, member)| member)
        .map(|(_, it)| it);
    Ok(connect(
        shared,
        &shared.connector().load_for(clusters)?,
        members,
    ))
}

pub fn members(fleet: &Arc<Fleet>, clusters: &[&Cluster]) -> Members {
    let member = |&cluster: &&Cluster| {
        (
            cluster.context.clone(),
            Some((Arc::clone(fleet), cluster.clone())),
        )
    };
    clusters.iter().map(member).collect()
}

fn connect(shared: &Shared, kubeconfigs: &Kubeconfigs, members: Members) -> Vec<Target> {
    let target = |(context, member): (String, Member)| Target {
        connection: match &member {
            Some((_, cluster)) => kubeconfigs.reach(cluster, shared.clusters.timeout),
            None => kubeconfigs.connect(&context, shared.clusters.timeout),
        }
        .map_err(Into::into),
        name: (member.as_ref()).map_or(context, |(_, cluster)| cluster.name.clone()),
        labels: member
            .as_ref()
            .map(|(_, it)| it.labels.as_ref().clone())
            .unwrap_or_default(),
        member,
    };
    members.into_iter().map(target).collect()
}

async fn of_fleet(shared: &Shared) -> Result<Members, Error> {
    let repository = &shared.repository;
    if repository.fleet.is_none() && repository.repo.is_none() && !Path::new(FLEET_FILE).exists() {
        return Err(Error::Usage(format!(
            "there is no {FLEET_FILE} here: `--all-contexts` needs only a kubeconfig, \
             and `fleetwright init` starts a fleet"
        )));
    }
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    Ok(members(&fleet, &shared.selection().of(&fleet)?))
}

/// A name that is no context is reported like any other cluster that cannot be reached.
fn of_kubeconfigs(shared: &Shared, kubeconfigs: &Kubeconfigs) -> Result<Members, Error> {
    let usage = |message: &str| Err(Error::Usage(message.into()));
    if shared.clusters.selector.is_some() {
        return usage("contexts have no labels for -l to select: without a fleet, use --cluster");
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
