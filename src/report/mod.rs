//! What we tell people and programs. Each report is one typed document: its JSON is the public
//! interface, and its tables and Markdown are made from the same value.

mod agents;
mod capacity;
mod compare;
pub mod csv_cell;
mod doctor;
mod drift;
mod explain;
mod field;
mod findings;
mod format;
mod history;
mod images;
mod import;
mod intervention;
mod listing;
mod notes;
mod overrides;
mod page;
mod placement;
mod plan;
mod pool;
mod pull;
mod release;
mod rollout;
mod status;
mod usage;
mod versions;

use serde::Serialize;

pub use agents::{AgentList, AgentStatus, ListedAgent};
pub use capacity::{Capacity, Counted};
pub use compare::ComparisonReport;
pub use doctor::{Check, ClusterChecks, DoctorReport};
pub use explain::Explanation;
pub use field::texts as value_texts;
pub use findings::{FindingReport, SharedFinding, Validation};
pub use format::{Format, Printout};
pub use history::{History, StoreStatus};
pub use images::{ClusterImages, ImageReport, remarks as image_remarks};
pub use import::{ClusterImport, Imported, LeftOut};
pub use intervention::{ClusterIntervention, InterventionReport};
pub use listing::{ClusterListing, Listing};
pub use overrides::{HandEdits, Overrides};
pub use page::{BASE_STYLE, Page, Tone, with_code};
pub use placement::{ClusterPlacement, WorkloadPlacement};
pub use plan::{ChangeGroup, ChangeReport, ClusterPlan, Comparison, Progress, Run, describe_nodes};
pub use pool::{BudgetSpan, NodeReport};
pub use pull::{CatalogPull, ClusterPull, PullState};
pub use release::{ClusterRelease, ObjectRelease, ReleaseState};
pub use rollout::{ClusterRollout, RolloutReport, RolloutState, ShownPlan, WaveReport};
pub use status::{ClusterStatus, ShardLink};
pub use usage::{ClusterHours, UsageGroup, UsageReport};
pub use versions::ClusterVersions;

/// How a command ends, as `kubectl diff` does. The worst of its clusters counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Done, and nothing found.
    #[default]
    Clean = 0,
    /// Something was found.
    Found = 1,
    /// Not all of it could be done.
    Incomplete = 2,
}

/// What a report says of one cluster.
pub trait Section: Serialize + Sized {
    fn verdict(&self) -> Verdict;

    /// Lays out the whole report for people.
    fn page(clusters: &[Self]) -> Page;
}

/// A report on every chosen cluster.
#[derive(Clone, Debug, Serialize)]
pub struct Report<T> {
    pub clusters: Vec<T>,
}

impl<T: Section> Report<T> {
    pub fn verdict(&self) -> Verdict {
        let verdicts = self.clusters.iter().map(T::verdict);
        verdicts.max().unwrap_or_default()
    }
}
