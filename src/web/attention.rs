//! What needs a person, with one entry for each cause, worst first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::decide::drift::DriftState;
use crate::decide::health::{Finding, causes, group_by_cause};
use crate::decide::rollout::Phase;
use crate::engine::ClusterView;
use crate::model::code::{Code, Severity};
use crate::model::humanize::{count, name_of};
use crate::model::karpenter::DateTime;
use crate::report::{Progress, RolloutReport};

#[derive(Serialize, JsonSchema)]
pub struct AttentionItem<'a> {
    pub severity: Severity,
    /// A finding's code; or `unknown`, `not-delivered`, `held`, `drifted`, or a rollout's state.
    pub what: String,
    pub headline: &'static str,
    pub object: Option<String>,
    /// One cluster's words stand for all.
    pub message: String,
    #[schemars(with = "Option<DateTime>")]
    pub since: Option<Timestamp>,
    pub clusters: BTreeSet<&'a str>,
    /// The page that shows more, where that is not a cluster's own.
    pub page: Option<&'static str>,
    /// Of its findings, if it has any.
    pub cause: Option<&'a str>,
}

pub fn concerns<'a>(
    views: &'a [Arc<ClusterView>],
    rollout: Option<&'a RolloutReport>,
) -> Vec<AttentionItem<'a>> {
    let stopped = |severity, what, states: &'static [Progress]| {
        shared(views, move |view| {
            let change = view
                .plan
                .changes
                .iter()
                .find(|it| states.contains(&it.state))?;
            let object = Some(change.id());
            Some(AttentionItem {
                object,
                ..AttentionItem::new(severity, what, change.cause())
            })
        })
    };
    let mut concerns: Vec<_> = findings(views)
        .chain(shared(views, unknown))
        .chain(stopped(
            Severity::Error,
            ("not-delivered", "A change cannot be delivered"),
            &[Progress::Invalid, Progress::Failed],
        ))
        .chain(rollout.into_iter().flat_map(|it| of_rollout(it, views)))
        .chain(shared(views, drifted))
        .chain(shared(views, held))
        .chain(
            [Severity::Error, Severity::Warning]
                .into_iter()
                .flat_map(|severity| shared(views, move |view| stopped_elsewhere(view, severity))),
        )
        .collect();
    concerns.sort_by_key(|concern| concern.severity);
    concerns
}

impl AttentionItem<'_> {
    fn new(
        severity: Severity,
        (what, headline): (&str, &'static str),
        message: impl Into<String>,
    ) -> Self {
        Self {
            severity,
            what: what.into(),
            headline,
            cause: None,
            object: None,
            message: message.into(),
            since: None,
            clusters: BTreeSet::new(),
            page: None,
        }
    }
}

fn findings(views: &[Arc<ClusterView>]) -> impl Iterator<Item = AttentionItem<'_>> {
    let findings = views.iter().flat_map(|view| {
        let (name, findings) = (view.status.name.as_str(), &view.status.findings);
        causes(findings).map(move |finding| (name, finding))
    });
    let groups = group_by_cause(findings.filter(|(_, it)| it.severity != Severity::Info));
    groups.into_iter().map(|group| AttentionItem {
        object: Some(group.lead.object.to_string()),
        since: group.since(),
        cause: Some(&group.lead.cause),
        clusters: group.clusters(),
        ..AttentionItem::new(
            group.lead.severity,
            (&name_of(group.lead.code), group.lead.headline),
            &group.lead.message,
        )
    })
}

/// One concern for all the clusters that have one of a kind about the same object.
fn shared<'a>(
    views: &'a [Arc<ClusterView>],
    of_one: impl Fn(&ClusterView) -> Option<AttentionItem<'a>>,
) -> Vec<AttentionItem<'a>> {
    let mut by_object = BTreeMap::new();
    for view in views {
        if let Some(concern) = of_one(view) {
            let all = by_object.entry(concern.object.clone()).or_insert(concern);
            all.clusters.insert(view.status.name.as_str());
        }
    }
    let attributed = |mut concern: AttentionItem<'a>| {
        if let Some(first) = concern
            .clusters
            .first()
            .filter(|_| concern.clusters.len() > 1)
        {
            concern.message = format!("in {first}, {}", concern.message);
        }
        concern
    };
    by_object.into_values().map(attributed).collect()
}

