//! `plan --base`: a branch compared with its merge base, with no cluster or through a hub.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::args::Shared;
use super::inputs::Target;
use super::{Error, output};
use crate::decide::drift::UserData;
use crate::decide::plan::{self, branch::BranchChange};
use crate::engine::discovery;
use crate::engine::reports::{Branch, BranchCluster};
use crate::io::helm;
use crate::model::snapshot::{FileError, Snapshot};
use crate::repo::fleet::{Discovered, FLEET_FILE, Fleet, LAST_WAVE};
use crate::repo::render::Desired;
use crate::repo::validate::schema::Schemas;
use crate::repo::validate::{self, Against, Finding};
use crate::repo::yaml::{Diagnostic, Node};
use crate::report::{ClusterPlan, Comparison, FindingReport, Verdict};

/// The renders of a change, and of what it is based on.
pub struct Renders {
    /// As messages call the base.
    base_name: String,
    fleet: Arc<Fleet>,
    notices: Vec<String>,
    schemas: Schemas,
    head: Vec<Target>,
    base: BTreeMap<String, Result<Desired, Diagnostic>>,
}

pub fn run(shared: &Shared, rev: &str, user_data: UserData) -> Result<Verdict, Error> {
    let renders = Renders::read(shared, rev, &Arc::new(discovery::inventory(&shared.roster)))?;
    output::printout(
        renders.offline(user_data).printout(shared.output),
        shared.output,
    )
}

impl Renders {
    pub fn offline(&self, user_data: UserData) -> Comparison {
        let compare = |target: &Target| {
            let name = &target.cluster.name;
            let plan = |(base, head, findings): (_, _, Vec<_>)| {
                let changes = plan::between(base, head, &self.schemas.of(name), &findings);
                ClusterPlan::offline(name, &changes, &findings, user_data)
            };
            self.validated(target)
                .map_or_else(|cause| ClusterPlan::failed(name, cause), plan)
        };
        Comparison {
            clusters: self.head.iter().map(compare).collect(),
            waves: Vec::new(),
            notices: self.notices.clone(),
        }
    }

    pub fn for_hub(&self) -> Branch {
        let render = |target: &Target| {
            let name = target.cluster.name.clone();
            match self.validated(target) {
                Ok((base, head, findings)) => BranchCluster {
                    name,
                    error: None,
                    is_new: base.is_none(),
                    findings: FindingReport::above_info(&findings),
                    changes: BranchChange::all(base, head),
                },
                Err(cause) => BranchCluster {
                    name,
                    error: Some(cause),
                    ..Default::default()
                },
            }
        };
        let (fleet, mut waves) = (&self.fleet, BTreeMap::<_, (String, Vec<_>)>::new());
        for Target { cluster, .. } in &self.head {
            if let Some(rollout) = &fleet.rollout {
                let position = rollout.wave_of(cluster);
                let name = rollout.waves.get(position).map_or(LAST_WAVE, |it| &it.name);
                let (_, members) = waves
                    .entry(position)
                    .or_insert_with(|| (name.into(), Vec::new()));
                members.push(cluster.name.clone());
            }
        }
        let retire = fleet
            .document
            .get("retire")
            .and_then(Node::as_list)
            .unwrap_or_default();
        Branch {
            fleet: fleet.name.clone(),
            retire: retire.iter().map(Node::to_json).collect(),
            waves: waves.into_values().collect(),
            renders: self.head.iter().map(render).collect(),
            notices: self.notices.clone(),
        }
    }

    /// Of the repository's revision, against its merge base with `rev`.
    pub fn read(shared: &Shared, rev: &str, discovered: &Arc<Discovered>) -> Result<Self, Error> {
        let source = shared.source()?;
        source.deepen()?;
        let head = source.snapshot()?;
        let merge_base = source.merge_base(head.revision(), rev)?;
        if merge_base.is_behind_base {
            output::note(&format!(
                "note: comparing with the merge base, {}; `{rev}` has later commits",
                merge_base.snapshot.revision().short()
            ));
        }
        Self::between(
            shared,
            (&merge_base.snapshot, &format!("the base, `{rev}`")),
            &head,
            discovered,
        )
    }

    pub fn between(
        shared: &Shared,
        (snapshot, base_name): (&Snapshot, &str),
        head: &Snapshot,
        discovered: &Arc<Discovered>,
    ) -> Result<Self, Error> {
        let fleet = Arc::new(Fleet::load_with(head, discovered)?);
        let schemas = Schemas::saved(head)?.unwrap_or_else(Schemas::built_in);
        let head = shared.render(head, &fleet)?;
        let (mut base, mut notices) = (BTreeMap::new(), Vec::new());
        let file = snapshot
            .base()
            .join(FLEET_FILE)
            .and_then(|path| snapshot.read(&path));
        // The revision that starts a fleet is compared with nothing.
        if !matches!(file, Err(FileError::NotFound(_))) {
            let before = Fleet::load_with(snapshot, discovered);
            let before = Arc::new(
                before.map_err(|fault| fault.with_help(format!("that is in {base_name}")))?,
            );
            let clusters = Vec::from_iter(&before.clusters);
            let names = clusters.iter().map(|cluster| cluster.name.clone());
            base.extend(names.zip(Desired::render(snapshot, &before, &clusters, helm::run)));
            notices.extend(fleet.notices_since(&before));
        }
        Ok(Self {
            base_name: base_name.into(),
            fleet,
            notices,
            schemas,
            head,
            base,
        })
    }

    /// The base's render if it has the cluster, the branch's, and what validation says of that.
    fn validated<'b>(
        &'b self,
        target: &'b Target,
    ) -> Result<(Option<&'b Desired>, &'b Desired, Vec<Finding>), String> {
        let head = target.desired.as_ref().map_err(ToString::to_string)?;
        let base = self
            .base
            .get(&target.cluster.name)
            .map(Result::as_ref)
            .transpose();
        let base = base.map_err(|fault| format!("{}, does not render: {fault}", self.base_name))?;
        let schemas = self.schemas.of(&target.cluster.name);
        let against = base.map_or(Against::Offline(&schemas), |base| {
            Against::Base(&schemas, base)
        });
        Ok((base, head, validate::check(head, against)))
    }
}
