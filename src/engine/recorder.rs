//! Puts what happens into the timeline and the log: once, when it happens. Values stay out of the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::meters::EngineMetrics;
use super::{ClusterView, FleetState};
use crate::decide::plan::{Change, InterventionWrite, State};
use crate::decide::timeline::{self, Checkpoint, Entry, Event, Look, Memory};
use crate::io::git::Source;
use crate::io::store::Store;
use crate::model::cluster::{Knowledge, Observed};
use crate::model::humanize::{list, name_of};
use crate::model::karpenter::Claim;
use crate::model::snapshot::Revision;
use crate::repo::render::Desired;
use crate::report::Progress;

const GIT: &str = "git";

/// Records each commit since the last that was recorded.
pub fn fetched(store: &Store, source: &Source, tip: &Revision) {
    let Some(last) = store
        .checkpoint::<String>(GIT)
        .filter(|last| *last != tip.id)
    else {
        return;
    };
    // The checkpoint stays, so the next fetch tries again.
    let commits = source.commits_since(&last, tip);
    let Ok(mut commits) =
        commits.inspect_err(|error| tracing::warn!("cannot list the new commits: {error}"))
    else {
        return;
    };
    let is_commit = commits.last().is_some_and(|it| it.revision.id == tip.id);
    commits.retain(|it| it.revision.id != last.trim_end_matches("-dirty") || is_commit);
    let entry = |revision: Revision, author: Option<(String, String)>| {
        let (author, email) = author.unzip();
        let commit = Event::Commit {
            revision: revision.id,
            subject: revision.subject,
            author: author.clone(),
            email,
        };
        commit.at(Timestamp::now()).by(author)
    };
    let commits = commits
        .into_iter()
        .map(|it| entry(it.revision, Some((it.name, it.email))));
    // A folder's edits have no author.
    let edits = (!is_commit).then(|| entry(tip.clone(), None));
    store.record_up_to(commits.chain(edits).collect(), GIT, &tip.id);
}

/// Forgets the nodes and findings of a cluster that has left the fleet. Its entries stay.
pub fn left(store: &Store, cluster: &str) {
    store.record_up_to(Vec::new(), &source(cluster), &Checkpoint::default());
}

fn source(cluster: &str) -> String {
    format!("cluster/{cluster}")
}

/// One cluster's. None of its methods waits.
pub struct TimelineRecorder {
    cluster: String,
    /// `None` in a `sync`, whose history nobody could read.
    store: Option<Store>,
    pub meters: EngineMetrics,
    /// `None` until the store can say what it has already.
    memory: Option<Memory>,
    deleted: Vec<Arc<Claim>>,
    /// [`Checkpoint::is_all_from_git`] of the last one that it recorded.
    is_all_from_git: bool,
}

impl TimelineRecorder {
    pub fn new(cluster: &str, fleet_state: &FleetState) -> Self {
        let is_hub = fleet_state.repository.origin.is_some();
        Self {
            cluster: cluster.into(),
            store: is_hub.then(|| fleet_state.store.clone()),
            meters: fleet_state.meters.clone(),
            memory: None,
            deleted: Vec::new(),
            is_all_from_git: false,
        }
    }

    pub fn written(&mut self, desired: &Desired, changes: &[Change]) {
        for change in changes {
            tracing::info!(
                object = %change.id,
                action = %name_of(change.action),
                fields = list(change.fields.iter().map(|field| &field.path), 5),
                revision = %desired.revision.short(),
                "written"
            );
        }
        // A checkpoint lists every node, and most writes would leave it as it is.
        let is_unaffected = self.is_all_from_git && changes.iter().all(timeline::is_apply_from_git);
        let mut checkpoint = if is_unaffected {
            None
        } else {
            self.checkpoint()
        };
        checkpoint.iter_mut().for_each(|it| it.wrote(changes));
        let entry = |change| timeline::write(change, &desired.revision, Timestamp::now());
        self.record(changes.iter().map(entry).collect(), checkpoint);
    }

    pub fn intervened(&mut self, side: &InterventionWrite) {
        tracing::warn!(object = %side.id, "{}", side.what);
        let mut checkpoint = self.checkpoint();
        checkpoint.iter_mut().for_each(|it| it.intervened(side));
        self.record(
            vec![timeline::intervention(side, Timestamp::now())],
            checkpoint,
        );
    }

    /// Keeps them for the next view.
    pub fn removed(&mut self, claims: &[Arc<Claim>]) {
        self.meters.deleted(claims);
        self.deleted.extend_from_slice(claims);
    }

    pub fn shown(
        &mut self,
        before: &ClusterView,
        view: &ClusterView,
        observed: &Knowledge<Observed>,
    ) {
        log_changes(before, view);
        let deleted = std::mem::take(&mut self.deleted);
        let Some(mut checkpoint) = self.checkpoint() else {
            return;
        };
        let memory = self
            .memory
            .get_or_insert_with(|| Memory::resume(&checkpoint));
        let look = Look {
            observed: observed.as_ref().ok(),
            deleted: &deleted,
            findings: &view.status.findings,
            sight: view.sight.as_ref(),
            drift: &view.drift,
            karpenter_version: view.status.karpenter_version.as_deref(),
            revision: view.revision.as_ref(),
            now: Timestamp::now(),
        };
        let entries = memory.look(&mut checkpoint, look);
        self.record(entries, Some(checkpoint));
    }

