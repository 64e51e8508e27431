//! Which clusters a `sync` reads and writes, and in which waves.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::Error;
use super::args::{Shared, SyncArgs};
use super::inputs::Target;
use crate::decide::rollout::Release;
use crate::io::check::Checks;
use crate::io::config::OperatorConfig;
use crate::io::git::Source;
use crate::model::audit::{Act, Bypass, SyncRun};
use crate::model::snapshot::RepoPath;
use crate::model::suggest;
use crate::repo::fleet::{Approval, Fleet, LAST_WAVE};

pub struct SyncScope {
    pub source: Arc<Source>,
    pub targets: Vec<Target>,
    /// Only for a fleet with `rollout:`.
    pub newest: Option<Arc<Release>>,
    /// As [`Source::uncommitted`] gives them.
    pub uncommitted: Option<BTreeSet<RepoPath>>,
}

impl SyncScope {
    pub fn read(shared: &Shared) -> Result<Self, Error> {
        let source = Arc::new(shared.source()?);
        let snapshot = source.snapshot()?;
        let fleet = Arc::new(shared.load(&snapshot)?);
        let (selection, in_waves) = (shared.selection(), fleet.rollout.is_some());
        let chosen = selection.of(&fleet)?;
        let involved = if in_waves {
            selection.with_earlier_waves(&fleet)
        } else {
            chosen
        };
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
        let render = |target: &Target| {
            (
                target.cluster.name.clone(),
                target.desired.clone().map(Arc::new),
            )
        };
        let newest = in_waves.then(|| {
            Arc::new(Release::of(
                &revision,
                fleet,
                targets.iter().map(render).collect(),
            ))
        });
        Ok(Self {
            source,
            targets,
            newest,
            uncommitted,
        })
    }
}

/// Refuses a mistyped name in `--approve` or `--skip`.
pub fn check_names(fleet: &Fleet, args: &SyncArgs) -> Result<(), Error> {
    let waves = fleet.rollout.iter().flat_map(|rollout| &rollout.waves);
    let waves = Vec::from_iter(waves.map(|wave| wave.name.as_str()).chain([LAST_WAVE]));
    let clusters = fleet.clusters.iter().map(|cluster| cluster.name.as_str());
    let skippable = clusters.chain(waves.clone()).collect();
    let given = [
        ("wave", &args.approve, waves),
        ("cluster", &args.skip, skippable),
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
    Ok(())
}

/// The checks of the config file. One that is missing would only hold its gate after the write.
pub fn checks(shared: &Shared, args: &SyncArgs, newest: Option<&Release>) -> Result<Checks, Error> {
    let rollout = newest
        .and_then(|it| it.fleet.rollout.as_ref())
        .filter(|_| !args.all_at_once);
    let named = Vec::from_iter(
        rollout
            .iter()
            .flat_map(|it| &it.waves)
            .flat_map(|wave| &wave.checks),
    );
    let checks = match args.config.as_deref().filter(|_| !named.is_empty()) {
        Some(file) => OperatorConfig::load(file, &shared.origin()?)?.checks,
        None => Checks::new(),
    };
    match named
        .iter()
        .find(|name| !checks.contains_key(name.as_str()))
    {
        Some(name) => {
            let fault = name.error(format!("the check `{}` is not defined", name.as_str()));
            Err(fault
                .with_help("define it under `checks:` in the file of --config")
                .into())
        }
        None => Ok(checks),
    }
}

/// Has each write say who ran `sync`, and which safeguards of the rollout its flags go past.
pub fn attribute(targets: &mut [Target], args: &SyncArgs) -> Result<(), Error> {
    let act = Act::checked(
        &args.name.get(),
        args.reason.text.as_deref(),
        None,
        Timestamp::now(),
    );
    let act = act.map_err(Error::Usage)?;
    for desired in targets.iter_mut().flat_map(|target| &mut target.desired) {
        let rollout = desired.fleet.rollout.as_ref();
        let wave = rollout.and_then(|it| it.waves.get(it.wave_of(&desired.cluster)));
        let wave = wave
            .filter(|it| it.approval == Approval::Required)
            .map(|it| it.name.to_string());
        let bypasses = match rollout.is_some() && args.all_at_once {
            true => [
                Some(Bypass::AllAtOnce),
                wave.map(|wave| Bypass::Approval { wave }),
            ],
            false => [
                None,
                wave.filter(|it| args.approve.contains(it))
                    .map(|wave| Bypass::ApprovalInAdvance { wave }),
            ],
        };
        let (act, bypasses) = (act.clone(), bypasses.into_iter().flatten().collect());
        desired.sync_run = Some(SyncRun { act, bypasses });
    }
    Ok(())
}
