//! `status`. It renders nothing: a broken template must not hide an outage.

use jiff::{SignedDuration, Timestamp};

use super::args::{ContextArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::health::{self, DeadClaims, PodHistory, Policy};
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{Knowledge, Observed};
use crate::report::{ClusterStatus, Verdict};

/// A hub sees a roll as it happens. One look may come long after it.
const AFTER_A_ROLL: SignedDuration = SignedDuration::from_hours(24);

pub async fn run(shared: &Shared, args: &ContextArgs) -> Result<Verdict, Error> {
    let task = |target: Target| {
        (target.name.clone(), async move {
            let member = target.member.as_ref();
            let policy = member.map_or_else(Policy::default, |(fleet, cluster)| {
                Policy::of(fleet, cluster)
            });
            let (dead, now) = (DeadClaims::default(), Timestamp::now());
            let observed = observe(target.connection, now).await;
            let moved = (observed.as_ref().ok())
                .and_then(|it| PodHistory::default().assess(it, None, policy.settings(), now));
            let raised = moved.unwrap_or_default().findings;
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

async fn observe(connection: Knowledge<Connection>, now: Timestamp) -> Knowledge<Observed> {
    let connection = connection?;
    let mut observed = connection.observe(Scope::Health).await?;
    if health::is_rolling(&observed, &DeadClaims::default(), AFTER_A_ROLL, now) {
        observed.health_signals.pods = Some(connection.pods().await);
    }
    Ok(observed)
}
