//! `schemas pull`, which saves the clusters' CRDs beside `fleet.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::args::Shared;
use super::file_writer::SavedFolder;
use super::{Error, fanout, output};
use crate::model::cluster::Knowledge;
use crate::model::karpenter::Crd;
use crate::repo::fleet::{Cluster, Fleet};
use crate::repo::validate::schema::{Record, SAVED_FOLDER, SavedCopy};
use crate::repo::yaml::Diagnostic;
use crate::report::{ClusterPull, PullState, Verdict};

/// A cluster's name, and what it answered.
type Answer = (String, Knowledge<Vec<Arc<Crd>>>);

pub async fn pull(shared: &Shared) -> Result<Verdict, Error> {
    let root = shared.checkout("schemas pull")?;
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    let connector = shared.connector();
    let kubeconfigs = connector.load_for(&fleet.clusters)?;
    let task = |cluster: &Cluster| {
        let connection = kubeconfigs.reach(cluster, connector.timeout);
        let name = cluster.name.clone();
        (name.clone(), async move {
            (name, async { connection?.crds().await }.await)
        })
    };
    let answers = fanout::each(shared.selection().of(&fleet)?.into_iter().map(task)).await?;
    let report = shared.off_thread(move |shared| save(shared, &root, answers));
    output::report(report.await?, shared.output)
}

fn save(shared: &Shared, root: &Path, answers: Vec<Answer>) -> Result<Vec<ClusterPull>, Error> {
    let folder = SavedFolder::open(root, SAVED_FOLDER)?;
    let (snapshot, fleet) = shared.fleet()?;
    let earlier = Record::read(&snapshot)?;
    let mut update = Update {
        record: earlier.clone().unwrap_or_default(),
        ..Update::default()
    };
    let mut report: Vec<_> = answers.into_iter().map(|one| update.take(one)).collect();
    report.extend(update.drop_departed(&fleet));
    if earlier.is_some() || !update.record.clusters.is_empty() {
        let (record, index) = (&update.record, update.record.to_text()?);
        let copies = update
            .copies
            .values()
            .map(|(_, copy)| (copy.name.as_str(), copy.text.as_bytes()));
        let is_unused = |name: &str| SavedCopy::is_name(name) && !record.uses(name);
        folder.store(copies.chain([(Record::FILE, index.as_bytes())]), is_unused)?;
    }
    Ok(report)
}

/// What the folder is to hold.
#[derive(Default)]
struct Update {
    record: Record,
    /// By the address of a CRD, which clusters with equal ones share.
    copies: BTreeMap<*const Crd, (Arc<Crd>, SavedCopy)>,
}

impl Update {
    fn take(&mut self, (name, crds): Answer) -> ClusterPull {
        let names = crds
            .map_err(|unknown| unknown.to_string())
            .and_then(|crds| {
                let names: Result<BTreeSet<_>, _> =
                    crds.into_iter().map(|crd| self.copy(crd)).collect();
                names.map_err(|fault| format!("cannot save its CRDs: {fault}"))
            });
        let clusters = &mut self.record.clusters;
        let state = match &names {
            Ok(names) => {
                PullState::of(clusters.insert(name.clone(), names.clone()).as_ref(), names)
            }
            Err(_) => PullState::Failed,
        };
        ClusterPull {
            schemas: clusters.get(&name).cloned().unwrap_or_default(),
            error: names.err(),
            name,
            state,
        }
    }

    /// Gives the name of the CRD's copy.
    fn copy(&mut self, crd: Arc<Crd>) -> Result<String, Diagnostic> {
        if let Some((_, copy)) = self.copies.get(&Arc::as_ptr(&crd)) {
            return Ok(copy.name.clone());
        }
        let copy = SavedCopy::of(&crd)?;
        let name = copy.name.clone();
        self.copies.insert(Arc::as_ptr(&crd), (crd, copy));
        Ok(name)
    }

    fn drop_departed(&mut self, fleet: &Fleet) -> Vec<ClusterPull> {
        let members: BTreeSet<_> = fleet.clusters.iter().map(|cluster| &cluster.name).collect();
        let departed = (self.record.clusters).extract_if(.., |name, _| !members.contains(name));
        let removed = |(name, _)| ClusterPull {
            name,
            state: PullState::Removed,
            error: None,
            schemas: BTreeSet::new(),
        };
        departed.map(removed).collect()
    }
}
