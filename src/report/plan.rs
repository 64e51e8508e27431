//! The report of `plan` and `sync`: each change, and what became of it.

use serde::Serialize;

use super::page::{Cell, plain};
use super::{
    FieldReport, FindingReport, Page, Section, SharedFinding, Tone, UserData, Verdict,
    describe_unknown,
};
use crate::cluster::Unknown;
use crate::code::Severity;
use crate::plan::{Action, Change, Hold, HoldKind, Next, Plan};
use crate::validate::Finding;
use crate::words::{count, name_of, tally};

/// What was done to a cluster, and what is left.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub findings: &'a [Finding],
    pub written: &'a [Change],
    /// Whether those were only dry runs.
    pub dry_run: bool,
    pub left: &'a Plan,
    /// Why the run was cut short, if it was.
    pub lost: Option<&'a Unknown>,
}

impl<'a> Run<'a> {
    /// A plan of which nothing has been done.
    pub fn pending(plan: &'a Plan, findings: &'a [Finding]) -> Self {
        Self {
            findings,
            written: &[],
            dry_run: false,
            left: plan,
            lost: None,
        }
    }
}

/// What became of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Progress {
    Done,
    /// `sync` would make it.
    Planned,
    /// `sync` would make it, were the cluster not in `mode: observe`.
    Observed,
    Waiting,
    Held,
    Blocked,
    Invalid,
    Failed,
}

/// One cluster of a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClusterPlan {
    pub name: String,
    /// What could not be read or written.
    pub error: Option<String>,
    /// A hold on the whole cluster, and why.
    pub hold: Option<HoldKind>,
    pub message: Option<String>,
    pub changes: Vec<ChangeReport>,
    /// The errors and warnings of validation, against this cluster's own CRDs.
    pub findings: Vec<FindingReport>,
    /// The part of `error` that belongs to no one change.
    #[serde(skip)]
    cluster_error: Option<String>,
}

/// One change of a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangeReport {
    pub kind: String,
    pub name: String,
    pub action: Action,
    pub state: Progress,
    /// The first of `holds`.
    pub hold: Option<HoldKind>,
    pub holds: Vec<HoldKind>,
    /// Why it does not go ahead, and how to give consent.
    pub message: Option<String>,
    pub fields: Vec<FieldReport>,
}

impl ClusterPlan {
    pub fn new(name: &str, run: Run<'_>, user_data: UserData) -> Self {
        let is_left = |done: &&Change| run.left.changes.iter().any(|left| left.id == done.id);
        let done = run.written.iter().filter(|done| !is_left(done));
        let done = done.map(|change| ChangeReport {
            state: if run.dry_run {
                Progress::Planned
            } else {
                Progress::Done
            },
            ..ChangeReport::new(change, user_data)
        });
        let left = run
            .left
            .changes
            .iter()
            .map(|change| ChangeReport::new(change, user_data));
        let changes: Vec<_> = done.chain(left).collect();

        let unknown = describe_unknown(run.lost.into_iter().chain(&run.left.survey.unknown));
        let failed = changes
            .iter()
            .filter(|change| change.state == Progress::Failed);
        let failed = failed.map(|change| format!("{}: {}", change.id(), change.reason()));
        let findings = run
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info);
        let errors: Vec<_> = unknown.iter().cloned().chain(failed).collect();
        Self {
            name: name.into(),
            error: (!errors.is_empty()).then(|| errors.join("; ")),
            hold: run.left.hold.as_ref().map(|hold| hold.kind),
            message: run.left.hold.as_ref().map(|hold| hold.reason.clone()),
            changes,
            findings: findings.map(FindingReport::new).collect(),
            cluster_error: unknown,
        }
    }

    /// A cluster that could not be planned at all.
    pub fn failed(name: &str, error: impl ToString) -> Self {
        Self {
            name: name.into(),
            error: Some(error.to_string()),
            hold: None,
            message: None,
            changes: Vec::new(),
            findings: Vec::new(),
            cluster_error: Some(error.to_string()),
        }
    }
}

