//! The `fleetwright` program.

/// Rendering makes a great many small allocations, and a hub's memory must stay flat.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fleetwright::run()
}
