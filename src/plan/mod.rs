//! Decides what to write. `plan`, `sync` and the hub all call [`decide`], so they cannot disagree.
//!
//! ```text
//! Desired ──┐
//!           ├──▶ Survey (how each object stands) ──▶ Plan (what to do about it)
//! Observed ─┘
//! ```

mod change;
mod content;
mod decide;
mod hold;
mod intervention;
mod manager;
mod marks;
mod owner;
mod removal;
mod request;
mod survey;
mod update;

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
mod tests;

use crate::render::Desired;
pub use change::{Action, Change, Next, Phase, Plan, Write};
pub use content::user_data_digest;
pub use decide::{Context, decide};
pub use hold::{Hold, HoldKind};
pub use request::unsaved_fields;
pub use survey::{Field, Standing, State, Survey};
