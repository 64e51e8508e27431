//! Nodes that worked and are no longer Ready, and what they have in common.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::index::{ClusterIndex, PoolIndex, known};
use super::{Code, Finding, Severity};
use crate::model::dead_nodes::delete_command;
use crate::model::humanize::{count, list, thousands};
use crate::model::karpenter::{Claim, Event, GroupKind, Node, Stage, label};

/// One in this many nodes of a pool or zone is an outage.
const LARGE_SHARE: usize = 3;

/// A node that has initialized, and is not being removed.
#[derive(Clone, Copy)]
struct Machine<'a> {
    node: &'a Node,
    claim: Option<&'a Claim>,
}

/// What nodes can share. Where two explain as much, the first counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Zone(&'a str),
    Pool(&'a str),
    Image(&'a str),
}

type Sizes<'a> = BTreeMap<Group<'a>, usize>;

impl<'a> Machine<'a> {
    fn label(self, key: &str) -> Option<&'a str> {
        self.node
            .label(key)
            .or_else(|| label::value(&self.claim?.metadata.labels, key))
    }

    fn groups(self) -> impl Iterator<Item = Group<'a>> {
        let image = self.claim.and_then(|it| it.status.image_id.as_deref());
        let groups = [
            self.label(label::ZONE).map(Group::Zone),
            self.node.pool().map(Group::Pool),
            image.map(Group::Image),
        ];
        groups.into_iter().flatten()
    }

    fn since(self) -> Option<Timestamp> {
        self.node.readiness_changed()
    }
}

/// Each node is in one finding: that of the zone, pool or image which explains the most.
pub fn findings(facts: &ClusterIndex<'_>) -> Vec<Finding> {
    if known(&facts.observed.nodes).all(Node::is_ready) {
        return Vec::new();
    }
    let machines = machines(facts);
    let mut dead = Vec::from_iter(machines.iter().copied().filter(|it| !it.node.is_ready()));
    let (totals, mut findings) = (sizes(&machines), Vec::new());
    let mut outages = sizes(&dead);
    outages.retain(|group, dead| is_outage(*group, *dead, totals[group], machines.len()));
    while let Some(group) = best_explanation(&sizes(&dead), &totals) {
        let members = dead.extract_if(.., |it| it.groups().any(|other| other == group));
        let members = Vec::from_iter(members);
        // A spot node is not Ready for a moment before Karpenter removes it.
        if !matches!(members[..], [only] if facts.within(only.since(), facts.settings.grace)) {
            let mut finding = describe(facts, group, &members, &totals, machines.len());
            if sizes(&members).keys().any(|it| outages.contains_key(it)) {
                finding.severity = Severity::Error;
            }
            findings.push(finding);
        }
    }
    findings
}

fn machines<'a>(facts: &ClusterIndex<'a>) -> Vec<Machine<'a>> {
    let claims = facts.observed.claims_by_node();
    let nodes =
        known(&facts.observed.nodes).filter(|it| it.metadata.deletion_timestamp.get().is_none());
    let machine = |node: &'a Node| {
        let claim = claims.get(node.name()).copied();
        let counts = claim.map_or_else(
            || node.metadata.labels.get(label::INITIALIZED).is_some(),
            |it| it.has_reached(Stage::Initialized) && !it.is_deleting(),
        );
        counts.then_some(Machine { node, claim })
    };
    nodes.filter_map(machine).collect()
}

fn sizes<'a>(machines: &[Machine<'a>]) -> Sizes<'a> {
    let mut sizes = Sizes::new();
    for group in machines.iter().flat_map(|it| it.groups()) {
        *sizes.entry(group).or_default() += 1;
    }
    sizes
}

