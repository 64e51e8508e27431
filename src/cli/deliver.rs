//! `plan` and `sync`, which differ only in whether the server stores what it is sent.

use std::collections::BTreeSet;
use std::future::{Ready, ready};
use std::sync::Arc;

use super::args::{PlanArgs, Shared, SyncArgs, WriteArgs};
use super::fanout::{self, Reached};
use super::inputs::Target;
use super::job::{Job, Prepared, Proposal, Settings, preview_of};
use super::progress::Progress;
use super::sync_scope::{self, SyncScope};
use super::waves::Waves;
use super::{Error, base, output};
use crate::decide::rollout::Release;
use crate::engine::Grant;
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
            let reports = run
                .all_at_once(Arc::new(source), targets, finish, |report| report)
                .await?;
            output::report(reports, shared.output)
        }
    }
}

pub async fn sync(shared: &Shared, args: &SyncArgs) -> Result<Verdict, Error> {
    let asks = !args.yes && output::is_interactive();
    let run = Run::new(
        shared,
        &args.write,
        Settings::real(&args.write, args.wait, asks),
        asks,
    );
    let SyncScope {
        source,
        mut targets,
        newest,
        uncommitted,
    } = shared.off_thread(SyncScope::read).await?;
    sync_scope::attribute(&mut targets, args)?;
    let checks = Arc::new(sync_scope::checks(shared, args, newest.as_deref())?);
    confirm_uncommitted(uncommitted, asks).await?;
    let waves = |newest| Waves {
        shared,
        args,
        source: Arc::clone(&source),
        checks: Arc::clone(&checks),
        progress: &run.progress,
        newest,
    };
    let synced = match newest {
        Some(newest) if args.all_at_once => {
            sync_scope::check_names(&newest.fleet, args)?;
            let jobs = run.agree_to_waves(Arc::clone(&source), targets, ready);
            match jobs.await? {
                // A halt is recorded only where the change is, so every cluster has a say.
                Ok(jobs) if !jobs.iter().flatten().any(|it| it.work.is_stopped()) => {
                    let selection = shared.selection();
                    let chosen = selection.of(&newest.fleet)?.into_iter();
                    let chosen = BTreeSet::from_iter(chosen.map(|it| it.name.as_str()));
                    let is_chosen = |job: &Prepared| chosen.contains(&*preview_of(job).name);
                    let reports = spawn_each(jobs.into_iter().filter(is_chosen), finish).await?;
                    run.progress.clear();
                    return output::report(reports, shared.output);
                }
                Ok(jobs) => {
                    waves(newest)
                        .run(jobs.into_iter().map(hand_over).collect())
                        .await?
                }
                Err(reports) => return output::report(reports, shared.output),
            }
        }
        Some(newest) => {
            sync_scope::check_names(&newest.fleet, args)?;
            let jobs = run.agree_to_waves(Arc::clone(&source), targets, |it| ready(hand_over(it)));
            match jobs.await? {
                Ok(jobs) => waves(newest).run(jobs).await?,
                Err(reports) => return output::report(reports, shared.output),
            }
        }
        None => {
            let all = run.all_at_once(Arc::clone(&source), targets, finish_unless_stopped, Ok);
            let (mut reports, mut stopped) = (Vec::new(), Vec::new());
            for finished in all.await? {
                finished.map_or_else(|job| stopped.push(*job), |report| reports.push(report));
            }
            let Some(newest) = release_of(&stopped) else {
                return output::report(reports, shared.output);
            };
            let mut synced = waves(newest)
                .run(stopped.into_iter().map(Ok).map(hand_over).collect())
                .await?;
            synced.clusters.extend(reports);
            synced.clusters.sort_by(|a, b| a.name.cmp(&b.name));
            synced
        }
    };
    run.progress.clear();
    output::document(&synced, || synced.page(), shared.output)?;
    Ok(synced.verdict())
}

