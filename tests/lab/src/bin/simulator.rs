//! Serves so many simulated clusters, and prints where. `Simulator::start` runs it.

use anyhow::{Context, Result};

/// It shares the cores with the hub that is being measured, and the system's is a quarter of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let clusters = std::env::args().nth(1).and_then(|count| count.parse().ok());
    fleetwright_lab::Simulator::serve(clusters.context("usage: simulator CLUSTERS")?)
}
