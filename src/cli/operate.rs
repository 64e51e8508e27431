//! `rollout` and `approve`, which talk to a running hub.

use std::collections::BTreeSet;

use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::args::Shared;
use super::client::{HubAddress, HubClient};
use super::{Error, output};
use crate::decide::plan::HoldKind;
use crate::decide::rollout::{Command, Phase};
use crate::model::humanize::list;
use crate::model::suggest;
use crate::report::{Page, RolloutReport, RolloutState, ShownPlan, Verdict};

#[derive(Debug, Args)]
pub struct RolloutArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Show each wave's revision, and what each cluster waits for
    Status,
    /// Give no cluster a new revision. Karpenter goes on replacing nodes: see `freeze`
    Pause,
    /// End a pause; or else lift a halt, and try the revision again
    Resume,
    /// Let the rollout go on without the proof of these clusters, or of a wave that has no managed one
    Skip(Clusters),
    /// Take back the newest change, until Git has another
    Rollback {
        /// On a terminal, do not ask
        #[arg(short, long, env = "FLEETWRIGHT_YES", value_parser = FalseyValueParser::new())]
        yes: bool,
    },
    /// Stop Karpenter from replacing drifted nodes in these clusters
    Freeze(Clusters),
    /// End a freeze
    Unfreeze(Clusters),
}

#[derive(Debug, Args)]
struct Clusters {
    /// The clusters; or choose them with --cluster or -l
    #[arg(value_name = "CLUSTER")]
    names: Vec<String>,
    /// Every cluster
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

#[derive(Debug, Args)]
pub struct ApproveArgs {
    /// The wave that awaits approval
    #[arg(required_unless_present = "hold", conflicts_with = "hold")]
    wave: Option<String>,
    /// Consent to the changes with this hold instead, in the clusters that --cluster or -l choose
    #[arg(long, hide_possible_values = true)]
    hold: Option<HoldKind>,
    /// Approve only the plan with this id, as reviewed earlier, and do not ask
    #[arg(long, value_name = "ID")]
    plan: Option<String>,
    /// On a terminal, do not ask
    #[arg(short, long, env = "FLEETWRIGHT_YES", value_parser = FalseyValueParser::new())]
    yes: bool,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Debug, Args)]
struct Operator {
    #[command(flatten)]
    hub: HubAddress,
    /// Your name, for the history of a hub that has no sign-in [default: $USER]
    #[arg(
        long = "as",
        global = true,
        env = "FLEETWRIGHT_AS",
        value_name = "NAME"
    )]
    name: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Answer {
    done: Vec<Done>,
}

#[derive(Serialize, Deserialize)]
struct Done {
    cluster: Option<String>,
    message: String,
}

pub async fn rollout(shared: &Shared, args: &RolloutArgs) -> Result<Verdict, Error> {
    let client = HubClient::new(&args.operator.hub, shared.clusters.timeout)?;
    let mut report: RolloutReport = client.get("rollout", &[]).await?;
    let chosen = |clusters: &Clusters| choose(shared, &report, &clusters.names, clusters.all);
    let is_narrowed = !shared.clusters.cluster.is_empty() || shared.clusters.selector.is_some();
    let command = match &args.action {
        Action::Status => {
            let names = choose(shared, &report, &[], true)?;
            (report.waves.iter_mut())
                .for_each(|wave| wave.clusters.retain(|it| names.contains(&it.name)));
            report.waves.retain(|wave| !wave.clusters.is_empty());
            output::document(&report, || page(&report), shared.output)?;
            return Ok(report.verdict());
        }
        Action::Pause | Action::Resume | Action::Rollback { .. } if is_narrowed => {
            return Err(Error::Usage(
                "this is for the whole rollout, so it takes no --cluster or -l".into(),
            ));
        }
        Action::Pause => Command::Pause {},
        Action::Resume => Command::Resume { only: None },
        Action::Rollback { yes } => rollback(&client, *yes).await?,
        Action::Skip(Clusters { names, .. })
            if report
                .waves
                .iter()
                .any(|it| it.needs_skip && *names == [it.name.as_str()]) =>
        {
            Command::Skip {
                clusters: names.clone(),
            }
        }
        Action::Skip(clusters) => Command::Skip {
            clusters: chosen(clusters)?,
        },
        Action::Freeze(clusters) => Command::Freeze {
            clusters: chosen(clusters)?,
        },
        Action::Unfreeze(clusters) => Command::Unfreeze {
            clusters: chosen(clusters)?,
        },
    };
    args.operator.send(&client, [command], shared).await
}

