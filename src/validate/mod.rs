//! Finds, offline, what the API server, Karpenter or the organisation would object to.

pub mod pool;
mod problem;
pub mod schema;

pub use problem::{Code, Problem};
