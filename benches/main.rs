//! Measures the built program against its targets. `docs/reference/performance.md` gives the method.

mod agents;
mod fleet;
mod hub;
mod offline;
mod placement;
mod process;
mod real;
mod simulated;
mod soak;
mod waves;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

/// Each time is the median of so many runs.
const RUNS: usize = 5;

#[derive(Parser)]
struct Args {
    /// Which rows to measure
    #[arg(default_values = ["offline", "placement", "real", "simulated", "waves", "agents"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Offline,
    Placement,
    Real,
    Simulated,
    Waves,
    Agents,
    Soak,
}

fn main() -> Result<()> {
    Args::parse()
        .parts
        .into_iter()
        .try_for_each(|part| match part {
            Part::Offline => offline::run(),
            Part::Placement => placement::run(),
            Part::Real => real::run(),
            Part::Simulated => simulated::run(),
            Part::Waves => waves::run(),
            Part::Agents => agents::run(),
            Part::Soak => soak::run(),
        })
}

fn row(work: &str, measured: impl Display, target: impl Display, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    println!("{verdict:<7}{work:<58}{:<52}{target}", measured.to_string());
}

fn under(work: &str, time: Duration, target: Duration) {
    row(
        work,
        format!("{time:.2?}"),
        format!("under {target:?}"),
        time < target,
    );
}

fn faster(work: &str, time: Duration, (peer, theirs): (&str, Duration), target: f64) {
    let ratio = theirs.div_duration_f64(time);
    let measured = format!("{time:.2?}; {peer} {theirs:.2?}: {ratio:.1} times");
    row(
        work,
        measured,
        format!("{target} times as fast"),
        ratio >= target,
    );
}

fn median(mut run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..RUNS).map(|_| run()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// The program that lies beside this one.
fn fleetwright() -> Result<Command> {
    let program: PathBuf = std::env::current_exe()?.with_file_name("fleetwright");
    let mut command = Command::new(program);
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    Ok(command)
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.stdout(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {said:.2000}");
    Ok(())
}

/// Does so many jobs, with a thread on each core.
fn on_every_core(jobs: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|job| *job < jobs);
    let cores = std::thread::available_parallelism()?.get();
    fleetwright_lab::in_parallel(0..cores, |_| std::iter::from_fn(take).try_for_each(&work))
        .map(drop)
}