    /// Whether time alone would add nothing to the history.
    pub fn is_up_to_date(&self) -> bool {
        let memory = self.memory.as_ref();
        self.store.is_none() || memory.is_some_and(|memory| !memory.awaits_time())
    }

    /// Read each time: the store has it in memory already, at a tenth of the size.
    fn checkpoint(&self) -> Option<Checkpoint> {
        self.store.as_ref()?.checkpoint(&source(&self.cluster))
    }

    fn record(&mut self, mut entries: Vec<Entry>, checkpoint: Option<Checkpoint>) {
        for entry in &mut entries {
            entry.cluster = Some(self.cluster.clone());
            self.meters.note(&entry.event);
        }
        match (&self.store, checkpoint) {
            (Some(store), Some(checkpoint)) => {
                self.is_all_from_git = checkpoint.is_all_from_git();
                store.record_up_to(entries, &source(&self.cluster), &checkpoint);
            }
            (Some(store), None) => store.record(entries),
            (None, _) => {}
        }
    }
}

pub fn log_changes(before: &ClusterView, after: &ClusterView) {
    let (earlier, present) = (problems(before), problems(after));
    for problem in present.difference(&earlier) {
        tracing::warn!("{}", problem.replace(char::is_control, " "));
    }
    let states = |view: &ClusterView| (view.drift.state, view.status.health);
    if states(before) != states(after) {
        let (sync, health) = states(after);
        tracing::info!(sync = %name_of(sync), health = %name_of(health), "state changed");
    }
}

fn problems(view: &ClusterView) -> BTreeSet<String> {
    let mut problems = BTreeSet::new();
    problems.extend(
        [&view.drift.error, &view.status.error]
            .into_iter()
            .flatten()
            .cloned(),
    );
    for object in view
        .drift
        .faults()
        .filter(|object| object.state == State::Drifted)
    {
        for field in object.fields.iter().filter(|field| field.drifted) {
            let by = field
                .writer()
                .map(|writer| format!(", by {writer}"))
                .unwrap_or_default();
            problems.insert(format!(
                "config drift in {}/{}: {}{by}",
                object.kind, object.name, field.path
            ));
        }
    }
    for change in view
        .plan
        .changes
        .iter()
        .filter(|change| change.state >= Progress::Waiting)
    {
        problems.insert(format!(
            "{} is {}: {}",
            change.id(),
            change.describe_state(),
            change.reason()
        ));
    }
    for warning in &view.plan.server_warnings {
        let (id, message) = (warning.id(), &warning.message);
        problems.insert(format!("the API server warns about {id}: {message}"));
    }
    for finding in &view.plan.findings {
        problems.insert(format!(
            "{} at {}: {}",
            name_of(finding.code),
            finding.place(),
            finding.message
        ));
    }
    for finding in view.status.findings.iter().filter(|it| !it.is_routine()) {
        problems.insert(format!("{} on {}", name_of(finding.code), finding.object));
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;
    use crate::decide::plan::HoldKind;
    use crate::decide::plan::fixtures::{Server, class, desired, pool, with};
    use crate::io::fence::Fence;
    use crate::io::store::{Location, Retention};

    #[tokio::test]
    async fn the_checkpoint_misses_no_write_that_changes_it() {
        let dir = TempDir::new().unwrap();
        let location = Location::under(dir.path());
        let opened = Store::open(location, Retention::default(), Fence::default());
        let (store, _writer) = opened.await.unwrap();
        let mut recorder = TimelineRecorder {
            cluster: "dev".into(),
            store: Some(store),
            meters: EngineMetrics::default(),
            memory: None,
            deleted: Vec::new(),
            is_all_from_git: false,
        };
        let known = json!({"objects": {"known": {"NodePool/web": {}, "EC2NodeClass/spare": {}}}});
        let mut expected: Checkpoint = serde_json::from_value(known).unwrap();
        recorder.record(Vec::new(), Some(expected.clone()));

        let weighted = |weight| with(pool("web"), "/spec/weight", weight);
        let first = desired("", &[class("general"), class("spare"), weighted(1)]);
        let mut server = Server::synced(&first);
        let mut deliver = |server: &mut Server, objects: &[_]| {
            let (git, allowed) = (desired("", objects), [HoldKind::Overwrite]);
            let (changes, before) = (server.plan(&git, &allowed).changes, expected.clone());
            assert_eq!(server.sync(&git, &allowed).len(), 1);
            recorder.written(&git, &changes);
            expected.wrote(&changes);
            assert_eq!(recorder.checkpoint().as_ref(), Some(&expected));
            expected != before
        };
        let commit = |weight| [class("general"), class("spare"), weighted(weight)];
        assert!(!deliver(&mut server, &commit(2)));
        server.edit("NodePool/web", "/spec/weight", 50);
        assert!(deliver(&mut server, &commit(2)), "a revert");
        assert!(deliver(&mut server, &commit(3)), "the commit after it");
        assert!(
            deliver(&mut server, &[class("general"), weighted(3)]),
            "a delete"
        );
    }
}
