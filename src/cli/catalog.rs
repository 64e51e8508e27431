//! `catalog pull`, which saves the instance types and prices that each cluster's Karpenter publishes.

use std::collections::BTreeMap;
use std::path::Path;

use super::args::Shared;
use super::file_writer::SavedFolder;
use super::{Error, contexts, output};
use crate::engine::reports::{Concurrency, Target};
use crate::model::cluster::Knowledge;
use crate::model::karpenter::Catalog;
use crate::repo::fleet::CatalogIndex;
use crate::report::{CatalogPull, PullState, Verdict};

pub async fn pull(shared: &Shared) -> Result<Verdict, Error> {
    let root = shared.checkout("catalog pull")?;
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    let targets = contexts::of_members(
        shared,
        contexts::members(&fleet, &shared.selection().of(&fleet)?),
    )?;
    let read = async |it: Target| (it.name, async { it.connection?.catalog().await }.await);
    let answers = Concurrency::Unbounded
        .each(targets, read)
        .await
        .map_err(Error::Usage)?;
    let report = shared.off_thread(move |shared| save(shared, &root, answers));
    output::report(report.await?, shared.output)
}

fn save(
    shared: &Shared,
    root: &Path,
    answers: Vec<(String, Knowledge<Catalog>)>,
) -> Result<Vec<CatalogPull>, Error> {
    let folder = SavedFolder::open(root, CatalogIndex::FOLDER)?;
    let (snapshot, fleet) = shared.fleet()?;
    let (mut index, mut files, mut report) =
        (CatalogIndex::read(&snapshot)?, BTreeMap::new(), Vec::new());
    for (name, answer) in answers {
        let content = answer
            .as_ref()
            .map_err(ToString::to_string)
            .and_then(|it| it.to_saved().map_err(|it| it.to_string()));
        let (state, error) = match content {
            Ok(content) => {
                let file = CatalogIndex::name_for(&content);
                let state = PullState::of(
                    index.clusters.insert(name.clone(), file.clone()).as_ref(),
                    &file,
                );
                files.insert(file, content);
                (state, None)
            }
            Err(cause) => (PullState::Failed, Some(cause)),
        };
        let (file, instance_types) = (
            index.clusters.get(&name).cloned(),
            answer.ok().map(|it| it.types().len()),
        );
        report.push(CatalogPull {
            name,
            state,
            error,
            file,
            instance_types,
        });
    }
    let departed = index.clusters.extract_if(.., |name, _| {
        fleet.clusters.iter().all(|it| it.name != *name)
    });
    report.extend(departed.map(|(name, _)| CatalogPull {
        name,
        state: PullState::Removed,
        error: None,
        file: None,
        instance_types: None,
    }));
    if report.iter().any(|it| it.state != PullState::Failed) {
        let text = format!(
            "# Written by `fleetwright catalog pull`. Do not edit.\n{}",
            output::to_yaml(&index)?
        );
        let files = files
            .iter()
            .map(|(name, content)| (name.as_str(), content.as_slice()));
        let is_unused = |name: &str| {
            CatalogIndex::is_name(name) && index.clusters.values().all(|it| it != name)
        };
        folder.store(
            files.chain([(CatalogIndex::FILE, text.as_bytes())]),
            is_unused,
        )?;
    }
    Ok(report)
}