/// `None` for no jobs.
fn release_of(jobs: &[Proposal]) -> Option<Arc<Release>> {
    let first = jobs.first()?.work.desired();
    let desired = jobs.iter().map(|job| {
        (
            job.preview.name.clone(),
            Ok(Arc::new(job.work.desired().clone())),
        )
    });
    Some(Arc::new(Release::of(
        &first.revision,
        Arc::clone(&first.fleet),
        desired.collect(),
    )))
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

/// The jobs, or their reports if the plan as a whole must not go ahead.
type Agreed<T> = Result<Vec<Prepared<T>>, Vec<ClusterPlan>>;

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

    /// Hands `then` each job, or `refused` each report if the plan must not go ahead.
    async fn all_at_once<T, F>(
        &self,
        source: Arc<Source>,
        targets: Vec<Target>,
        then: fn(Prepared) -> F,
        refused: fn(ClusterPlan) -> T,
    ) -> Result<Vec<T>, Error>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        // Unless the whole plan must be seen first, no cluster waits for another.
        let results = if self.settings.is_guarded {
            let jobs = self.each(source, targets, ready).await?;
            match self.agree(jobs).await {
                Ok(jobs) => spawn_each(jobs, then).await?,
                Err(reports) => reports.into_iter().map(refused).collect(),
            }
        } else {
            self.each(source, targets, then).await?
        };
        self.progress.clear();
        Ok(results)
    }

    /// The clusters of earlier waves are only read, so they are no part of what is agreed.
    async fn agree_to_waves<T: Send + 'static>(
        &self,
        source: Arc<Source>,
        targets: Vec<Target>,
        keep: fn(Prepared) -> Ready<Prepared<T>>,
    ) -> Result<Agreed<T>, Error> {
        let selection = self.shared.selection();
        let chosen = targets.iter().filter(|it| selection.includes(&it.cluster));
        let chosen = BTreeSet::from_iter(chosen.map(|it| it.cluster.name.clone()));
        let jobs = self.each(source, targets, keep).await?;
        self.progress.clear();
        let (chosen, read_only): (_, Vec<_>) = jobs
            .into_iter()
            .partition(|it| chosen.contains(&preview_of(it).name));
        Ok((self.agree(chosen).await).map(|chosen| chosen.into_iter().chain(read_only).collect()))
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

    async fn agree<T>(&self, jobs: Vec<Prepared<T>>) -> Agreed<T> {
        if !self.settings.is_guarded {
            return Ok(jobs);
        }
        match refusal(&jobs, self.most, self.asks).await {
            Some(reason) => Err(jobs.iter().map(|job| refused(job, &reason)).collect()),
            None => Ok(jobs),
        }
    }
}

async fn spawn_each<T, F>(
    jobs: impl IntoIterator<Item = Prepared>,
    then: fn(Prepared) -> F,
) -> Result<Vec<T>, Error>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let task = |job| (preview_of(&job).name.clone(), then(job));
    fanout::each(jobs.into_iter().map(task)).await
}

fn hand_over(prepared: Prepared) -> Prepared<Arc<Grant>> {
    prepared.map(Proposal::hand_over)
}

async fn finish(prepared: Prepared) -> ClusterPlan {
    match prepared {
        // Boxed when it starts, so that a cluster that waits its turn takes little memory.
        Ok(job) => Box::pin(job.work.finish()).await,
        Err(report) => *report,
    }
}

/// Gives back a job whose cluster has a pause or a halt.
async fn finish_unless_stopped(prepared: Prepared) -> Result<ClusterPlan, Box<Proposal>> {
    match prepared {
        Ok(job) if job.work.is_stopped() => Err(Box::new(job)),
        other => Ok(finish(other).await),
    }
}

fn refused<T>(prepared: &Prepared<T>, reason: &str) -> ClusterPlan {
    let report = preview_of(prepared).clone();
    let concerned = !report.changes.is_empty();
    report.with_error(concerned.then(|| format!("nothing was written: {reason}")))
}

/// Why the plan as a whole must not go ahead.
async fn refusal<T>(jobs: &[Prepared<T>], most: Option<usize>, asks: bool) -> Option<String> {
    let nodes: Option<usize> = jobs.iter().flatten().map(|it| it.disrupted).sum();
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
    let previews: Vec<_> = jobs.iter().map(preview_of).cloned().collect();
    output::note(&ClusterPlan::page(&previews).to_terminal());
    let nodes = nodes.map_or("an unknown number of nodes".into(), |nodes| {
        format!("up to {}", count(nodes, "node"))
    });
    let agreed = output::ask(&format!("Replace or drain {nodes}?")).await;
    (!agreed).then(|| "the plan was not confirmed".into())
}
