//! Folds pods into their workloads one at a time, so that a large cluster's are never all in memory.

use std::collections::{BTreeMap, HashMap};

use internment::ArcIntern;

use super::{
    DisruptionBudget, EvictionBlock, Needs, Pod, PodController, ProtectedPod, RevisionPods,
    Sources, Term, Variant, Workload, WorkloadId, Workloads,
};
use crate::model::karpenter::{Pairs, Text};

/// Each volume multiplies a pod's alternatives. Nearly all have one.
const MAX_VOLUME_TERMS: usize = 64;

pub struct Indexer<'a> {
    sources: &'a Sources,
    volumes: Volumes<'a>,
    groups: BTreeMap<WorkloadId, Group<'a>>,
}

struct Group<'a> {
    workload: Workload,
    /// The budgets that cover its pods, by the pods' labels.
    budgets: HashMap<Pairs, Vec<&'a DisruptionBudget>>,
}

impl Workloads {
    pub fn of(sources: &Sources) -> Self {
        Indexer::new(sources).finish()
    }
}

impl<'a> Indexer<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        let mut indexer = Self {
            sources,
            volumes: Volumes::of(sources),
            groups: BTreeMap::new(),
        };
        sources.pods.iter().for_each(|pod| indexer.add(pod));
        indexer
    }

    pub fn add(&mut self, pod: &Pod) {
        if pod.is_deleting {
            return;
        }
        let Group { workload, budgets } = group(&mut self.groups, &pod.workload);
        (workload.pods, workload.replicas) = (workload.pods + 1, workload.pods + 1);
        self.volumes
            .add_variant(workload, &pod.needs, &pod.volume_claims);
        add_to_revision(&mut workload.revisions, pod);
        let Some(node) = &pod.node else { return };
        workload.nodes.push(node.clone());
        let covering = budgets.entry(pod.labels.clone()).or_insert_with(|| {
            let all = self.sources.budgets.iter().map(AsRef::as_ref);
            all.filter(|it: &&DisruptionBudget| it.covers(pod))
                .collect()
        });
        let asked = pod.protected_until.as_deref();
        let asked = asked.map(|&until| EvictionBlock::DoNotDisrupt { until });
        let blocks = asked
            .into_iter()
            .chain(DisruptionBudget::block(covering, pod));
        workload.protected.extend(blocks.map(|block| ProtectedPod {
            name: pod.name.clone(),
            node: node.clone(),
            block,
        }));
    }

    pub fn finish(mut self) -> Workloads {
        for PodController {
            id,
            replicas,
            needs,
            volume_claims,
        } in &self.sources.controllers
        {
            let workload = &mut group(&mut self.groups, id).workload;
            (workload.replicas, workload.has_template) = (*replicas, true);
            if workload.pods == 0 || id.is_daemon_set() {
                workload.variants.clear();
                for claims in volume_claims {
                    self.volumes.add_variant(workload, needs, claims);
                }
            }
        }
        Workloads {
            all: self.groups.into_values().map(|it| it.workload).collect(),
            unread: self.sources.unread.clone(),
        }
    }
}

fn group<'g, 'a>(
    groups: &'g mut BTreeMap<WorkloadId, Group<'a>>,
    id: &WorkloadId,
) -> &'g mut Group<'a> {
    groups.entry(id.clone()).or_insert_with(|| Group {
        workload: Workload {
            id: id.clone(),
            variants: Vec::new(),
            pods: 0,
            replicas: 0,
            nodes: Vec::new(),
            protected: Vec::new(),
            revisions: Vec::new(),
            has_template: false,
        },
        budgets: HashMap::new(),
    })
}

/// They stay in order.
fn add_to_revision(all: &mut Vec<RevisionPods>, pod: &Pod) {
    let at = all
        .binary_search_by_key(&pod.revision, |it| it.revision)
        .unwrap_or_else(|at| {
            all.insert(
                at,
                RevisionPods {
                    revision: pod.revision,
                    ready: Vec::new(),
                    unready: Vec::new(),
                },
            );
            at
        });
    match pod.is_ready() {
        true => all[at].ready.extend(pod.node.clone()),
        false => all[at].unready.push(pod.node.clone()),
    }
}

/// The node affinity of each bound claim, by its namespace and name.
struct Volumes<'a>(HashMap<(&'a str, &'a str), &'a [Term]>);

impl<'a> Volumes<'a> {
    fn of(sources: &'a Sources) -> Self {
        let volumes = sources.volumes.iter().filter(|it| !it.terms.is_empty());
        let volumes: HashMap<_, _> = volumes.map(|it| (&*it.name, &*it.terms)).collect();
        let bound = sources.volume_claims.iter().filter_map(|claim| {
            let terms = volumes.get(claim.volume.as_deref()?)?;
            Some(((&*claim.namespace, &*claim.name), *terms))
        });
        Self(bound.collect())
    }

    fn add_variant(&self, workload: &mut Workload, needs: &ArcIntern<Needs>, claims: &[Text]) {
        let variant = Variant {
            needs: needs.clone(),
            volumes: self.terms(&workload.id.namespace, claims),
        };
        if !workload.variants.contains(&variant) {
            workload.variants.push(variant);
        }
    }

    fn terms(&self, namespace: &str, claims: &[Text]) -> Vec<Term> {
        let volumes =
            (claims.iter()).filter_map(|name| self.0.get(&(namespace, name.as_str())).copied());
        volumes.fold(vec![Term::new()], |so_far, terms| {
            let both = (so_far.iter())
                .flat_map(|first| terms.iter().map(move |next| [&**first, next].concat()));
            both.take(MAX_VOLUME_TERMS).collect()
        })
    }
}
