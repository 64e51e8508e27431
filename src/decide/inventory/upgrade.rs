//! What stands in the way of a newer Kubernetes or Karpenter, and which nodes it will replace.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClassImages, KarpenterVersion};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::humanize::count;
use crate::model::karpenter::{Minor, Node, Provider, Text};

/// How many minor versions a kubelet may be behind the control plane.
const MAX_KUBELET_SKEW: u32 = 3;
/// The last Karpenter that serves v1beta1, and the only one that converts it.
const CONVERTS_V1BETA1: Minor = Minor(1, 0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeTarget {
    pub kubernetes: Option<Minor>,
    pub karpenter: Option<Minor>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Upgrade {
    pub blockers: Vec<String>,
    /// What could not be judged.
    pub unknown: Vec<String>,
    pub warnings: Vec<String>,
    pub rolls: Vec<Roll>,
}

/// The nodes of one class that an upgrade replaces.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Roll {
    pub class: String,
    pub nodes: usize,
    pub certain: bool,
    pub reason: String,
}

/// Those of its classes whose controller runs in the cluster.
fn self_hosted(observed: &Observed) -> impl Iterator<Item = &'static Provider> {
    let kinds = observed
        .kinds
        .iter()
        .filter(|(_, view)| view.objects.iter().any(|it| !it.is_empty()));
    kinds
        .map(|(kind, _)| Provider::of_class_kind(&kind.kind))
        .filter(|it| it.class_kind.is_some() && !it.is_managed)
}

/// Why even the newest release that the cluster may run is too old for this Kubernetes, and what to do.
pub fn too_old(
    observed: &Observed,
    karpenter: &KarpenterVersion,
    kubernetes: Minor,
) -> Option<(String, String)> {
    self_hosted(observed).find_map(|provider| {
        let last = *provider.supported_kubernetes(karpenter.newest)?.end();
        let fix = match provider.first_karpenter_for(kubernetes) {
            Some(needed) => format!("upgrade Karpenter to {needed} or later"),
            None => "upgrade Karpenter to a release that supports it".into(),
        };
        let cause =
            format!("Karpenter {karpenter} supports Kubernetes up to {last}, not {kubernetes}");
        (last < kubernetes).then_some((cause, fix))
    })
}

impl Upgrade {
    pub fn of(
        observed: &Observed,
        classes: &[ClassImages],
        other_nodes: &Knowledge<Vec<Arc<Node>>>,
        target: UpgradeTarget,
    ) -> Self {
        let (mut upgrade, running) = (Self::default(), KarpenterVersion::of(observed));
        let Some(present) = observed.kubernetes() else {
            upgrade
                .unknown
                .push("the control plane's version could not be read".into());
            return upgrade;
        };
        if let Some(to) = target.kubernetes.filter(|to| *to != present) {
            upgrade.check_kubernetes(observed, classes, present, to);
            upgrade.check_other_nodes(other_nodes, to);
        }
        if let Some(to) = target.karpenter {
            upgrade.check_karpenter(observed, classes, running.as_ref(), to);
        }
        let karpenter = target.karpenter.map(KarpenterVersion::exactly).or(running);
        upgrade.check_pair(
            observed,
            karpenter.as_ref(),
            target.kubernetes.unwrap_or(present),
        );
        upgrade
    }

    fn check_kubernetes(
        &mut self,
        observed: &Observed,
        classes: &[ClassImages],
        present: Minor,
        to: Minor,
    ) {
        let next = Minor(present.0, present.1.saturating_add(1));
        if to < present {
            return self
                .blockers
                .push(format!("the control plane runs {present}, which is newer"));
        } else if to > next {
            self.blockers.push(format!("the control plane runs {present}, and goes one minor version at a time: upgrade to {next} first"));
        }
        for class in classes {
            let (id, provider) = (&class.id, Provider::of_class_kind(&class.id.kind.kind));
            self.check_kubelets(id, class.images.iter().flat_map(|it| &it.kubelets), to);
            let Some(live) = observed.get(id) else {
                continue;
            };
            if let Some((cause, fix)) =
                (provider.family_support)(&live.spec).and_then(|it| it.gap(to))
            {
                self.blockers.push(format!("{id}: {cause}: {fix}"));
            } else if (provider.follows_kubernetes)(&live.spec) {
                self.roll(
                    class,
                    true,
                    format!("its images follow the control plane to {to}"),
                );
                if class.pinned {
                    let selector = &class.selector;
                    self.warnings.push(format!("{id}: `{selector}` must exist for {to} too, or the class stops launching nodes"));
                }
            } else {
                self.warnings.push(format!("{id}: its selector does not follow the control plane, so its nodes keep their kubelet until you change it"));
            }
        }
    }

