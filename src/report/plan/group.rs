//! One change that several clusters share, told once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use super::{ChangeReport, ClusterPlan, Nodes};
use crate::decide::capacity::ESTIMATE;
use crate::decide::drift::FieldReport;
use crate::decide::plan::{Action, CostChange, Impact};
use crate::model::humanize::{amount, count, list, name_of, thousands};
use crate::model::karpenter::Effect;
use crate::report::page::{Cell, plain};
use crate::report::{Page, Tone};

const MAX_POOLS: usize = 4;
const MAX_REMARKS: usize = 4;
const MAX_VARIANT_CLUSTERS: usize = 10;

/// The same fields of the same object, in the same state. Their values may differ by cluster.
pub struct Group<'a> {
    pub first: &'a ChangeReport,
    /// Each with its cluster.
    pub members: Vec<(&'a str, &'a ChangeReport)>,
}

impl<'a> Group<'a> {
    /// Riskiest first.
    pub fn all(clusters: &'a [ClusterPlan]) -> Vec<Self> {
        let mut groups = BTreeMap::new();
        for cluster in clusters {
            for change in &cluster.changes {
                let fields: Vec<_> = change
                    .fields
                    .iter()
                    .map(|field| (&field.path, field.effect))
                    .collect();
                let key = (
                    change.action,
                    &change.kind,
                    &change.name,
                    change.state,
                    &change.holds,
                    fields,
                );
                let group = groups.entry(key).or_insert_with(|| Self {
                    first: change,
                    members: Vec::new(),
                });
                group.members.push((&cluster.name, change));
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_cached_key(Self::risk);
        groups
    }

    /// Nodes that could not be counted may be any number.
    fn risk(&self) -> impl Ord + use<> {
        let counted = self
            .members
            .iter()
            .map(|(_, change)| change.nodes.as_ref().map(Nodes::disrupted));
        let nodes = counted.sum::<Option<usize>>().unwrap_or(usize::MAX);
        let effect = self.first.fields.iter().map(|field| field.effect).min();
        let deletes = self.first.action == Action::Delete;
        (
            Reverse(nodes),
            !deletes,
            effect.unwrap_or(Effect::ReplacesNone),
            Reverse(self.first.state),
            Reverse(self.members.len()),
        )
    }

    pub fn add_to(&self, page: &mut Page) {
        let change = self.first;
        let clusters = list(self.members.iter().map(|(cluster, _)| cluster), 4);
        let title = format!("{} {} in {clusters}:", name_of(change.action), change.id());
        let mut details: Vec<_> = (0..change.fields.len())
            .flat_map(|index| self.field_lines(index))
            .collect();
        if details.is_empty() && matches!(change.action, Action::Update | Action::Adopt) {
            details.push(Tone::Quiet.on("only our marks change"));
        }
        let nodes = self.members.iter().flat_map(|(_, change)| &change.nodes);
        details.extend(describe_nodes(nodes).map(|text| Tone::Warn.on(format!("it {text}"))));
        details.extend(self.pool_lines());
        details.extend(self.describe_cost().map(plain));
        details.extend(self.remarks(Tone::Warn, ChangeReport::stalls));
        details.extend(self.remarks(Tone::Warn, |change| change.warnings.clone()));
        details.extend(self.remarks(change.tone(), |change| {
            change.message.iter().cloned().collect()
        }));
        page.item(
            [plain(title), change.tone().on(change.describe_state())],
            details,
        );
    }

    /// None is left out, since the rarest is often the mistake.
    fn field_lines(&self, index: usize) -> Vec<Cell> {
        let variants = self.variants(index);
        let varies = variants.len() > 1;
        let line = |(field, clusters): (&FieldReport, Vec<&str>)| {
            let place = varies.then(|| format!(" in {}", list(clusters, MAX_VARIANT_CLUSTERS)));
            field_line(field, &place.unwrap_or_default())
        };
        variants.into_iter().map(line).collect()
    }

    /// Each way in which the clusters change one field, with those clusters.
    pub fn variants(&self, index: usize) -> Vec<(&'a FieldReport, Vec<&'a str>)> {
        let mut variants = BTreeMap::new();
        for (cluster, change) in &self.members {
            let Some(field) = change.fields.get(index) else {
                continue;
            };
            let key = json!([field.live, field.desired, field.newly_allows]).to_string();
            let (_, clusters) = variants.entry(key).or_insert((field, Vec::new()));
            clusters.push(*cluster);
        }
        let mut variants: Vec<_> = variants.into_values().collect();
        variants.sort_by_key(|(field, clusters)| {
            (field.newly_allows.is_none(), clusters.first().copied())
        });
        variants
    }

    pub fn describe_cost(&self) -> Option<String> {
        let known = Vec::from_iter(self.members.iter().filter_map(|(_, it)| it.cost_change));
        let part = (known.len() < self.members.len())
            .then(|| format!(" in {} of them", count(known.len(), "cluster")));
        let sum: CostChange = known.iter().copied().sum();
        (!known.is_empty())
            .then(|| format!("it costs {sum}{}: {ESTIMATE}", part.unwrap_or_default()))
    }

    fn pool_lines(&self) -> Vec<Cell> {
        let pools = self
            .members
            .iter()
            .flat_map(|(cluster, change)| change.pools.iter().map(move |pool| (cluster, pool)));
        let mut pools: Vec<_> = pools.collect();
        pools.sort_by_key(|(_, pool)| Reverse(pool.nodes));
        let line = |(cluster, pool): &(&&str, &Impact)| {
            let pods = pool
                .pods
                .map_or("pods unknown".into(), |pods| count(pods, "pod"));
            let (nodes, vcpu) = (count(pool.nodes, "node"), amount("cpu", pool.vcpu));
            let cost = pool.cost.describe().map(|cost| format!(", {cost}"));
            plain(format!(
                "{cluster}, pool {}: {nodes}, {vcpu} vCPU, {pods}{}; {}",
                pool.pool,
                cost.unwrap_or_default(),
                pool.pace
            ))
        };
        cut(pools.iter().map(line).collect(), MAX_POOLS, "smaller pool")
    }

    /// Each distinct remark once, naming its clusters unless it is true of all.
    pub fn shared(&self, of: impl Fn(&ChangeReport) -> Vec<String>) -> Vec<String> {
        let mut remarks = BTreeMap::<_, Vec<_>>::new();
        for (cluster, change) in &self.members {
            of(change)
                .into_iter()
                .for_each(|remark| remarks.entry(remark).or_default().push(cluster));
        }
        let mut remarks: Vec<_> = remarks.into_iter().collect();
        remarks.sort_by_key(|(_, clusters)| Reverse(clusters.len()));
        let line = |(remark, clusters): (String, Vec<_>)| match clusters.len() == self.members.len()
        {
            true => remark,
            false => format!("{}: {remark}", list(clusters, 3)),
        };
        remarks.into_iter().map(line).collect()
    }

    fn remarks(&self, tone: Tone, of: impl Fn(&ChangeReport) -> Vec<String>) -> Vec<Cell> {
        cut(
            self.shared(of).into_iter().map(|it| tone.on(it)).collect(),
            MAX_REMARKS,
            "further remark",
        )
    }
}

fn field_line(field: &FieldReport, place: &str) -> Cell {
    let effect = String::from_iter(field.describe_effect().map(|it| format!(" ({it})")));
    let (tone, wider) = match &field.newly_allows {
        Some(values) => (Tone::Warn, format!(", which newly allows {values}")),
        None => (Tone::Plain, String::new()),
    };
    let ([live, desired], path) = (field.texts(), &field.path);
    let changed = if field.is_digest() { "changed, " } else { "" };
    let text = format!("{path}{place}: {changed}{live} → {desired}{wider}{effect}");
    tone.on(text).verbatim()
}

fn cut(mut lines: Vec<Cell>, most: usize, noun: &str) -> Vec<Cell> {
    if lines.len() > most + 1 {
        let more = lines.split_off(most).len();
        lines.push(Tone::Quiet.on(format!("and {}; `-o json` has all", count(more, noun))));
    }
    lines
}

/// `replaces 3 nodes and may replace 2; 1 was drifted already`. `None` if no node is touched.
pub fn describe_nodes<'a>(all: impl Iterator<Item = &'a Nodes> + Clone) -> Option<String> {
    let sum = |of: fn(&Nodes) -> usize| Some(all.clone().map(of).sum()).filter(|sum| *sum > 0);
    let deeds = [
        ("replaces", sum(|nodes| nodes.replaced)),
        ("may replace", sum(|nodes| nodes.maybe_replaced)),
        ("removes", sum(|nodes| nodes.removed)),
        ("goes on retiring", sum(|nodes| nodes.retiring)),
        ("spares", sum(|nodes| nodes.spared)),
    ];
    let deeds = deeds
        .into_iter()
        .filter_map(|(verb, number)| Some(format!("{verb} {}", count(number?, "node"))));
    let already = sum(|nodes| nodes.already_drifted)
        .map(|number| format!(" ({} drifted already)", thousands(number)));
    match (list(deeds, 4), already) {
        (deeds, None) => (!deeds.is_empty()).then_some(deeds),
        (deeds, Some(already)) if deeds.is_empty() => {
            Some(format!("replaces no further node{already}"))
        }
        (deeds, Some(already)) => Some(deeds + &already),
    }
}
