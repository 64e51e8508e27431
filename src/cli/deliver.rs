//! `plan` and `sync`, which differ only in whether the server stores what it is sent.

use std::collections::{BTreeMap, BTreeSet};

use super::args::{PlanArgs, Shared, SyncArgs};
use super::fanout::{self, Reached};
use super::{Error, output};
use crate::delivery::Delivery;
use crate::plan::HoldKind;
use crate::report::{ClusterPlan, Run, UserData, Verdict};
use crate::validate::{self, Against};

pub async fn plan(shared: &Shared, args: &PlanArgs) -> Result<Verdict, Error> {
    run(shared, args, true).await
}

pub async fn sync(shared: &Shared, args: &SyncArgs) -> Result<Verdict, Error> {
    run(shared, &args.plan, false).await
}

async fn run(shared: &Shared, args: &PlanArgs, dry_run: bool) -> Result<Verdict, Error> {
    let settings = Settings {
        allowed: args.allow.iter().copied().collect(),
        user_data: args.diff.user_data(),
        dry_run,
    };
    let work = move |name, reached| settings.clone().deliver(name, reached);
    output::report(fanout::each_reached(shared, work).await?, shared.output)
}

#[derive(Clone)]
struct Settings {
    allowed: BTreeSet<HoldKind>,
    user_data: UserData,
    dry_run: bool,
}

impl Settings {
    async fn deliver(self, name: String, reached: Result<Reached, String>) -> ClusterPlan {
        let reached = match reached {
            Ok(reached) => reached,
            Err(cause) => return ClusterPlan::failed(&name, cause),
        };
        let findings = validate::check(&reached.desired, Against::Live(&reached.observed));
        let delivery = Delivery {
            findings: &findings,
            connection: &reached.connection,
            desired: &reached.desired,
            allowed: &self.allowed,
            dry_run: self.dry_run,
        };
        let outcome = delivery
            .run(reached.observed, BTreeMap::new(), || true)
            .await;
        let run = Run {
            findings: &findings,
            written: &outcome.written,
            dry_run: self.dry_run,
            left: &outcome.plan,
            lost: outcome.lost.as_ref(),
        };
        ClusterPlan::new(&name, run, self.user_data)
    }
}
