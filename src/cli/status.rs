//! `status`. It renders nothing: a broken template must not hide an outage.

use jiff::{SignedDuration, Timestamp};

use super::args::{ContextArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::health::{self, DeadClaims, Finding, PodHistory, Policy};
use crate::decide::rollout::pod_baseline_on;
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{Knowledge, Observed};
use crate::report::{ClusterStatus, Verdict};

/// A hub sees a roll as it happens. One look may come long after it.
const AFTER_A_ROLL: SignedDuration = SignedDuration::from_hours(24);

pub async fn run(shared: &Shared, args: &ContextArgs) -> Result<Verdict, Error> {
    let task = |target: Target| {
        (target.name.clone(), async move {
            let policy = target.policy();
            let (dead, now) = (DeadClaims::default(), Timestamp::now());
            let (observed, raised) = match observe(target.connection.clone(), policy, now).await {
                Ok((observed, raised)) => (Ok(observed), raised),
                Err(unknown) => (Err(unknown), Vec::new()),
            };
            let assessment = health::assess(&observed, policy, &dead, raised, now);
            ClusterStatus::new(&target.name, assessment)
        })
    };
    let targets = contexts::choose(shared, args).await?;
    output::report(
        fanout::each(targets.into_iter().map(task)).await?,
        shared.output,
    )
}

/// With any findings about pods on new nodes.
async fn observe(
    connection: Knowledge<Connection>,
    policy: Policy<'_>,
    now: Timestamp,
) -> Knowledge<(Observed, Vec<Finding>)> {
    let connection = connection?;
    let mut observed = connection.observe(Scope::Health).await?;
    let baseline = pod_baseline_on(&observed);
    if baseline.is_some()
        || health::is_rolling(&observed, &DeadClaims::default(), AFTER_A_ROLL, now)
    {
        observed.health_signals.pods = Some(connection.pods().await);
    }
    let moved = PodHistory::default().assess(&observed, baseline.as_ref(), policy.settings(), now);
    Ok((observed, moved.unwrap_or_default().findings))
}
