//! The commands: thin drivers that read their inputs, call the middle and print a report.

mod args;
mod deliver;
mod error;
mod fanout;
mod hub;
mod init;
mod inputs;
mod inspect;
mod output;
mod process;
mod render;
mod schemas;

use std::process::ExitCode;

use clap::Parser;

use crate::report::Verdict;
use args::{Cli, Command, SchemasCommand};
use error::Error;

/// Runs the `fleetwright` program with this process's arguments. Call it before starting threads.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    process::prepare(&cli);
    let verdict = dispatch(&cli).unwrap_or_else(|error| {
        output::error(&error.report());
        Verdict::Incomplete
    });
    ExitCode::from(verdict as u8)
}

fn dispatch(Cli { shared, command }: &Cli) -> Result<Verdict, Error> {
    match command {
        Command::Init(args) => init::run(shared, args),
        Command::Render(args) => render::run(shared, args),
        Command::Plan(args) => process::run_once(deliver::plan(shared, args)),
        Command::Sync(args) => process::run_once(deliver::sync(shared, args)),
        Command::Drift(args) => process::run_once(inspect::drift(shared, args)),
        Command::Status(args) => process::run_once(inspect::status(shared, args)),
        Command::Schemas(SchemasCommand::Pull(args)) => {
            process::run_once(schemas::pull(shared, args))
        }
        Command::Hub(args) => process::block_on(hub::run(shared, args)),
    }
}