/// With nothing to show, the hub refuses the command and says why.
async fn rollback(client: &HubClient, yes: bool) -> Result<Command, Error> {
    let shown: ShownPlan = client
        .get("rollout/plan", &[("rollback", "true".into())])
        .await?;
    if shown.plan.is_some() {
        show(&shown.text);
        if output::is_interactive() && !yes && !output::ask("Roll back?").await {
            return Err(Error::Usage("nothing was rolled back".into()));
        }
    }
    Ok(Command::Rollback {
        revision: None,
        plan: Some(shown.plan.unwrap_or_default()),
    })
}

pub async fn approve(shared: &Shared, args: &ApproveArgs) -> Result<Verdict, Error> {
    let client = HubClient::new(&args.operator.hub, shared.clusters.timeout)?;
    let mut commands = Vec::new();
    if let Some(wave) = &args.wave {
        let shown: ShownPlan = client
            .get("rollout/plan", &[("wave", wave.clone())])
            .await?;
        let plan = shown
            .plan
            .ok_or_else(|| Error::Usage(format!("wave {wave} does not await approval")))?;
        show(&shown.text);
        let (wave, plan) = (wave.clone(), args.plan.clone().unwrap_or(plan));
        commands.push(Command::ApproveWave { wave, plan });
    }
    if let Some(hold) = args.hold {
        for cluster in choose(shared, &client.get("rollout", &[]).await?, &[], false)? {
            let shown: ShownPlan = client
                .get("rollout/plan", &[("cluster", cluster.clone())])
                .await?;
            let held = shown
                .held
                .into_iter()
                .filter(|held| held.holds.contains(&hold));
            let held: Vec<_> = held
                .filter(|held| args.plan.iter().all(|id| *id == held.digest))
                .collect();
            if !held.is_empty() {
                show(&shown.text);
            }
            commands.extend(held.into_iter().map(|held| Command::ApproveHold {
                cluster: cluster.clone(),
                hold,
                plan: held.digest,
            }));
        }
        if commands.is_empty() {
            let as_plan = args.plan.iter().map(|id| format!(" as plan {id}"));
            return Err(Error::Usage(format!(
                "no change is held for `{hold}` there{}",
                String::from_iter(as_plan)
            )));
        }
    }
    let asks = output::is_interactive() && !args.yes && args.plan.is_none();
    if asks && !output::ask("Approve this?").await {
        return Err(Error::Usage("nothing was approved".into()));
    }
    args.operator.send(&client, commands, shared).await
}

