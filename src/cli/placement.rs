//! `placement`: the pool that each workload would get, in each cluster.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::args::{ReadArgs, Shared};
use super::{Error, contexts, fanout, manifest_files, output};
use crate::engine::reports::placement::{Query, Target};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::repo::workloads;
use crate::report::Verdict;

#[derive(Clone, Debug, Args)]
pub struct PlacementArgs {
    /// Only this workload, as `web`, `shop/web` or `deployment/web`
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Use each cluster's own pools, rather than those in Git
    #[arg(long)]
    live: bool,
    /// Place the workloads in this file or folder (`-` for stdin), rather than the live ones; can be repeated
    #[arg(long, value_name = "PATH")]
    workloads: Vec<PathBuf>,
    /// Only workloads in this namespace; with --workloads, the namespace of those that name none
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    #[command(flatten)]
    pub read: ReadArgs,
}

impl PlacementArgs {
    pub fn query(&self) -> Result<Query, Error> {
        let mut manifests = Vec::new();
        for (name, bytes) in manifest_files::read(&self.workloads)? {
            manifests.extend(workloads::select(&name, &bytes, self.namespace.as_deref())?);
        }
        Ok(Query {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            live: self.live,
            manifests: (!self.workloads.is_empty()).then_some(manifests),
        })
    }
}

pub async fn run(shared: &Shared, args: &PlacementArgs) -> Result<Verdict, Error> {
    let question = Arc::new(args.query()?.read()?);
    let targets = match args.live || args.read.contexts.all_contexts {
        true => live_targets(shared, args).await?,
        false => git_targets(shared).await?,
    };
    let task = |target: Target| (target.name.clone(), Arc::clone(&question).answer(target));
    let answers = fanout::each(targets.into_iter().map(task)).await?;
    output::printout(question.printout(answers, shared.output), shared.output)
}

async fn live_targets(shared: &Shared, args: &PlacementArgs) -> Result<Vec<Target>, Error> {
    let targets = contexts::choose(shared, &args.read.contexts)
        .await?
        .into_iter();
    let target = |it: contexts::Target| Target {
        fleet: it.member.map(|(fleet, _)| fleet),
        name: it.name,
        connection: it.connection,
        desired: None,
    };
    Ok(targets.map(target).collect())
}

/// An application's CI may have no kubeconfig at all.
async fn git_targets(shared: &Shared) -> Result<Vec<Target>, Error> {
    let (rendered, connector) = (
        shared.off_thread(Shared::targets).await?,
        shared.connector(),
    );
    let kubeconfigs = connector.load_for(rendered.iter().map(|it| &it.cluster));
    let target = |it: super::inputs::Target| Target {
        connection: match &kubeconfigs {
            Ok(all) => all
                .reach(&it.cluster, connector.timeout)
                .map_err(Into::into),
            Err(error) => Err(Unknown::new(UnknownKind::Configuration, error.to_string())),
        },
        fleet: it.desired.as_ref().ok().map(|it| Arc::clone(&it.fleet)),
        name: it.cluster.name,
        desired: Some(it.desired.map(Arc::new).map_err(|fault| fault.to_string())),
    };
    Ok(rendered.into_iter().map(target).collect())
}
