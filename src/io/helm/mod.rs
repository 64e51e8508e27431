//! The edge that runs `helm template` on the charts that a render names.
//!
//! Every call blocks.

mod cache;
mod program;

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rayon::prelude::*;

use crate::repo::render::chart::{Digest, Failure, Job, Outcome};
use cache::Cache;
use program::{Program, Stop};

const DEADLINE: Duration = Duration::from_secs(30);
const CACHE_MIB: usize = 32;

/// After as many missed deadlines, a chart's other jobs are not tried this time. Else a chart that
/// hangs would hold up a large fleet for hours, and the commit that fixes it too.
const MAX_LATE: usize = 3;

/// One for the process, so that a hub's next revision runs only the charts that it changed.
static HELM: LazyLock<Helm> = LazyLock::new(|| Helm::new(DEADLINE));

/// The outcome of each job, in order.
pub fn run(jobs: &[Job]) -> Vec<Outcome> {
    HELM.run(Program::find().as_ref(), jobs)
}

struct Helm {
    deadline: Duration,
    cache: Mutex<Cache>,
}

impl Helm {
    fn new(deadline: Duration) -> Self {
        let cache = Mutex::new(Cache::new(CACHE_MIB << 20));
        Self { deadline, cache }
    }

    fn run(&self, program: Result<&Program, &Failure>, jobs: &[Job]) -> Vec<Outcome> {
        let late = Mutex::<HashMap<Digest, usize>>::default();
        let run = |job: &Job| {
            if let Some(outcome) = lock(&self.cache).get(&job.digest) {
                return outcome;
            }
            let chart = job.package.digest;
            let result = match lock(&late).get(&chart).copied() {
                Some(MAX_LATE..) => None,
                _ => Some(program.map_err(Clone::clone)?),
            };
            let outcome = match result.map(|program| program.template(job, self.deadline)) {
                Some(Ok(printed)) => Ok(printed),
                Some(Err(Stop::Failed(failure))) => Err(failure),
                Some(Err(Stop::Late)) | None => {
                    *lock(&late).entry(chart).or_default() += 1;
                    let seconds = self.deadline.as_secs_f32();
                    let cause = format!("Helm did not finish in {seconds}s");
                    Err(Failure::Unavailable(cause))
                }
            };
            lock(&self.cache).put(job.digest, &outcome);
            outcome
        };
        let run_within_budget = |job: &Job| {
            let outcome = run(job);
            let reserved = job.package.reserve(cache::size(&outcome));
            reserved.map_or_else(|error| Err(Failure::Refused(error.message)), |()| outcome)
        };
        jobs.par_iter().map(run_within_budget).collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
