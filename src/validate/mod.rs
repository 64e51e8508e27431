//! Finds, offline, what the API server, Karpenter or the organisation would object to.

mod problem;

pub use problem::{Code, Problem};
