//! What Linux says of a running process.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub fn cpu_time(process: u32) -> Result<Duration> {
    // User and system time are in hundredths of a second, as fields 14 and 15.
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<u64>);
    Ok(Duration::from_millis(ticks.sum::<Result<u64, _>>()? * 10))
}

pub fn peak_mib(process: u32) -> Result<f64> {
    memory(process, "VmHWM:")
}

/// Runs a command to its end, and gives its peak resident size.
pub fn peak_mib_of(command: &mut Command) -> Result<f64> {
    let child = (command.stdout(Stdio::null()).stderr(Stdio::piped())).spawn()?;
    let (id, mut peak) = (child.id(), 0.0);
    let output = scope(|threads| {
        // The figure is gone once the process ends.
        threads.spawn(|| {
            while let Ok(latest) = peak_mib(id) {
                peak = latest;
                sleep(Duration::from_millis(20));
            }
        });
        child.wait_with_output()
    })?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {said:.2000}");
    ensure!(peak > 0.0, "{command:?} ended before its memory was read");
    Ok(peak)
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
