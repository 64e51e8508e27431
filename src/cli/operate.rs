//! `rollout` and `approve`, which talk to a running hub.

use clap::builder::FalseyValueParser;
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::args::{Reason, Shared};
use super::client::HubClient;
use super::emergency::{self, ExpediteArgs};
use super::operator::{Lasting, Operator, choose, lasting_text, show};
use super::{Error, output};
use crate::decide::plan::HoldKind;
use crate::decide::rollout::{Command, Phase};
use crate::model::humanize::list;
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
    /// Give no cluster, or only not these, a new revision. Karpenter goes on replacing nodes: see `freeze`
    Pause(TimedClusters),
    /// End the pause of the rollout, or of these clusters; or else lift a halt, and try the revision again
    Resume(Clusters),
    /// Let the rollout go on without the proof of these clusters, or of a wave that has no managed one
    Skip(Clusters),
    /// Put one commit's fields on the clusters now, ahead of whatever waits
    Expedite(ExpediteArgs),
    /// Take back the newest change, until Git has another
    Rollback {
        /// On a terminal, do not ask
        #[arg(short, long, env = "FLEETWRIGHT_YES", value_parser = FalseyValueParser::new())]
        yes: bool,
        #[command(flatten)]
        reason: Reason,
    },
    /// Stop Karpenter from replacing drifted nodes in these clusters
    Freeze(TimedClusters),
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
    #[command(flatten)]
    reason: Reason,
}

#[derive(Debug, Args)]
struct TimedClusters {
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    lasting: Lasting,
}

impl Action {
    /// Its `reason` and `for`, as the API takes them.
    fn notes(&self) -> Value {
        match self {
            Self::Status | Self::Expedite(_) => json!({}),
            Self::Rollback { reason, .. } => json!({"reason": reason.text}),
            Self::Resume(it) | Self::Skip(it) | Self::Unfreeze(it) => {
                json!({"reason": it.reason.text})
            }
            Self::Pause(it) | Self::Freeze(it) => {
                json!({"reason": it.clusters.reason.text, "for": it.lasting.time.map(lasting_text)})
            }
        }
    }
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
    // With `--direct` there may be no hub to ask.
    if let Action::Expedite(expedite) = &args.action {
        return emergency::expedite(shared, &args.operator, expedite).await;
    }
    let client = HubClient::new(&args.operator.hub, shared.clusters.timeout)?;
    let mut report: RolloutReport = client.get("rollout", &[]).await?;
    let chosen = |clusters: &Clusters| choose(shared, &report, &clusters.names, clusters.all);
    let is_narrowed = !shared.clusters.cluster.is_empty() || shared.clusters.selector.is_some();
    let is_whole = |it: &Clusters| it.names.is_empty() && !it.all && !is_narrowed;
    let command = match &args.action {
        Action::Status | Action::Expedite(_) => {
            let names = choose(shared, &report, &[], true)?;
            (report.waves.iter_mut())
                .for_each(|wave| wave.clusters.retain(|it| names.contains(&it.name)));
            report.waves.retain(|wave| !wave.clusters.is_empty());
            output::document(&report, || page(&report), shared.output)?;
            return Ok(report.verdict());
        }
        Action::Rollback { .. } if is_narrowed => {
            return Err(Error::Usage(
                "this is for the whole rollout, so it takes no --cluster or -l".into(),
            ));
        }
        Action::Pause(TimedClusters { clusters, .. }) if is_whole(clusters) => Command::Pause {
            clusters: Vec::new(),
        },
        Action::Pause(TimedClusters { clusters, .. }) => Command::Pause {
            clusters: chosen(clusters)?,
        },
        Action::Resume(clusters) if is_whole(clusters) => Command::Resume { only: None },
        Action::Resume(clusters) => {
            let paused = report.clusters().filter(|it| it.paused.is_some());
            let (paused, all) = (Vec::from_iter(paused.map(|it| &it.name)), chosen(clusters)?);
            let some = Vec::from_iter(all.iter().filter(|name| paused.contains(name)).cloned());
            // With none, the hub says that the first has no pause.
            Command::ResumeClusters {
                clusters: if some.is_empty() { all } else { some },
            }
        }
        Action::Rollback { yes, .. } => rollback(&client, *yes).await?,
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
        Action::Freeze(TimedClusters { clusters, .. }) => Command::Freeze {
            clusters: chosen(clusters)?,
        },
        Action::Unfreeze(clusters) => Command::Unfreeze {
            clusters: chosen(clusters)?,
        },
    };
    args.operator
        .send(&client, [command], &args.action.notes(), shared)
        .await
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
    args.operator
        .send(&client, commands, &json!({}), shared)
        .await
}

impl Operator {
    async fn send(
        &self,
        client: &HubClient,
        commands: impl IntoIterator<Item = Command>,
        notes: &Value,
        shared: &Shared,
    ) -> Result<Verdict, Error> {
        let (mut all, mut refusal) = (Answer::default(), Ok(Verdict::Clean));
        for command in commands {
            let mut body = json!(command);
            json_patch::merge(&mut body, notes);
            body["by"] = self.name.get().into();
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
    let paused = report.clusters().filter(|it| it.paused.is_some()).take(5);
    advice.extend(paused.map(|it| {
        format!(
            "to end the pause of {0}: `fleetwright rollout resume {0}`",
            it.name
        )
    }));
    let mut page = Page::default();
    report.add_to(&mut page, &advice);
    page
}
