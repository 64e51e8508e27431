//! A cluster's pods, reduced to workloads: a few bytes are left of each pod.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    DisruptionBudget, Needs, Pod, PodController, PodRevision, Term, Volume, VolumeClaim, WorkloadId,
};
use crate::model::karpenter::Text;

/// Each volume multiplies a pod's alternatives. Nearly all have one.
const MAX_VOLUME_TERMS: usize = 64;

/// What [`Workloads`] are made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub pods: Vec<Arc<Pod>>,
    pub controllers: Vec<PodController>,
    pub budgets: Vec<Arc<DisruptionBudget>>,
    pub volume_claims: Vec<Arc<VolumeClaim>>,
    pub volumes: Vec<Arc<Volume>>,
    pub unread: Vec<Unread>,
}

/// An optional resource that we may not list.
#[derive(Clone, Debug, PartialEq)]
pub struct Unread {
    pub resource: &'static str,
    /// What it would tell, as in "volumes' zones".
    pub tells: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workloads {
    /// In the order of their ids.
    pub all: Vec<Workload>,
    pub unread: Vec<Unread>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    /// The different things that its pods ask for; with no pod, its template's.
    pub variants: Vec<Variant>,
    pub pods: usize,
    /// How many pods must be able to run at once.
    pub replicas: usize,
    /// The node of each pod that has one.
    pub nodes: Vec<Text>,
    pub protected: Vec<ProtectedPod>,
    pub revisions: Vec<RevisionPods>,
    /// Whether its template was read. A DaemonSet's pods do not show its node affinity.
    pub has_template: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub needs: ArcIntern<Needs>,
    /// A node that can mount all its volumes meets one of these. Never empty.
    pub volumes: Vec<Term>,
}

/// The nodes of one revision's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionPods {
    pub revision: PodRevision,
    pub ready: Vec<Text>,
    /// `None` for a pod that has no node.
    pub unready: Vec<Option<Text>>,
}

/// A pod that Karpenter may not evict.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectedPod {
    pub name: Box<str>,
    pub node: Text,
    pub block: EvictionBlock,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvictionBlock {
    DoNotDisrupt {
        until: Timestamp,
    },
    /// This PodDisruptionBudget allows no eviction.
    Budget(Text),
    /// The server refuses to evict a pod that more than one covers.
    TwoBudgets([Text; 2]),
}

impl Variant {
    pub fn without_volumes(needs: &ArcIntern<Needs>) -> Self {
        Self {
            needs: needs.clone(),
            volumes: vec![Term::new()],
        }
    }
}

impl Workloads {
    pub fn of(sources: &Sources) -> Self {
        let mut groups = BTreeMap::<&WorkloadId, (Option<&PodController>, Vec<&Pod>)>::new();
        for controller in &sources.controllers {
            groups.entry(&controller.id).or_default().0 = Some(controller);
        }
        for pod in sources.pods.iter().filter(|pod| !pod.is_deleting) {
            groups.entry(&pod.workload).or_default().1.push(pod);
        }
        let volumes = Volumes::of(sources);
        let workload =
            |(id, (controller, pods)): (&WorkloadId, (Option<&PodController>, Vec<_>))| Workload {
                id: id.clone(),
                variants: volumes.variants(id, controller, &pods),
                pods: pods.len(),
                replicas: controller.map_or(pods.len(), |it| it.replicas),
                nodes: pods.iter().filter_map(|pod| pod.node.clone()).collect(),
                protected: protected(&pods, &sources.budgets),
                revisions: revisions(&pods),
                has_template: controller.is_some(),
            };
        Self {
            all: groups.into_iter().map(workload).collect(),
            unread: sources.unread.clone(),
        }
    }

    /// A sentence for each thing that could not be told.
    pub fn omissions(&self) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for it in &self.unread {
            groups.entry(it.tells).or_default().push(it.resource);
        }
        let sentence = |(tells, resources): (_, Vec<_>)| {
            format!(
                "this leaves out {tells}: grant `list` on {}",
                resources.join(", ")
            )
        };
        groups.into_iter().map(sentence).collect()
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

    fn variants(
        &self,
        id: &WorkloadId,
        controller: Option<&PodController>,
        pods: &[&Pod],
    ) -> Vec<Variant> {
        let mut asked = match controller.filter(|_| pods.is_empty() || id.is_daemon_set()) {
            Some(it) => {
                Vec::from_iter(it.volume_claims.iter().map(|claims| (&it.needs, &**claims)))
            }
            None => Vec::from_iter(pods.iter().map(|pod| (&pod.needs, &*pod.volume_claims))),
        };
        asked.dedup();
        let mut variants = Vec::new();
        for (needs, claims) in asked {
            let variant = Variant {
                needs: needs.clone(),
                volumes: self.terms(&id.namespace, claims),
            };
            if !variants.contains(&variant) {
                variants.push(variant);
            }
        }
        variants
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

fn protected(pods: &[&Pod], budgets: &[Arc<DisruptionBudget>]) -> Vec<ProtectedPod> {
    let (mut covering, mut found) = (HashMap::new(), Vec::new());
    for pod in pods {
        let Some(node) = &pod.node else { continue };
        let covering = covering.entry(&pod.labels).or_insert_with(|| {
            Vec::from_iter(budgets.iter().map(Arc::as_ref).filter(|it| it.covers(pod)))
        });
        let asked = pod.protected_until.as_deref();
        let asked = asked.map(|&until| EvictionBlock::DoNotDisrupt { until });
        let blocks = asked
            .into_iter()
            .chain(DisruptionBudget::block(covering, pod));
        found.extend(blocks.map(|block| ProtectedPod {
            name: pod.name.clone(),
            node: node.clone(),
            block,
        }));
    }
    found
}

fn revisions(pods: &[&Pod]) -> Vec<RevisionPods> {
    let mut revisions = BTreeMap::new();
    for pod in pods {
        let entry = revisions.entry(pod.revision).or_insert(RevisionPods {
            revision: pod.revision,
            ready: Vec::new(),
            unready: Vec::new(),
        });
        match pod.is_ready() {
            true => entry.ready.extend(pod.node.clone()),
            false => entry.unready.push(pod.node.clone()),
        }
    }
    revisions.into_values().collect()
}
