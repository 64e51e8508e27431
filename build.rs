//! Sets `cfg(reference)` where the reference data lies beside the checkout, so that the tests
//! which read it are reported as ignored elsewhere.

use std::path::Path;

const REFERENCE: &str = "../shared/reference";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(reference)");
    println!("cargo::rerun-if-env-changed=FLEETWRIGHT_REFERENCE");
    // Cargo reruns a script on every build while a path that it watches is missing. So the Makefile
    // passes the variable above, which changes when the folder comes or goes.
    if Path::new(REFERENCE).is_dir() {
        println!("cargo::rustc-cfg=reference");
    }
}
