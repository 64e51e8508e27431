//! `--hub` on a command that only reads: the hub does the work, so no kubeconfig is needed.

use serde_json::json;

use super::args::{HubAddress, ReadArgs, Shared};
use super::client::HubClient;
use super::command::Command;
use super::{Error, base, output};
use crate::decide::drift::UserData;
use crate::engine::reports::{ReportCommand, ReportRequest};
use crate::report::Verdict;

pub fn address(command: &Command) -> Option<HubAddress> {
    match command {
        Command::Drift(args) => args.hub.address(),
        Command::Plan(args) => args.hub.address(),
        other => read_args(other)?.hub.address(),
    }
}

/// Of a command that needs no repository.
fn read_args(command: &Command) -> Option<&ReadArgs> {
    match command {
        Command::Status(args) | Command::Doctor(args) => Some(args),
        Command::Capacity(args) => Some(&args.read),
        Command::Compare(args) => Some(&args.read),
        Command::Placement(args) => Some(&args.read),
        Command::Images(args) if args.command.is_none() => Some(&args.read),
        Command::Versions(args) => Some(&args.read),
        Command::Get(args) => Some(&args.read),
        _ => None,
    }
}

pub async fn run(
    shared: &Shared,
    command: &Command,
    address: &HubAddress,
) -> Result<Verdict, Error> {
    if let Some(flag) = unusable_flag(shared, command) {
        return Err(Error::Usage(format!("{flag} cannot be used with --hub")));
    }
    let client = HubClient::new(address, ReportRequest::DEADLINE + shared.clusters.timeout)?;
    let mut request = ReportRequest {
        command: ReportCommand::Status,
        format: shared.output,
        clusters: shared.clusters.cluster.clone(),
        selector: shared.clusters.selector.as_ref().map(ToString::to_string),
    };
    request.command = match command {
        Command::Doctor(_) => ReportCommand::Doctor,
        Command::Drift(args) if args.patch => ReportCommand::DriftPatch,
        Command::Drift(_) => ReportCommand::Drift,
        Command::Capacity(args) => ReportCommand::Capacity {
            by: args.by.iter().map(ToString::to_string).collect(),
            month: args.month.clone(),
        },
        Command::Images(args) => ReportCommand::Inventory(args.query()),
        Command::Versions(args) => ReportCommand::Inventory(args.query()),
        Command::Get(args) => ReportCommand::Inventory(args.query()),
        Command::Compare(args) => ReportCommand::Compare {
            objects: args.objects.clone(),
        },
        Command::Placement(args) => ReportCommand::Placement(args.query()?),
        Command::Plan(args) => match args.base.clone() {
            None => ReportCommand::Plan,
            Some(rev) => {
                // The branch's own clusters and labels are the ones to choose from.
                (request.clusters, request.selector) = Default::default();
                let discovered = client.get("discovered", &[]).await?;
                ReportCommand::PlanBase(
                    shared
                        .off_thread(move |shared| {
                            Ok(base::Renders::read(shared, &rev, &discovered)?.for_hub())
                        })
                        .await?,
                )
            }
        },
        _ => request.command,
    };
    output::printout(
        Ok(client.post("reports", &json!(request)).await?),
        shared.output,
    )
}

fn unusable_flag(shared: &Shared, command: &Command) -> Option<&'static str> {
    let (diff, write) = match command {
        Command::Compare(args) => (Some(&args.diff), None),
        Command::Drift(args) => (Some(&args.diff), None),
        Command::Plan(args) => (Some(&args.write.diff), Some(&args.write)),
        _ => (None, None),
    };
    let read = read_args(command);
    let reads_git = matches!(command, Command::Plan(args) if args.base.is_some());
    let given = [
        ("--rev", shared.repository.rev.is_some() && !reads_git),
        (
            "--all-contexts",
            read.is_some_and(|it| it.contexts.all_contexts),
        ),
        (
            "--show-user-data",
            diff.is_some_and(|it| it.user_data() == UserData::Text),
        ),
        ("--allow", write.is_some_and(|it| !it.allow.is_empty())),
        (
            "--max-replaced",
            write.is_some_and(|it| it.max_replaced.is_some()),
        ),
    ];
    given
        .into_iter()
        .find_map(|(flag, is_given)| is_given.then_some(flag))
}
