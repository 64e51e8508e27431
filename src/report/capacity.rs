//! The capacity report: nodes, their resources and their cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::csv_cell::inert;
use super::format::unprintable;
use super::page::{Cell, plain};
use super::{Format, Page, Printout, Tone, Verdict};
use crate::decide::capacity::{Tally, Totals};
use crate::model::humanize::{amount, count, list, thousands};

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
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Counted {
    pub name: String,
    pub error: Option<String>,
}

impl Capacity {
    pub fn new(tally: Tally, clusters: Vec<Counted>) -> Self {
        let group = |(key, totals): (_, Totals)| Group {
            key,
            totals,
            spot_share: totals.spot_share(),
        };
        let total = group((Vec::new(), tally.groups.values().copied().sum()));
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
        let csv = self.to_csv().map_err(unprintable)?;
        Ok(Printout {
            errors: self.omissions().collect(),
            ..Printout::new(String::from_utf8_lossy(&csv).into(), self.verdict())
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
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        for Counted { name, error } in &self.clusters {
            error
                .iter()
                .for_each(|error| causes.entry(error).or_default().push(name));
        }
        causes.into_iter().map(|(cause, names)| {
            let cause = cause.replace(char::is_control, " ");
            format!("{} could not be counted: {cause}", list(names, 4))
        })
    }

    pub fn page(&self) -> Page {
        let cost = self.total.totals.cost;
        let priced = cost.usd_per_hour.is_some();
        let figures = [
            "Nodes", "vCPU", "Memory", "GPUs", "Spot", "USD/hour", "Unpriced",
        ];
        let shown = if priced { 7 } else { 5 };
        let header = self.by.iter().map(String::as_str);
        let header: Vec<_> = header.chain(figures.into_iter().take(shown)).collect();
        let row = |group: &Group| {
            let value =
                |value: &Option<String>| value.as_ref().map_or(Tone::Quiet.on("(none)"), plain);
            let figures = group.cells().into_iter().take(shown);
            group.key.iter().map(value).chain(figures).collect()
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
        page.paragraph(plain(summary + "."));
        page
    }

    /// One row for each group, with plain numbers, and no total to be summed twice.
    pub fn to_csv(&self) -> csv::Result<Vec<u8>> {
        let mut out = csv::Writer::from_writer(Vec::new());
        let figures =
            "nodes,vcpu,memory-gib,gpus,spot-nodes,spot-share,usd-per-hour,unpriced-nodes";
        let header = self.by.iter().map(|by| inert(by));
        out.write_record(header.chain(figures.split(',').map(String::from)))?;
        for group in &self.groups {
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
            ];
            let figures = figures.map(|figure| figure.map(|n| n.to_string()).unwrap_or_default());
            let key = group.key.iter();
            let key = key.map(|value| inert(value.as_deref().unwrap_or_default()));
            out.write_record(key.chain(figures))?;
        }
        Ok(out.into_inner().map_err(|error| error.into_error())?)
    }
}

impl Group {
    fn texts(&self) -> [String; 7] {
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
        ]
    }

    fn cells(&self) -> [Cell; 7] {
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
        tally.add(
            (cluster, &labels),
            &claims,
            Some(&Catalog::parse(table).unwrap()),
        );
        let counted = |name: &str, error: Option<&str>| Counted {
            name: name.into(),
            error: error.map(String::from),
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
             $0.38 an hour at list price, and 1 node unpriced.\n"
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
            let csv = String::from_utf8(report("cluster", name).to_csv().unwrap()).unwrap();
            let row = format!("{cell},3,12,47.5,1,1,0.333,0.384,1");
            assert_eq!(csv.lines().nth(1), Some(row.as_str()));
        }
    }
}
