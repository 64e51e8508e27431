mod address;
mod pacing;
mod posting;

use super::CommitState::*;
use super::*;

/// A status of the commit whose id is this digit, forty times.
fn status(digit: char, state: CommitState, description: &str) -> CommitStatus {
    CommitStatus {
        commit: digit.to_string().repeat(40),
        state,
        description: description.into(),
    }
}
