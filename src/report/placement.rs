//! The report of `placement`.

use std::collections::BTreeMap;

use internment::ArcIntern;
use serde::Serialize;

use super::page::{Cell, plain};
use super::{Page, Section, Tone, Verdict, notes};
use crate::decide::placement::{self, Placement};
use crate::model::humanize::{count, list, name_of, tally, thousands};
use crate::model::karpenter::Text;
use crate::model::workload::{Workload, WorkloadId};

/// With this few workloads, every pool's reason is shown for those that are placed too.
const FEW: usize = 3;
const MAX_POOLS_SHOWN: usize = 12;

#[derive(Clone, Debug, Default, Serialize)]
pub struct ClusterPlacement {
    pub name: String,
    pub error: Option<String>,
    pub workloads: Vec<WorkloadPlacement>,
    /// What was not taken into account.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkloadPlacement {
    #[serde(flatten)]
    id: WorkloadId,
    pods: usize,
    verdict: placement::Verdict,
    pool: Option<Text>,
    pools: Vec<PoolFit>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolFit {
    name: Text,
    /// `None` if that cannot be judged.
    fits: Option<bool>,
    reason: Option<Text>,
    instance_types: ArcIntern<Vec<Text>>,
}

impl WorkloadPlacement {
    pub fn new(workload: &Workload, placement: Placement<'_>) -> Self {
        let pools = placement.pools.into_iter().map(|(name, fit)| {
            let (fits, reason, instance_types) = match fit {
                Ok(fit) => (
                    fit.doubt.is_none().then_some(true),
                    fit.doubt,
                    fit.instance_types,
                ),
                Err(rejection) => (Some(false), Some(rejection.reason), ArcIntern::default()),
            };
            PoolFit {
                name: name.into(),
                reason: reason.as_deref().map(Text::from),
                fits,
                instance_types,
            }
        });
        Self {
            id: workload.id.clone(),
            pods: workload.pods,
            verdict: placement.verdict,
            pool: placement.pool.map(Text::from),
            pools: pools.collect(),
        }
    }

    fn verdict(&self) -> Cell {
        let tone = match self.verdict {
            placement::Verdict::Stranded => Tone::Bad,
            placement::Verdict::Unknown => Tone::Warn,
            placement::Verdict::NotKarpenter => Tone::Quiet,
            placement::Verdict::Placed => Tone::Good,
        };
        tone.on(name_of(self.verdict))
    }

    /// The pool and the instance types, as the table shows them.
    fn choice(&self) -> [String; 2] {
        let mut pools = self.pools.iter();
        match pools.find(|it| Some(&it.name) == self.pool.as_ref()) {
            Some(it) => [it.name.to_string(), list(it.instance_types.iter(), 2)],
            None => {
                let fitting = self.pools.iter().filter(|it| it.fits == Some(true));
                [list(fitting.map(|it| &it.name), 2), String::new()]
            }
        }
    }

    /// Pools that have the same to say share a line.
    fn reasons(&self) -> Vec<Cell> {
        let mut lines = Vec::<(String, Vec<&Text>)>::new();
        for pool in &self.pools {
            let says = match &pool.reason {
                Some(reason) if pool.fits.is_none() => format!("may fit: {reason}"),
                Some(reason) => reason.to_string(),
                None if pool.instance_types.is_empty() => "fits".into(),
                None => format!("fits, with {}", list(pool.instance_types.iter(), 6)),
            };
            match lines.iter_mut().find(|(other, _)| *other == says) {
                Some((_, names)) => names.push(&pool.name),
                None => lines.push((says, vec![&pool.name])),
            }
        }
        let more = lines.len().saturating_sub(MAX_POOLS_SHOWN);
        let shown = lines.into_iter().take(MAX_POOLS_SHOWN);
        let shown = shown.map(|(says, names)| plain(format!("{}: {says}", list(names, 3))));
        let rest = (more > 0)
            .then(|| Tone::Quiet.on(format!("and {} more; `-o json` has all", thousands(more))));
        let none = self
            .pools
            .is_empty()
            .then(|| plain("the cluster has no pool"));
        shown.chain(rest).chain(none).collect()
    }

    fn is_trouble(&self) -> bool {
        self.verdict <= placement::Verdict::Unknown
    }
}

/// Each workload, worst first, with the clusters in which its verdict and `detail` are the same.
fn group<'a, K: Ord>(
    clusters: &'a [ClusterPlacement],
    detail: impl Fn(&'a WorkloadPlacement) -> K,
) -> Vec<(&'a WorkloadPlacement, Vec<&'a String>)> {
    let mut groups = BTreeMap::new();
    for cluster in clusters {
        for it in &cluster.workloads {
            let group = groups.entry((it.verdict, &it.id, detail(it)));
            group.or_insert((it, Vec::new())).1.push(&cluster.name);
        }
    }
    groups.into_values().collect()
}

impl Section for ClusterPlacement {
    fn verdict(&self) -> Verdict {
        match (
            &self.error,
            self.workloads.iter().any(WorkloadPlacement::is_trouble),
        ) {
            (Some(_), _) => Verdict::Incomplete,
            (None, true) => Verdict::Found,
            (None, false) => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let alike = group(clusters, |it| (&it.pool, &it.pools));
        let rows = group(clusters, WorkloadPlacement::choice).into_iter();
        let rows = rows.map(|(it, names)| {
            let [pool, types] = it.choice().map(plain);
            let clusters = plain(list(names, 2));
            vec![plain(&it.id), clusters, it.verdict(), pool, types]
        });
        let mut page = Page::default();
        page.table(
            &["Workload", "Clusters", "Verdict", "Pool", "Instance types"],
            rows.collect(),
        );
        let are_few = clusters.iter().all(|it| it.workloads.len() <= FEW);
        let explained = Vec::from_iter(alike.iter().filter(|(it, _)| are_few || it.is_trouble()));
        if !explained.is_empty() {
            page.heading("By pool");
        }
        for (it, names) in explained {
            page.item(
                [
                    it.verdict(),
                    plain(format!("{} in {}", it.id, list(names, 4))),
                ],
                it.reasons(),
            );
        }
        notes::add_to(&mut page, clusters.iter().map(|it| (&it.name, &it.notes)));
        for cluster in clusters {
            if let Some(error) = &cluster.error {
                page.paragraph(Tone::Bad.on(format!("{}: {error}", cluster.name)));
            }
        }
        let verdicts = tally(
            clusters
                .iter()
                .flat_map(|it| &it.workloads)
                .map(|it| it.verdict),
        );
        let read = clusters.iter().filter(|it| it.error.is_none()).count();
        let verdicts = if verdicts.is_empty() {
            "no workload"
        } else {
            &verdicts
        };
        page.paragraph(plain(format!("In {}: {verdicts}.", count(read, "cluster"))));
        page
    }
}
