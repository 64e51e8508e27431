//! Which CRDs a cluster has.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Api, Kind, checkout, lock, reference, tools, try_wait_for};

#[cfg(test)]
mod tests;

/// A set of Karpenter's CRDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdSet<'a> {
    /// What a lease starts with. With the reference data: the newest upstream NodePool, NodeClaim,
    /// NodeOverlay, EC2NodeClass, AKSNodeClass and KWOKNodeClass. Without it: `Builtin`.
    Default,
    /// Those of the default that a cluster on AWS has.
    Aws,
    /// A cluster without Karpenter.
    None,
    /// Ours, from `schemas/crds/`: NodePool, NodeClaim, NodeOverlay, EC2NodeClass and AKSNodeClass.
    Builtin,
    /// One release in the reference data, such as `aws-v1.1.10`.
    Upstream(&'a str),
    /// Those that come with the real controller, which is built on first use.
    Controller,
}

const NEWEST_UPSTREAM: [&str; 6] = [
    "aws-v1.14.1/karpenter.sh_nodepools.yaml",
    "aws-v1.14.1/karpenter.sh_nodeclaims.yaml",
    "aws-v1.14.1/karpenter.sh_nodeoverlays.yaml",
    "aws-v1.14.1/karpenter.k8s.aws_ec2nodeclasses.yaml",
    "azure-v1.14.2/karpenter.azure.com_aksnodeclasses.yaml",
    "kwok-v1.14.1/karpenter.kwok.sh_kwoknodeclasses.yaml",
];

impl CrdSet<'_> {
    /// The definitions themselves.
    pub fn load(self) -> Result<Vec<Arc<Value>>> {
        let upstream = reference().join("crds");
        let files = match self {
            Self::None => Vec::new(),
            Self::Aws => {
                let mut crds = Self::Default.load()?;
                crds.retain(|crd| {
                    ["karpenter.sh", "karpenter.k8s.aws"].contains(&text(&crd["spec"]["group"]))
                });
                return Ok(crds);
            }
            Self::Default if upstream.is_dir() => {
                NEWEST_UPSTREAM.map(|file| upstream.join(file)).into()
            }
            Self::Default | Self::Builtin => yaml_files(&checkout().join("schemas/crds"))?,
            Self::Upstream(release) => yaml_files(&upstream.join(release))?,
            Self::Controller => yaml_files(&tools::karpenter()?.join("crds"))?,
        };
        files.into_iter().map(read).collect()
    }
}

fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "yaml")
    });
    files.sort();
    Ok(files)
}

/// Every lease asks for the same files, so each is parsed once.
fn read(file: PathBuf) -> Result<Arc<Value>> {
    static PARSED: Mutex<BTreeMap<PathBuf, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut parsed = lock(&PARSED);
    if let Some(crd) = parsed.get(&file) {
        return Ok(Arc::clone(crd));
    }
    let place = || format!("cannot read {}", file.display());
    let text = fs::read_to_string(&file).with_context(place)?;
    let crd = Arc::new(serde_saphyr::from_str(&text).with_context(place)?);
    parsed.insert(file, Arc::clone(&crd));
    Ok(crd)
}

/// The CRDs that the lab put in one cluster, by [`revision`].
#[derive(Default)]
pub(crate) struct Installed(BTreeMap<String, Arc<Value>>);

impl Installed {
    /// Leaves the cluster with exactly `wanted`. A CRD that is already right is not touched.
    pub fn converge(&mut self, api: &Api, mut wanted: Vec<Arc<Value>>) -> Result<()> {
        for live in api.list(Kind::CRD)? {
            let source = self.0.get(&revision(&live));
            match wanted.iter().position(|crd| Some(crd) == source) {
                Some(index) => drop(wanted.remove(index)),
                None => uninstall(api, &live)?,
            }
        }
        for crd in &wanted {
            self.0.insert(revision(&api.create(crd)?), Arc::clone(crd));
        }
        wanted
            .iter()
            .try_for_each(|crd| wait_until_served(api, crd))
    }
}

/// Changes when a test edits a CRD, deletes it or makes it anew.
fn revision(crd: &Value) -> String {
    let metadata = &crd["metadata"];
    format!(
        "{} {} {}",
        metadata["uid"], metadata["generation"], metadata["deletionTimestamp"]
    )
}

/// Removes every object of a CRD.
pub(crate) fn empty(api: &Api, crd: &Value) -> Result<()> {
    match served_versions(crd).next() {
        Some(api_version) => api.purge(&api_version, plural(crd), ""),
        None => Ok(()),
    }
}

fn uninstall(api: &Api, crd: &Value) -> Result<()> {
    let name = text(&crd["metadata"]["name"]);
    empty(api, crd)?;
    api.delete(Kind::CRD, name)?;
    try_wait_for(&format!("{name} to go"), || {
        let gone = api.try_get(Kind::CRD, name)?.is_none() && !signs_of(api, crd)?.contains(&true);
        Ok(gone.then_some(()))
    })
}

pub(crate) fn wait_until_served(api: &Api, crd: &Value) -> Result<()> {
    try_wait_for(
        &format!("{} to be served", text(&crd["metadata"]["name"])),
        || Ok((!signs_of(api, crd)?.contains(&false)).then_some(())),
    )
}

/// Whether each version can be listed, and shows in each of the two forms of discovery. They
/// catch up with a change one by one, and a client may use any of them.
fn signs_of(api: &Api, crd: &Value) -> Result<Vec<bool>> {
    const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
        let mut entries = list.as_array().into_iter().flatten();
        entries
            .find(|entry| entry.pointer(key).is_some_and(|found| found == value))
            .unwrap_or(&Value::Null)
    }

    let plural = plural(crd);
    let groups = api
        .send("GET", "/apis", ("accept", AGGREGATED), "")?
        .json()?;
    let group = entry(
        &groups["items"],
        "/metadata/name",
        text(&crd["spec"]["group"]),
    );
    let mut signs = Vec::new();
    for api_version in served_versions(crd) {
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let aggregated = &entry(&group["versions"], "/version", version)["resources"];
        let plain = api
            .request("GET", &format!("/apis/{api_version}"), None)?
            .json()
            .unwrap_or_default();
        signs.extend([
            api.request("GET", &format!("/apis/{api_version}/{plural}"), None)?
                .is_success(),
            !entry(aggregated, "/resource", plural).is_null(),
            !entry(&plain["resources"], "/name", plural).is_null(),
        ]);
    }
    Ok(signs)
}

fn served_versions(crd: &Value) -> impl Iterator<Item = String> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions
        .filter(|version| version["served"] == true)
        .map(|version| format!("{}/{}", text(&crd["spec"]["group"]), text(&version["name"])))
}

fn plural(crd: &Value) -> &str {
    text(&crd["spec"]["names"]["plural"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
