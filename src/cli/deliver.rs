//! `plan` and `sync`, which differ only in whether the server stores what it is sent.

use std::sync::Arc;

use super::args::{PlanArgs, Shared, SyncArgs, WriteArgs};
use super::fanout::{self, Reached};
use super::job::{Job, Settings};
use super::progress::Progress;
use super::{Error, base, output};
use crate::report::{ClusterPlan, Section, Verdict};
use crate::words::{count, thousands};

/// A cluster's job, or the report of why it has none.
type Prepared = Result<Job, Box<ClusterPlan>>;

pub async fn plan(shared: &Shared, args: &PlanArgs) -> Result<Verdict, Error> {
    match args.base.clone() {
        Some(rev) => {
            let user_data = args.write.diff.user_data();
            shared
                .off_thread(move |shared| base::run(shared, &rev, user_data))
                .await
        }
        None => run(shared, &args.write, Settings::dry_run(&args.write), false).await,
    }
}

pub async fn sync(shared: &Shared, args: &SyncArgs) -> Result<Verdict, Error> {
    let asks = !args.yes && output::is_interactive();
    run(
        shared,
        &args.write,
        Settings::real(&args.write, args.wait),
        asks,
    )
    .await
}

async fn run(
    shared: &Shared,
    args: &WriteArgs,
    settings: Settings,
    asks: bool,
) -> Result<Verdict, Error> {
    let (settings, progress) = (Arc::new(settings), Arc::new(Progress::default()));
    let prepare = {
        let progress = Arc::clone(&progress);
        move |name: String, reached: Result<Reached, String>| {
            let (settings, progress) = (Arc::clone(&settings), Arc::clone(&progress));
            async move {
                let failed = |cause| Box::new(ClusterPlan::failed(&name, cause));
                let job = Job::prepare(reached.map_err(failed)?, settings, progress);
                job.await.map_err(failed)
            }
        }
    };
    // Unless the whole plan must be seen first, no cluster waits for another.
    let reports = if asks || args.max_replaced.is_some() {
        let jobs = fanout::each_reached(shared, prepare).await?;
        match refusal(&jobs, args.max_replaced, asks).await {
            Some(reason) => jobs.iter().map(|job| refused(job, &reason)).collect(),
            None => {
                fanout::each(
                    jobs.into_iter()
                        .map(|job| (name_of(&job), finish(job.map(Job::agreed)))),
                )
                .await?
            }
        }
    } else {
        let work = move |name, reached| {
            let prepared = prepare(name, reached);
            async move { finish(prepared.await).await }
        };
        fanout::each_reached(shared, work).await?
    };
    progress.clear();
    output::report(reports, shared.output)
}

async fn finish(prepared: Prepared) -> ClusterPlan {
    match prepared {
        Ok(job) => job.finish().await,
        Err(report) => *report,
    }
}

fn name_of(prepared: &Prepared) -> String {
    prepared
        .as_ref()
        .map_or_else(|report| report.name.clone(), |job| job.name().into())
}

fn preview(prepared: &Prepared) -> ClusterPlan {
    prepared
        .as_ref()
        .map_or_else(|report| (**report).clone(), Job::preview)
}

fn refused(prepared: &Prepared, reason: &str) -> ClusterPlan {
    let report = preview(prepared);
    let concerned = !report.changes.is_empty();
    report.with_error(concerned.then(|| format!("nothing was written: {reason}")))
}

/// Why the plan as a whole must not go ahead.
async fn refusal(jobs: &[Prepared], most: Option<usize>, asks: bool) -> Option<String> {
    let nodes: Option<usize> = jobs.iter().flatten().map(Job::disrupted).sum();
    match (nodes, most) {
        (Some(0), _) => return None,
        (None, Some(_)) => {
            return Some(
                "some of the nodes that this may replace cannot be counted against --max-replaced"
                    .into(),
            );
        }
        (Some(nodes), Some(most)) if nodes > most => {
            return Some(format!(
                "this replaces or removes up to {}, and --max-replaced is {}",
                count(nodes, "node"),
                thousands(most)
            ));
        }
        _ if !asks => return None,
        _ => {}
    }
    let previews: Vec<_> = jobs.iter().map(preview).collect();
    output::note(&ClusterPlan::page(&previews).to_terminal());
    let nodes = nodes.map_or("an unknown number of nodes".into(), |nodes| {
        format!("up to {}", count(nodes, "node"))
    });
    let agreed = output::ask(&format!("Replace or drain {nodes}?")).await;
    (!agreed).then(|| "the plan was not confirmed".into())
}
