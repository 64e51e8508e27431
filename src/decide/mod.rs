//! Every decision, as a function of values and the time. No I/O.

pub mod agent;
pub mod capacity;
pub mod compare;
pub mod drift;
pub mod health;
pub mod inventory;
pub mod placement;
pub mod plan;
pub mod rollout;
pub mod timeline;
