//! The `fleetwright` program.

fn main() -> std::process::ExitCode {
    fleetwright::run()
}
