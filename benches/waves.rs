//! The rows on large simulated fleets that roll out in waves.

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
    let hub = cost_of(&mut setup.start_hub()?)?;
    let syncs = [
        (
            "sync --all-at-once, 3000 empty clusters, memory",
            setup.first_sync_mib,
        ),
        ("sync in waves, 3000 clusters, memory", peak_of_sync(setup)?),
    ];
    for (work, sync) in syncs {
        row(
            work,
            format!("{sync:.0} MiB; the hub {:.0} MiB", hub.peak_mib),
            "no more than the hub",
            sync <= hub.peak_mib,
        );
    }
    Ok(())
}

/// The machine's speed drifts by more than the target allows, so the sizes take turns. One long run
/// averages over that drift, so the short runs are averaged too.
fn large_against_small() -> Result<()> {
    let set_up = |clusters| Setup::new(clusters, NODES_EACH, Form::Waves);
    let mut large_fleet = set_up(10_000)?;
    let small_fleets = (0..SMALL_FLEETS).map(|_| set_up(1000));
    let mut small_fleets = small_fleets.collect::<Result<Vec<_>>>()?;
    let (mut small, mut large) = (Vec::new(), Vec::new());
    let (mut worst_p99, mut peak) = (Duration::ZERO, 0.0);
    for round in 1..=ROUNDS {
        if round > 1 {
            (small_fleets.iter().chain([&large_fleet])).try_for_each(remove_records)?;
        }
        let (before, after) = small_fleets.split_at_mut(SMALL_FLEETS / 2);
        for fleet in before {
            small.push(cost_of(&mut fleet.start_hub()?)?);
        }
        large.push(cost_of(&mut large_fleet.start_hub()?)?);
        for fleet in after {
            small.push(cost_of(&mut fleet.start_hub()?)?);
        }

        // The edits get a hub of their own, since the ratio must compare the same work.
        remove_records(&large_fleet)?;
        let mut scene = large_fleet.start_hub()?;
        let p99 = roll_out(&mut scene, |it| it.p99_of_edits(Duration::ZERO))?;
        worst_p99 = worst_p99.max(p99);
        if round == ROUNDS {
            scene.pages()?;
            roll_out(&mut scene, |_| Ok(()))?;
        }
        peak = scene.hub.peak_mib()?.max(peak);
    }

    row_of_edits(10_000, worst_p99);
    let peak = large.iter().map(|it| it.peak_mib).fold(peak, f64::max);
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

/// Pushes a commit to a new hub, and waits for all the work that follows.
fn cost_of(scene: &mut Scene<'_>) -> Result<Cost> {
    let all = roll_out(scene, |it| Ok(it.hub.started.elapsed()))?;
    scene.until_pods_are_listed()?;
    let cost = Cost {
        cpu_seconds: scene.hub.cpu_time()?.as_secs_f64(),
        peak_mib: scene.hub.peak_mib()?,
    };
    eprintln!(
        "{} clusters: start {:.1} s, all {all:.1?}, CPU {:.1} s, {:.0} MiB",
        scene.fleet.clusters, scene.start.0, cost.cpu_seconds, cost.peak_mib
    );
    Ok(cost)
}

/// Pushes a commit. `then` runs once the last wave has passed, while the hub still saves its records.
fn roll_out<T>(scene: &mut Scene<'_>, then: impl FnOnce(&Scene<'_>) -> Result<T>) -> Result<T> {
    let due = scene.simulator.counts()?.writes + WRITES_EACH * scene.fleet.clusters;
    scene.push()?;
    let result = then(scene)?;
    // Otherwise the next hub would have this one's gates to finish.
    try_wait_for("the last records", || {
        Ok((scene.simulator.counts()?.writes >= due).then_some(()))
    })?;
    Ok(result)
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
    let due = simulator.counts()?.writes + fleet.clusters;
    let peak = process::peak_mib_of(&mut fleet.command(&["sync", "--timeout", "10m"])?)?;
    ensure!(simulator.counts()?.writes >= due, "`sync` did not finish");
    Ok(peak)
}
