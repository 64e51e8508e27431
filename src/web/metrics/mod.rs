//! The hub's metrics. A label's value is a cluster, a pool, a receiver or a word from a fixed list,
//! so the number of series follows the size of the fleet and nothing else.

mod state;

use std::fmt;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use crate::engine::FleetState;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Gauges are made afresh from the fleet state, so nothing lingers of a cluster or pool that has gone.
pub fn expose(fleet_state: &FleetState) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("fleetwright");
    fleet_state.meters.register(&mut registry);
    state::of_hub(fleet_state, &mut registry);
    let views = fleet_state.clusters().unwrap_or_default();
    state::of_clusters(&views, &mut registry);
    state::of_agents(fleet_state, &views, &mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}
