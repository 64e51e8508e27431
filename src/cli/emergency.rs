//! `zone` and `rollout expedite`: through a hub, or with `--direct` straight to the clusters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::{Format, Reason, Shared};
use super::client::HubClient;
use super::operator::{Lasting, Operator, choose, lasting_text, show};
use super::{Error, contexts, output};
use crate::decide::plan::HoldKind;
use crate::engine::{EmergencyCommand, EmergencyRun, EmergencyTarget};
use crate::io::git::Source;
use crate::model::audit::Act;
use crate::model::snapshot::Revision;
use crate::report::{InterventionReport, Verdict};

/// A hub reads, checks and writes each cluster before it answers.
const HUB_TIMEOUTS: u32 = 3;

#[derive(Debug, Args)]
pub struct ZoneArgs {
    #[command(subcommand)]
    action: ZoneAction,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Debug, Subcommand)]
enum ZoneAction {
    /// Keep new nodes out of a zone, and let Karpenter replace those that are in it
    #[command(mut_arg("reason", |arg| arg.required(true)))]
    Avoid {
        /// Its name or id, as `us-east-1b` or `use1-az2`
        zone: String,
        #[command(flatten)]
        lasting: Lasting,
        #[command(flatten)]
        options: Options,
    },
    /// Let pools launch in the zone again. No node is replaced
    Restore {
        /// Its name or id
        zone: String,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Debug, Args)]
#[command(mut_arg("reason", |arg| arg.required_unless_present("cancel")))]
pub struct ExpediteArgs {
    /// Its id, or seven digits or more of it
    commit: String,
    /// Take the commit's fields off again
    #[arg(long)]
    cancel: bool,
    /// Give consent to the changes that these holds would stop
    #[arg(
        long,
        value_name = "HOLD,…",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    allow: Vec<HoldKind>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Args)]
struct Options {
    #[command(flatten)]
    reason: Reason,
    /// Go straight to the clusters, with the repository and a kubeconfig, rather than through the hub
    #[arg(long)]
    direct: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// On a terminal, do not ask
    #[arg(short, long, env = "FLEETWRIGHT_YES", value_parser = FalseyValueParser::new())]
    yes: bool,
}

enum Route {
    Hub(HubClient, Vec<String>),
    Direct(Arc<Source>, Revision, Vec<EmergencyTarget>),
}

pub async fn zone(shared: &Shared, args: &ZoneArgs) -> Result<Verdict, Error> {
    let (command, lasts, options) = match &args.action {
        ZoneAction::Avoid {
            zone,
            lasting,
            options,
        } => (
            EmergencyCommand::AvoidZone { zone: zone.clone() },
            lasting.time,
            options,
        ),
        ZoneAction::Restore { zone, options } => (
            EmergencyCommand::RestoreZone { zone: zone.clone() },
            None,
            options,
        ),
    };
    options
        .run(shared, &args.operator, command, lasts, &[])
        .await
}

pub async fn expedite(
    shared: &Shared,
    operator: &Operator,
    args: &ExpediteArgs,
) -> Result<Verdict, Error> {
    // A checkout may be on the hotfix's own branch, and the expedite would then never end.
    if args.options.direct && !args.cancel && shared.repository.repo.is_none() {
        let usage =
            "with --direct, name the branch that the fleet follows: --repo URL [--rev BRANCH]";
        return Err(Error::Usage(usage.into()));
    }
    let command = match (args.cancel, args.commit.clone()) {
        (true, commit) => EmergencyCommand::CancelExpedite { commit },
        (false, commit) => EmergencyCommand::Expedite { commit },
    };
    args.options
        .run(shared, operator, command, None, &args.allow)
        .await
}

impl Options {
    async fn run(
        &self,
        shared: &Shared,
        operator: &Operator,
        command: EmergencyCommand,
        lasts: Option<Duration>,
        allow: &[HoldKind],
    ) -> Result<Verdict, Error> {
        if !matches!(shared.output, Format::Table | Format::Json | Format::Yaml) {
            return Err(Error::Usage(
                "this command prints a table, JSON or YAML".into(),
            ));
        }
        let act = Act::checked(
            &operator.name.get(),
            self.reason.text.as_deref(),
            lasts,
            Timestamp::now(),
        );
        let mut run = EmergencyRun {
            command,
            act: act.map_err(Error::Usage)?,
            allowed: allow.iter().copied().collect(),
            dry_run: self.dry_run,
            shown: BTreeMap::new(),
        };
        let route = match self.direct {
            true => Route::direct(shared).await?,
            false => {
                let client = HubClient::new(&operator.hub, shared.clusters.timeout * HUB_TIMEOUTS)?;
                let names = choose(shared, &client.get("rollout", &[]).await?, &[], true)?;
                Route::Hub(client, names)
            }
        };
        // With nobody to ask, the report is the plan, and an emergency has no time for a second one.
        if output::is_interactive() && !self.yes && !self.dry_run {
            let plan = route
                .send(&EmergencyRun {
                    dry_run: true,
                    ..run.clone()
                })
                .await?;
            show(&plan.text);
            if !output::ask("Write this?").await {
                return Err(Error::Usage("nothing was written".into()));
            }
            let text = |cluster: &Value, key| cluster[key].as_str().unwrap_or_default().to_owned();
            run.shown = plan
                .clusters
                .iter()
                .map(|it| (text(it, "name"), text(it, "plan")))
                .collect();
        }
        let answer = route.send(&run).await?;
        match shared.output {
            Format::Table => output::text(
                &answer
                    .text
                    .replace(|c: char| c.is_control() && c != '\n', " "),
            ),
            format => output::document(
                &json!({"clusters": answer.clusters}),
                Default::default,
                format,
            ),
        }?;
        Ok(answer.verdict())
    }
}

impl Route {
    /// It renders nothing, so a broken template does not bar the way.
    async fn direct(shared: &Shared) -> Result<Self, Error> {
        let shared = match shared.discovery.discover.is_empty() {
            true => shared.clone(),
            false => shared.discovering().await?,
        };
        let read = |shared: &Shared| {
            let source = shared.source()?;
            let snapshot = source.snapshot()?;
            Ok((
                Arc::new(source),
                Arc::new(shared.load(&snapshot)?),
                snapshot.revision().clone(),
            ))
        };
        let (source, fleet, newest) = shared.off_thread(read).await?;
        let members = contexts::members(&fleet, &shared.selection().of(&fleet)?);
        let targets = contexts::of_members(&shared, members)?
            .into_iter()
            .filter_map(|it| {
                let ((fleet, cluster), connection) =
                    (it.member?, it.connection.map_err(|it| it.to_string()));
                Some(EmergencyTarget {
                    fleet,
                    cluster,
                    connection,
                })
            });
        Ok(Self::Direct(source, newest, targets.collect()))
    }

    async fn send(&self, run: &EmergencyRun) -> Result<InterventionReport, Error> {
        match self {
            Self::Hub(client, names) => {
                let lasts = run
                    .act
                    .until
                    .map(|until| lasting_text(until.duration_since(run.act.at).unsigned_abs()));
                let mut body = json!({
                    "clusters": names, "allow": run.allowed, "dryRun": run.dry_run, "plans": run.shown,
                    "by": run.act.by, "reason": run.act.reason, "for": lasts,
                });
                json_patch::merge(&mut body, &json!(run.command));
                Ok(client.post("interventions", &body).await?)
            }
            Self::Direct(source, newest, targets) => {
                let report = run.run(Arc::clone(source), newest.clone(), targets.clone());
                Ok(InterventionReport::new(
                    &report.await.map_err(Error::Usage)?,
                ))
            }
        }
    }
}