impl ChangeReport {
    fn new(change: &Change, user_data: UserData) -> Self {
        let explain = |hold: &Hold| {
            let consent = hold.consent(&change.id.kind.kind, &change.id.name);
            format!("{}; {consent}", hold.reason)
        };
        let holds = change.next.holds();
        let (state, message) = match &change.next {
            Next::Write(_) | Next::Later => (Progress::Planned, None),
            Next::Observed => (
                Progress::Observed,
                Some("the cluster is only observed".into()),
            ),
            Next::Waiting(reason) => (Progress::Waiting, Some(reason.clone())),
            Next::Held(_) => {
                let reasons: Vec<_> = holds.iter().map(explain).collect();
                (Progress::Held, Some(reasons.join(". Also, ")))
            }
            Next::Blocked(by) => (
                Progress::Blocked,
                Some(format!("the change to {by} has not landed")),
            ),
            Next::Invalid(code) => (
                Progress::Invalid,
                Some(format!("validation found an error: {}", name_of(code))),
            ),
            Next::Failed(reason) => (Progress::Failed, Some(reason.clone())),
        };
        Self {
            kind: change.id.kind.to_string(),
            name: change.id.name.clone(),
            action: change.action,
            state,
            hold: holds.first().map(|hold| hold.kind),
            holds: holds.iter().map(|hold| hold.kind).collect(),
            message,
            fields: FieldReport::all(&change.fields, user_data),
        }
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    pub fn reason(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }

    /// `done`, or `held (adopt)`.
    pub fn describe_state(&self) -> String {
        let holds: Vec<_> = self.holds.iter().map(|hold| hold.name()).collect();
        match holds[..] {
            [] => name_of(self.state),
            _ => format!("held ({})", holds.join(", ")),
        }
    }

    pub fn tone(&self) -> Tone {
        match self.state {
            Progress::Done => Tone::Good,
            Progress::Planned | Progress::Observed => Tone::Quiet,
            Progress::Waiting | Progress::Held | Progress::Blocked => Tone::Warn,
            Progress::Invalid | Progress::Failed => Tone::Bad,
        }
    }

    fn details(&self) -> Vec<Cell> {
        let field = |field: &FieldReport| {
            let [live, desired] = field.texts();
            plain(format!("{}: {live} → {desired}", field.path))
        };
        let mut details: Vec<_> = self.fields.iter().map(field).collect();
        if details.is_empty() && matches!(self.action, Action::Update | Action::Adopt) {
            details.push(Tone::Quiet.on("only our marks change"));
        }
        details.extend(self.message.iter().map(|message| self.tone().on(message)));
        details
    }
}

impl Section for ClusterPlan {
    fn verdict(&self) -> Verdict {
        if self.error.is_some() {
            Verdict::Incomplete
        } else if self.hold.is_some()
            || self
                .findings
                .iter()
                .any(|finding| finding.severity == Severity::Error)
            || self
                .changes
                .iter()
                .any(|change| change.state != Progress::Done)
        {
            Verdict::Found
        } else {
            Verdict::Clean
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page = Page::default();
        let (quiet, busy): (Vec<_>, Vec<_>) = (clusters.iter()).partition(|cluster| {
            cluster.error.is_none() && cluster.hold.is_none() && cluster.changes.is_empty()
        });
        let findings = clusters
            .iter()
            .map(|cluster| (cluster.name.as_str(), cluster.findings.clone()));
        SharedFinding::merge(findings)
            .iter()
            .for_each(|finding| finding.add_to(&mut page));
        for cluster in &busy {
            page.heading(&cluster.name);
            if let Some(error) = &cluster.cluster_error {
                page.item([Tone::Bad.on("error:"), plain(error)], []);
            }
            if let Some(message) = cluster
                .message
                .as_ref()
                .filter(|_| cluster.changes.is_empty())
            {
                page.item([Tone::Warn.on("held:"), plain(message)], []);
            }
            for change in &cluster.changes {
                let title = format!("{} {}:", name_of(change.action), change.id());
                page.item(
                    [plain(title), change.tone().on(change.describe_state())],
                    change.details(),
                );
            }
        }
        let changes: Vec<_> = busy.iter().flat_map(|cluster| &cluster.changes).collect();
        let failing = busy
            .iter()
            .filter(|cluster| cluster.error.is_some())
            .count();
        let states = tally(changes.iter().map(|change| change.state));
        let sentences = [
            (
                changes.len(),
                format!("{}: {states}.", count(changes.len(), "change")),
            ),
            (
                quiet.len(),
                format!("No change in {}.", count(quiet.len(), "cluster")),
            ),
            (failing, format!("Errors in {}.", count(failing, "cluster"))),
        ];
        let said = sentences.into_iter().filter(|(number, _)| *number > 0);
        page.paragraph(plain(
            said.map(|(_, text)| text).collect::<Vec<_>>().join(" "),
        ));
        page
    }
}
