//! Sets `cfg(reference)` where the reference data lies beside the checkout, as the main crate's
//! build script does.

use std::path::Path;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(reference)");
    println!("cargo::rerun-if-env-changed=FLEETWRIGHT_REFERENCE");
    if Path::new("../../../shared/reference").is_dir() {
        println!("cargo::rustc-cfg=reference");
    }
}
