//! `schemas pull`, which saves the clusters' CRDs beside `fleet.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::args::Shared;
use super::{Error, fanout, output};
use crate::io::git::Origin;
use crate::model::cluster::Knowledge;
use crate::model::karpenter::Crd;
use crate::repo::fleet::{Cluster, Fleet};
use crate::repo::validate::schema::{Record, SAVED_FOLDER, SavedCopy};
use crate::repo::yaml::Diagnostic;
use crate::report::{ClusterPull, PullState, Verdict};

/// A cluster's name, and what it answered.
type Answer = (String, Knowledge<Vec<Arc<Crd>>>);

pub async fn pull(shared: &Shared) -> Result<Verdict, Error> {
    let Origin::Folder(root) = shared.origin()? else {
        let message =
            "`schemas pull` writes files, so it needs a checkout: use --fleet, not --repo";
        return Err(Error::Usage(message.into()));
    };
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
    // Pulls of different clusters take turns with the record, where the file system has locks.
    let _turn = File::open(root).and_then(|root| root.lock().map(|()| root));
    let folder = Folder::within(root)?;
    let (snapshot, fleet) = shared.fleet()?;
    let earlier = Record::read(&snapshot)?;
    let mut update = Update {
        record: earlier.clone().unwrap_or_default(),
        ..Update::default()
    };
    let mut report: Vec<_> = answers.into_iter().map(|one| update.take(one)).collect();
    report.extend(update.drop_departed(&fleet));
    if earlier.is_some() || !update.record.clusters.is_empty() {
        folder.store(&update)?;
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
            Ok(names) => match clusters.insert(name.clone(), names.clone()) {
                None => PullState::Added,
                Some(earlier) if earlier == *names => PullState::Unchanged,
                Some(_) => PullState::Updated,
            },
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

/// The folder of saved schemas, which need not exist yet.
struct Folder(PathBuf);

impl Folder {
    /// A repository can hold a symlink to anywhere, so none may lie on the way.
    fn within(root: &Path) -> Result<Self, Error> {
        let mut path = root.to_owned();
        for name in Path::new(SAVED_FOLDER) {
            path.push(name);
            if path.is_symlink() {
                let message = format!("`{}` is a symlink, so nothing was written", path.display());
                return Err(Error::Usage(message));
            }
        }
        Ok(Self(path))
    }

    /// In this order, the record names only copies that exist, wherever we are stopped.
    fn store(&self, Update { record, copies }: &Update) -> Result<(), Error> {
        let failed = |verb: &str, path: &Path| Error::io(format!("{verb} `{}`", path.display()));
        let write = |name: &str, text: &str| {
            let path = self.0.join(name);
            self.replace(&path, text).map_err(failed("write", &path))
        };
        fs::create_dir_all(&self.0).map_err(failed("create", &self.0))?;
        for (_, copy) in copies.values() {
            write(&copy.name, &copy.text)?;
        }
        write(Record::FILE, &record.to_text()?)?;
        self.remove_unused(record).map_err(failed("tidy", &self.0))
    }

    /// Renaming is atomic, and replaces a symlink rather than its target.
    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        let is_file = fs::symlink_metadata(path).is_ok_and(|found| found.is_file());
        if is_file && fs::read(path)? == text.as_bytes() {
            return Ok(());
        }
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.0)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    fn remove_unused(&self, record: &Record) -> io::Result<()> {
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            let name = entry.file_name();
            let unused = |name| SavedCopy::is_name(name) && !record.uses(name);
            if name.to_str().is_some_and(unused) && entry.file_type()?.is_file() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
