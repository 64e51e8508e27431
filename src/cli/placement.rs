//! `placement`: the pool that each workload would get, in each cluster.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;

use super::args::{ContextArgs, Shared};
use super::{Error, contexts, fanout, manifest_files, output};
use crate::decide::placement::{Scheduler, Setting, Specs, live_specs};
use crate::decide::plan::{State, Survey};
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{HealthSignals, Knowledge, Observed, Unknown, UnknownKind};
use crate::model::karpenter::Catalog;
use crate::model::workload::{Sources, Workload, Workloads};
use crate::repo::render::Desired;
use crate::repo::workloads;
use crate::report::{ClusterPlacement, Verdict, WorkloadPlacement};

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
    contexts: ContextArgs,
}

/// One cluster, and the pools to place its workloads in.
struct Target {
    name: String,
    connection: Knowledge<Connection>,
    catalog: Option<Arc<Catalog>>,
    /// With none, its own pools count.
    desired: Option<Result<Desired, String>>,
}

struct Question {
    args: PlacementArgs,
    manifests: Option<Sources>,
}

pub async fn run(shared: &Shared, args: &PlacementArgs) -> Result<Verdict, Error> {
    let question = Arc::new(Question {
        manifests: read_manifests(args)?,
        args: args.clone(),
    });
    let targets = match args.live || args.contexts.all_contexts {
        true => live_targets(shared, args).await?,
        false => git_targets(shared).await?,
    };
    let task = |target: Target| {
        let question = Arc::clone(&question);
        (target.name.clone(), async move {
            let answer = question.answer(&target).await;
            ClusterPlacement {
                name: target.name,
                ..answer.unwrap_or_else(|error| ClusterPlacement {
                    error: Some(error),
                    ..Default::default()
                })
            }
        })
    };
    let clusters = fanout::each(targets.into_iter().map(task)).await?;
    let found_none = clusters
        .iter()
        .all(|it| it.workloads.is_empty() && it.error.is_none());
    match (&args.name, &args.namespace) {
        (Some(name), _) if found_none => {
            Err(Error::Usage(format!("there is no workload `{name}`")))
        }
        (_, Some(name)) if found_none => Err(Error::Usage(format!(
            "there is no workload in the namespace `{name}`"
        ))),
        _ => output::report(clusters, shared.output),
    }
}

fn read_manifests(args: &PlacementArgs) -> Result<Option<Sources>, Error> {
    if args.workloads.is_empty() {
        return Ok(None);
    }
    let (mut sources, namespace) = (Sources::default(), args.namespace.as_deref());
    for (name, bytes) in manifest_files::read(&args.workloads)? {
        workloads::read(&name, &bytes, namespace, &mut sources)?;
    }
    if sources.pods.is_empty() && sources.controllers.is_empty() {
        return Err(Error::Usage(
            "--workloads has no Pod, and nothing with a pod template".into(),
        ));
    }
    Ok(Some(sources))
}

