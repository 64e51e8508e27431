//! From a repository's files to each cluster's desired objects, and back. No I/O.

pub mod expression;
pub mod fleet;
pub mod image_pins;
pub mod import;
pub mod migrate;
pub mod render;
pub mod validate;
pub mod workloads;
pub mod yaml;
