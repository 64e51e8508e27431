//! The demo's clusters: real API servers where they can be had, and simulated ones.

use anyhow::Result;
use clap::ValueEnum;
use fleetwright_lab::{
    Api, Cluster, CrdSet, Karpenter, Kubeconfig, Lab, MetricsService, Simulator, in_parallel,
    price_metrics, tool,
};

use crate::member::{Member, Provisioner};
use crate::story::{CAST, extra_name};

#[derive(Clone, Copy, ValueEnum)]
pub enum KarpenterKind {
    /// A stand-in, which has no pods and needs no Go
    StandIn,
    /// The AWS controller, over imitations of EC2 and the kubelets
    Real,
}

/// The fields are dropped, and so stopped, from top to bottom.
pub struct Stage {
    /// In the order of [`CAST`].
    pub cast: Vec<Member>,
    pub contexts: Kubeconfig,
    /// Its first `extras` clusters have no part in the story, and nothing replaces their nodes.
    pub simulator: Simulator,
    pub extras: usize,
    _servers: Vec<Cluster>,
}

impl Stage {
    pub fn set(karpenter: KarpenterKind, extras: usize) -> Result<Self> {
        let servers = start_servers(karpenter)?;
        let simulator = Simulator::start(extras + CAST.len() - servers.len())?;
        let cast = in_parallel(CAST.into_iter().enumerate(), |(index, (name, _))| {
            let Some(server) = servers.get(index) else {
                let stand_in = simulator.start_stand_in(extras + index)?;
                return Ok(Member {
                    api: simulator.api(extras + index),
                    provisioner: Provisioner::StandIn(stand_in),
                    prices: None,
                });
            };
            let provisioner = match karpenter {
                KarpenterKind::StandIn => Provisioner::StandIn(server.start_stand_in()?),
                KarpenterKind::Real => Provisioner::Real(Box::new(Karpenter::start(server, name)?)),
            };
            let api = Api::clone(server);
            let prices = match &provisioner {
                Provisioner::StandIn(stand_in) => {
                    stand_in.vary_machines();
                    MetricsService::start(server, price_metrics)?
                }
                Provisioner::Real(karpenter) => {
                    MetricsService::start(server, karpenter.metrics_reader())?
                }
            };
            Ok(Member {
                api,
                provisioner,
                prices: Some(prices),
            })
        })?;
        let mut contexts = Kubeconfig::default();
        for (index, (name, _)) in CAST.into_iter().enumerate() {
            let simulated = || simulator.context(extras + index);
            let context = servers.get(index).map_or_else(simulated, Cluster::context);
            contexts = contexts.with(name, context);
        }
        for extra in 0..extras {
            contexts = contexts.with(&extra_name(extra), simulator.context(extra));
        }
        Ok(Self {
            cast,
            contexts,
            simulator,
            extras,
            _servers: servers,
        })
    }
}

/// One for each of [`CAST`], or none where the stand-in can do without.
fn start_servers(karpenter: KarpenterKind) -> Result<Vec<Cluster>> {
    let crds = match karpenter {
        KarpenterKind::Real => CrdSet::Controller,
        KarpenterKind::StandIn => {
            if let Err(error) = tool("kube-apiserver") {
                eprintln!(
                    "{error:#}\nNo real API server can be had, so every cluster is simulated."
                );
                return Ok(Vec::new());
            }
            CrdSet::Default
        }
    };
    eprintln!("Starting etcd and {} API servers...", CAST.len());
    let lab = Lab::start()?;
    in_parallel(CAST, |_| Cluster::start_with(&lab, crds))
}
