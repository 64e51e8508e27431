//! `capacity`: the clusters' nodes now, or what the hub has recorded of a month.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::{Concurrency, Target};
use crate::decide::capacity::{
    By, ClusterNodes, DailyUsage, NodeRequests, Tally, Usage, UsageGroups,
};
use crate::engine::{ClusterView, FleetState};
use crate::io::kube::Scope;
use crate::model::karpenter::Claim;
use crate::repo::fleet::Selection;
use crate::report::{Capacity, ClusterHours, Counted, UsageGroup, UsageReport};

type Claims = Result<Vec<Arc<Claim>>, String>;

/// A hub has each cluster's claims already.
pub async fn of_views(by: Vec<By>, views: &[&Arc<ClusterView>]) -> Result<Capacity, String> {
    let count = |view: &ClusterView| {
        let unread = || {
            view.status
                .error
                .clone()
                .unwrap_or("its NodeClaims cannot be read".into())
        };
        Target::of_view(view).count(
            view.cluster_objects.claims.clone().ok_or_else(unread),
            by.clone(),
        )
    };
    let views = Vec::from_iter(views.iter().map(|it| &***it));
    Ok(sum(by.clone(), Concurrency::Hub.each(views, count).await?))
}

pub async fn of_targets(by: Vec<By>, targets: Vec<Target>) -> Result<Capacity, String> {
    let count = |target: Target| {
        let by = by.clone();
        async move {
            let claims = target.observe(Scope::Config).await.and_then(|it| it.claims);
            target
                .count(
                    claims
                        .map(|it| it.into_values().collect())
                        .map_err(|it| it.to_string()),
                    by,
                )
                .await
        }
    };
    Ok(sum(
        by.clone(),
        Concurrency::Unbounded.each(targets, count).await?,
    ))
}

fn sum(by: Vec<By>, parts: Vec<(Counted, Tally)>) -> Capacity {
    let (mut tally, mut clusters) = (Tally::new(by), Vec::new());
    for (counted, part) in parts {
        clusters.push(counted);
        tally.merge(part);
    }
    Capacity::new(tally, clusters)
}

impl Target {
    async fn count(self, claims: Claims, by: Vec<By>) -> (Counted, Tally) {
        let mut tally = Tally::new(by);
        let mut counted = Counted {
            name: self.name.clone(),
            ..Counted::default()
        };
        counted.error = self.add_to(&mut tally, &mut counted, claims).await.err();
        (counted, tally)
    }

    async fn add_to(
        &self,
        tally: &mut Tally,
        counted: &mut Counted,
        claims: Claims,
    ) -> Result<(), String> {
        let (claims, connection) = (
            claims?,
            self.connection.as_ref().map_err(ToString::to_string)?,
        );
        let mut catalogs = self.policy().catalogs();
        let published = match catalogs
            .prices()
            .is_some_and(|it| Some(it) == catalogs.given)
        {
            true => None,
            false => Some(connection.catalog().await),
        };
        catalogs.published = published.as_ref().and_then(|it| it.as_ref().ok());
        let prices = catalogs.prices();
        counted.prices = prices.map(|it| it.source);
        counted.unpriced_because = published
            .as_ref()
            .and_then(|it| Some(it.as_ref().err()?.to_string()))
            .filter(|_| prices.is_none());
        let mut requests =
            (prices.is_some() || tally.needs_pods()).then(|| NodeRequests::new(&tally.by));
        if let Some(sums) = &mut requests
            && let Err(unknown) = connection.for_each_pod(|pod| sums.add(pod)).await
        {
            (requests, counted.idle_unknown_because) = (None, Some(unknown.to_string()));
            if tally.needs_pods() {
                return Err(unknown.to_string());
            }
        }
        let claims = Vec::from_iter(claims.iter().map(AsRef::as_ref));
        tally.add(ClusterNodes {
            name: &self.name,
            labels: &self.labels,
            claims: &claims,
            prices,
            requests: requests.as_ref(),
        });
        Ok(())
    }
}

/// Clusters that have since left the fleet count too.
pub async fn of_month(
    fleet_state: &FleetState,
    month: &str,
    by: Vec<By>,
    selection: &Selection,
) -> Result<UsageReport, String> {
    DailyUsage::check(&by)?;
    let first: Date = (format!("{month}-01").parse())
        .map_err(|_| format!("`{month}` is not a month like 2030-01"))?;
    let (mut groups, mut total, mut clusters) = (
        UsageGroups::new(),
        Usage::default(),
        BTreeMap::<_, ClusterHours>::new(),
    );
    fleet_state.accrue_usage().await;
    for day in first
        .series(1.day())
        .take_while(|day| day.month() == first.month())
    {
        let recorded = fleet_state
            .usage
            .of_day(day)
            .await
            .map_err(|error| fleet_state.store.describe(&error))?;
        for (name, usage) in recorded
            .iter()
            .filter(|(name, it)| selection.includes_named((name, &it.labels)))
        {
            usage.add_to(&mut groups, name, &by);
            total += usage.total();
            let cluster = clusters
                .entry(name.clone())
                .or_insert_with(|| ClusterHours {
                    name: name.clone(),
                    ..Default::default()
                });
            cluster.hours += usage.seconds / 3600.0;
            cluster.unknown_hours += usage.unknown_seconds / 3600.0;
        }
    }
    if clusters.is_empty() {
        return Err(format!(
            "the hub has recorded nothing of these clusters in {month}; it keeps 13 months"
        ));
    }
    let start = first
        .to_zoned_datetime(TimeZone::UTC)
        .map_err(|it| it.to_string())?
        .timestamp();
    Ok(UsageReport {
        month: month.into(),
        hours: (Timestamp::now().duration_since(start).as_secs_f64() / 3600.0)
            .min(f64::from(first.days_in_month()) * 24.0),
        by: by.iter().map(ToString::to_string).collect(),
        groups: UsageGroup::all(groups),
        clusters: clusters.into_values().collect(),
        total,
    })
}
