//! The lab.

pub mod git;

use std::path::{Path, PathBuf};

/// Where upstream CRDs, public manifests and recordings of the real controller lie, if they do.
pub fn reference() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference")
}
