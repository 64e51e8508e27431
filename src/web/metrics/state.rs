//! The metrics that say how things are now. What is unknown has no series, and never reads as zero.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::decide::capacity::Totals;
use crate::decide::drift::DriftState;
use crate::decide::health::{Health, Pool, Usage};
use crate::engine::{ClusterView, FleetState, Labels};
use crate::model::humanize::name_of;
use crate::model::karpenter::{ConditionStatus, label};

type Samples = Vec<(Labels, f64)>;

/// Samples with the same labels add up.
fn gauge(registry: &mut Registry, name: &str, help: &str, samples: Samples) {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in samples {
        family.get_or_create(&labels).inc_by(value);
    }
    registry.register(name, help, family);
}

fn counter(registry: &mut Registry, name: &str, help: &str, samples: Vec<(Labels, u64)>) {
    let family = Family::<Labels, Counter>::default();
    for (labels, value) in samples {
        family.get_or_create(&labels).inc_by(value);
    }
    registry.register(name, help, family);
}

pub fn of_hub(fleet_state: &FleetState, registry: &mut Registry) {
    let (source, store) = (fleet_state.source(), fleet_state.store.status());
    let flag = |set: bool| vec![(Labels::new(), f64::from(set))];
    let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
    gauge(registry, "build_info", "This release", vec![(version, 1.0)]);
    let help = "Whether the last fetch worked, and its fleet.yaml could be read";
    let usable =
        source.revision.is_some() && source.fetch_error.is_none() && source.error.is_none();
    gauge(registry, "source_up", help, flag(usable));
    let fetched = source.fetched_at.iter();
    let fetched = fetched.map(|time| (Labels::new(), time.as_second() as f64));
    let help = "When a fetch last worked";
    gauge(
        registry,
        "last_fetch_timestamp_seconds",
        help,
        fetched.collect(),
    );
    let help = "Whether history is being stored";
    gauge(registry, "store_up", help, flag(store.error.is_none()));
    let lost = vec![(Labels::new(), store.dropped)];
    counter(
        registry,
        "history_lost",
        "Entries of history that were lost",
        lost,
    );

    let rollout = fleet_state.rollout();
    let clusters = rollout
        .iter()
        .flat_map(|view| &view.report.waves)
        .flat_map(|wave| {
            let labels = |state| vec![("wave", wave.name.clone()), ("state", name_of(state))];
            wave.clusters
                .iter()
                .map(move |cluster| (labels(cluster.state), 1.0))
        });
    gauge(
        registry,
        "rollout_clusters",
        "Clusters, by where they are in the rollout",
        clusters.collect(),
    );
    let halted = rollout
        .iter()
        .flat_map(|view| flag(!view.report.halts.is_empty()));
    gauge(
        registry,
        "rollout_halted",
        "Whether a revision has failed or been rolled back",
        halted.collect(),
    );

    let mut alerts = Vec::new();
    for receiver in fleet_state.receivers() {
        let results = [
            ("delivered", receiver.delivered),
            ("failed", receiver.failed),
            ("dropped", receiver.dropped),
        ];
        let labels = |result: &str| {
            vec![
                ("receiver", receiver.name.clone()),
                ("result", result.into()),
            ]
        };
        alerts.extend(results.map(|(result, number)| (labels(result), number)));
    }
    counter(
        registry,
        "alert_attempts",
        "Attempts to send an alert",
        alerts,
    );
}

pub fn of_agents(fleet_state: &FleetState, views: &[Arc<ClusterView>], registry: &mut Registry) {
    let (mut up, mut info, mut seen) = (Samples::new(), Samples::new(), Samples::new());
    for view in views {
        let Some(agent) = fleet_state.agent_of(view) else {
            continue;
        };
        let cluster = ("cluster", view.status.name.clone());
        up.push((vec![cluster.clone()], agent.connected.into()));
        seen.extend(
            agent
                .last_seen
                .map(|time| (vec![cluster.clone()], time.as_second() as f64)),
        );
        let mode = ("read_only", agent.read_only.to_string());
        info.extend(
            agent
                .version
                .map(|it| (vec![cluster, ("version", it), mode], 1.0)),
        );
    }
    gauge(
        registry,
        "agent_connected",
        "Whether the cluster's agent is connected",
        up,
    );
    gauge(
        registry,
        "agent_info",
        "The release of the agent that joined last",
        info,
    );
    gauge(
        registry,
        "agent_last_seen_timestamp_seconds",
        "When the agent last sent anything",
        seen,
    );
}

