//! Scratch Git repositories, and real Git servers on loopback.

mod repo;

pub use repo::Repo;
