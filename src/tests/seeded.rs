//! The settings of every property test, so that a run can be repeated.

use proptest::test_runner::{Config, RngSeed};

/// `make test-long` runs twenty times as many.
pub fn cases(usual: u32) -> Config {
    let factor = if std::env::var_os("FLEETWRIGHT_LONG").is_some() {
        20
    } else {
        1
    };
    Config {
        cases: usual * factor,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
