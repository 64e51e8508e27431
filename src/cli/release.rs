//! `release`. It renders nothing: a broken template must not bar the way out.

use std::sync::Arc;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, ValueEnum};
use jiff::Timestamp;

use super::args::{ContextArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::plan::disruptive_mutations;
use crate::decide::plan::release::{self, Leftover, Release};
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{Knowledge, Observed, WriteError};
use crate::model::karpenter::ObjectId;
use crate::repo::fleet::Mode;
use crate::report::{ClusterRelease, ObjectRelease, ReleaseState, Verdict};

const MAX_ATTEMPTS: usize = 4;

#[derive(Clone, Debug, Args)]
pub struct ReleaseArgs {
    /// Only these objects, as `web` or `NodePool/web`
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    /// Every cluster; otherwise choose some with --cluster or -l
    #[arg(long, env = "FLEETWRIGHT_ALL_CLUSTERS", value_parser = FalseyValueParser::new())]
    all_clusters: bool,
    /// What becomes of a freeze, a churn breaker or a retirement in force [default: hold the pool]
    #[arg(long, env = "FLEETWRIGHT_INTERVENTIONS", value_name = "WHAT")]
    interventions: Option<Leftover>,
    /// Have the servers check the writes, and change nothing
    #[arg(long, env = "FLEETWRIGHT_DRY_RUN", value_parser = FalseyValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    contexts: ContextArgs,
}

impl ValueEnum for Leftover {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Lift, Self::Keep]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Lift => PossibleValue::new("lift").help("Take it out of the spec"),
            Self::Keep => PossibleValue::new("keep").help("Leave it in the spec for good"),
        })
    }
}

pub async fn run(shared: &Shared, args: &ReleaseArgs) -> Result<Verdict, Error> {
    let chosen = &shared.clusters;
    if !args.all_clusters && chosen.cluster.is_empty() && chosen.selector.is_none() {
        return Err(Error::Usage(
            "say which clusters to release: --cluster, -l or --all-clusters".into(),
        ));
    }
    let sights = contexts::read(contexts::choose(shared, &args.contexts).await?).await?;
    let complete =
        (sights.iter()).map(|(_, it)| it.as_ref().ok().filter(|it| it.unread().is_none()));
    if let Some(all) = complete.collect::<Option<Vec<_>>>() {
        let objects = all.into_iter().flat_map(Observed::objects);
        ObjectId::check_called(&args.objects, objects.map(|live| live.id()))
            .map_err(Error::Usage)?;
    }
    let args = Arc::new(args.clone());
    let task = |(target, observed): (Target, Knowledge<Observed>)| {
        let args = Arc::clone(&args);
        (target.name.clone(), async move {
            let mut report = ClusterRelease {
                name: target.name.clone(),
                ..ClusterRelease::default()
            };
            let outcome = release_all(&target, observed, &args, &mut report.objects).await;
            report.error = outcome.err();
            report.warning = warning(&target).filter(|_| !report.objects.is_empty());
            report
        })
    };
    output::report(
        fanout::each(sights.into_iter().map(task)).await?,
        shared.output,
    )
}

fn warning(target: &Target) -> Option<String> {
    let (_, cluster) = target.member.as_ref()?;
    (cluster.mode == Mode::Manage).then(|| {
        "it is in `mode: manage`, so a running hub or the next `sync` adopts again whatever is \
         still in Git: set `mode: observe` first"
            .into()
    })
}

async fn release_all(
    target: &Target,
    observed: Knowledge<Observed>,
    args: &ReleaseArgs,
    done: &mut Vec<ObjectRelease>,
) -> Result<(), String> {
    let mut observed = observed.map_err(|unknown| unknown.to_string())?;
    let connection = target.connection.as_ref().map_err(ToString::to_string)?;
    if let Some((fleet, cluster)) = &target.member {
        let doubt = |live| release::mistaken_identity(live, &fleet.name, &cluster.name);
        if let Some(doubt) = observed.objects().find_map(doubt) {
            return Err(format!(
                "{doubt}; `--all-contexts --cluster {}` releases it, whoever marked it",
                cluster.context
            ));
        }
    }
    let ids = Vec::from_iter(observed.objects().map(|live| live.id()));
    for id in ids.into_iter().filter(|id| id.is_among(&args.objects)) {
        if let Some((state, message)) = release_one(connection, &mut observed, &id, args).await? {
            let message = Some(message).filter(|text| !text.is_empty());
            done.push(ObjectRelease { id, state, message });
        }
    }
    (observed.unread()).map_or(Ok(()), |unknown| Err(unknown.to_string()))
}

/// `None` if it has no marks, or has gone. An error means that the cluster was lost.
async fn release_one(
    connection: &Connection,
    observed: &mut Observed,
    id: &ObjectId,
    args: &ReleaseArgs,
) -> Result<Option<(ReleaseState, String)>, String> {
    for _ in 0..MAX_ATTEMPTS {
        let Some((view, live)) = observed.kinds.get(&id.kind).zip(observed.get(id)) else {
            return Ok(None);
        };
        let (request, notes) = match release::plan(live, args.interventions, Timestamp::now()) {
            Some(Release::Write(request, notes)) => (request, notes.join("; ")),
            Some(Release::Held(reason)) => return Ok(Some((ReleaseState::Held, reason))),
            None => return Ok(None),
        };
        let mut reply = connection.write(&view.api, &id.name, &request, true).await;
        if let Ok(Some(stored)) = &reply
            && let Some(mutations) = disruptive_mutations(live, &request, stored)
        {
            let reason = format!("{mutations}; exempt the object from that, and release it again");
            return Ok(Some((ReleaseState::Held, reason)));
        }
        if reply.is_ok() && !args.dry_run {
            reply = connection.write(&view.api, &id.name, &request, false).await;
        }
        match reply {
            Ok(_) if args.dry_run => return Ok(Some((ReleaseState::Planned, notes))),
            Ok(_) => return Ok(Some((ReleaseState::Released, notes))),
            Err(WriteError::Refused(reason)) => return Ok(Some((ReleaseState::Failed, reason))),
            Err(WriteError::Failed(error)) => return Err(format!("{id}: {error}")),
            Err(WriteError::Stale) => {
                let fresh = connection.observe(Scope::Config).await;
                *observed = fresh.map_err(|unknown| unknown.to_string())?;
            }
        }
    }
    let reason = "another writer keeps changing it".into();
    Ok(Some((ReleaseState::Failed, reason)))
}
