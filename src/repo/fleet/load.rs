//! Reads `fleet.yaml`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checks::Checks;
use super::file::{API_VERSION, FleetFile, KIND, OverrideEntry, PatchEntry};
use super::names::{LABEL_RULE, is_label_value, is_object_name};
use super::{
    Discovered, FLEET_FILE, Fleet, Guardrail, Override, Patch, PatchSource, Retire, Rollout,
    clusters, saved_catalog,
};
use crate::model::karpenter::Catalog;
use crate::model::snapshot::{FileError, RepoPath, Snapshot};
use crate::repo::yaml::{self, Budget, Diagnostic, Located, Node, Reader};

impl From<FileError> for Diagnostic {
    fn from(error: FileError) -> Self {
        Self::new(error.to_string())
    }
}

impl Fleet {
    /// Reads `fleet.yaml` and the cluster files. Policies and patches are read when rendered.
    pub fn load(snapshot: &Snapshot) -> Result<Self, Diagnostic> {
        Self::load_with(snapshot, &Arc::default())
    }

    /// The same, with clusters from elsewhere too.
    pub fn load_with(
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
    ) -> Result<Self, Diagnostic> {
        let path = snapshot.base().join(FLEET_FILE)?;
        let budget = Budget::default();
        let reader = Reader::new(&budget);
        let root = read_root(snapshot, &reader, &path)?;
        check_header(&root)?;
        let file: FleetFile = yaml::from_node(&root)?;
        check_name(&file.name)?;
        file.retire.iter().try_for_each(check_retire)?;
        file.guardrails.iter().try_for_each(Guardrail::check)?;
        file.rollout.iter().try_for_each(Rollout::check)?;
        let catalog = file
            .catalog
            .map(|path| read_catalog(snapshot, &path))
            .transpose()?;

        let cluster_files = clusters::find_files(snapshot, &file.cluster_files, &path)?;
        let mut entries = file.clusters;
        for cluster_file in &cluster_files {
            entries.extend(clusters::read_file(snapshot, &reader, cluster_file)?);
        }
        let overrides = file.overrides.into_iter();
        let overrides = overrides.map(|entry| read_override(entry, snapshot.base()));
        let overrides = overrides.collect::<Result<Vec<_>, _>>()?;

        let mut own_files = BTreeSet::from([path]);
        own_files.extend(cluster_files);
        own_files.extend(patch_files(&overrides).cloned());
        own_files.extend(catalog.as_ref().map(|(path, _)| path.clone()));
        let mut clusters = clusters::resolve(entries, file.mode)?;
        discovered.add_to(&mut clusters, file.mode);
        budget.set_clusters(clusters.len());
        let idle = (file.guardrails.iter()).filter_map(|rule| rule.idle(&clusters));
        let idle = idle.chain(file.rollout.iter().flat_map(|it| it.idle_waves(&clusters)));
        Ok(Self {
            notes: idle.collect(),
            name: file.name.into_inner(),
            clusters,
            discovered: Arc::clone(discovered),
            values: values(file.values)?,
            policies: file.policies,
            overrides,
            drift: file.drift,
            retire: file.retire,
            checks: Checks::read(file.checks)?,
            guardrails: file.guardrails,
            rollout: file.rollout,
            health: file.health,
            catalog: catalog.map(|(_, catalog)| catalog),
            saved_catalogs: saved_catalog::load(snapshot)?,
            document: root,
            own_files,
        })
    }
}

fn read_root(snapshot: &Snapshot, reader: &Reader, path: &RepoPath) -> Result<Node, Diagnostic> {
    let start = "`fleetwright init` starts a fleet";
    let bytes = snapshot.read(path).map_err(|error| {
        let help = matches!(error, FileError::NotFound(_)).then(|| start.into());
        Diagnostic::from(error).with_help_if(help)
    })?;
    match &reader.load(path.as_str(), &bytes)?[..] {
        [root] => Ok(root.clone()),
        [] => Err(Diagnostic::new(format!("`{path}` is empty")).with_help(start)),
        [_, second, ..] => Err(second.error(format!("`{FLEET_FILE}` must be a single document"))),
    }
}

fn read_catalog(
    snapshot: &Snapshot,
    name: &Located<String>,
) -> Result<(RepoPath, Catalog), Diagnostic> {
    let unreadable = |error: FileError| name.error(error.to_string());
    let path = snapshot.base().join(name).map_err(unreadable)?;
    let catalog = Catalog::parse(&snapshot.read(&path).map_err(unreadable)?);
    let catalog = catalog
        .map_err(|error| name.error(format!("cannot read the catalogue `{path}`: {error}")))?;
    Ok((path, catalog))
}

/// Comes first: Rancher's Fleet has a `fleet.yaml` too, and none of its keys is a slip.
fn check_header(root: &Node) -> Result<(), Diagnostic> {
    root.map()?;
    for (key, expected) in [("apiVersion", API_VERSION), ("kind", KIND)] {
        let error = match root.get(key) {
            Some(found) if found.as_str() == Some(expected) => continue,
            Some(found) => found.error(format!("`{key}` must be `{expected}`")),
            None => root.error(format!("`{key}` is missing")),
        };
        let help = format!("a fleet starts with `apiVersion: {API_VERSION}` and `kind: {KIND}`");
        return Err(error.with_help(help));
    }
    Ok(())
}

fn check_name(name: &Located<String>) -> Result<(), Diagnostic> {
    if name.is_empty() || !is_label_value(name) {
        let message = format!("the fleet's name `{}` is not a valid label value", **name);
        return Err(name.error(message).with_help(LABEL_RULE));
    }
    Ok(())
}

fn check_retire(Retire { name, .. }: &Retire) -> Result<(), Diagnostic> {
    if !is_object_name(name) {
        let error = name.error(format!("`{}` is not the name of a pool", **name));
        return Err(error.with_help("consent is given to each pool by its exact name"));
    }
    Ok(())
}

pub(super) fn values(values: Option<Node>) -> Result<Option<Node>, Diagnostic> {
    values.as_ref().map(Node::map).transpose()?;
    Ok(values)
}

fn read_override(entry: OverrideEntry, base: &RepoPath) -> Result<Override, Diagnostic> {
    let patches = entry
        .patches
        .into_iter()
        .map(|patch| read_patch(patch, base));
    Ok(Override {
        clusters: entry.clusters,
        values: values(entry.values)?,
        patches: patches.collect::<Result<_, _>>()?,
    })
}

fn read_patch(entry: Located<PatchEntry>, base: &RepoPath) -> Result<Patch, Diagnostic> {
    let source = match (&entry.path, &entry.patch) {
        // Policies must know every patch file, whatever the cluster, so as not to deliver one.
        (Some(path), None) if path.contains("${{") => {
            let error = path.error("the path of a patch cannot hold an expression");
            return Err(error.with_help("write one override for each file"));
        }
        (Some(path), None) => PatchSource::File(
            base.join(path)
                .map_err(|error| path.error(error.to_string()))?,
        ),
        (None, Some(patch)) => PatchSource::Inline(patch.clone()),
        _ => return Err(entry.error("a patch needs exactly one of `path` and `patch`")),
    };
    Ok(Patch {
        source,
        location: entry.location().clone(),
        target: entry.into_inner().target,
    })
}

fn patch_files(overrides: &[Override]) -> impl Iterator<Item = &RepoPath> {
    let patches = overrides.iter().flat_map(|entry| &entry.patches);
    patches.filter_map(|patch| match &patch.source {
        PatchSource::File(path) => Some(path),
        PatchSource::Inline(_) => None,
    })
}
