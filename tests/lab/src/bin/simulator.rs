//! Serves so many simulated clusters, and prints where. `Simulator::start` runs it.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let clusters = std::env::args().nth(1).and_then(|count| count.parse().ok());
    fleetwright_lab::Simulator::serve(clusters.context("usage: simulator CLUSTERS")?)
}
