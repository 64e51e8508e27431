//! `capacity`: the fleet's nodes, totalled.

use super::args::{CapacityArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::capacity::Tally;
use crate::io::kube::Scope;
use crate::model::karpenter::StringMap;
use crate::report::{Capacity, Counted, Verdict};

pub async fn run(shared: &Shared, args: &CapacityArgs) -> Result<Verdict, Error> {
    let read = |target: Target| {
        (target.name.clone(), async move {
            let claims = async { target.connection?.observe(Scope::Config).await?.claims };
            (target.name, target.member, claims.await)
        })
    };
    let targets = contexts::choose(shared, &args.read.contexts).await?;
    let mut tally = Tally::new(args.by.clone());
    let mut counted = Vec::new();
    for (name, member, claims) in fanout::each(targets.into_iter().map(read)).await? {
        let no_labels = StringMap::new();
        let labels = member
            .as_ref()
            .map_or(&no_labels, |(_, cluster)| &cluster.labels);
        let catalog = member
            .as_ref()
            .and_then(|(fleet, _)| fleet.catalog.as_deref());
        if let Ok(claims) = &claims {
            tally.add((&name, labels), claims.values().map(AsRef::as_ref), catalog);
        }
        let error = claims.err().map(|unknown| unknown.to_string());
        counted.push(Counted { name, error });
    }
    output::printout(
        Capacity::new(tally, counted).printout(shared.output),
        shared.output,
    )
}
