//! The dashboard's pages. `maud` escapes all text. Only the charts opt out, and they are given no user's text.

pub mod capacity;
pub mod cluster;
mod components;
mod cost;
pub mod drift;
pub mod emergency;
pub mod findings;
pub mod fleet;
mod frame;
pub mod history;
pub mod images;
mod links;
pub mod nodes;
pub mod pool;
pub mod pools;
mod request;
pub mod rollout;
pub mod search;
mod sign_in;

pub use frame::not_found;
pub use links::encoded;
pub use request::PageRequest;
pub use sign_in::sign_in;
