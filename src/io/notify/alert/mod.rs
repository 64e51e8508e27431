//! Tells people and systems of each cause of trouble: once, and again when it clears.
//!
//! ```text
//! reports ──▶ state ──messages──▶ format ──▶ target        one sender runs this for each receiver
//!             (pure)               (pure)     (HTTP)
//! ```
//!
//! Receivers share nothing but the reports, so none can delay another.

mod format;
mod message;
mod sender;
mod state;
mod target;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::decide::health::{Coverage, Finding};
use crate::model::code::Severity;
use crate::model::humanize::name_of;
pub use format::Format;
pub use sender::{AlertSender, Counters};
pub use target::Target;

/// The `alerts:` section of the operator's config file.
#[derive(Debug, Default)]
pub struct Settings {
    pub timing: Timing,
    /// Where people reach the hub, for a link in each message.
    pub dashboard: Option<Url>,
    pub receivers: Vec<Receiver>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a cause must stand before it is told, while other clusters join it.
    pub group_wait: Duration,
    /// How long it must stay away before it is over.
    pub clear_after: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            group_wait: Duration::from_secs(2),
            clear_after: Duration::from_mins(2),
        }
    }
}

#[derive(Debug)]
pub struct Receiver {
    /// What it has been told is stored under this.
    pub name: String,
    pub min_severity: Severity,
    pub target: Target,
}

/// All that is wrong at one moment.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub fleet: String,
    /// `None` for a source that has no verdict now: what it last said stands. A source that is not
    /// listed is gone, and its problems with it.
    pub sources: BTreeMap<Source, Option<Report>>,
}

/// Who reports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A part of the hub, such as its store.
    Hub(String),
    Cluster(String),
}

#[derive(Clone, Debug)]
pub struct Report {
    pub sight: Coverage,
    pub problems: Vec<Problem>,
    /// The causes of findings that one of those explains. They keep an alert open, and open none.
    pub explained: BTreeSet<String>,
}

/// Anything that is worth an alert.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Problems that share this are one alert.
    pub cause: String,
    pub code: String,
    pub severity: Severity,
    pub object: String,
    #[serde(default)]
    pub headline: String,
    pub message: String,
    pub evidence: Vec<String>,
    pub advice: String,
}

impl From<&Finding> for Problem {
    fn from(finding: &Finding) -> Self {
        Self {
            cause: finding.cause.clone(),
            code: name_of(finding.code),
            severity: finding.severity,
            object: finding.object.to_string(),
            headline: finding.headline.into(),
            message: finding.message.clone(),
            evidence: finding.evidence.clone(),
            advice: finding.advice.clone(),
        }
    }
}

impl Source {
    fn cluster(&self) -> Option<&str> {
        match self {
            Self::Hub(_) => None,
            Self::Cluster(name) => Some(name),
        }
    }
}
