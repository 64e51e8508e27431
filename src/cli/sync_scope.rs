//! Which clusters a `sync` reads and writes, and in which waves.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Error;
use super::args::{Shared, SyncArgs};
use super::inputs::Target;
use crate::decide::rollout::{Release, Rules};
use crate::io::git::Source;
use crate::model::snapshot::RepoPath;
use crate::model::suggest;
use crate::repo::fleet::{Cluster, Fleet, LAST_WAVE};

pub struct SyncScope {
    pub source: Arc<Source>,
    pub targets: Vec<Target>,
    pub waves: Option<(Arc<Release>, Rules)>,
    /// As [`Source::uncommitted`] gives them.
    pub uncommitted: Option<BTreeSet<RepoPath>>,
}

impl SyncScope {
    /// Choosing a cluster does not jump its queue: those of earlier waves are judged, unwritten.
    pub fn set(shared: &Shared, in_waves: bool) -> Result<Self, Error> {
        let source = Arc::new(shared.source()?);
        let snapshot = source.snapshot()?;
        let fleet = Arc::new(shared.load(&snapshot)?);
        let rollout = fleet.rollout.as_ref().filter(|_| in_waves);
        let chosen = shared.selection().of(&fleet)?;
        let wave_of = |cluster: &Cluster| rollout.map(|rollout| rollout.wave_of(cluster));
        let last = chosen.iter().filter_map(|cluster| wave_of(cluster)).max();
        let chosen: BTreeSet<_> = chosen.iter().map(|cluster| &cluster.name).collect();
        let is_involved =
            |cluster: &Cluster| chosen.contains(&cluster.name) || wave_of(cluster) < last;
        let involved: Vec<_> = fleet.clusters.iter().filter(|it| is_involved(it)).collect();
        let mut targets = super::inputs::render(&snapshot, &fleet, involved);

        let uncommitted = source.uncommitted(&snapshot)?;
        let mut revision = snapshot.revision().clone();
        // An edit outside the fleet's folder, or an ignored file, shows only once it has been read.
        if uncommitted.as_ref().is_some_and(|files| !files.is_empty()) {
            revision.mark_dirty();
            for desired in targets.iter_mut().flat_map(|target| &mut target.desired) {
                desired.revision = revision.clone();
            }
        }
        if rollout.is_none() {
            return Ok(Self {
                source,
                targets,
                waves: None,
                uncommitted,
            });
        }

        let render = |target: &Target| {
            (
                target.cluster.name.clone(),
                target.desired.clone().map(Arc::new),
            )
        };
        let renders = targets.iter().map(render).collect();
        let newest = Release::of(&revision, Arc::clone(&fleet), renders);
        let mut rules = Rules::of(&fleet, is_involved);
        rules.read_only = rules
            .clusters()
            .filter(|name| !chosen.contains(name))
            .cloned()
            .collect();
        // A job that is run again must not start every soak anew.
        rules.trusts_the_past = true;
        Ok(Self {
            source,
            targets,
            waves: Some((Arc::new(newest), rules)),
            uncommitted,
        })
    }
}

/// Takes in `--approve`, and refuses a slip in it or in `--skip`.
pub fn with_flags(mut rules: Rules, fleet: &Fleet, args: &SyncArgs) -> Result<Rules, Error> {
    let waves = fleet.rollout.iter().flat_map(|rollout| &rollout.waves);
    let waves = waves
        .map(|wave| wave.name.as_str())
        .chain([LAST_WAVE])
        .collect();
    let clusters = fleet
        .clusters
        .iter()
        .map(|cluster| cluster.name.as_str())
        .collect();
    let given: [(_, _, Vec<_>); 2] = [
        ("wave", &args.approve, waves),
        ("cluster", &args.skip, clusters),
    ];
    for (kind, names, known) in given {
        if let Some(slip) = names.iter().find(|name| !known.contains(&name.as_str())) {
            let help = suggest::did_you_mean(slip, known).map(|help| format!(" ({help})"));
            return Err(Error::Usage(format!(
                "the fleet has no {kind} `{slip}`{}",
                help.unwrap_or_default()
            )));
        }
    }
    for wave in &mut rules.waves {
        wave.needs_approval &= !args.approve.contains(&wave.name);
    }
    Ok(rules)
}
