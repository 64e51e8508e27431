//! Carries out an emergency command, for a hub and for `--direct` alike. It keeps nothing: the marks
//! that it leaves on the objects are what make the change last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AncestryCache;
use super::delivery::{Delivery, DryRuns, FinalCheck, WorkloadCache};
use crate::decide::drift::UserData;
use crate::decide::plan::{Emergency, HoldKind, Plan, Scene, ZoneImpact, marked_revisions};
use crate::decide::rollout::Release;
use crate::io::git::Source;
use crate::io::helm;
use crate::io::kube::{Connection, Scope};
use crate::model::audit::Act;
use crate::model::humanize::{digest, list};
use crate::model::snapshot::Revision;
use crate::model::suggest;
use crate::repo::fleet::{Cluster, Fleet, Mode};
use crate::report::{ClusterIntervention, ClusterPlan, Run};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum EmergencyCommand {
    /// By name or id.
    AvoidZone {
        zone: String,
    },
    RestoreZone {
        zone: String,
    },
    /// By its id, or seven digits or more of it.
    Expedite {
        commit: String,
    },
    CancelExpedite {
        commit: String,
    },
}

#[derive(Clone, Debug)]
pub struct EmergencyRun {
    pub command: EmergencyCommand,
    pub act: Act,
    pub allowed: BTreeSet<HoldKind>,
    /// Have the servers check the writes, and store nothing.
    pub dry_run: bool,
    /// By cluster, the id of the plan that was shown. A cluster whose plan has changed is refused.
    pub shown: BTreeMap<String, String>,
}

/// A cluster, as the newest revision describes it.
#[derive(Clone)]
pub struct EmergencyTarget {
    pub fleet: Arc<Fleet>,
    pub cluster: Cluster,
    pub connection: Result<Connection, String>,
}

impl EmergencyRun {
    /// `newest` is the last revision of the branch that is known. An error means that nothing was written.
    pub async fn run(
        &self,
        source: Arc<Source>,
        newest: Revision,
        mut targets: Vec<EmergencyTarget>,
    ) -> Result<Vec<ClusterIntervention>, String> {
        self.check()?;
        targets.retain(|it| it.cluster.mode == Mode::Manage);
        if targets.is_empty() {
            return Err("none of these clusters is in `mode: manage`".into());
        }
        let git = Arc::new(AncestryCache::new(Arc::clone(&source)));
        let (command, of) = (self.command.clone(), targets.clone());
        let orders = tokio::task::spawn_blocking(move || command.for_each(&of, &source, newest));
        let orders = orders.await.map_err(|error| error.to_string())??;
        let tasks = targets.into_iter().zip(orders).map(|(target, emergency)| {
            let (run, name, git) = (self.clone(), target.cluster.name.clone(), Arc::clone(&git));
            // A task of its own, so that a caller who gives up leaves no write half done.
            let task = tokio::spawn(async move { run.on(&target, emergency?, &git).await });
            async move {
                let report = task.await.unwrap_or_else(|error| Err(error.to_string()));
                report.unwrap_or_else(|cause| ClusterIntervention::failed(&name, cause))
            }
        });
        let reports = join_all(tasks).await;
        let is_idle = |it: &ClusterIntervention| {
            it.plan.error.is_none()
                && it.plan.hold.is_none()
                && it.plan.changes.is_empty()
                && it.zone.is_none()
        };
        match reports.iter().all(is_idle) {
            true => Err(self.command.nothing_to_do(&reports)),
            false => Ok(reports),
        }
    }

    fn check(&self) -> Result<(), String> {
        use EmergencyCommand::*;
        match &self.command {
            AvoidZone { .. } | Expedite { .. } if self.act.reason.is_none() => {
                Err("give a reason, for the history".into())
            }
            RestoreZone { .. } | Expedite { .. } | CancelExpedite { .. }
                if self.act.until.is_some() =>
            {
                Err("only avoiding a zone takes `for`".into())
            }
            Expedite { commit } | CancelExpedite { commit }
                if commit.len() < 7 || !commit.bytes().all(|it| it.is_ascii_hexdigit()) =>
            {
                Err(format!(
                    "`{commit}` is not a commit's id: give seven digits or more, as from `git rev-parse HEAD`"
                ))
            }
            _ if self
                .allowed
                .iter()
                .any(|hold| !HoldKind::APPROVABLE.contains(hold)) =>
            {
                Err(format!(
                    "only {} can be allowed here",
                    list(HoldKind::APPROVABLE, 9)
                ))
            }
            _ => Ok(()),
        }
    }

