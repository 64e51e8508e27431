//! The dashboard's pages. `maud` escapes all text, and nothing here opts out of that.

pub mod capacity;
mod chart;
pub mod cluster;
mod consent;
pub mod drift;
mod filter;
pub mod fleet;
mod frame;
pub mod history;
mod parts;
pub mod pool;
pub mod rollout;
mod sign_in;
mod week;

pub use frame::{PageRequest, not_found};
pub use parts::encoded;
pub use sign_in::sign_in;
