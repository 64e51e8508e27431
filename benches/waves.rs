//! The rows on large simulated fleets that roll out in waves.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::fleet::Form;
use crate::simulated::Scene;
use crate::{process, row};

const NODES_EACH: usize = 20;

pub fn run() -> Result<()> {
    let (_, small) = rolled_out(1000)?;
    let (scene, (_, hub)) = rolled_out(3000)?;
    let sync = peak_of_sync(scene)?;
    row(
        "sync in waves, 3000 clusters, memory",
        format!("{sync:.0} MiB; the hub {hub:.0} MiB"),
        "no more than the hub",
        sync <= hub,
    );

    let (scene, (cpu, memory)) = rolled_out(10_000)?;
    row(
        "hub memory at peak, 10000 clusters",
        format!("{memory:.0} MiB"),
        "under 1536 MiB",
        memory < 1536.0,
    );
    let ratios = [cpu / small.0, memory / small.1];
    row(
        "ten times the clusters in waves, 1000 to 10000",
        format!("CPU {:.1} times; memory {:.1} times", ratios[0], ratios[1]),
        "at most 11 times",
        ratios.iter().all(|it| *it <= 11.0),
    );
    scene.edits()?;
    scene.pages().map(drop)
}

/// With the hub's seconds of CPU and its MiB at the peak, over its start and one commit.
fn rolled_out(clusters: usize) -> Result<(Scene, (f64, f64))> {
    let mut scene = Scene::set(clusters, NODES_EACH, Form::Waves)?;
    let push = scene.push()?;
    let (cpu, memory) = (scene.hub.cpu_time()?.as_secs_f64(), scene.hub.peak_mib()?);
    eprintln!(
        "{clusters} clusters: start {:.1} s, push {push:.1?}, CPU {cpu:.1} s, {memory:.0} MiB",
        scene.start.0
    );
    Ok((scene, (cpu, memory)))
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
