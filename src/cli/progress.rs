//! Says on stderr how far a run has come across the clusters.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::output;
use crate::model::humanize::tally;
use crate::report::ClusterPlan;

/// Back to the start of the line, and erase it.
const ERASE: &str = "\r\x1b[K";

/// A line for each cluster that `sync` has changed, and on a terminal a running count.
#[derive(Default)]
pub struct Progress {
    begun: AtomicUsize,
    finished: AtomicUsize,
}

impl Progress {
    pub fn began(&self) {
        self.begun.fetch_add(1, Ordering::Relaxed);
    }

    pub fn finished(&self, report: &ClusterPlan, dry_run: bool) {
        let finished = self.finished.fetch_add(1, Ordering::Relaxed) + 1;
        if !dry_run && !report.changes.is_empty() {
            self.clear();
            let states = tally(report.changes.iter().map(|change| change.state));
            output::note(&format!("{}: {states}", report.name));
        }
        let begun = self.begun.load(Ordering::Relaxed);
        show(&format!(
            "{finished} of the {begun} clusters reached are finished…"
        ));
    }

    pub fn clear(&self) {
        show("");
    }
}

fn show(status: &str) {
    if stderr().is_terminal() {
        // There is nowhere left to say that stderr is closed.
        let _ = write!(stderr(), "{ERASE}{status}");
    }
}
