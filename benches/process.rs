//! What Linux says of a running process.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

pub fn cpu_time(process: u32) -> Result<Duration> {
    // User and system time are in hundredths of a second, as fields 14 and 15.
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>);
    Ok(Duration::from_millis(ticks.sum::<Result<u64, _>>()? * 10))
}

pub fn peak_mib(process: u32) -> Result<f64> {
    memory(process, "VmHWM:")
}

pub fn resident_mib(process: u32) -> Result<f64> {
    memory(process, "VmRSS:")
}

/// The part of that which no file backs, and which the kernel therefore cannot reclaim.
pub fn anonymous_mib(process: u32) -> Result<f64> {
    memory(process, "RssAnon:")
}

fn memory(process: u32, name: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(kib.context("no figure for memory")?.parse::<f64>()? / 1024.0)
}
