//! Runs what a hub measures by the clock: capacity, usage and pods.

use std::time::Duration;

use futures::future::join3;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{FleetState, capacity_sampler};

const ACCRUE_EVERY: Duration = Duration::from_mins(1);
const SAVE_EVERY: usize = 5;
const LAST_SAVE: Duration = Duration::from_secs(3);

pub async fn run(fleet_state: &FleetState, stop: &CancellationToken) {
    let usage = async {
        for round in 1_usize.. {
            sleep(ACCRUE_EVERY).await;
            fleet_state.accrue_usage().await;
            if round % SAVE_EVERY == 0 {
                // The store's own status reports its faults, and the days stay in memory meanwhile.
                fleet_state.usage.save().await.ok();
            }
        }
    };
    let pods = async {
        loop {
            let views = fleet_state.clusters().unwrap_or_default();
            (fleet_state.pods.list_due(views, &|| fleet_state.changed())).await;
            fleet_state.pods.wait().await;
        }
    };
    stop.run_until_cancelled(join3(usage, pods, capacity_sampler::run(fleet_state)))
        .await;
    let last = async {
        fleet_state.accrue_usage().await;
        fleet_state.usage.save().await
    };
    timeout(LAST_SAVE, last).await.ok();
}
