//! The report of `capacity --month`.

use serde::Serialize;

use super::capacity::key_cell;
use super::page::plain;
use super::{Format, Page, Printout, Tone, Verdict, csv_cell};
use crate::decide::capacity::{By, ESTIMATE, Usage, UsageGroups};
use crate::model::humanize::{count, list};

#[derive(Clone, Debug, Serialize)]
pub struct UsageReport {
    /// As in `2030-01`. Its days are those of UTC.
    pub month: String,
    /// Of the month, up to now.
    pub hours: f64,
    pub by: Vec<String>,
    /// Dearest first.
    pub groups: Vec<UsageGroup>,
    pub total: Usage,
    pub clusters: Vec<ClusterHours>,
}

#[derive(Clone, Debug, Serialize)]
pub struct UsageGroup {
    pub key: Vec<Option<String>>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterHours {
    pub name: String,
    /// For how long its nodes were counted.
    pub hours: f64,
    /// For how long the hub ran and could not read them.
    pub unknown_hours: f64,
}

impl UsageGroup {
    pub fn all(groups: UsageGroups) -> Vec<Self> {
        let mut groups = Vec::from_iter(groups.into_iter().map(|(key, usage)| Self { key, usage }));
        groups.sort_by(|a, b| {
            (b.usage.usd.total_cmp(&a.usage.usd))
                .then(b.usage.node_hours.total_cmp(&a.usage.node_hours))
        });
        groups
    }
}

impl UsageReport {
    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        let header = self
            .by
            .iter()
            .map(String::as_str)
            .chain(self.figures(Usage::default()).map(|(name, _)| name));
        if format != Format::Csv {
            return Ok(Printout::new(
                format.print(self, || self.page(&Vec::from_iter(header.clone())))?,
                Verdict::Clean,
            ));
        }
        let row = |it: &UsageGroup| {
            let key = it.key.iter().map(|value| value.clone().unwrap_or_default());
            key.chain(
                self.figures(it.usage)
                    .map(|(_, it)| ((it * 1e6).round() / 1e6).to_string()),
            )
            .collect()
        };
        let csv = csv_cell::table(header, self.groups.iter().map(row))?;
        Ok(Printout {
            notes: self.gaps().map(|it| format!("note: {it}")).collect(),
            ..Printout::new(csv, Verdict::Clean)
        })
    }

    /// A namespace has dollars, but no nodes of its own.
    fn figures(&self, usage: Usage) -> impl Iterator<Item = (&'static str, f64)> + Clone {
        let all = [
            ("node-hours", usage.node_hours),
            ("vcpu-hours", usage.vcpu_hours),
            ("usd", usage.usd),
            ("unpriced-node-hours", usage.unpriced_node_hours),
        ];
        let by_namespace = self.by.contains(&By::Namespace.to_string());
        all.into_iter()
            .filter(move |(name, _)| !by_namespace || *name == "usd")
    }

    /// The time for which nothing was counted.
    fn gaps(&self) -> impl Iterator<Item = String> {
        let longest = self
            .clusters
            .iter()
            .map(|it| it.hours + it.unknown_hours)
            .fold(0.0, f64::max);
        let unread = self.clusters.iter().filter(|it| it.unknown_hours > 0.1);
        let unread = list(
            unread.map(|it| format!("{} for {:.1} hours", it.name, it.unknown_hours)),
            5,
        );
        let down = (self.hours - longest > 0.5).then(|| {
            format!(
                "The hub recorded only {longest:.1} of the month's {:.0} hours.",
                self.hours
            )
        });
        down.into_iter().chain(
            (!unread.is_empty())
                .then(|| format!("These could not be read, and count for nothing then: {unread}.")),
        )
    }

    fn page(&self, header: &[&str]) -> Page {
        let row = |it: &UsageGroup| {
            it.key
                .iter()
                .map(key_cell)
                .chain(
                    self.figures(it.usage)
                        .map(|(_, it)| plain(format!("{it:.2}"))),
                )
                .collect()
        };
        let mut page = Page::default();
        page.table(header, self.groups.iter().map(row).collect());
        self.gaps()
            .for_each(|gap| page.paragraph(Tone::Warn.on(gap)));
        let (Self { month, total, .. }, clusters) = (self, count(self.clusters.len(), "cluster"));
        page.paragraph(plain(format!(
            "{month}: {:.1} node-hours in {clusters}, and ${:.2}: {ESTIMATE}.",
            total.node_hours, total.usd
        )));
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_half_an_hour_with_no_hub_is_pointed_out() {
        let gaps = |hours| {
            let report = UsageReport {
                month: "2030-01".into(),
                hours,
                by: Vec::new(),
                groups: Vec::new(),
                total: Usage::default(),
                clusters: vec![ClusterHours {
                    hours: 2.0,
                    ..ClusterHours::default()
                }],
            };
            String::from_iter(report.gaps())
        };
        assert_eq!(gaps(2.4), "");
        assert_eq!(
            gaps(3.0),
            "The hub recorded only 2.0 of the month's 3 hours."
        );
    }
}
