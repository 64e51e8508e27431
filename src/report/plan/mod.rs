//! The report of `plan` and `sync`: each change, the nodes that it costs, and what became of it.

mod change;
mod comparison;
mod group;
mod layout;
mod workloads;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::{FindingReport, Page, Section, Verdict};
use crate::decide::drift::UserData;
use crate::decide::plan::{AffectedWorkload, Change, Forecast, HoldKind, Next, Plan, Scene};
use crate::model::cluster::{Unknown, describe_unknown};
use crate::model::code::{Code, Severity};
use crate::model::karpenter::{GroupKind, ObjectId};
use crate::repo::validate::Finding;
pub use change::{ChangeReport, Nodes, Progress};
pub use comparison::Comparison;
pub use group::{Group as ChangeGroup, describe_nodes};

/// What was done to a cluster, and what is left.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// Before any write. Nodes are counted on this, since our own writes soon mark them.
    pub scene: Scene<'a>,
    pub findings: &'a [Finding],
    pub written: &'a [Change],
    /// Whether those were only dry runs.
    pub dry_run: bool,
    /// The server's, about the requests that were sent.
    pub warnings: &'a [(ObjectId, String)],
    pub left: &'a Plan,
    /// Why the run was cut short, if it was.
    pub lost: Option<&'a Unknown>,
}

impl<'a> Run<'a> {
    /// A plan of which nothing has been done.
    pub fn pending(scene: Scene<'a>, findings: &'a [Finding]) -> Self {
        Self {
            scene,
            findings,
            written: &[],
            dry_run: false,
            warnings: &[],
            left: scene.plan,
            lost: None,
        }
    }
}

/// One cluster of a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct ClusterPlan {
    pub name: String,
    /// What could not be read or written.
    pub error: Option<String>,
    /// A hold on the whole cluster, and why.
    pub hold: Option<HoldKind>,
    pub message: Option<String>,
    /// Of the changes that nothing stops, with each node counted once.
    pub nodes: Option<Nodes>,
    /// Those that the changes strand, move or are blocked by, whether or not the changes are held.
    pub workloads: BTreeSet<AffectedWorkload>,
    pub changes: Vec<ChangeReport>,
    /// What the forecast of workloads could not take into account.
    pub notes: Vec<String>,
    /// The errors and warnings of validation, against this cluster's own CRDs.
    pub findings: Vec<FindingReport>,
    /// What the API server said in `Warning` headers, about writes and dry runs.
    #[serde(rename = "serverWarnings")]
    pub server_warnings: BTreeSet<ServerWarning>,
    /// The part of `error` that belongs to no one change.
    #[serde(skip)]
    cluster_error: Option<String>,
}

/// A warning from an admission policy or webhook, or about a deprecation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub struct ServerWarning {
    pub kind: String,
    pub name: String,
    pub message: String,
}

impl ServerWarning {
    pub fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

impl ClusterPlan {
    pub fn new(name: &str, run: Run<'_>, user_data: UserData) -> Self {
        let is_left = |done: &&Change| run.left.changes.iter().any(|left| left.id == done.id);
        let finished = if run.dry_run {
            Progress::Planned
        } else {
            Progress::Done
        };
        let done = run
            .written
            .iter()
            .filter(|done| !is_left(done))
            .map(|change| (change, Some(finished)));
        // After a dry run's first stage, the wait for the next is only imagined.
        let imagined = |left: &Change| {
            let began = run.written.iter().find(|done| done.id == left.id);
            began.filter(|_| run.dry_run && matches!(left.next, Next::Waiting(_)))
        };
        let left = run.left.changes.iter();
        let left = left.map(|change| (imagined(change).unwrap_or(change), None));
        let as_first_planned = |(change, state): (&Change, _)| {
            let mut planned = run.scene.plan.changes.iter();
            let first = planned
                .find(|first| first.id == change.id)
                .unwrap_or(change);
            let next = change.next.clone();
            let stranded = change.workloads.iter().filter(|it| it.is_stranded());
            (
                Change {
                    next,
                    workloads: first.workloads.iter().chain(stranded).cloned().collect(),
                    ..first.clone()
                },
                state,
            )
        };
        let changes: Vec<_> = done.chain(left).map(as_first_planned).collect();
        // A write that failed after it was stored still costs its nodes.
        let goes_ahead = |change: &Change| {
            let was_stored = run.written.iter().any(|done| done.id == change.id);
            change.next.is_intended() || (was_stored && matches!(change.next, Next::Failed(_)))
        };
        let report = |(change, state): &(Change, Option<Progress>)| {
            let mut report = ChangeReport::new(change, user_data).within(run.scene, change);
            report.state = state.unwrap_or(report.state);
            report.is_stopped = !goes_ahead(change);
            for pool in &mut report.pools {
                pool.blockers
                    .extend(cannot_launch(&pool.pool, run.findings));
            }
            report
        };
        let counted = changes.iter().map(|(change, _)| change);
        let mut plan = Self {
            hold: run.left.hold.as_ref().map(|hold| hold.kind),
            message: run.left.hold.as_ref().map(|hold| hold.reason.clone()),
            workloads: counted
                .clone()
                .flat_map(|it| it.workloads.clone())
                .collect(),
            notes: match run
                .scene
                .observed
                .workloads
                .as_ref()
                .filter(|_| run.scene.plan.needs_workloads())
            {
                Some(Ok(workloads)) => workloads.omissions(),
                Some(Err(unknown)) => vec![format!("this leaves out every workload: {unknown}")],
                None => Vec::new(),
            },
            nodes: total(counted.filter(|change| goes_ahead(change))),
            ..Self::of(name, changes.iter().map(report).collect(), run.findings)
        };
        plan.add_server_warnings(run.warnings);
        for (change, _) in &changes {
            let warnings = change.admission.warnings.iter();
            let warnings = warnings.map(|text| (change.id.clone(), text.clone()));
            plan.add_server_warnings(&Vec::from_iter(warnings));
        }
        plan.with_error(describe_unknown(
            run.lost.into_iter().chain(&run.left.survey.unknown),
        ))
    }

