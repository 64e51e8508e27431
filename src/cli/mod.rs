//! The commands: thin drivers that read their inputs, call the middle and print a report.

mod agent;
mod agents;
mod answers;
mod args;
mod base;
mod capacity;
mod catalog;
mod client;
mod command;
mod compare;
mod contexts;
mod deliver;
mod doctor;
mod emergency;
mod error;
mod explain;
mod fanout;
mod file_writer;
mod history;
mod hub;
mod image_update;
mod import;
mod init;
mod inputs;
mod inspect;
mod inventory;
mod job;
mod manifest_files;
mod migrate;
mod operate;
mod operator;
mod output;
mod placement;
mod process;
mod progress;
mod progress_log;
mod release;
mod render;
mod schemas;
mod status;
mod sync_scope;
mod through_hub;
mod validate;
mod waves;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::report::Verdict;
use args::{Format, LogFormat};
pub use command::Cli;
use command::{CatalogCommand, Command, SchemasCommand};
use error::Error;
use inventory::ImagesCommand;

/// Runs the `fleetwright` program with this process's arguments. Call it before starting threads.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    process::prepare(&cli.shared);
    match &cli.command {
        Command::Hub(hub) => process::start_log("info", hub.log_format),
        Command::Agent(agent) => process::start_log("info", agent.log_format),
        // The engine's log would repeat what `sync` reports.
        Command::Sync(_) => process::start_log(
            "warn,fleetwright::engine=off,fleetwright::engine::pins=warn",
            LogFormat::Text,
        ),
        _ => process::start_log("warn", LogFormat::Text),
    }
    let verdict = dispatch(&cli).unwrap_or_else(|error| {
        output::error(&error.report());
        Verdict::Incomplete
    });
    ExitCode::from(verdict as u8)
}

fn dispatch(Cli { shared, command }: &Cli) -> Result<Verdict, Error> {
    // Said before anything is done, since `sync` has written by the time it prints.
    match (shared.output, command) {
        (Format::Github, Command::Validate(_))
        | (Format::Csv, Command::Capacity(_) | Command::Get(_) | Command::History(_)) => {}
        (Format::Csv, _) => {
            return Err(Error::Usage(
                "only `capacity`, `get` and `history` have `-o csv`".into(),
            ));
        }
        (Format::Github, _) => return Err(Error::Usage("only `validate` has `-o github`".into())),
        (Format::Markdown | Format::Html, Command::Drift(args)) if args.patch => {
            return Err(Error::Usage("`drift --patch` prints YAML or JSON".into()));
        }
        (_, Command::Images(args)) if args.command.is_some() && args.has_flags_of_its_own() => {
            return Err(Error::Usage(
                "give the flags of `images update` after `update`".into(),
            ));
        }
        (Format::Markdown | Format::Html, Command::Migrate(_)) => {
            return Err(Error::Usage("`migrate` prints YAML or JSON".into()));
        }
        (Format::Markdown | Format::Html, Command::Render) => {
            return Err(Error::Usage("`render` prints YAML or JSON".into()));
        }
        _ => {}
    }
    if let Some(address) = through_hub::address(command) {
        return process::run_once(through_hub::run(shared, command, &address));
    }
    shared.discovery.check()?;
    // The hub and `doctor` search for themselves, and the rest of these know of no fleet.
    let needs_no_search = matches!(
        command,
        Command::Hub(_)
            | Command::Doctor(_)
            | Command::Completions { .. }
            | Command::Init(_)
            | Command::Migrate(_)
            | Command::History(_)
            | Command::Rollout(_)
            | Command::Approve(_)
            | Command::Zone(_)
            | Command::Agent(_)
            | Command::Agents(_)
    );
    let shared = &match needs_no_search || shared.discovery.discover.is_empty() {
        true => shared.clone(),
        false => process::run_once(shared.discovering())?,
    };
    match command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "fleetwright", &mut script);
            output::text(&String::from_utf8_lossy(&script)).map(|()| Verdict::Clean)
        }
        Command::Doctor(args) => process::run_once(doctor::run(shared, &args.contexts)),
        Command::Init(args) => init::run(shared, args),
        Command::Import(args) => process::run_once(import::run(shared, args)),
        Command::Migrate(args) => migrate::run(shared, args),
        Command::Render => render::run(shared),
        Command::Explain(args) => explain::run(shared, args),
        Command::Validate(args) => validate::run(shared, args),
        Command::Plan(args) => process::run_once(deliver::plan(shared, args)),
        Command::Placement(args) => process::run_once(placement::run(shared, args)),
        Command::Sync(args) => process::run_once(deliver::sync(shared, args)),
        Command::Drift(args) => process::run_once(inspect::drift(shared, args)),
        Command::Schemas(SchemasCommand::Pull) => process::run_once(schemas::pull(shared)),
        Command::Compare(args) => process::run_once(compare::run(shared, args)),
        Command::Release(args) => process::run_once(release::run(shared, args)),
        Command::Status(args) => process::run_once(status::run(shared, &args.contexts)),
        Command::Capacity(args) => process::run_once(capacity::run(shared, args)),
        Command::Images(args) => match &args.command {
            Some(ImagesCommand::Update(args)) => process::run_once(image_update::run(shared, args)),
            None => process::run_once(inventory::run(shared, &args.read.contexts, args.query())),
        },
        Command::Versions(args) => {
            process::run_once(inventory::run(shared, &args.read.contexts, args.query()))
        }
        Command::Get(args) => {
            process::run_once(inventory::run(shared, &args.read.contexts, args.query()))
        }
        Command::Catalog(CatalogCommand::Pull) => process::run_once(catalog::pull(shared)),
        Command::History(args) => process::run_once(history::run(shared, args)),
        Command::Rollout(args) => process::run_once(operate::rollout(shared, args)),
        Command::Approve(args) => process::run_once(operate::approve(shared, args)),
        Command::Zone(args) => process::run_once(emergency::zone(shared, args)),
        Command::Agents(args) => process::run_once(agents::run(shared, args)),
        Command::Agent(args) => process::block_on_one_thread(agent::run(shared, args)),
        Command::Hub(args) => process::run_hub(hub::run(shared, args)),
    }
}