    async fn on(
        &self,
        target: &EmergencyTarget,
        mut emergency: Emergency,
        git: &AncestryCache,
    ) -> Result<ClusterIntervention, String> {
        let (connection, name) = (target.connection.as_ref()?, &target.cluster.name);
        let mut observed = connection
            .observe(Scope::Config)
            .await
            .map_err(|it| it.to_string())?;
        observed.nodes = connection.nodes().await;
        if let Emergency::Expedite {
            renders: [_, commit],
            descendants,
        } = &mut emergency
        {
            for id in marked_revisions(commit, &observed).into_keys() {
                // A revision that the clone lacks is older than its history, or from elsewhere.
                if git.has(&id, &commit.revision.id).await == Ok(true) {
                    descendants.insert(id);
                }
            }
        }
        let (desired, findings) =
            emergency.prepare((&target.fleet, &target.cluster), &observed, &self.act)?;
        let delivery = Delivery {
            connection,
            desired: &desired,
            findings: &findings,
            allowed: &self
                .allowed
                .iter()
                .chain(emergency.lifts())
                .copied()
                .collect(),
            consents: &[],
            newer: &BTreeSet::new(),
            judged: None,
            dry_runs: &DryRuns::default(),
            workloads: &WorkloadCache::default(),
            dry_run: self.dry_run,
        };
        let plan = delivery.forecast(&mut observed, &BTreeMap::new()).await;
        let id = plan_id(&plan);
        if self.shown.get(name).is_some_and(|shown| *shown != id) {
            return Err(
                "the plan has changed since it was shown, so nothing was written: run it again"
                    .into(),
            );
        }
        let is_agreed = |next: &Plan| next.disrupts_no_more_than(&plan);
        let outcome = delivery
            .run_from(
                plan.clone(),
                observed.clone(),
                BTreeMap::new(),
                FinalCheck::Here,
                is_agreed,
            )
            .await;
        let run = Run {
            scene: Scene {
                plan: &plan,
                observed: &observed,
                catalogs: desired.catalogs(),
                now: Timestamp::now(),
            },
            warnings: &outcome.warnings,
            findings: &findings,
            written: &outcome.written,
            dry_run: self.dry_run,
            left: &outcome.plan,
            lost: outcome.lost.as_ref(),
        };
        Ok(ClusterIntervention {
            plan: ClusterPlan::new(name, run, UserData::Digest),
            id: Some(id),
            context: target.cluster.context.clone(),
            zone: match &emergency {
                Emergency::AvoidZone(zone) => ZoneImpact::of(zone, &desired, &observed, &self.act),
                _ => None,
            },
            known_zones: ZoneImpact::known_zones(&observed),
        })
    }
}

/// Pods and nodes come and go fast in an emergency, so it covers only the fields.
fn plan_id(plan: &Plan) -> String {
    let fields = plan.changes.iter().flat_map(|change| {
        change
            .fields
            .iter()
            .map(|it| (&change.id, &it.path, &it.live, &it.desired))
    });
    digest(&Vec::from_iter(fields))
}

impl EmergencyCommand {
    /// What each cluster gets, or why it gets nothing. This blocks on Git.
    fn for_each(
        self,
        targets: &[EmergencyTarget],
        source: &Source,
        newest: Revision,
    ) -> Result<Vec<Result<Emergency, String>>, String> {
        let same = |emergency| Ok(vec![Ok(emergency); targets.len()]);
        let commit = match self {
            Self::AvoidZone { zone } => return same(Emergency::AvoidZone(zone)),
            Self::RestoreZone { zone } => return same(Emergency::RestoreZone(zone)),
            Self::CancelExpedite { commit } => {
                return same(Emergency::CancelExpedite(commit.to_lowercase()));
            }
            Self::Expedite { commit } => commit,
        };
        // The commit may be seconds old, and the Git host may be part of the outage.
        let around = source
            .around(&commit, &newest)
            .or_else(|_| source.around(&commit, source.snapshot()?.revision()));
        let names = BTreeSet::from_iter(targets.iter().map(|it| &it.cluster.name));
        let discovered = targets
            .first()
            .map(|it| Arc::clone(&it.fleet.discovered))
            .unwrap_or_default();
        let [parent, commit] = around.map_err(|error| error.to_string())?.map(|snapshot| {
            let chosen = |fleet: &Fleet| {
                Vec::from_iter(
                    fleet
                        .clusters
                        .iter()
                        .filter(|it| names.contains(&it.name))
                        .cloned(),
                )
            };
            let release = Release::render(&snapshot, &discovered, helm::run, chosen);
            release
                .map_err(|fault| format!("{} cannot be read: {fault}", snapshot.revision().short()))
        });
        let (parent, commit) = (parent?, commit?);
        let render = |release: &Release, name: &String| match release.desired.get(name) {
            Some(render) => render
                .clone()
                .map_err(|fault| format!("{} does not render: {fault}", release.key)),
            None => Err(format!("{} has no such cluster", release.key)),
        };
        let of = |name| {
            Ok(Emergency::Expedite {
                renders: [render(&parent, name)?, render(&commit, name)?],
                descendants: BTreeSet::new(),
            })
        };
        Ok(targets.iter().map(|it| of(&it.cluster.name)).collect())
    }

    /// A slip must not read as success.
    fn nothing_to_do(&self, reports: &[ClusterIntervention]) -> String {
        match self {
            Self::AvoidZone { zone } => {
                let known = reports.iter().flat_map(|it| &it.known_zones);
                let known = known.flat_map(|(name, id)| [name].into_iter().chain(id));
                let known = Vec::from_iter(BTreeSet::from_iter(known.map(String::as_str)));
                let help =
                    (!known.is_empty()).then(|| format!(" ({})", suggest::one_of(zone, &known)));
                format!(
                    "none of these clusters has the zone `{zone}`{}",
                    help.unwrap_or_default()
                )
            }
            Self::RestoreZone { zone } => {
                format!("none of these clusters avoids the zone `{zone}`")
            }
            Self::Expedite { commit } => {
                format!("{commit:.7} changes no field under `spec` that these clusters lack")
            }
            Self::CancelExpedite { commit } => {
                format!("{commit:.7} is expedited in none of these clusters")
            }
        }
    }
}
