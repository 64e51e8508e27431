//! `status`. It renders nothing: a broken template must not hide an outage.

use jiff::Timestamp;

use super::args::{ContextArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::health::{self, DeadClaims, Policy};
use crate::io::kube::Scope;
use crate::report::{ClusterStatus, Verdict};

pub async fn run(shared: &Shared, args: &ContextArgs) -> Result<Verdict, Error> {
    let task = |target: Target| {
        (target.name.clone(), async move {
            let observed = async { target.connection?.observe(Scope::Health).await }.await;
            let member = target.member.as_ref();
            let policy = member.map_or_else(Policy::default, |(fleet, cluster)| {
                Policy::of(fleet, cluster)
            });
            let (dead, now) = (DeadClaims::default(), Timestamp::now());
            let assessment = health::assess(&observed, policy, &dead, Vec::new(), now);
            ClusterStatus::new(&target.name, assessment)
        })
    };
    let targets = contexts::choose(shared, args).await?;
    output::report(
        fanout::each(targets.into_iter().map(task)).await?,
        shared.output,
    )
}
