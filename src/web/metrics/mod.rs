//! The hub's metrics. A label's value is a cluster, a pool, a receiver or a word from a fixed list,
//! so the number of series follows the size of the fleet and nothing else.

mod state;

use std::fmt;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use crate::engine::Board;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Gauges are made afresh from the board, so nothing lingers of a cluster or pool that has gone.
pub fn expose(board: &Board) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("fleetwright");
    board.meters.register(&mut registry);
    state::of_hub(board, &mut registry);
    state::of_clusters(&board.clusters().unwrap_or_default(), &mut registry);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}
