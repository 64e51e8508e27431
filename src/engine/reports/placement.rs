//! `placement`: the pool that each workload would get in one cluster.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decide::placement::{Scheduler, Setting, Specs, live_specs};
use crate::decide::plan::{State, Survey};
use crate::engine::ClusterView;
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{HealthSignals, Knowledge, Observed, Unknown, UnknownKind};
use crate::model::workload::{Sources, Workload, Workloads};
use crate::repo::fleet::Fleet;
use crate::repo::render::Desired;
use crate::repo::workloads;
use crate::repo::yaml::Diagnostic;
use crate::report::{ClusterPlacement, Format, Printout, WorkloadPlacement};

/// The arguments of the command.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    pub name: Option<String>,
    pub namespace: Option<String>,
    #[serde(default)]
    pub live: bool,
    /// The workloads and volumes to place, rather than the live ones.
    pub manifests: Option<Vec<Value>>,
}

/// One cluster, and the pools to place its workloads in.
pub struct Target {
    pub name: String,
    pub connection: Knowledge<Connection>,
    /// For its catalogues.
    pub fleet: Option<Arc<Fleet>>,
    /// With none, its own pools count.
    pub desired: Option<Result<Arc<Desired>, String>>,
}

/// A query whose manifests have been read.
pub struct Question {
    args: Query,
    manifests: Option<Sources>,
}

impl Query {
    pub fn read(mut self) -> Result<Question, Diagnostic> {
        let manifests = self.manifests.take().map(|all| workloads::read(&all));
        Ok(Question {
            manifests: manifests.transpose()?,
            args: self,
        })
    }
}

impl Target {
    pub(super) fn of_view(view: &ClusterView, live: bool) -> Self {
        let desired = &view.cluster_objects.desired;
        Self {
            name: view.status.name.clone(),
            connection: view.connection.clone(),
            fleet: desired.as_ref().map(|it| Arc::clone(&it.fleet)),
            desired: (!live).then(|| view.render()),
        }
    }
}

impl Question {
    pub async fn answer(self: Arc<Self>, target: Target) -> ClusterPlacement {
        let failed = |error| ClusterPlacement {
            error: Some(error),
            ..Default::default()
        };
        let answer = self.place(&target).await.unwrap_or_else(failed);
        ClusterPlacement {
            name: target.name,
            ..answer
        }
    }

    pub fn printout(
        &self,
        answers: Vec<ClusterPlacement>,
        format: Format,
    ) -> Result<Printout, String> {
        let found_none = answers
            .iter()
            .all(|it| it.workloads.is_empty() && it.error.is_none());
        match (&self.args.name, &self.args.namespace) {
            (Some(name), _) if found_none => Err(format!("there is no workload `{name}`")),
            (_, Some(name)) if found_none => {
                Err(format!("there is no workload in the namespace `{name}`"))
            }
            _ => format.report(answers),
        }
    }

    async fn place(&self, target: &Target) -> Result<ClusterPlacement, String> {
        let desired = target.desired.as_ref().map(|it| it.as_ref()).transpose()?;
        let (observed, sources, live, mut notes) = match read(&target.connection).await {
            Ok((observed, sources, live)) => (observed, sources, live, Vec::new()),
            Err(unknown)
                if matches!(
                    unknown.kind,
                    UnknownKind::Configuration | UnknownKind::NeedsHub
                ) && desired.is_some()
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
        let of_repository = target.fleet.as_ref().map(|it| it.catalogs(&target.name));
        let catalog = observed
            .catalogs(of_repository.unwrap_or_default())
            .instance_types();
        if catalog.is_none() {
            let note = "there is no instance catalogue, so the only instance types known are those that pools name \
                or nodes run: `doctor` shows the permission that reads Karpenter's, and `catalog pull` saves it";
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
            catalog,
            workloads: &live.all,
            weighs_status: true,
        });
        let chosen = asked
            .as_ref()
            .unwrap_or(&live.all)
            .iter()
            .filter(|it| self.is_chosen(it));
        let placed = chosen.map(|it| WorkloadPlacement::new(it, scheduler.place(it)));
        // This can take seconds, and a hub's runtime has pings to answer.
        let workloads = tokio::task::block_in_place(|| Vec::from_iter(placed));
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
    let mut observed = connection.observe(Scope::Config).await?;
    observed.catalog = connection.catalog().await.ok();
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
        kubernetes_version: None,
        catalog: None,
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
