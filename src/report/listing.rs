//! The report of `get`.

use serde::Serialize;
use serde_json::Value;

use super::page::plain;
use super::{Format, Page, Printout, Verdict, csv_cell, notes};
use crate::decide::inventory::{Listed, Resource};
use crate::model::humanize::count;

#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    #[serde(skip)]
    pub resource: Resource,
    pub clusters: Vec<ClusterListing>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClusterListing {
    pub name: String,
    pub error: Option<String>,
    pub items: Vec<Listed>,
}

const AGE: &str = "/ageSeconds";

/// Each one's heading, and its JSON pointer.
fn columns(resource: Resource) -> &'static [(&'static str, &'static str)] {
    match resource {
        Resource::Nodes => &[
            ("name", "/name"),
            ("pool", "/pool"),
            ("instance-type", "/instanceType"),
            ("zone", "/zone"),
            ("capacity-type", "/capacityType"),
            ("image", "/image"),
            ("version", "/imageVersion"),
            ("kubelet", "/kubelet"),
            ("ready", "/ready"),
            ("age", AGE),
        ],
        Resource::NodePools => &[
            ("name", "/name"),
            ("class", "/spec/template/spec/nodeClassRef/name"),
            ("ready", "/ready"),
            ("nodes", "/nodes"),
            ("replicas", "/spec/replicas"),
            ("weight", "/spec/weight"),
            ("cpu-limit", "/spec/limits/cpu"),
            ("memory-limit", "/spec/limits/memory"),
            ("age", AGE),
        ],
        Resource::NodeClasses => &[
            ("kind", "/kind"),
            ("name", "/name"),
            ("ready", "/ready"),
            ("nodes", "/nodes"),
            ("family", "/imageFamily"),
            ("selector", "/imageSelector"),
            ("age", AGE),
        ],
    }
}

impl Listing {
    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        let errors = Vec::from_iter(notes::errors(
            self.clusters.iter().map(|it| (&it.name, &it.error)),
        ));
        let verdict = if errors.is_empty() {
            Verdict::Clean
        } else {
            Verdict::Incomplete
        };
        if format != Format::Csv {
            return Ok(Printout::new(format.print(self, || self.page())?, verdict));
        }
        let header = self
            .header()
            .into_iter()
            .map(|it| if it == "age" { "age-seconds" } else { it });
        let csv = csv_cell::table(header, self.rows(|seconds| seconds.to_string()))?;
        Ok(Printout {
            errors,
            ..Printout::new(csv, verdict)
        })
    }

    fn header(&self) -> Vec<&str> {
        ["cluster"]
            .into_iter()
            .chain(columns(self.resource).iter().map(|(name, _)| *name))
            .collect()
    }

    fn rows(&self, age: fn(u64) -> String) -> impl Iterator<Item = Vec<String>> {
        let items = self
            .clusters
            .iter()
            .flat_map(|cluster| cluster.items.iter().map(move |item| (cluster, item)));
        items.map(move |(cluster, Listed(item))| {
            let cells =
                columns(self.resource)
                    .iter()
                    .map(|(_, pointer)| match item.pointer(pointer) {
                        Some(value) if *pointer == AGE => {
                            value.as_u64().map(age).unwrap_or_default()
                        }
                        Some(Value::String(text)) => text.clone(),
                        None | Some(Value::Null) => String::new(),
                        Some(other) => other.to_string(),
                    });
            [cluster.name.clone()].into_iter().chain(cells).collect()
        })
    }

    fn page(&self) -> Page {
        let age = |seconds| match seconds / 60 {
            minutes @ ..120 => format!("{minutes}m"),
            minutes @ ..2880 => format!("{}h", minutes / 60),
            minutes => format!("{}d", minutes / 1440),
        };
        let rows = Vec::from_iter(
            self.rows(age)
                .map(|row| row.into_iter().map(plain).collect()),
        );
        let noun = match self.resource {
            Resource::Nodes => "node",
            Resource::NodePools => "pool",
            Resource::NodeClasses => "class",
        };
        let summary = format!(
            "{} in {}.",
            count(rows.len(), noun),
            count(self.clusters.len(), "cluster")
        );
        let mut page = Page::default();
        page.table(&self.header(), rows);
        notes::add_errors(
            &mut page,
            self.clusters.iter().map(|it| (&it.name, &it.error)),
        );
        page.paragraph(plain(summary));
        page
    }
}
