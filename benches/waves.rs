//! The rows on large simulated fleets that roll out in waves.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use fleetwright_lab::try_wait_for;

use crate::fleet::Form;
use crate::simulated::{Scene, Setup, row_of_edits};
use crate::{process, row};

const NODES_EACH: usize = 20;
/// In each round, every fleet gets a new hub and a commit.
const ROUNDS: usize = 3;
const SMALL_FLEETS: usize = 4;
/// For each cluster: its `pending` record, the changed pool, and its `passed` record.
const WRITES_EACH: usize = 3;

/// What a hub used, over its start and one commit.
#[derive(Clone, Copy)]
struct Cost {
    cpu_seconds: f64,
    peak_mib: f64,
}

pub fn run() -> Result<()> {
    sync_against_hub()?;
    large_against_small()
}

fn sync_against_hub() -> Result<()> {
    let mut setup = Setup::new(3000, NODES_EACH, Form::Waves)?;
    let hub = Rollout::run(&mut setup)?.cost()?;
    let sync = peak_of_sync(setup)?;
    row(
        "sync in waves, 3000 clusters, memory",
        format!("{sync:.0} MiB; the hub {:.0} MiB", hub.peak_mib),
        "no more than the hub",
        sync <= hub.peak_mib,
    );
    Ok(())
}

/// The machine's speed drifts by more than the target allows, so the sizes take turns. One long run
/// averages over that drift, so the short runs are averaged too.
fn large_against_small() -> Result<()> {
    let set_up = |clusters| Setup::new(clusters, NODES_EACH, Form::Waves);
    let mut large_fleet = set_up(10_000)?;
    let small_fleets = (0..SMALL_FLEETS).map(|_| set_up(1000));
    let mut small_fleets = small_fleets.collect::<Result<Vec<_>>>()?;
    let (mut small, mut large, mut worst_p99) = (Vec::new(), Vec::new(), Duration::ZERO);
    for round in 1..=ROUNDS {
        if round > 1 {
            (small_fleets.iter().chain([&large_fleet])).try_for_each(remove_records)?;
        }
        let (before, after) = small_fleets.split_at_mut(SMALL_FLEETS / 2);
        for fleet in before {
            small.push(Rollout::run(fleet)?.cost()?);
        }
        let rollout = Rollout::run(&mut large_fleet)?;
        worst_p99 = worst_p99.max(rollout.scene.p99_of_edits(Duration::ZERO)?);
        large.push(rollout.cost()?);
        if round == ROUNDS {
            rollout.scene.pages()?;
        }
        drop(rollout);
        for fleet in after {
            small.push(Rollout::run(fleet)?.cost()?);
        }
    }

    row_of_edits(10_000, worst_p99);
    let peak = large.iter().map(|it| it.peak_mib).fold(0.0, f64::max);
    row(
        "hub memory at peak, 10000 clusters",
        format!("{peak:.0} MiB"),
        "under 1536 MiB",
        peak < 1536.0,
    );
    let cpu = ratio(&large, &small, |it| it.cpu_seconds);
    let memory = ratio(&large, &small, |it| it.peak_mib);
    for (large, small) in large.chunks(1).zip(small.chunks(SMALL_FLEETS)) {
        let cpu = ratio(large, small, |it| it.cpu_seconds);
        eprintln!("one round alone: CPU {cpu:.1} times");
    }
    row(
        "ten times the clusters in waves, 1000 to 10000",
        format!("CPU {cpu:.1} times; memory {memory:.1} times"),
        "at most 11 times",
        cpu.max(memory) <= 11.0,
    );
    Ok(())
}

fn ratio(large: &[Cost], small: &[Cost], figure: fn(&Cost) -> f64) -> f64 {
    let mean = |costs: &[Cost]| costs.iter().map(figure).sum::<f64>() / costs.len() as f64;
    mean(large) / mean(small)
}

/// Makes the next hub find each cluster's release, as the first one had to.
fn remove_records(setup: &Setup) -> Result<()> {
    (setup.simulator).remove_annotation("ec2nodeclasses", "class-a", "fleetwright.dev/rollout")
}

/// A hub whose last wave has passed. It may still be saving the clusters' records.
struct Rollout<'a> {
    scene: Scene<'a>,
    /// The simulator's count of writes once they are saved.
    due: usize,
}

impl<'a> Rollout<'a> {
    /// Starts a hub and pushes a commit.
    fn run(setup: &'a mut Setup) -> Result<Self> {
        let clusters = setup.fleet.clusters;
        let due = setup.simulator.counts()?.writes + WRITES_EACH * clusters;
        let mut scene = setup.start_hub()?;
        scene.push()?;
        let (start, all) = (scene.start.0, scene.hub.started.elapsed());
        eprintln!("{clusters} clusters: start {start:.1} s, all {all:.1?}");
        Ok(Self { scene, due })
    }

    /// Waits for the records, since the share of them that is left to save varies with the fleet.
    fn cost(&self) -> Result<Cost> {
        let Scene { hub, simulator, .. } = &self.scene;
        try_wait_for("the last records", || {
            Ok((simulator.counts()?.writes >= self.due).then_some(()))
        })?;
        let (cpu_seconds, peak_mib) = (hub.cpu_time()?.as_secs_f64(), hub.peak_mib()?);
        eprintln!("with its records: CPU {cpu_seconds:.1} s, {peak_mib:.0} MiB");
        Ok(Cost {
            cpu_seconds,
            peak_mib,
        })
    }
}

fn peak_of_sync(
    Setup {
        mut fleet,
        simulator,
        ..
    }: Setup,
) -> Result<f64> {
    let (commit, _) = fleet.prepare_change();
    fleet.publish(&commit);
    let (due, mut peak) = (simulator.counts()?.writes + fleet.clusters, 0.0);
    let mut sync = fleet
        .command(&["sync", "--timeout", "10m"])?
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    // The figure is gone once the process ends.
    while let Ok(latest) = process::peak_mib(sync.id()) {
        peak = latest;
        sleep(Duration::from_millis(20));
    }
    ensure!(
        sync.wait()?.success() && simulator.counts()?.writes >= due,
        "`sync` did not finish"
    );
    Ok(peak)
}
