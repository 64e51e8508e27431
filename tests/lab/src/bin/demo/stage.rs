//! The demo's clusters: real API servers where they can be had, and simulated ones.

use anyhow::Result;
use fleetwright_lab::{Api, Cluster, Kubeconfig, Lab, Simulator, StandIn, in_parallel, tool};

use crate::story::{CAST, extra_name};

/// The fields are dropped, and so stopped, from top to bottom.
pub struct Stage {
    /// In the order of [`CAST`].
    pub cast: Vec<(Api, StandIn)>,
    pub contexts: Kubeconfig,
    /// Its first `extras` clusters have no part in the story, and no stand-in.
    pub simulator: Simulator,
    pub extras: usize,
    _servers: Vec<Cluster>,
}

impl Stage {
    pub fn set(extras: usize) -> Result<Self> {
        let servers = match tool("kube-apiserver") {
            Ok(_) => {
                eprintln!("Starting etcd and {} API servers...", CAST.len());
                let lab = Lab::start()?;
                in_parallel(CAST, |_| Cluster::start(&lab))?
            }
            Err(error) => {
                eprintln!(
                    "{error:#}\nNo real API server can be had, so every cluster is simulated."
                );
                Vec::new()
            }
        };
        let simulator = Simulator::start(extras + CAST.len() - servers.len())?;
        let (mut cast, mut contexts) = (Vec::new(), Kubeconfig::default());
        for (index, (name, _)) in CAST.into_iter().enumerate() {
            let (api, stand_in, context) = match (servers.get(index), extras + index) {
                (Some(real), _) => (Api::clone(real), real.start_stand_in()?, real.context()),
                (None, own) => (
                    simulator.api(own),
                    simulator.start_stand_in(own)?,
                    simulator.context(own),
                ),
            };
            cast.push((api, stand_in));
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
