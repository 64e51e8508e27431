//! The rows on large simulated fleets that roll out in waves.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::fleet::Form;
use crate::simulated::Scene;
use crate::{RUNS, process, row};

const NODES_EACH: usize = 20;

/// What a hub used, over its start and one commit.
#[derive(Clone, Copy)]
struct Cost {
    cpu_seconds: f64,
    peak_mib: f64,
}

pub fn run() -> Result<()> {
    let (scene, hub) = rolled_out(3000)?;
    let sync = peak_of_sync(scene)?;
    row(
        "sync in waves, 3000 clusters, memory",
        format!("{sync:.0} MiB; the hub {:.0} MiB", hub.peak_mib),
        "no more than the hub",
        sync <= hub.peak_mib,
    );

    // The machine's speed drifts, so the small fleet runs both before and after the large one.
    let small_runs = |runs| (0..runs).map(|_| rolled_out(1000).map(|(_, cost)| cost));
    let before = Vec::from_iter(small_runs(RUNS / 2));
    let large = ten_thousand()?;
    let small = before.into_iter().chain(small_runs(RUNS.div_ceil(2)));
    let small = small.collect::<Result<Vec<_>>>()?;
    let ratio = |figure: fn(&Cost) -> f64| {
        let mut figures = Vec::from_iter(small.iter().map(figure));
        figures.sort_by(f64::total_cmp);
        figure(&large) / figures[RUNS / 2]
    };
    let (cpu, memory) = (ratio(|it| it.cpu_seconds), ratio(|it| it.peak_mib));
    row(
        "ten times the clusters in waves, 1000 to 10000",
        format!("CPU {cpu:.1} times; memory {memory:.1} times"),
        "at most 11 times",
        cpu.max(memory) <= 11.0,
    );
    Ok(())
}

fn ten_thousand() -> Result<Cost> {
    let (scene, cost) = rolled_out(10_000)?;
    row(
        "hub memory at peak, 10000 clusters",
        format!("{:.0} MiB", cost.peak_mib),
        "under 1536 MiB",
        cost.peak_mib < 1536.0,
    );
    scene.edits(Duration::ZERO)?;
    scene.pages().map(|_| cost)
}

fn rolled_out(clusters: usize) -> Result<(Scene, Cost)> {
    let mut scene = Scene::set(clusters, NODES_EACH, Form::Waves)?;
    let push = scene.push()?;
    let cost = Cost {
        cpu_seconds: scene.hub.cpu_time()?.as_secs_f64(),
        peak_mib: scene.hub.peak_mib()?,
    };
    eprintln!(
        "{clusters} clusters: start {:.1} s, push {push:.1?}, CPU {:.1} s, {:.0} MiB",
        scene.start.0, cost.cpu_seconds, cost.peak_mib
    );
    Ok((scene, cost))
}

fn peak_of_sync(
    Scene {
        hub,
        mut fleet,
        simulator,
        ..
    }: Scene,
) -> Result<f64> {
    drop(hub);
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