/// Both count: how many of the dead nodes a group has, and what share of it they are.
fn best_explanation<'a>(dead: &Sizes<'a>, totals: &Sizes<'a>) -> Option<Group<'a>> {
    let score = |(group, dead): &(&Group<'a>, &usize)| dead.pow(2) * 1000 / totals[*group];
    Some(*dead.iter().rev().max_by_key(score)?.0)
}

fn is_outage(group: Group<'_>, dead: usize, total: usize, in_cluster: usize) -> bool {
    match group {
        Group::Pool(_) if dead == total => true,
        Group::Zone(_) if dead == total && dead * LARGE_SHARE >= in_cluster => true,
        Group::Pool(_) | Group::Zone(_) => dead > 1 && dead * LARGE_SHARE >= total,
        Group::Image(_) => false,
    }
}

fn describe<'a>(
    facts: &ClusterIndex<'a>,
    group: Group<'a>,
    members: &[Machine<'a>],
    totals: &Sizes<'a>,
    in_cluster: usize,
) -> Finding {
    let dead = sizes(members);
    let zone_id = members.iter().find_map(|it| it.label(label::ZONE_ID));
    let (pool, cause, shared, advice) = match group {
        // Each AWS account has its own names for the zones, and all have the same ids.
        Group::Zone(zone) => (
            "*",
            format!("zone:{}", zone_id.unwrap_or(zone)),
            format!(
                "in zone {zone}{}",
                String::from_iter(zone_id.map(|id| format!(" ({id})")))
            ),
            format!(
                "If the zone is down, avoid it, so that new nodes launch elsewhere. Run `fleetwright zone avoid {zone} --reason TEXT`."
            ),
        ),
        Group::Pool(pool) => (
            pool,
            format!("pool:{pool}"),
            format!("in pool `{pool}`"),
            "Look at what the pool's class gives its nodes, and at the kubelet's log.".into(),
        ),
        Group::Image(image) => (
            "*",
            format!("image:{image}"),
            format!("on image {image}"),
            "If the image is at fault, pin the class to the one before it.".into(),
        ),
    };
    let (all, of_group) = (count(in_cluster, "node"), count(totals[&group], "node"));
    let mut message = match members {
        [only] => format!(
            "1 of {all} is not Ready: {}, {shared}",
            only.node.metadata.name
        ),
        _ => format!(
            "{} of {all} are not Ready, all {shared}, which has {of_group}",
            thousands(members.len())
        ),
    };
    let lost = dead.iter().filter_map(|(other, dead)| match other {
        Group::Pool(pool) if *other != group && *dead == totals[other] => Some(format!("`{pool}`")),
        _ => None,
    });
    let lost = list(lost, 3);
    if !lost.is_empty() {
        message += &format!("; no Ready node is left in pool {lost}");
    }
    let said = members.iter().filter_map(|it| {
        let name = &it.node.metadata.name;
        Some(format!("{name}: {}", it.node.ready()?))
    });
    let blocks = members.iter().filter_map(|it| repair_block(facts, it.node));
    let claims = Vec::from_iter(
        members
            .iter()
            .filter_map(|it| Some(&it.claim?.metadata.name)),
    );
    let removal = (!claims.is_empty()).then(|| {
        format!(
            " Dead nodes count against budgets and limits. To remove them: `{}`",
            delete_command(&claims)
        )
    });
    let id = GroupKind::pool().named(pool);
    let finding = Finding {
        offenders: claims
            .iter()
            .map(|name| (name.to_string(), Vec::new()))
            .collect(),
        ..Code::NodesNotReady.on(&id, Severity::Warning, message)
    };
    finding
        .because(cause)
        .since(members.iter().filter_map(|it| it.since()).min())
        .quoting(
            blocks
                .map(|it| format!("{}: {}", it.reason, it.message))
                .take(1),
        )
        .quoting(said)
        .advising(advice + &removal.unwrap_or_default())
}

/// Karpenter repeats the Event only every 15 minutes, so it counts for two windows, unless the node
/// has become Ready since.
fn repair_block<'a>(facts: &ClusterIndex<'a>, node: &'a Node) -> Option<&'a Event> {
    let events = facts.events(["Node", "", &node.metadata.name], Event::REPAIR_BLOCKED);
    let event = events.max_by_key(|event| event.last)?;
    let has_recovered =
        node.is_ready() && (Machine { node, claim: None }).since() > Some(event.last);
    let window = facts.settings.evidence_window.saturating_mul(2);
    (!has_recovered && facts.within(event.last, window)).then_some(event)
}

/// One for each pool. A node can be unhealthy and Ready, as with a failed GPU.
pub fn repair_findings(facts: &ClusterIndex<'_>) -> Vec<Finding> {
    let finding = |pool: &PoolIndex<'_>| {
        let blocked = pool
            .nodes
            .iter()
            .filter_map(|node| Some((&node.metadata.name, repair_block(facts, node)?)));
        let (names, events): (BTreeSet<_>, Vec<_>) = blocked.unzip();
        let since = events.iter().map(|event| event.first).min()?;
        let message = format!(
            "Karpenter will not repair {} ({}), since too many are unhealthy",
            count(names.len(), "node"),
            list(names, 2)
        );
        let finding = Code::NodeRepairBlocked.on(&pool.id(), Severity::Warning, message);
        Some(
            finding
                .since(Some(since))
                .quoting(events.iter().map(|event| &event.message))
                .advising("Find what the nodes have in common, and then delete their NodeClaims."),
        )
    };
    facts.pools.values().filter_map(finding).collect()
}
