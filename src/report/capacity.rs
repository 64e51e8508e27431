//! The capacity report: nodes, their resources and their cost.

use std::cmp::Reverse;

use serde::Serialize;

use super::page::{Cell, plain};
use super::{Format, Page, Printout, Tone, Verdict, csv_cell, notes};
use crate::decide::capacity::{ESTIMATE, Subtotal, Tally, Totals};
use crate::model::humanize::{amount, count, thousands};
use crate::model::karpenter::{CatalogSource, Price};

const HOW_TO_GET_PRICES: &str = "To get prices, apply deploy/rbac/observe.yaml where Karpenter runs in the cluster, \
    or name a table with a `usd-per-hour` column as `catalog:` in fleet.yaml.";

/// The report of `capacity`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Capacity {
    pub by: Vec<String>,
    /// Largest first.
    pub groups: Vec<Group>,
    pub total: Group,
    /// One with an error is in no total.
    pub clusters: Vec<Counted>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// A value for each of `by`.
    pub key: Vec<Option<String>>,
    #[serde(flatten)]
    pub totals: Totals,
    pub spot_share: Option<f64>,
    /// The part of the cost that no pod requests.
    pub idle_usd_per_hour: Option<Price>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counted {
    pub name: String,
    pub error: Option<String>,
    /// Where its prices come from.
    pub prices: Option<CatalogSource>,
    pub unpriced_because: Option<String>,
    pub idle_unknown_because: Option<String>,
}

pub(super) fn key_cell(value: &Option<String>) -> Cell {
    value.as_ref().map_or(Tone::Quiet.on("(none)"), plain)
}

impl Capacity {
    pub fn new(tally: Tally, clusters: Vec<Counted>) -> Self {
        let group = |(key, Subtotal { totals, idle }): (_, Subtotal)| Group {
            idle_usd_per_hour: idle,
            key,
            totals,
            spot_share: totals.spot_share(),
        };
        let total = group((Vec::new(), tally.total));
        let mut groups: Vec<_> = tally.groups.into_iter().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.totals.vcpu));
        Self {
            by: tally.by.iter().map(ToString::to_string).collect(),
            groups,
            total,
            clusters,
        }
    }

    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        if format != Format::Csv {
            return Ok(Printout::new(
                format.print(self, || self.page())?,
                self.verdict(),
            ));
        }
        Ok(Printout {
            errors: self.omissions().collect(),
            ..Printout::new(self.to_csv()?, self.verdict())
        })
    }

    pub fn verdict(&self) -> Verdict {
        match self.omissions().next() {
            Some(_) => Verdict::Incomplete,
            None => Verdict::Clean,
        }
    }

    /// The clusters that are not counted, with each cause told once.
    pub fn omissions(&self) -> impl Iterator<Item = String> {
        let causes = notes::shared(self.clusters.iter().map(|it| (&it.name, &it.error)));
        causes.map(|(cause, names)| {
            format!(
                "{names} could not be counted: {}",
                cause.replace(char::is_control, " ")
            )
        })
    }

    /// Where the prices come from, and why any are missing.
    fn cost_notes(&self) -> Vec<String> {
        let clusters = || self.clusters.iter().filter(|it| it.error.is_none());
        let sources = notes::shared(clusters().map(|it| (&it.name, it.prices)));
        let mut notes = Vec::from_iter(sources.map(|(source, names)| {
            format!(
                "In {names}, cost is from {}: {ESTIMATE}.",
                source.describe()
            )
        }));
        let no_idle = notes::shared(clusters().map(|it| (&it.name, &it.idle_unknown_because)));
        notes.extend(
            no_idle.map(|(cause, names)| format!("The idle cost leaves out {names}: {cause}.")),
        );
        let unpriced = notes::shared(clusters().map(|it| (&it.name, &it.unpriced_because)));
        let unpriced = Vec::from_iter(
            unpriced.map(|(cause, names)| format!("No prices in {names}: {cause}.")),
        );
        let advice = (!unpriced.is_empty()).then(|| HOW_TO_GET_PRICES.into());
        notes.into_iter().chain(unpriced).chain(advice).collect()
    }

    pub fn page(&self) -> Page {
        let cost = self.total.totals.cost;
        let priced = cost.usd_per_hour.is_some();
        let figures = [
            "Nodes", "vCPU", "Memory", "GPUs", "Spot", "USD/hour", "Unpriced", "Idle",
        ];
        let shown =
            5 + 2 * usize::from(priced) + usize::from(self.total.idle_usd_per_hour.is_some());
        let header = self.by.iter().map(String::as_str);
        let header: Vec<_> = header.chain(figures.into_iter().take(shown)).collect();
        let row = |group: &Group| {
            let figures = group.cells().into_iter().take(shown);
            group.key.iter().map(key_cell).chain(figures).collect()
        };
        let mut page = Page::default();
        page.table(&header, self.groups.iter().map(row).collect());
        for omission in self.omissions() {
            page.paragraph(Tone::Bad.on(omission));
        }
        let counted = self.clusters.iter().filter(|each| each.error.is_none());
        let [_, vcpu, memory, _, spot, ..] = self.total.texts();
        let gpus = count(self.total.totals.gpus.to_f64() as usize, "GPU");
        let nodes = count(self.total.totals.nodes, "node");
        let mut summary = format!("{nodes} in {}", count(counted.count(), "cluster"));
        if self.total.totals.nodes > 0 {
            summary += &format!(": {vcpu} vCPU, {memory} of memory, {gpus}, {spot} spot");
        }
        summary.extend(cost.describe().map(|cost| format!("; {cost}")));
        summary.extend(
            self.total
                .idle_usd_per_hour
                .map(|idle| format!("; {idle} of that is idle")),
        );
        page.paragraph(plain(summary + "."));
        self.cost_notes()
            .into_iter()
            .for_each(|note| page.paragraph(Tone::Quiet.on(note)));
        page
    }

    /// One row for each group, with plain numbers, and no total to be summed twice.
    pub fn to_csv(&self) -> Result<String, String> {
        let figures = "nodes,vcpu,memory-gib,gpus,spot-nodes,spot-share,usd-per-hour,unpriced-nodes,idle-usd-per-hour";
        let header = self.by.iter().map(String::as_str).chain(figures.split(','));
        let row = |group: &Group| {
            let Totals { cost, .. } = group.totals;
            let rounded = |number: f64| (number * 1e3).round() / 1e3;
            let figures = [
                Some(group.totals.nodes as f64),
                Some(group.totals.vcpu.to_f64()),
                Some(rounded(group.totals.memory.to_f64() / f64::from(1 << 30))),
                Some(group.totals.gpus.to_f64()),
                Some(group.totals.spot_nodes as f64),
                group.spot_share.map(rounded),
                cost.usd_per_hour.map(|price| price.dollars()),
                Some(cost.unpriced_nodes as f64),
                group.idle_usd_per_hour.map(Price::dollars),
            ];
            let figures = figures.map(|figure| figure.map(|n| n.to_string()).unwrap_or_default());
            group
                .key
                .iter()
                .map(|it| it.clone().unwrap_or_default())
                .chain(figures)
                .collect()
        };
        csv_cell::table(header, self.groups.iter().map(row))
    }
}

