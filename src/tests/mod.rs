//! Tests of the crate as a whole, and the settings that all tests share.

mod layers;
pub mod seeded;
