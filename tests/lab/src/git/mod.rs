//! Scratch Git repositories, and real Git servers on loopback.

mod http;
mod repo;
mod ssh;

pub use http::{HttpRequest, HttpServer};
pub use repo::Repo;
pub use ssh::{SshAgent, SshServer};
