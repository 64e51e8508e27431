//! `import`: a fleet repository from live clusters, which it only reads.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;

use super::args::{ContextArgs, InitArgs, Shared};
use super::contexts::{self, Sight};
use super::{Error, init, output};
use crate::decide::plan::release::mistaken_identity;
use crate::model::cluster::UnknownKind;
use crate::model::code::Severity;
use crate::model::humanize::{list, name_of};
use crate::model::intervention::Interventions;
use crate::model::karpenter::ObjectId;
use crate::repo::fleet::FLEET_FILE;
use crate::repo::import::{Import, Member, import};
use crate::repo::validate::{self, Against};
use crate::report::{ClusterImport, Imported, LeftOut, Verdict};

#[derive(Debug, Args)]
pub struct ImportArgs {
    #[command(flatten)]
    place: InitArgs,
    /// Leave these objects out, as `web` or `NodePool/web`
    #[arg(
        long,
        env = "FLEETWRIGHT_EXCEPT",
        value_name = "OBJECT,…",
        value_delimiter = ','
    )]
    except: Vec<String>,
    /// Every context of the kubeconfig is read in any case; --cluster picks among them
    #[arg(long, hide = true)]
    all_contexts: bool,
}

pub async fn run(shared: &Shared, args: &ImportArgs) -> Result<Verdict, Error> {
    let dir = init::folder(shared, &args.place);
    let fleet = init::fleet_name(&args.place, dir)?;
    init::refuse_existing(dir, [FLEET_FILE])?;
    let all = ContextArgs { all_contexts: true };
    let sights = contexts::read(contexts::choose(shared, &all).await?).await?;
    let (members, mut clusters) = enrol(&sights, !shared.clusters.cluster.is_empty());
    let objects = members.iter().flat_map(|it| it.observed.objects());
    let mut report = Imported::default();
    if !members.is_empty() {
        ObjectId::check_called(&args.except, objects.map(|live| live.id()))
            .map_err(Error::Usage)?;
        let import = import(&fleet, &members, &args.except)?;
        if !import.folders.is_empty() {
            init::refuse_existing(dir, import.folders.iter().map(String::as_str))?;
            report.files = init::write_new(dir, &import.files)?;
            report.warnings = warnings(&fleet, &members, &import);
        }
        let enrolled =
            (clusters.iter_mut()).filter(|it| it.error.is_none() && it.skipped.is_none());
        for (cluster, desired) in enrolled.zip(&import.renders) {
            cluster.objects = desired.rendered.objects.len();
        }
        let left_out = |((id, reason), clusters)| LeftOut {
            id,
            reason,
            clusters,
        };
        report.left_out = import.left_out.into_iter().map(left_out).collect();
    }
    report.clusters = clusters;
    output::document(&report, || report.page(), shared.output)?;
    Ok(report.verdict())
}

/// The clusters that can join the fleet, and a line of the report for every context.
fn enrol(sights: &[Sight], were_named: bool) -> (Vec<Member<'_>>, Vec<ClusterImport>) {
    let (mut members, mut lines) = (Vec::new(), Vec::new());
    let mut seen = BTreeMap::new();
    for (target, observed) in sights {
        let name = contexts::own_name(target, sights);
        let (mut error, mut skipped) = (None, None);
        match observed {
            Err(unknown) if unknown.kind == UnknownKind::KarpenterMissing && !were_named => {
                skipped = Some("it has no Karpenter".into());
            }
            Err(unknown) => error = Some(unknown.to_string()),
            Ok(observed) if observed.is_old() => {
                error = Some("it serves only v1beta1: see `fleetwright migrate`".into());
            }
            Ok(observed) => {
                let crds = observed.kinds.values();
                let mut crds = crds.filter_map(|view| view.crd.as_ref().err());
                let uid = observed.objects().next().map(|live| &live.metadata.uid);
                if let Some(unknown) = observed.unread().or(crds.next()) {
                    error = Some(unknown.to_string());
                } else if let Some(first) = uid.and_then(|uid| seen.get(uid)) {
                    skipped = Some(format!("it is the same cluster as {first}"));
                } else {
                    seen.extend(uid.map(|uid| (uid, name)));
                    members.push(Member {
                        name,
                        context: &target.name,
                        observed,
                    });
                }
            }
        }
        lines.push(ClusterImport {
            name: name.into(),
            error,
            skipped,
            objects: 0,
        });
    }
    (members, lines)
}

fn warnings(fleet: &str, members: &[Member], import: &Import) -> Vec<String> {
    let (mut warnings, mut scripts, mut codes) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (Member { name, observed, .. }, desired) in members.iter().zip(&import.renders) {
        let lives = || (desired.rendered.objects.keys()).filter_map(|id| observed.get(id));
        if lives().any(|live| mistaken_identity(live, fleet, name).is_some()) {
            warnings.push(format!(
                "{name} carries the marks of another fleet, or of another cluster's name, so `sync` \
                 will hold it: use the same names, or `fleetwright release` it first"
            ));
        }
        for live in lives() {
            scripts.extend(live.spec.get("userData").map(|_| live.id()));
            for what in Interventions::on(live).describe() {
                warnings.push(format!(
                    "{} of {name} is imported without this: {what}",
                    live.id()
                ));
            }
        }
        let findings = validate::check(desired, Against::Live(observed)).into_iter();
        let errors = findings.filter(|finding| finding.severity == Severity::Error);
        codes.extend(errors.map(|finding| format!("`{}`", name_of(finding.code))));
    }
    if !codes.is_empty() {
        warnings.push(format!(
            "the live objects have errors ({}), which keep `sync` from adopting them: \
             `fleetwright validate` shows each",
            list(codes, 5)
        ));
    }
    if !scripts.is_empty() {
        warnings.push(format!(
            "the files hold the userData of {}, which may hold secrets: read it before you commit",
            list(scripts, 5)
        ));
    }
    warnings
}
