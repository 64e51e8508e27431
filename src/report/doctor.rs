//! The report of `doctor`: what stands between us and the fleet, and the fix for each.

use std::collections::BTreeMap;

use serde::Serialize;

use super::page::plain;
use super::{AgentStatus, Format, Page, Printout, Tone, Verdict};
use crate::model::cluster::Permission;
use crate::model::humanize::{count, list};

#[derive(Debug, Default, Serialize)]
pub struct DoctorReport {
    /// Of Git, `fleet.yaml` and discovery.
    pub checks: Vec<Check>,
    pub clusters: Vec<ClusterChecks>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterChecks {
    pub name: String,
    /// Why it could not be checked.
    pub error: Option<String>,
    /// Only from a hub, for a cluster with `via: agent`.
    pub agent: Option<AgentStatus>,
    pub karpenter_version: Option<String>,
    /// As `KIND/VERSION`.
    pub kinds: Vec<String>,
    pub permissions_checked: usize,
    pub missing: Vec<Permission>,
    /// What else keeps Git's objects from being delivered.
    pub problems: Vec<String>,
    pub fix: Option<String>,
}

impl ClusterChecks {
    fn verdict(&self) -> Verdict {
        let lacks = self.missing.iter().any(|it| !it.purpose.is_optional());
        match (&self.error, lacks || !self.problems.is_empty()) {
            (Some(_), _) => Verdict::Incomplete,
            (None, true) => Verdict::Found,
            (None, false) => Verdict::Clean,
        }
    }

    /// The RBAC rules that give what is missing.
    pub fn rules(&self) -> Vec<String> {
        let mut verbs = BTreeMap::<_, Vec<_>>::new();
        for it in &self.missing {
            verbs
                .entry((&it.group, &it.resource, &it.name))
                .or_default()
                .push(it.verb);
        }
        let rules = verbs.into_iter().map(|((group, resource, name), verbs)| {
            let name = String::from_iter(
                name.iter()
                    .map(|name| format!(" resourceNames: [\"{name}\"],")),
            );
            format!(
                "- {{apiGroups: [\"{group}\"], resources: [{resource}],{name} verbs: [{}]}}",
                verbs.join(", ")
            )
        });
        rules.collect()
    }
}

impl DoctorReport {
    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        Ok(Printout::new(
            format.print(self, || self.page())?,
            self.verdict(),
        ))
    }

    pub fn verdict(&self) -> Verdict {
        let failed = self
            .checks
            .iter()
            .filter(|it| !it.ok)
            .map(|_| Verdict::Incomplete);
        let verdicts = self
            .clusters
            .iter()
            .map(ClusterChecks::verdict)
            .chain(failed);
        verdicts.max().unwrap_or_default()
    }

    /// Clusters of which the same is said are told once.
    pub fn page(&self) -> Page {
        let mark = |verdict| match verdict {
            Verdict::Clean => Tone::Good.on("ok"),
            Verdict::Found | Verdict::Incomplete => Tone::Bad.on("FAILED"),
        };
        let mut page = Page::default();
        for Check { name, ok, message } in &self.checks {
            let verdict = if *ok {
                Verdict::Clean
            } else {
                Verdict::Incomplete
            };
            page.item([mark(verdict), plain(format!("{name}: {message}"))], []);
        }
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for cluster in &self.clusters {
            let summary = cluster.error.clone().unwrap_or_else(|| {
                let version = cluster
                    .karpenter_version
                    .as_deref()
                    .unwrap_or("of an unknown version");
                let allowed = cluster.permissions_checked - cluster.missing.len();
                let permissions = count(cluster.permissions_checked, "permission");
                format!(
                    "Karpenter {version}, with {}; {allowed} of {permissions}",
                    list(&cluster.kinds, 10)
                )
            });
            let fix = cluster.fix.iter().map(|fix| format!("Fix: {fix}"));
            let details = Vec::from_iter(
                (cluster.agent.iter().map(AgentStatus::describe))
                    .chain(cluster.problems.clone())
                    .chain(fix)
                    .chain(cluster.rules()),
            );
            alike
                .entry((cluster.verdict(), summary, details))
                .or_default()
                .push(&cluster.name);
        }
        for ((verdict, summary, details), names) in alike {
            let details = Vec::from_iter(details.into_iter().map(plain));
            page.item(
                [
                    mark(verdict),
                    plain(format!("{}: {summary}", list(names, 8))),
                ],
                details,
            );
        }
        page
    }
}
