//! Decides what to write. `plan`, `sync` and the hub all call [`decide`], so they cannot disagree.
//!
//! ```text
//! Desired ──┐
//!           ├──▶ Survey (how each object stands) ──▶ Plan (what to do about it)
//! Observed ─┘
//! ```

mod admission;
pub mod branch;
pub mod breaker;
mod change;
mod changed_fields;
mod content;
mod cost;
mod decide;
mod emergency;
mod eviction;
mod final_newline;
mod forecast;
pub mod freeze;
mod heal;
mod hold;
mod impact;
mod lasting;
mod manager;
mod marks;
mod offline;
mod pace;
pub mod record;
pub mod release;
mod removal;
mod rename;
mod request;
mod retire;
mod stale;
mod strands;
mod survey;
mod uncapped;
mod unchanged;
mod update;
mod widening;
mod workloads;

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
mod tests;

use crate::repo::render::Desired;
pub use admission::{Admission, DryRun, Replies, Reply, disruptive_mutations};
pub use change::{Action, Change, InterventionWrite, Next, Phase, Plan, Write};
pub use cost::CostChange;
pub use decide::{Context, decide, preview};
pub use emergency::{Emergency, ZoneImpact};
pub use forecast::{Fate, Forecast};
pub use hold::{Consent, Hold, HoldKind};
pub use impact::{Impact, Scene};
pub use marks::{NamedCommits, Provenance, last_revision};
pub use offline::between;
pub use request::unsaved_fields;
pub use stale::{later_revisions, marked_revisions};
pub use survey::{Field, Standing, State, Survey};
pub use workloads::{AffectedWorkload, WorkloadEffect};
