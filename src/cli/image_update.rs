//! `images update`, which rewrites image pins in a checkout.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use clap::{ArgGroup, Args};
use serde_json::json;

use super::args::{Shared, ThroughHub};
use super::base::Renders;
use super::client::HubClient;
use super::{Error, contexts, file_writer, output};
use crate::decide::drift::UserData;
use crate::decide::inventory::{Evidence, NewImage};
use crate::engine::discovery;
use crate::engine::reports::inventory::Query;
use crate::engine::reports::{Concurrency, ReportCommand, ReportRequest};
use crate::io::helm;
use crate::model::code::Severity;
use crate::model::humanize::list;
use crate::model::karpenter::ObjectId;
use crate::model::snapshot::{RepoPath, Snapshot};
use crate::repo::fleet::{Discovered, Fleet, Selection};
use crate::repo::image_pins::{self, PinPlace, Rewrite};
use crate::repo::render::Desired;
use crate::repo::validate::schema::Schemas;
use crate::repo::yaml::Diagnostic;
use crate::report::{Format, Printout, Verdict};

#[derive(Clone, Debug, Args)]
#[command(group(ArgGroup::new("version").required(true).args(["to", "from"])))]
pub struct UpdateArgs {
    /// The new version, as in v20260202 or bottlerocket@v1.52.0; or an AMI's id
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    /// Take the newest version that this cluster's nodes have run with healthy pods
    #[arg(long, value_name = "CLUSTER")]
    from: Option<String>,
    /// Only this class; can be repeated
    #[arg(long, value_name = "NAME")]
    class: Vec<String>,
    /// Print the edits and the plan, and change no file
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    hub: ThroughHub,
}

pub async fn run(shared: &Shared, args: &UpdateArgs) -> Result<Verdict, Error> {
    let folder = shared.checkout("images update")?;
    let deadline = ReportRequest::DEADLINE + shared.clusters.timeout;
    let hub = args
        .hub
        .address()
        .map(|it| HubClient::new(&it, deadline))
        .transpose()?;
    let discovered = match &hub {
        Some(hub) => hub.get("discovered", &[]).await?,
        None => Arc::new(discovery::inventory(&shared.roster)),
    };
    let snapshot = shared.off_thread(Shared::snapshot).await?;
    let fleet = Arc::new(Fleet::load_with(&snapshot, &discovered)?);
    let chosen = BTreeSet::from_iter(
        shared
            .selection()
            .of(&fleet)?
            .into_iter()
            .map(|it| it.name.clone()),
    );
    let image = match &args.from {
        Some(from) => {
            NewImage::Proven(evidence(shared, hub.as_ref(), &fleet, &chosen, from).await?)
        }
        None => NewImage::parse(args.to.as_deref().unwrap_or_default()).map_err(Error::Usage)?,
    };
    let (classes, root, base) = (args.class.clone(), folder.clone(), snapshot.base().clone());
    let prepare = move |shared: &Shared| {
        let rewrite = rewrite(&snapshot, &discovered, &image, (&chosen, &classes), &root)?;
        let renders = Renders::between(
            shared,
            (&snapshot, "the folder, as it is"),
            &rewrite.snapshot,
            &discovered,
        )?;
        Ok((rewrite, renders))
    };
    let (Rewrite { files, edits, .. }, renders) = shared.off_thread(prepare).await?;
    let offline = renders.offline(UserData::Digest);
    let is_invalid = offline
        .clusters
        .iter()
        .flat_map(|it| &it.findings)
        .any(|it| it.severity == Severity::Error);
    let plan = match hub {
        Some(hub) => {
            ask(
                &hub,
                ReportCommand::PlanBase(renders.for_hub()),
                Vec::new(),
                shared.output,
            )
            .await?
        }
        None => offline.printout(shared.output).map_err(Error::Usage)?,
    };
    if !args.dry_run {
        let files = files
            .iter()
            .map(|(path, bytes)| (on_disk(&folder, &base, path), bytes.as_slice()));
        file_writer::replace_all(&Vec::from_iter(files))?;
    }
    let verb = if args.dry_run {
        "would change"
    } else {
        "changed"
    };
    edits
        .iter()
        .for_each(|edit| output::note(&format!("{verb} {edit}")));
    if edits.is_empty() {
        output::note("No file changes.");
    }
    // A change is what was asked for, and so is nothing found.
    Ok(match output::printout(Ok(plan), shared.output)? {
        Verdict::Incomplete => Verdict::Incomplete,
        _ if is_invalid => Verdict::Found,
        Verdict::Clean | Verdict::Found => Verdict::Clean,
    })
}

