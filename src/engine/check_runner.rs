//! Runs a wave's checks against one cluster, for as long as its gate asks for them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::decide::rollout::{CheckResult, CheckVerdict};
use crate::io::check::{Check, Checks, Subject};

pub struct CheckRunner {
    defined: Arc<Checks>,
    subject: Option<Subject>,
    running: BTreeMap<String, Running>,
}

struct Running {
    latest: watch::Receiver<Option<CheckResult>>,
    _task: AbortOnDropHandle<()>,
}

impl CheckRunner {
    pub fn new(defined: Arc<Checks>) -> Self {
        Self {
            defined,
            subject: None,
            running: BTreeMap::new(),
        }
    }

    /// Runs these checks and no others, and gives the latest result of each that has one.
    pub fn follow(
        &mut self,
        wanted: Option<(Subject, &[String])>,
    ) -> BTreeMap<String, CheckResult> {
        let (subject, names) = wanted.unzip();
        let names = names.unwrap_or_default();
        self.running
            .retain(|name, _| self.subject == subject && names.contains(name));
        self.subject = subject;
        let result = |name: &String| {
            let Some(check) = self.defined.get(name) else {
                let reason = "it is not under `checks:` in the file of --config";
                return Some(CheckResult {
                    verdict: CheckVerdict::Inconclusive(reason.into()),
                    started: Timestamp::MIN,
                });
            };
            let subject = self.subject.as_ref()?;
            let running = self.running.entry(name.clone());
            running
                .or_insert_with(|| start(check.clone(), subject.clone()))
                .latest
                .borrow()
                .clone()
        };
        let results = names.iter().zip(names.iter().map(result));
        results
            .filter_map(|(name, it)| Some((name.clone(), it?)))
            .collect()
    }
}

/// It stops at a failure, so that no later pass can hide one.
fn start(check: Check, subject: Subject) -> Running {
    let (publish, latest) = watch::channel(None);
    let task = tokio::spawn(async move {
        loop {
            let started = Timestamp::now();
            let verdict = check.run(&subject).await;
            let has_failed = matches!(verdict, CheckVerdict::Failed(_));
            publish.send_replace(Some(CheckResult { verdict, started }));
            if has_failed {
                return;
            }
            tokio::time::sleep(check.interval).await;
        }
    });
    Running {
        latest,
        _task: AbortOnDropHandle::new(task),
    }
}