impl Operator {
    async fn send(
        &self,
        client: &HubClient,
        commands: impl IntoIterator<Item = Command>,
        shared: &Shared,
    ) -> Result<Verdict, Error> {
        let account = || {
            ["USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
        };
        let by = self
            .name
            .clone()
            .or_else(account)
            .unwrap_or_else(|| "unnamed".into());
        let (mut all, mut refusal) = (Answer::default(), Ok(Verdict::Clean));
        for command in commands {
            let mut body = json!(command);
            body["by"] = by.as_str().into();
            match client.post::<Answer>("rollout", &body).await {
                Ok(answer) => all.done.extend(answer.done),
                Err(error) => refusal = Err(error.into()),
            }
        }
        let lines = all.done.iter().map(|done| match &done.cluster {
            Some(cluster) => format!("{cluster}: {}", done.message),
            None => done.message.clone(),
        });
        if !all.done.is_empty() {
            output::document(&all, || Page::of_lines(lines.clone()), shared.output)?;
        }
        refusal
    }
}

/// A command that changes clusters never takes all of them by default.
fn choose(
    shared: &Shared,
    report: &RolloutReport,
    named: &[String],
    all: bool,
) -> Result<Vec<String>, Error> {
    let named: BTreeSet<_> = named.iter().chain(&shared.clusters.cluster).collect();
    let selector = &shared.clusters.selector;
    if named.is_empty() && selector.is_none() && !all {
        return Err(Error::Usage(
            "choose the clusters: by name, with --cluster or with -l".into(),
        ));
    }
    let known = || report.clusters().map(|cluster| cluster.name.as_str());
    if let Some(slip) = named
        .iter()
        .find(|name| known().all(|known| known != name.as_str()))
    {
        let help = suggest::did_you_mean(slip, known()).map(|help| format!(" ({help})"));
        return Err(Error::Usage(format!(
            "the hub has no cluster `{slip}`{}",
            help.unwrap_or_default()
        )));
    }
    let chosen = report.clusters().filter(|cluster| {
        (named.is_empty() || named.contains(&cluster.name))
            && selector
                .iter()
                .all(|it| it.matches_named(&cluster.name, &cluster.labels))
    });
    let chosen: Vec<_> = chosen.map(|cluster| cluster.name.clone()).collect();
    match chosen.is_empty() && selector.is_some() {
        true => Err(Error::Usage("no cluster matches the selector".into())),
        false => Ok(chosen),
    }
}

fn show(text: &str) {
    output::note(&text.replace(|c: char| c.is_control() && c != '\n', " "));
}

fn page(report: &RolloutReport) -> Page {
    let mut advice = Vec::new();
    for wave in &report.waves {
        advice.extend(wave.plan.iter().map(|id| {
            format!(
                "`fleetwright approve {}` shows plan {id}, and approves it",
                wave.name
            )
        }));
    }
    let unmanaged = report.waves.iter().filter(|wave| wave.needs_skip);
    advice.extend(unmanaged.map(|wave| {
        format!(
            "to go on with no proof from wave {0}: `fleetwright rollout skip {0}`",
            wave.name
        )
    }));
    let in_state = |states: &[Phase]| {
        let clusters = report
            .clusters()
            .filter(|it| it.is_due && !it.skipped && report.gated && states.contains(&it.state));
        clusters
            .map(|cluster| cluster.name.clone())
            .collect::<Vec<_>>()
    };
    if let stuck @ [first, ..] = &in_state(&[Phase::NeedsOperator, Phase::Unreachable])[..] {
        advice.push(format!(
            "to go on without the proof of {}: `fleetwright rollout skip {first}`",
            list(stuck, 3)
        ));
    }
    let held = report
        .clusters()
        .flat_map(|cluster| cluster.held.iter().map(move |held| (cluster, held)));
    for (cluster, held) in held
        .filter(|(cluster, _)| cluster.state == Phase::Blocked)
        .take(5)
    {
        let holds = held
            .holds
            .iter()
            .filter(|hold| HoldKind::APPROVABLE.contains(hold));
        advice.extend(holds.map(|hold| {
            format!(
                "to let {} through: `fleetwright approve --hold {hold} --cluster {}`",
                held.object, cluster.name
            )
        }));
    }
    if report.halts.iter().any(|halt| halt.can_roll_back) {
        advice.push("to take it back: `fleetwright rollout rollback`".into());
    }
    if matches!(
        report.state,
        RolloutState::Halted | RolloutState::RolledBack
    ) {
        advice.push("push a fix; or to try it again, `fleetwright rollout resume`".into());
    } else if report.paused.is_some() {
        advice.push("to go on: `fleetwright rollout resume`".into());
    }
    let mut page = Page::default();
    report.add_to(&mut page, &advice);
    page
}
