//! Ten minutes of commits, hand edits and outages, which must leave a hub no larger.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fleetwright_lab::Kind;
use serde_json::{Value, json};

use crate::fleet::{Form, POOL};
use crate::simulated::{Scene, Setup};

const CLUSTERS: usize = 100;
const MINUTES: u32 = 10;
/// The first minutes fill caches that have bounds of their own.
const WARM_AFTER: usize = 3;

pub fn run() -> Result<()> {
    let mut setup = Setup::new(CLUSTERS, 20, Form::Expressions)?;
    let mut scene = setup.start_hub()?;
    scene.simulator.start_heartbeats()?;
    let (start, mut rounds, mut samples) = (Instant::now(), 0, Vec::new());
    for minute in 1..=MINUTES {
        let (mut memory, mut files) = (0.0, 0);
        while start.elapsed() < Duration::from_mins(1) * minute {
            round(&mut scene)?;
            rounds += 1;
            (memory, files) = (
                scene.hub.resident_mib()?.max(memory),
                scene.hub.open_files()?.max(files),
            );
        }
        println!(
            "minute {minute:>2}: {rounds:>3} rounds, at most {memory:.0} MiB and {files} open files"
        );
        samples.push((memory, files));
    }
    let most = |samples: &[(f64, usize)]| {
        samples
            .iter()
            .fold((0.0, 0), |a, b| (b.0.max(a.0), b.1.max(a.1)))
    };
    let (early, late) = (
        most(&samples[..=WARM_AFTER]),
        most(&samples[samples.len() - 3..]),
    );
    ensure!(
        late.0 <= early.0 * 1.1,
        "memory grew from {:.0} to {:.0} MiB",
        early.0,
        late.0
    );
    ensure!(
        late.1 <= early.1 + 10,
        "open files grew from {} to {}",
        early.1,
        late.1
    );
    println!("Memory and open files stayed flat.");
    Ok(())
}

/// Ends with every cluster healthy, and on the round's commit.
fn round(scene: &mut Scene<'_>) -> Result<()> {
    let edited = [(); 10].map(|()| scene.simulator.api(fastrand::usize(..CLUSTERS)));
    for weight in [json!(7), Value::Null] {
        for cluster in &edited {
            cluster.merge_patch(Kind::NODE_POOL, POOL, &json!({"spec": {"weight": weight}}))?;
        }
        ["/", "/drift", "/rollout", "/history", "/metrics"]
            .iter()
            .try_for_each(|page| scene.hub.get(page).map(drop))?;
    }
    let first = fastrand::usize(..CLUSTERS / 2);
    let half = first..first + CLUSTERS / 2;
    scene.simulator.set_up(half.clone(), false)?;
    let (commit, _) = scene.fleet.prepare_change();
    scene.fleet.publish(&commit);
    sleep(Duration::from_secs(2));
    scene.simulator.set_up(half, true)?;
    scene.hub.until_in_sync(Some(&commit))
}
