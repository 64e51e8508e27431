//! From the shared flags to a fleet, its chosen clusters and their renders.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::args::Shared;
use super::{Error, output};
use crate::engine::discovery;
use crate::io::git::{Origin, Source};
use crate::io::helm;
use crate::io::kube::Connector;
use crate::model::humanize::{count, list};
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::{Cluster, Fleet, Selection};
use crate::repo::render::Desired;
use crate::repo::yaml::Diagnostic;

/// A chosen cluster, and what Git wants of it.
pub struct Target {
    pub cluster: Cluster,
    pub desired: Result<Desired, Diagnostic>,
}

impl Shared {
    pub fn origin(&self) -> Result<Origin, Error> {
        let args = &self.repository;
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match (&args.fleet, &args.repo) {
            (Some(_), Some(_)) => usage("give either --fleet or --repo, not both"),
            (None, Some(url)) => Ok(Origin::Git {
                url: url.clone(),
                rev: args.rev.clone(),
                path: args.path.clone(),
            }),
            (_, None) if args.rev.is_some() || args.path.is_some() => {
                usage("--rev and --path need --repo; for the repository here, add `--repo .`")
            }
            (folder, None) => Ok(Origin::Folder(folder.clone().unwrap_or_else(|| ".".into()))),
        }
    }

    /// The fleet's folder, for a command that writes there.
    pub fn checkout(&self, command: &str) -> Result<PathBuf, Error> {
        match self.origin()? {
            Origin::Folder(folder) => Ok(folder),
            Origin::Git { .. } => Err(Error::Usage(format!(
                "`{command}` writes files, so it needs a checkout: use --fleet, not --repo"
            ))),
        }
    }

    pub fn selection(&self) -> Selection {
        Selection {
            shards: None,
            names: self.clusters.cluster.clone(),
            selector: self.clusters.selector.clone(),
        }
    }

    pub fn connector(&self) -> Connector {
        let lists = self.clusters.kubeconfig.iter();
        Connector {
            kubeconfigs: lists.flat_map(std::env::split_paths).collect(),
            timeout: self.clusters.timeout,
            management: self.discovery.management_context.clone(),
            search: self.discovery.search(),
            roster: Arc::clone(&self.roster),
        }
    }

    /// Gives these flags with the clusters that they discover.
    pub async fn discovering(&self) -> Result<Self, Error> {
        let connector = self.connector();
        let roster = Arc::new(discovery::search(&connector, &connector.load()?).await?);
        for note in &roster.notes {
            output::note(&format!("note: {note}"));
        }
        Ok(Self {
            roster,
            ..self.clone()
        })
    }

    /// Git and rendering block, and a signal must still end the command.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let shared = self.clone();
        let read = tokio::task::spawn_blocking(move || read(&shared)).await;
        read.map_err(|error| Error::io("read the repository")(error.into()))?
    }

    pub fn source(&self) -> Result<Source, Error> {
        Ok(Source::open(self.origin()?, self.git.options(), None)?)
    }

    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(self.source()?.snapshot()?)
    }

    pub fn load(&self, snapshot: &Snapshot) -> Result<Fleet, Diagnostic> {
        Fleet::load_with(snapshot, &Arc::new(discovery::inventory(&self.roster)))
    }

    pub fn fleet(&self) -> Result<(Snapshot, Arc<Fleet>), Error> {
        let snapshot = self.snapshot()?;
        let fleet = self.load(&snapshot)?;
        Ok((snapshot, Arc::new(fleet)))
    }

    pub fn targets(&self) -> Result<Vec<Target>, Error> {
        Ok(self.source_and_targets()?.1)
    }

    pub fn source_and_targets(&self) -> Result<(Source, Vec<Target>), Error> {
        let source = self.source()?;
        let snapshot = source.snapshot()?;
        let fleet = Arc::new(self.load(&snapshot)?);
        Ok((source, self.render(&snapshot, &fleet)?))
    }

    pub fn render(&self, snapshot: &Snapshot, fleet: &Arc<Fleet>) -> Result<Vec<Target>, Error> {
        Ok(render(snapshot, fleet, self.selection().of(fleet)?))
    }
}

/// Renders these clusters, and says on stderr what failed or was skipped.
pub fn render(snapshot: &Snapshot, fleet: &Arc<Fleet>, clusters: Vec<&Cluster>) -> Vec<Target> {
    let renders = Desired::render(snapshot, fleet, &clusters, helm::run);
    let target = |(cluster, desired): (&Cluster, _)| Target {
        cluster: cluster.clone(),
        desired,
    };
    let targets: Vec<_> = clusters.into_iter().zip(renders).map(target).collect();
    print_notes(&targets);
    print_faults(&targets);
    targets
}

/// A fault that many clusters share is printed once.
fn print_faults(targets: &[Target]) {
    let mut faults = BTreeMap::<_, Vec<_>>::new();
    for target in targets {
        if let Err(fault) = &target.desired {
            faults.entry(fault).or_default().push(&target.cluster.name);
        }
    }
    for (fault, clusters) in faults {
        let report = fault.report();
        output::error(&format!(
            "{}\n  = affects {}\n",
            report.trim_end(),
            list(clusters, 5)
        ));
    }
}

fn print_notes(targets: &[Target]) {
    let mut skipped = BTreeMap::new();
    let mut notes = BTreeSet::new();
    for desired in targets.iter().flat_map(|target| &target.desired) {
        notes.extend(&desired.rendered.notes);
        for (kind, &number) in &desired.rendered.skipped {
            let most = skipped.entry(kind).or_insert(number);
            *most = number.max(*most);
        }
    }
    for note in notes {
        output::note(&format!("note: {note}"));
    }
    if !skipped.is_empty() {
        let objects = count(skipped.values().sum(), "object");
        let kinds = list(
            skipped
                .iter()
                .map(|(kind, number)| format!("{number} {kind}")),
            8,
        );
        output::note(&format!(
            "note: skipped {objects} of kinds that are not Karpenter's: {kinds}"
        ));
    }
}
