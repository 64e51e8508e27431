//! `drift` and `status`, which only read.

use std::sync::Arc;

use jiff::Timestamp;

use super::args::{DriftArgs, Shared};
use super::fanout::{self, Reached};
use super::{Error, output};
use crate::cluster::{Kubeconfigs, Scope};
use crate::fleet::Cluster;
use crate::health::{self, DeadClaims, Policy};
use crate::plan::Survey;
use crate::report::{ClusterDrift, ClusterStatus, Verdict};

pub async fn drift(shared: &Shared, args: &DriftArgs) -> Result<Verdict, Error> {
    let user_data = args.user_data();
    let compare = move |name: String, reached| async move {
        match reached {
            Ok(Reached {
                desired, observed, ..
            }) => {
                let survey = Survey::take(&desired, &observed);
                ClusterDrift::new(&name, &desired.revision, &survey, user_data)
            }
            Err(cause) => ClusterDrift::failed(&name, cause),
        }
    };
    output::report(fanout::each_reached(shared, compare).await?, shared.output)
}

/// Renders nothing: a broken template must not hide an outage.
pub async fn status(shared: &Shared) -> Result<Verdict, Error> {
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    let clusters = shared.selection().of(&fleet)?;
    let connector = shared.connector();
    let kubeconfigs = Kubeconfigs::load(&connector.kubeconfigs)?;
    let task = |cluster: &Cluster| {
        let connection = kubeconfigs.connect(&cluster.context, connector.timeout);
        let (fleet, cluster) = (Arc::clone(&fleet), cluster.clone());
        (cluster.name.clone(), async move {
            let observed = async { connection?.observe(Scope::All).await }.await;
            let (policy, dead) = (Policy::of(&fleet, &cluster), DeadClaims::default());
            ClusterStatus::new(
                &cluster.name,
                health::assess(&observed, policy, &dead, Vec::new(), Timestamp::now()),
            )
        })
    };
    output::report(
        fanout::each(clusters.into_iter().map(task)).await?,
        shared.output,
    )
}
