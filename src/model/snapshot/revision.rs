//! Names of revisions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What a snapshot was taken of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// A full commit id; `<id>-dirty` for a checkout with changes; `folder` outside Git.
    pub id: String,
    /// The commit's subject line.
    pub subject: Option<String>,
    /// The committer's time. `None` outside Git.
    pub time: Option<Timestamp>,
}

impl Revision {
    /// The id for people: a commit's first seven digits, and `-dirty` if it has that.
    pub fn short(&self) -> String {
        Self::shorten(&self.id)
    }

    /// The same, of a bare id.
    pub fn shorten(id: &str) -> String {
        match (id.get(..7), id.get(40..)) {
            (Some(digits), Some(suffix)) => format!("{digits}{suffix}"),
            _ => id.into(),
        }
    }

    pub fn folder() -> Self {
        Self {
            id: "folder".into(),
            subject: None,
            time: None,
        }
    }
}