pub fn of_clusters(views: &[Arc<ClusterView>], registry: &mut Registry) {
    let mut add = |name, help, of: &dyn Fn(&ClusterView) -> Samples| {
        let labelled = |view: &Arc<ClusterView>| {
            let cluster = ("cluster", view.status.name.clone());
            let samples = of(view).into_iter();
            samples.map(move |(labels, value)| ([vec![cluster.clone()], labels].concat(), value))
        };
        gauge(
            registry,
            name,
            help,
            views.iter().flat_map(labelled).collect(),
        );
    };
    add(
        "cluster_sync_state",
        "1 for how the cluster stands against Git",
        &|view| {
            let states = [
                DriftState::Unknown,
                DriftState::Drifted,
                DriftState::Behind,
                DriftState::InSync,
            ];
            one_of("state", states, view.drift.state)
        },
    );
    add(
        "cluster_health",
        "1 for the verdict on the cluster",
        &|view| {
            let verdicts = [
                Health::Failing,
                Health::Unknown,
                Health::Degraded,
                Health::Healthy,
            ];
            one_of("health", verdicts, view.status.health)
        },
    );
    add(
        "objects",
        "Pools, classes and overlays, by how they stand against Git",
        &|view| {
            let objects = view.drift.objects.iter();
            objects
                .map(|object| (vec![("state", name_of(object.state))], 1.0))
                .collect()
        },
    );
    add(
        "changes",
        "Changes that have not been made, by why not",
        &|view| {
            let changes = view.plan.changes.iter();
            changes
                .map(|change| (vec![("state", name_of(change.state))], 1.0))
                .collect()
        },
    );
    add("findings", "Open findings", &|view| {
        let findings = view.status.findings.iter();
        let labels = findings.map(|found| {
            vec![
                ("code", name_of(found.code)),
                ("severity", name_of(found.severity)),
            ]
        });
        labels.map(|labels| (labels, 1.0)).collect()
    });
    add(
        "pool_ready",
        "Whether the pool is Ready at its present spec",
        &|view| {
            per_pool(view, |pool| {
                Some(usize::from(pool.ready == ConditionStatus::True))
            })
        },
    );
    add("pool_nodes", "Nodes that have joined", &|view| {
        per_pool(view, |pool| pool.nodes)
    });
    add("pool_ready_nodes", "Nodes that are Ready", &|view| {
        per_pool(view, |pool| pool.ready_nodes)
    });
    add(
        "pool_drifted_nodes",
        "Nodes that Karpenter is to replace",
        &|view| per_pool(view, |pool| pool.drifted_nodes),
    );
    add(
        "pool_replicas",
        "Nodes that a static pool asks for",
        &|view| per_pool(view, |pool| pool.replicas),
    );
    add(
        "pool_usage",
        "Use of a resource, in its base unit",
        &|view| per_resource(view, |usage| Some(usage.used.to_f64())),
    );
    add(
        "pool_limit",
        "The limit on a resource, in its base unit",
        &|view| per_resource(view, |usage| Some(usage.limit?.to_f64())),
    );
    add("spot_nodes", "Machines that are spot", &|view| {
        total(view, |all| Some(all.spot_nodes as f64))
    });
    add(
        "list_price_dollars",
        "What the priced machines cost in an hour",
        &|view| total(view, |all| Some(all.cost.usd_per_hour?.dollars())),
    );
}

/// Every value has a series, so that a change of state never leaves a gap.
fn one_of<T: PartialEq + serde::Serialize>(label: &'static str, all: [T; 4], actual: T) -> Samples {
    let sample = |each: T| (vec![(label, name_of(&each))], f64::from(each == actual));
    all.map(sample).into()
}

fn per_pool(view: &ClusterView, of: impl Fn(&Pool) -> Option<usize>) -> Samples {
    let sample = |pool: &Pool| Some((vec![("pool", pool.name.clone())], of(pool)? as f64));
    view.status.pools.iter().filter_map(sample).collect()
}

/// A pool can limit a resource of any name, so only the usual ones get a series.
fn per_resource(view: &ClusterView, of: impl Fn(&Usage) -> Option<f64>) -> Samples {
    let mut samples = BTreeMap::new();
    for pool in &view.status.pools {
        for (resource, usage) in &pool.usage {
            let name = label::name(resource);
            if matches!(name, "cpu" | "memory" | "nodes" | "gpu") {
                let labels = vec![("pool", pool.name.clone()), ("resource", name.into())];
                samples.extend(of(usage).map(|value| (labels, value)));
            }
        }
    }
    samples.into_iter().collect()
}

fn total(view: &ClusterView, of: impl Fn(Totals) -> Option<f64>) -> Samples {
    Vec::from_iter(view.totals.and_then(of).map(|value| (Labels::new(), value)))
}
