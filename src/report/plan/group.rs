//! One change that several clusters share, told once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{ChangeReport, ClusterPlan, Nodes};
use crate::karpenter::Effect;
use crate::plan::{Action, Impact};
use crate::report::page::{Cell, plain};
use crate::report::{FieldReport, Page, Tone};
use crate::words::{amount, count, list, name_of, thousands};

const MOST_POOLS: usize = 4;
const MOST_REMARKS: usize = 4;

/// The same fields of the same object, in the same state. Their values may differ by cluster.
pub struct Group<'a> {
    first: &'a ChangeReport,
    members: Vec<(&'a str, &'a ChangeReport)>,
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
        let mut details: Vec<_> = (change.fields.iter().enumerate())
            .map(|(index, field)| self.field_line(index, field))
            .collect();
        if details.is_empty() && matches!(change.action, Action::Update | Action::Adopt) {
            details.push(Tone::Quiet.on("only our marks change"));
        }
        let nodes = self.members.iter().flat_map(|(_, change)| &change.nodes);
        details.extend(describe_nodes(nodes).map(|text| Tone::Warn.on(format!("it {text}"))));
        details.extend(self.pool_lines());
        details.extend(self.remarks(Tone::Warn, |change| {
            change.pools.iter().flat_map(blockers).collect()
        }));
        details.extend(self.remarks(Tone::Warn, |change| change.warnings.clone()));
        details.extend(self.remarks(change.tone(), |change| {
            change.message.iter().cloned().collect()
        }));
        page.item(
            [plain(title), change.tone().on(change.describe_state())],
            details,
        );
    }

    fn field_line(&self, index: usize, field: &FieldReport) -> Cell {
        let differs = |(_, other): &(&str, &ChangeReport)| {
            other.fields.get(index).map(FieldReport::texts) != Some(field.texts())
        };
        let varies = self.members.iter().any(differs);
        let example = self.members.first().filter(|_| varies);
        let example = example.map(|(cluster, _)| format!(" in {cluster}, and otherwise elsewhere"));
        let effect = match field.effect {
            Effect::ReplacesAll => " (replaces all nodes)",
            Effect::ReplacesUnmatched => " (replaces nodes that no longer match)",
            Effect::CloudLookup => " (depends on a cloud look-up)",
            Effect::Unknown => " (effect unknown for this provider)",
            Effect::ReplacesNone => "",
        };
        let [live, desired] = field.texts();
        let changed = if field.is_digest() { "changed, " } else { "" };
        plain(format!(
            "{}: {changed}{live} → {desired}{}{effect}",
            field.path,
            example.unwrap_or_default()
        ))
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
        cut(pools.iter().map(line).collect(), MOST_POOLS, "smaller pool")
    }

    /// Each distinct remark once, naming its clusters unless it is true of all.
    fn remarks(&self, tone: Tone, of: impl Fn(&ChangeReport) -> Vec<String>) -> Vec<Cell> {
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
            true => tone.on(remark),
            false => tone.on(format!("{}: {remark}", list(clusters, 3))),
        };
        cut(
            remarks.into_iter().map(line).collect(),
            MOST_REMARKS,
            "further remark",
        )
    }
}

fn blockers(pool: &Impact) -> impl Iterator<Item = String> {
    pool.blockers
        .iter()
        .map(|blocker| format!("pool {} will stall: {blocker}", pool.pool))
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