fn unknown<'a>(view: &ClusterView) -> Option<AttentionItem<'a>> {
    let error = view.drift.error.as_ref().or(view.status.error.as_ref())?;
    let is_told = |it: &Finding| {
        matches!(
            it.code,
            Code::Unreachable
                | Code::KarpenterMissing
                | Code::NoShard
                | Code::SeveralShards
                | Code::ShardSilent
        )
    };
    (!view.status.findings.iter().any(is_told)).then(|| {
        AttentionItem::new(
            Severity::Error,
            ("unknown", "Part of the cluster's state is unknown"),
            error,
        )
    })
}

fn drifted<'a>(view: &ClusterView) -> Option<AttentionItem<'a>> {
    let what = ("drifted", "An object was changed outside Git");
    if let Some(shard) = view
        .status
        .shard
        .as_ref()
        .filter(|_| view.drift.state == DriftState::Drifted)
    {
        return Some(AttentionItem::new(
            Severity::Warning,
            what,
            format!("the shard `{}` has the details", shard.name),
        ));
    }
    let faults = view.drift.faults();
    let mut fields = faults.flat_map(|it| it.fields.iter().map(move |field| (it, field)));
    let (object, field) = fields.find(|(_, field)| field.drifted)?;
    let by = field.manager.iter().map(|manager| format!(" by {manager}"));
    let more = fields.filter(|(_, field)| field.drifted).count();
    let more = (more > 0).then(|| format!(", and {} too", count(more, "other field")));
    let message = format!(
        "`{}` was changed{}",
        field.path,
        String::from_iter(by.chain(more))
    );
    Some(AttentionItem {
        object: Some(format!("{}/{}", object.kind, object.name)),
        since: field.time,
        page: Some("/drift"),
        ..AttentionItem::new(Severity::Warning, what, message)
    })
}

fn stopped_elsewhere<'a>(view: &ClusterView, severity: Severity) -> Option<AttentionItem<'a>> {
    let (_, why) = view
        .stopped_elsewhere
        .as_ref()
        .filter(|it| it.0 == severity)?;
    let what = ("not-delivered", "A change has stopped in another shard");
    Some(AttentionItem::new(severity, what, why))
}

/// Config drift is held too, and has been told already.
fn held<'a>(view: &ClusterView) -> Option<AttentionItem<'a>> {
    let mut changes = view
        .plan
        .changes
        .iter()
        .filter(|it| it.state == Progress::Held);
    let change = changes.find(|it| it.holds != [crate::decide::plan::HoldKind::Overwrite])?;
    Some(AttentionItem {
        object: Some(change.id()),
        page: Some("/rollout"),
        ..AttentionItem::new(
            Severity::Warning,
            ("held", "A change waits for your consent"),
            change.cause(),
        )
    })
}

/// A halt concerns every cluster, so it shows whichever are chosen.
fn of_rollout<'a>(
    rollout: &'a RolloutReport,
    views: &[Arc<ClusterView>],
) -> Vec<AttentionItem<'a>> {
    let concern = |severity, what: (&str, &'static str), message: String| AttentionItem {
        page: Some("/rollout"),
        ..AttentionItem::new(severity, what, message)
    };
    let stopped = (rollout.error.iter()).map(|error| {
        concern(
            Severity::Error,
            (
                "rollout-stopped",
                "The newest commit is not being rolled out",
            ),
            error.clone(),
        )
    });
    let halts = rollout.halts.iter().map(|halt| AttentionItem {
        since: Some(halt.since),
        clusters: halt.cluster.as_deref().into_iter().collect(),
        ..concern(
            Severity::Error,
            ("rollout-halted", "The rollout has halted"),
            format!("{}: {}", halt.headline(), halt.reason),
        )
    });
    let paused = rollout.paused.iter().map(|act| AttentionItem {
        since: Some(act.at),
        ..concern(
            Severity::Warning,
            ("rollout-paused", "The rollout is paused"),
            format!("{} paused the rollout", act.by),
        )
    });
    let chosen = BTreeSet::from_iter(views.iter().map(|view| &view.status.name));
    let mut waits = BTreeMap::new();
    for cluster in rollout
        .clusters()
        .filter(|it| it.state.awaits_a_person() && !it.skipped && chosen.contains(&it.name))
    {
        let wait = waits.entry(cluster.state).or_insert_with(|| AttentionItem {
            object: Some("Rollout".into()),
            ..concern(
                Severity::Warning,
                (
                    &name_of(cluster.state),
                    match cluster.state {
                        Phase::AwaitingApproval => "The rollout waits for your approval",
                        Phase::NeedsOperator => "The rollout waits for your decision",
                        _ => "The rollout is blocked",
                    },
                ),
                cluster.reason.clone(),
            )
        });
        wait.clusters.insert(cluster.name.as_str());
    }
    stopped
        .chain(halts)
        .chain(paused)
        .chain(waits.into_values())
        .collect()
}
