//! The same cause in many clusters, as one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Finding;

/// The findings that share a `cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CauseGroup<'a> {
    /// The first of the worst. Its code, cause and severity stand for all.
    pub lead: &'a Finding,
    /// Each with its cluster's name, worst first and then by cluster.
    pub members: Vec<(&'a str, &'a Finding)>,
}

impl<'a> CauseGroup<'a> {
    pub fn clusters(&self) -> BTreeSet<&'a str> {
        self.members.iter().map(|(cluster, _)| *cluster).collect()
    }

    /// The earliest start.
    pub fn since(&self) -> Option<Timestamp> {
        let starts = self.members.iter().filter_map(|(_, finding)| finding.since);
        starts.min()
    }
}

/// Takes each finding with its cluster's name. Worst first, and causes before their consequences.
pub fn group_by_cause<'a>(
    findings: impl IntoIterator<Item = (&'a str, &'a Finding)>,
) -> Vec<CauseGroup<'a>> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (cluster, finding) in findings {
        let members = by_cause.entry((finding.code, &finding.cause));
        members.or_default().push((cluster, finding));
    }
    let group = |mut members: Vec<(&'a str, &'a Finding)>| {
        members.sort_by_key(|(cluster, finding)| (finding.severity, *cluster));
        let lead = members.first()?.1;
        Some(CauseGroup { lead, members })
    };
    let mut groups: Vec<_> = by_cause.into_values().filter_map(group).collect();
    groups.sort_by_key(|group| group.lead.severity);
    groups
}