async fn live_targets(shared: &Shared, args: &PlacementArgs) -> Result<Vec<Target>, Error> {
    let targets = contexts::choose(shared, &args.contexts).await?.into_iter();
    let target = |it: contexts::Target| Target {
        catalog: it.member.and_then(|(fleet, _)| fleet.catalog.clone()),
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
    let kubeconfigs = connector.load();
    let target = |it: super::inputs::Target| Target {
        connection: match &kubeconfigs {
            Ok(all) => all
                .connect(&it.cluster.context, connector.timeout)
                .map_err(Into::into),
            Err(error) => Err(Unknown::new(UnknownKind::Configuration, error.to_string())),
        },
        catalog: it
            .desired
            .as_ref()
            .ok()
            .and_then(|it| it.fleet.catalog.clone()),
        name: it.cluster.name,
        desired: Some(it.desired.map_err(|fault| fault.to_string())),
    };
    Ok(rendered.into_iter().map(target).collect())
}

impl Question {
    async fn answer(&self, target: &Target) -> Result<ClusterPlacement, String> {
        let desired = target.desired.as_ref().map(|it| it.as_ref()).transpose()?;
        let (observed, sources, live, mut notes) = match read(&target.connection).await {
            Ok((observed, sources, live)) => (observed, sources, live, Vec::new()),
            Err(unknown)
                if unknown.kind == UnknownKind::Configuration
                    && desired.is_some()
                    && self.manifests.is_some() =>
            {
                let note = "there is no kubeconfig context, so this goes by Git alone: \
                            it leaves out the cluster's zones, volumes, DaemonSets and usage";
                (
                    unread(unknown),
                    Sources::default(),
                    Workloads::default(),
                    vec![note.into()],
                )
            }
            Err(unknown) => return Err(unknown.to_string()),
        };
        let (live, asked) = self.workloads(sources, live);
        notes.extend(live.omissions());
        if target.catalog.is_none() {
            let note = "there is no instance catalogue, so the only instance types known \
                        are those that pools name or nodes run";
            notes.push(note.into());
        }

        let start = Instant::now();
        let survey = desired.map(|desired| Survey::take(desired, &observed));
        let specs = survey
            .as_ref()
            .map_or_else(|| live_specs(&observed), git_specs);
        let scheduler = Scheduler::new(Setting {
            specs: &specs,
            observed: &observed,
            catalog: target.catalog.as_deref(),
            workloads: &live.all,
            weighs_status: true,
        });
        let chosen = asked
            .as_ref()
            .unwrap_or(&live.all)
            .iter()
            .filter(|it| self.is_chosen(it));
        let workloads =
            Vec::from_iter(chosen.map(|it| WorkloadPlacement::new(it, scheduler.place(it))));
        tracing::debug!(millis = start.elapsed().as_millis(), "placed the workloads");
        Ok(ClusterPlacement {
            workloads,
            notes,
            ..Default::default()
        })
    }

    /// The cluster's, and those of the manifests. These can mount the cluster's volumes, and their
    /// DaemonSets take room beside its own.
    fn workloads(
        &self,
        sources: Sources,
        mut live: Workloads,
    ) -> (Workloads, Option<Vec<Workload>>) {
        let Some(mut manifests) = self.manifests.clone() else {
            return (live, None);
        };
        manifests.volumes.extend(sources.volumes);
        manifests.volume_claims.extend(sources.volume_claims);
        let mut asked = Workloads::of(&manifests).all;
        for workload in &mut asked {
            (workload.pods, workload.nodes) = (workload.replicas, Vec::new());
        }
        live.all.retain(|it| {
            asked
                .binary_search_by_key(&&it.id, |other| &other.id)
                .is_err()
        });
        live.all
            .extend(asked.iter().filter(|it| it.id.is_daemon_set()).cloned());
        (live, Some(asked))
    }

    fn is_chosen(&self, workload: &Workload) -> bool {
        let (id, args) = (&workload.id, &self.args);
        args.namespace.iter().all(|it| *it == id.namespace)
            && args.name.iter().all(|it| id.is_called(it))
    }
}

async fn read(connection: &Knowledge<Connection>) -> Knowledge<(Observed, Sources, Workloads)> {
    let connection = connection.as_ref().map_err(Clone::clone)?;
    let observed = connection.observe(Scope::Config).await?;
    let crds = observed
        .kinds
        .values()
        .filter_map(|it| it.crd.as_ref().err());
    if let Some(unknown) = observed
        .unread()
        .into_iter()
        .chain(observed.claims.as_ref().err())
        .chain(crds)
        .next()
    {
        return Err(unknown.clone());
    }
    let sources = connection.workload_sources().await?;
    let workloads = connection.workloads_of(&sources).await?;
    Ok((observed, sources, workloads))
}

fn unread(why: Unknown) -> Observed {
    Observed {
        kinds: BTreeMap::new(),
        claims: Err(why.clone()),
        nodes: Err(why),
        health_signals: HealthSignals::unread(),
        workloads: None,
    }
}

/// What the cluster would have after a `sync`: Git's objects, and those that are not ours.
fn git_specs(survey: &Survey) -> Specs<'_> {
    let specs = survey.objects.iter().filter_map(|(id, it)| {
        let foreign = it.live.as_deref().filter(|_| it.state == State::Unmanaged);
        Some((
            id.clone(),
            Cow::Borrowed(it.spec_after().or(foreign.map(|live| &live.spec))?),
        ))
    });
    specs.collect()
}
