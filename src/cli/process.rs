//! Settings of the whole process.

use std::io::IsTerminal;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::Error;
use super::args::{LogFormat, Shared};
use crate::io::{allocator, batching};

/// Must run before any thread starts.
pub fn prepare(shared: &Shared) {
    crate::io::git::prepare_git(shared.clusters.timeout, shared.git.git_ca_file.as_deref());
    raise_open_file_limit();
    // The supervisor calls this again once it knows the fleet.
    allocator::tune_for_fleet_size(0);
}

/// Only a hub is idle for long enough to gain from batching its reads, or keeps enough in memory
/// to gain from the allocator's cache.
pub fn run_hub<T>(hub: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let mut builder = Builder::new_multi_thread();
    builder
        .on_thread_park(batching::before_parking)
        .on_thread_start(allocator::enable_cache)
        .on_thread_stop(allocator::disable_cache);
    block_on_with(builder, hub)
}

/// For what only waits on sockets, and must stay small on a machine of many cores.
pub fn block_on_one_thread<T>(command: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    block_on_with(Builder::new_current_thread(), command)
}

fn block_on_with<T>(
    mut builder: Builder,
    command: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let runtime = builder
        .enable_all()
        .build()
        .map_err(Error::io("start the runtime"))?;
    let result = runtime.block_on(command);
    // Dropping the tasks kills any credential plugin. A name look-up cannot be cancelled, and is
    // not waited for.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

/// Runs a command that a signal ends at once. Each write is atomic, so the next run carries on.
pub fn run_once<T>(command: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    block_on_with(Builder::new_multi_thread(), async {
        let signalled = signalled()?;
        tokio::select! {
            result = command => result,
            () = signalled => Err(Error::Interrupted),
        }
    })
}

/// Resolves at the first SIGTERM or SIGINT after this call.
pub fn signalled() -> Result<impl Future<Output = ()>, Error> {
    let listen = |kind| signal(kind).map_err(Error::io("listen for signals"));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Each cluster takes a socket, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let current = maximum;
    // If this is refused, the clusters that get no socket say so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

pub fn start_log(level: &str, format: LogFormat) {
    // Libraries log failures that we report better ourselves.
    let filter = EnvFilter::try_from_env("FLEETWRIGHT_LOG")
        .unwrap_or_else(|_| EnvFilter::new(format!("off,fleetwright={level}")));
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(coloured);
    // This fails only where a program that embeds us has its own log, which then serves.
    let _ = match format {
        LogFormat::Text => log.try_init(),
        LogFormat::Json => log.json().try_init(),
    };
}