impl Group {
    fn texts(&self) -> [String; 8] {
        let Totals { cost, .. } = self.totals;
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        [
            thousands(self.totals.nodes),
            amount("cpu", self.totals.vcpu),
            amount("memory", self.totals.memory),
            amount("gpu", self.totals.gpus),
            self.spot_share.map(percent).unwrap_or_default(),
            (cost.usd_per_hour.map(|price| price.to_string())).unwrap_or_default(),
            thousands(cost.unpriced_nodes),
            self.idle_usd_per_hour
                .map(|price| price.to_string())
                .unwrap_or_default(),
        ]
    }

    fn cells(&self) -> [Cell; 8] {
        self.texts().map(plain)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::decide::plan::fixtures::{claim, with};
    use crate::model::karpenter::{Catalog, Claim};

    fn report(by: &str, cluster: &str) -> Capacity {
        let node = |pool: &str, name: &str, capacity_type: &str, capacity: Value| {
            let labels = json!({"node.kubernetes.io/instance-type": name, "karpenter.sh/capacity-type": capacity_type});
            with(
                with(claim("n", pool), "/metadata/labels", labels),
                "/status/capacity",
                capacity,
            )
        };
        let claims = [
            node("web", "m5.xlarge", "spot", json!({"memory": "16Gi"})),
            node("web", "m5.xlarge", "on-demand", json!({"memory": "16Gi"})),
            node(
                "ml",
                "g5.xlarge",
                "on-demand",
                json!({"memory": "15.5Gi", "nvidia.com/gpu": "1"}),
            ),
            with(claim("unlaunched", "ml"), "/status", Value::Null),
        ];
        let claims = claims.map(|claim| serde_json::from_value::<Claim>(claim).unwrap());
        let table = b"node.kubernetes.io/instance-type,usd-per-hour\nm5.xlarge,0.192\ng5.xlarge,\n";
        let mut tally = Tally::new(by.split(',').map(|by| by.parse().unwrap()).collect());
        let labels = [("env".into(), "prod".into())].into();
        tally.add(crate::decide::capacity::ClusterNodes {
            name: cluster,
            labels: &labels,
            claims: &claims.each_ref(),
            prices: Some(&Catalog::parse(table).unwrap()),
            requests: None,
        });
        let counted = |name: &str, error: Option<&str>| Counted {
            name: name.into(),
            error: error.map(String::from),
            ..Counted::default()
        };
        Capacity::new(
            tally,
            vec![counted(cluster, None), counted("edge", Some("no answer"))],
        )
    }

    #[test]
    fn unpriced_nodes_and_unread_clusters_are_counted_apart() {
        let report = report("pool,label:env,zone", "prod-1");
        assert_eq!(report.verdict(), Verdict::Incomplete);
        assert_eq!(
            anstream::adapter::strip_str(&report.page().to_terminal()).to_string(),
            "POOL  LABEL:ENV  ZONE    NODES  VCPU  MEMORY  GPUS  SPOT  USD/HOUR  UNPRICED\n\
             web   prod       (none)  2      8     32Gi    0     50%   $0.38     0\n\
             ml    prod       (none)  1      4     15.5Gi  1     0%              1\n\n\
             edge could not be counted: no answer\n\n\
             3 nodes in 1 cluster: 12 vCPU, 47.5Gi of memory, 1 GPU, 33% spot; \
             about $0.38 an hour, and 1 node unpriced.\n"
        );
    }

    #[test]
    fn no_cell_of_the_csv_is_a_formula() {
        for (name, cell) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("\t-2", "' -2"),
            ("a;=1", "a =1"),
            ("a,\"b\"", "\"a,\"\"b\"\"\""),
        ] {
            let csv = report("cluster", name).to_csv().unwrap();
            let row = format!("{cell},3,12,47.5,1,1,0.333,0.384,1,");
            assert_eq!(csv.lines().nth(1), Some(row.as_str()));
        }
    }
}
