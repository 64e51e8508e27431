//! `plan` and `sync`, which differ only in whether the server stores what it is sent.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::args::{PlanArgs, Shared, SyncArgs, WriteArgs};
use super::fanout::{self, Reached};
use super::inputs::Target;
use super::job::{Job, Prepared, Settings};
use super::progress::Progress;
use super::sync_scope::{self, SyncScope};
use super::waves::Waves;
use super::{Error, base, output};
use crate::io::git::Source;
use crate::model::humanize::{count, list, thousands};
use crate::model::snapshot::RepoPath;
use crate::report::{ClusterPlan, Section, Verdict};

pub async fn plan(shared: &Shared, args: &PlanArgs) -> Result<Verdict, Error> {
    match args.base.clone() {
        Some(rev) => {
            let user_data = args.write.diff.user_data();
            shared
                .off_thread(move |shared| base::run(shared, &rev, user_data))
                .await
        }
        None => {
            let (source, targets) = shared.off_thread(Shared::source_and_targets).await?;
            let settings = Settings::dry_run(&args.write);
            let run = Run::new(shared, &args.write, settings, false);
            run.all_at_once(Arc::new(source), targets).await
        }
    }
}

pub async fn sync(shared: &Shared, args: &SyncArgs) -> Result<Verdict, Error> {
    let asks = !args.yes && output::is_interactive();
    let run = Run::new(
        shared,
        &args.write,
        Settings::real(&args.write, args.wait),
        asks,
    );
    let in_waves = !args.all_at_once;
    let SyncScope {
        source,
        targets,
        waves,
        uncommitted,
    } = shared
        .off_thread(move |shared| SyncScope::set(shared, in_waves))
        .await?;
    confirm_uncommitted(uncommitted, asks).await?;
    let Some((newest, rules)) = waves else {
        return run.all_at_once(source, targets).await;
    };
    let rules = sync_scope::with_flags(rules, &newest.fleet, args)?;
    let waves = Waves {
        args,
        source,
        newest,
        rules,
    };
    run.in_waves(waves, targets).await
}

/// Says what is about to be delivered that no commit holds, and on a terminal asks first.
async fn confirm_uncommitted(files: Option<BTreeSet<RepoPath>>, asks: bool) -> Result<(), Error> {
    let Some(files) = files else {
        output::note("note: the folder is not in Git, so it can overwrite a newer commit");
        return Ok(());
    };
    if files.is_empty() {
        return Ok(());
    }
    output::note(&format!(
        "warning: this delivers uncommitted edits to {}\n\
         To deliver only the last commit, use --repo",
        list(&files, 20)
    ));
    if asks && !output::ask("Deliver uncommitted edits?").await {
        return Err(Error::Usage(
            "nothing was written: the uncommitted edits were not confirmed".into(),
        ));
    }
    Ok(())
}

struct Run<'a> {
    shared: &'a Shared,
    most: Option<usize>,
    asks: bool,
    settings: Arc<Settings>,
    progress: Arc<Progress>,
}

impl<'a> Run<'a> {
    fn new(shared: &'a Shared, args: &WriteArgs, settings: Settings, asks: bool) -> Self {
        Self {
            shared,
            most: args.max_replaced,
            asks,
            settings: Arc::new(settings),
            progress: Arc::default(),
        }
    }

    async fn all_at_once(
        self,
        source: Arc<Source>,
        targets: Vec<Target>,
    ) -> Result<Verdict, Error> {
        // Unless the whole plan must be seen first, no cluster waits for another.
        let reports = if self.is_guarded() {
            let jobs = self.each(source, targets, std::future::ready).await?;
            match self.agree(jobs).await {
                Ok(jobs) => {
                    fanout::each(jobs.into_iter().map(|job| (name_of(&job), finish(job)))).await?
                }
                Err(reports) => reports,
            }
        } else {
            self.each(source, targets, finish).await?
        };
        self.progress.clear();
        output::report(reports, self.shared.output)
    }

    async fn in_waves(self, waves: Waves<'_>, targets: Vec<Target>) -> Result<Verdict, Error> {
        let jobs = self
            .each(Arc::clone(&waves.source), targets, std::future::ready)
            .await?;
        self.progress.clear();
        let is_judged_only = |job: &Prepared| waves.rules.read_only.contains(&name_of(job));
        let (judged, chosen): (Vec<_>, _) = jobs.into_iter().partition(is_judged_only);
        let jobs = match self.agree(chosen).await {
            Ok(chosen) => chosen.into_iter().chain(judged).collect(),
            Err(reports) => return output::report(reports, self.shared.output),
        };
        let synced = waves.run(jobs).await?;
        self.progress.clear();
        output::document(&synced, || synced.page(), self.shared.output)?;
        Ok(synced.verdict())
    }

    /// Reads and plans each cluster, and hands `then` the job.
    async fn each<T, F>(
        &self,
        source: Arc<Source>,
        targets: Vec<Target>,
        then: fn(Prepared) -> F,
    ) -> Result<Vec<T>, Error>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let (settings, progress) = (Arc::clone(&self.settings), Arc::clone(&self.progress));
        let work = move |name: String, reached: Result<Reached, String>| {
            let (settings, progress) = (Arc::clone(&settings), Arc::clone(&progress));
            async move {
                let job = async { Job::prepare(reached?, settings, progress).await };
                then(
                    job.await
                        .map_err(|cause| Box::new(ClusterPlan::failed(&name, cause))),
                )
                .await
            }
        };
        fanout::reach(self.shared, source, targets, work).await
    }

    fn is_guarded(&self) -> bool {
        self.asks || self.most.is_some()
    }

    /// Gives the reports instead, if the plan as a whole must not go ahead.
    async fn agree(&self, jobs: Vec<Prepared>) -> Result<Vec<Prepared>, Vec<ClusterPlan>> {
        if !self.is_guarded() {
            return Ok(jobs);
        }
        match refusal(&jobs, self.most, self.asks).await {
            Some(reason) => Err(jobs.iter().map(|job| refused(job, &reason)).collect()),
            None => Ok(jobs.into_iter().map(|job| job.map(Job::agreed)).collect()),
        }
    }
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