/// A snapshot's paths start at the root of the repository, which can lie above the fleet's folder.
fn on_disk(folder: &Path, base: &RepoPath, path: &RepoPath) -> std::path::PathBuf {
    base.names()
        .fold(folder.to_owned(), |it, _| it.join(".."))
        .join(path.as_str())
}

fn rewrite(
    snapshot: &Snapshot,
    discovered: &Arc<Discovered>,
    image: &NewImage,
    (clusters, classes): (&BTreeSet<String>, &[String]),
    folder: &Path,
) -> Result<Rewrite, Error> {
    let render = |snapshot: &Snapshot| -> Result<Vec<Desired>, Diagnostic> {
        let fleet = Arc::new(Fleet::load_with(snapshot, discovered)?);
        Desired::render(
            snapshot,
            &fleet,
            &Vec::from_iter(&fleet.clusters),
            helm::run,
        )
        .into_iter()
        .collect()
    };
    // The edited snapshot has only the files that have been read by then.
    let (renders, _) = (render(snapshot)?, Schemas::saved(snapshot)?);
    let refused = |why: String| Error::Usage(format!("nothing was changed: {why}"));
    ObjectId::check_called(
        classes,
        renders
            .iter()
            .flat_map(|it| it.rendered.objects.keys().cloned()),
    )
    .map_err(refused)?;
    let is_chosen =
        |place: &PinPlace| clusters.contains(&place.cluster) && place.class.is_among(classes);
    let update = image.choose(&renders, is_chosen).map_err(refused)?;
    for (why, classes) in &update.kept {
        output::note(
            &format!("note: left {} alone: {why}", list(classes, 3)).replace(char::is_control, " "),
        );
    }
    let identity = |path: &RepoPath| {
        on_disk(folder, snapshot.base(), path)
            .canonicalize()
            .map_err(|_| path.clone())
    };
    image_pins::rewrite(snapshot, &update.changes, identity, &render).map_err(refused)
}

async fn evidence(
    shared: &Shared,
    hub: Option<&HubClient>,
    fleet: &Arc<Fleet>,
    chosen: &BTreeSet<String>,
    from: &str,
) -> Result<Evidence, Error> {
    let selection = Selection {
        shards: None,
        names: chosen.iter().cloned().chain([from.into()]).collect(),
        selector: None,
    };
    let (clusters, query) = (
        selection.of(fleet)?,
        Query::ImageEvidence { from: from.into() },
    );
    let answer = match hub {
        Some(hub) => {
            ask(
                hub,
                ReportCommand::Inventory(query),
                selection.names,
                Format::Json,
            )
            .await?
        }
        None => {
            let targets = contexts::of_members(shared, contexts::members(fleet, &clusters))?;
            query
                .answer(targets, Concurrency::Unbounded, Format::Json)
                .await
                .map_err(Error::Usage)?
        }
    };
    serde_json::from_str(&answer.stdout)
        .map_err(|error| Error::io("read the hub's answer")(error.into()))
}

async fn ask(
    hub: &HubClient,
    command: ReportCommand,
    clusters: Vec<String>,
    format: Format,
) -> Result<Printout, Error> {
    Ok(hub
        .post(
            "reports",
            &json!(ReportRequest {
                command,
                format,
                clusters,
                selector: None
            }),
        )
        .await?)
}
