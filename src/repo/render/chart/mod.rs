//! Policies that are Helm charts.
//!
//! Nothing here runs Helm. A render that lacks a chart's output fails, and leaves a [`Job`] that
//! says what to run. Once the outcomes are supplied, the same render succeeds.

mod archive;
mod job;
mod layout;
mod output;
mod package;
mod schema;
mod templates;
mod values;
mod volatile;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Draft;
use super::cache::Cache;
use super::files::Files;
use super::trail::Trail;
use crate::model::snapshot::{FileError, RepoPath};
use crate::repo::expression::Scope;
use crate::repo::fleet::Policy;
use crate::repo::yaml::{Diagnostic, Node};

pub use job::{Digest, Failure, Job, Outcome};
pub use package::{Package, is_chart};

pub type Outcomes = HashMap<Digest, Outcome>;

/// The charts of one revision: what was read, what is still to be run, and what came of it.
#[derive(Default)]
pub struct Charts {
    packages: Cache<RepoPath, Result<Arc<Package>, Diagnostic>>,
    value_files: Cache<RepoPath, Result<Option<values::ValuesFile>, Diagnostic>>,
    wanted: Mutex<BTreeMap<Digest, Job>>,
    pub outcomes: Outcomes,
    outputs: Cache<Digest, Result<Arc<output::Output>, Diagnostic>>,
}

impl Charts {
    /// Has `run` give the outcome of each job that renders have asked for, in order. Says whether
    /// there was any.
    pub fn supply(&mut self, run: impl FnOnce(&[Job]) -> Vec<Outcome>) -> bool {
        let jobs: Vec<_> = std::mem::take(&mut *self.wanted()).into_values().collect();
        if !jobs.is_empty() {
            let digests = jobs.iter().map(|job| job.digest);
            // They are kept with the revision, and the two runs nearly always print the same.
            let once = |outcome: Outcome| match outcome {
                Ok([first, second]) if first == second => Ok([Arc::clone(&first), first]),
                other => other,
            };
            (self.outcomes).extend(digests.zip(run(&jobs).into_iter().map(once)));
        }
        !jobs.is_empty()
    }

    fn wanted(&self) -> MutexGuard<'_, BTreeMap<Digest, Job>> {
        self.wanted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The documents that the chart at `path` gives this cluster.
pub fn render(
    policy: &Policy,
    path: &RepoPath,
    files: &Files,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<Vec<(Node, Trail)>, Diagnostic> {
    let charts = &files.charts;
    let read = || Package::read(files.snapshot(), files.budget(), path).map(Arc::new);
    let package = charts.packages.get(path, read)?;
    let layers = values::layers(&package, policy, files, scope, draft)?;
    let job = Job::new(Arc::clone(&package), policy, files, scope, &layers)?;
    let Some(outcome) = charts.outcomes.get(&job.digest) else {
        // The other policies go on, so that all of a cluster's charts are named in one pass.
        draft.postpone(policy.path.error(format!("Helm has not run on `{path}`")));
        charts.wanted().entry(job.digest).or_insert(job);
        return Ok(Vec::new());
    };
    let read = || output::read(&job, outcome).map(Arc::new);
    let output = charts.outputs.get(&job.digest, read)?;
    let at = policy.path.location();
    for note in [&package.notes, &package.defaults.notes, &output.notes]
        .into_iter()
        .flatten()
    {
        draft.note(note.clone().or_at(at));
    }
    let layers = package
        .defaults
        .documents
        .iter()
        .cloned()
        .chain(layers)
        .collect();
    let with_trail = |it: &Node| (it.clone(), Trail::of_chart(at, it, &layers));
    Ok(output.documents.iter().map(with_trail).collect())
}

/// To ignore one of these keys would be to deliver something other than what was meant.
pub fn refuse_settings(policy: &Policy, path: &RepoPath, files: &Files) -> Result<(), Diagnostic> {
    let Some(key) = policy.chart_keys().next() else {
        return Ok(());
    };
    Err(match files.snapshot().read(path) {
        Err(absent @ FileError::NotFound(_)) => Diagnostic::from(absent)
            .with_help("charts are not downloaded: run `helm pull`, and commit the file"),
        _ => Diagnostic::new(format!(
            "`{key}` is only for Helm charts, and `{path}` holds no `Chart.yaml`"
        )),
    })
}
