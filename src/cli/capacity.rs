//! `capacity`: the fleet's nodes, totalled.

use std::io;

use super::args::{CapacityArgs, Format, Shared};
use super::{Error, fanout, output};
use crate::capacity::Tally;
use crate::cluster::{Kubeconfigs, Scope};
use crate::fleet::Cluster;
use crate::report::{Capacity, Counted, Verdict};

pub async fn run(shared: &Shared, args: &CapacityArgs) -> Result<Verdict, Error> {
    let (_, fleet) = shared.off_thread(Shared::fleet).await?;
    let clusters = shared.selection().of(&fleet)?;
    let connector = shared.connector();
    let kubeconfigs = Kubeconfigs::load(&connector.kubeconfigs)?;
    let read = |cluster: &&Cluster| {
        let connection = kubeconfigs.connect(&cluster.context, connector.timeout);
        let claims = async move { connection?.observe(Scope::Config).await?.claims };
        (cluster.name.clone(), claims)
    };
    let all_claims = fanout::each(clusters.iter().map(read)).await?;

    let mut tally = Tally::new(args.by.clone());
    let mut counted = Vec::new();
    for (cluster, claims) in clusters.iter().zip(all_claims) {
        if let Ok(claims) = &claims {
            let claims = claims.values().map(AsRef::as_ref);
            let catalog = fleet.catalog.as_deref();
            tally.add((&cluster.name, &cluster.labels), claims, catalog);
        }
        counted.push(Counted {
            name: cluster.name.clone(),
            error: claims.err().map(|unknown| unknown.to_string()),
        });
    }
    let report = Capacity::new(tally, counted);
    if shared.output == Format::Csv {
        report.omissions().for_each(|text| output::error(&text));
        let csv = report.to_csv().map_err(io::Error::from);
        let csv = csv.map_err(Error::io("print the result"))?;
        output::text(&String::from_utf8_lossy(&csv))?;
    } else {
        output::document(&report, || report.page(), shared.output)?;
    }
    Ok(report.verdict())
}
