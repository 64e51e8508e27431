//! Sends alerts and commit statuses.

pub mod alert;
pub mod commit_status;
