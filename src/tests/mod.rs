//! Tests of the crate as a whole, and the settings that all tests share.

pub mod generated;
mod layers;
pub mod seeded;