    pub fn add_server_warnings(&mut self, warnings: &[(ObjectId, String)]) {
        let warning = |(id, message): &(ObjectId, String)| ServerWarning {
            kind: id.kind.to_string(),
            name: id.name.clone(),
            message: message.clone(),
        };
        self.server_warnings.extend(warnings.iter().map(warning));
    }

    /// What a reviewer most needs to know of the plans, in a few sentences.
    pub fn headline(clusters: &[Self]) -> String {
        Vec::from_iter(
            [workloads::headline(clusters), layout::headline(clusters)]
                .into_iter()
                .flatten(),
        )
        .join(" ")
    }

    /// From a comparison of two revisions.
    pub fn offline(
        name: &str,
        changes: &[Change],
        findings: &[Finding],
        user_data: UserData,
    ) -> Self {
        let reports = changes
            .iter()
            .map(|change| ChangeReport::new(change, user_data));
        Self {
            nodes: total(changes.iter().filter(|change| change.next.is_intended())),
            ..Self::of(name, reports.collect(), findings)
        }
    }

    /// A cluster that could not be planned at all.
    pub fn failed(name: &str, error: impl ToString) -> Self {
        Self::of(name, Vec::new(), &[]).with_error(Some(error.to_string()))
    }

    fn of(name: &str, changes: Vec<ChangeReport>, findings: &[Finding]) -> Self {
        Self {
            name: name.into(),
            changes,
            findings: FindingReport::above_info(findings),
            ..Self::default()
        }
    }

    /// The same, where every change waits that would have gone ahead.
    pub fn postponed(mut self, reason: &str) -> Self {
        for change in (self.changes.iter_mut()).filter(|it| it.state == Progress::Planned) {
            (change.state, change.message) = (Progress::Waiting, Some(reason.into()));
        }
        self
    }

    /// Adds an error of the cluster as a whole.
    pub fn with_error(mut self, error: Option<String>) -> Self {
        let join = |errors: Vec<String>| (!errors.is_empty()).then(|| errors.join("; "));
        self.cluster_error = join(self.cluster_error.into_iter().chain(error).collect());
        let failed = self
            .changes
            .iter()
            .filter(|change| change.state == Progress::Failed);
        let failed = failed.map(|change| format!("{}: {}", change.id(), change.reason()));
        self.error = join(self.cluster_error.iter().cloned().chain(failed).collect());
        self
    }
}

fn cannot_launch(pool: &str, findings: &[Finding]) -> Option<String> {
    let pool = Some(GroupKind::pool().named(pool));
    let mut errors = findings.iter().filter(|it| it.severity == Severity::Error);
    let error = errors.find(|it| it.code == Code::Unsatisfiable && it.object == pool)?;
    Some(format!("no replacement can launch: {}", error.message))
}

/// `None` if some change's nodes could not be counted.
fn total<'a>(changes: impl Iterator<Item = &'a Change>) -> Option<Nodes> {
    let forecasts: Option<Vec<_>> = changes
        .map(|change| change.forecast.as_ref().ok())
        .collect();
    Some(Nodes::of(&Forecast::combine(forecasts?)))
}

impl Section for ClusterPlan {
    fn verdict(&self) -> Verdict {
        let found = self.hold.is_some()
            || self
                .findings
                .iter()
                .any(|finding| finding.severity == Severity::Error)
            || self
                .changes
                .iter()
                .any(|change| change.state != Progress::Done);
        match (&self.error, found) {
            (Some(_), _) => Verdict::Incomplete,
            (None, true) => Verdict::Found,
            (None, false) => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        layout::page(clusters, &[], &[])
    }
}
