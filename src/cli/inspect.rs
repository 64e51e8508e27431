//! `drift`, which only reads.

use super::args::{DriftArgs, Shared};
use super::fanout::{self, Reached};
use super::{Error, output};
use crate::plan::Survey;
use crate::report::{ClusterDrift, Verdict};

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
