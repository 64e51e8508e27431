//! Git, Kubernetes, Helm, the store and notifications. Each is the only user of its library.

pub mod allocator;
pub mod batching;
pub mod check;
pub mod config;
pub mod fence;
pub mod git;
pub mod helm;
pub mod kube;
pub mod limiter;
pub mod notify;
pub mod outbound;
pub mod reload;
pub mod secret_env;
pub mod store;
pub mod text_file;