    fn check_other_nodes(&mut self, nodes: &Knowledge<Vec<Arc<Node>>>, to: Minor) {
        let mut kubelets = BTreeMap::<Text, usize>::new();
        for version in nodes.iter().flatten().filter_map(|it| it.kubelet_version()) {
            *kubelets.entry(version.into()).or_default() += 1;
        }
        self.check_kubelets("outside Karpenter", kubelets.iter(), to);
        self.unknown
            .extend(nodes.as_ref().err().map(ToString::to_string));
    }

    fn check_kubelets<'a>(
        &mut self,
        whose: impl Display,
        kubelets: impl Iterator<Item = (&'a Text, &'a usize)>,
        to: Minor,
    ) {
        let behind = kubelets.filter(|(version, _)| {
            Minor::of(version).is_some_and(|it| it.1.saturating_add(MAX_KUBELET_SKEW) < to.1)
        });
        self.blockers.extend(behind.map(|(version, nodes)| {
            format!("{whose}: the kubelet {version} on {} would be over {MAX_KUBELET_SKEW} minor versions behind: replace them first", count(*nodes, "node"))
        }));
    }

    fn check_karpenter(
        &mut self,
        observed: &Observed,
        classes: &[ClassImages],
        running: Option<&KarpenterVersion>,
        to: Minor,
    ) {
        let providers = Vec::from_iter(self_hosted(observed));
        if providers.is_empty() {
            return self
                .warnings
                .push("no class here belongs to a Karpenter that you run yourself".into());
        }
        if observed.is_old() && to > CONVERTS_V1BETA1 {
            self.blockers.push(format!("it serves only v1beta1: upgrade to {CONVERTS_V1BETA1} first, which converts its objects"));
        }
        let Some(running) = running else {
            return self
                .unknown
                .push("Karpenter's version could not be read".into());
        };
        if to < running.oldest {
            self.blockers
                .push(format!("it runs Karpenter {running}, which is newer"));
        }
        for provider in providers {
            for (release, key) in provider
                .dropped_annotations
                .iter()
                .filter(|(release, _)| *release <= to)
            {
                let annotated = observed
                    .objects()
                    .filter(|it| it.metadata.annotations.contains_key(*key));
                self.blockers.extend(annotated.map(|it| {
                    format!("{}: Karpenter {release} no longer reads the annotation `{key}`: move its settings to the class, and remove it", it.id())
                }));
            }
            let crossed = provider
                .drifting_releases
                .iter()
                .filter(|(release, _)| running.oldest < *release && *release <= to);
            for (release, why) in crossed {
                for class in classes
                    .iter()
                    .filter(|it| Provider::of_class_kind(&it.id.kind.kind) == provider)
                {
                    self.roll(
                        class,
                        false,
                        format!("Karpenter {release} may drift every node, since {why}"),
                    );
                }
            }
        }
    }

    /// Whether the two versions that it would then run go together.
    fn check_pair(
        &mut self,
        observed: &Observed,
        karpenter: Option<&KarpenterVersion>,
        kubernetes: Minor,
    ) {
        if let Some((cause, fix)) = karpenter.and_then(|it| too_old(observed, it, kubernetes)) {
            return self.blockers.push(format!("{cause}: {fix}"));
        }
        for provider in self_hosted(observed) {
            match karpenter.map(|it| (it, provider.supported_kubernetes(it.oldest))) {
                Some((_, Some(range))) if range.contains(&kubernetes) => {}
                Some((version, Some(range))) if kubernetes < *range.start() => {
                    self.blockers.push(format!(
                        "Karpenter {version} needs Kubernetes {} or later",
                        range.start()
                    ));
                }
                Some((version, _)) => {
                    self.unknown.push(format!(
                        "whether {provider} {version} supports Kubernetes {kubernetes} is not known"
                    ));
                }
                None => self
                    .unknown
                    .push("Karpenter's version could not be read".into()),
            }
        }
        self.unknown.dedup();
    }

    fn roll(&mut self, class: &ClassImages, certain: bool, reason: String) {
        let nodes = class.nodes();
        self.rolls.extend((nodes > 0).then(|| Roll {
            class: class.id.to_string(),
            nodes,
            certain,
            reason,
        }));
    }

    /// Certain and possible alike, and no node twice.
    pub fn nodes(&self) -> usize {
        let classes = BTreeSet::from_iter(self.rolls.iter().map(|it| (&it.class, it.nodes)));
        classes.into_iter().map(|(_, nodes)| nodes).sum()
    }
}
