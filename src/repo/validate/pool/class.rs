//! `unsatisfiable`: requirements that the pool's class cannot meet.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Pool;
use super::unsatisfiable::LAUNCHES_NOTHING;
use crate::model::code::Severity;
use crate::model::karpenter::{ConditionStatus, LiveObject, PoolSpec, fact, label};
use crate::model::{humanize, suggest};
use crate::repo::validate::{Code, Problem};

/// What is known of a pool beyond its own manifest.
#[derive(Clone, Copy, Default)]
pub struct PoolContext<'a> {
    /// Its class's spec in Git, or else in the cluster.
    pub class_spec: Option<&'a Value>,
    pub live_class: Option<&'a LiveObject>,
    pub live_pool: Option<&'a LiveObject>,
}

impl<'a> PoolContext<'a> {
    /// The live class, if Karpenter has resolved these fields as Git has them.
    fn resolved(self, condition: &str, fields: &[&str]) -> Option<&'a LiveObject> {
        let (class, spec) = self.live_class.zip(self.class_spec)?;
        let is_same = fields.iter().all(|field| class.spec[field] == spec[field]);
        (is_same && class.condition(condition)?.status == ConditionStatus::True).then_some(class)
    }
}

fn image_family<'a>(pool: &Pool<'a>) -> Option<&'a str> {
    (pool.nodes.provider.image_family)(pool.around.class_spec?)
}

/// Karpenter takes a node's operating system from the class's family, never from the image.
pub(super) fn operating_system(pool: &Pool) -> Vec<Problem> {
    let family = image_family(pool);
    let (source, help) = match family {
        Some(family) => (
            format!("the class's family, {family},"),
            "change the requirement, or use a class of another family: only `Windows…` families give Windows nodes, whatever the image",
        ),
        None if pool.nodes.provider.is_linux_only => (
            pool.nodes.provider.to_string(),
            "remove the requirement: it has only Linux nodes",
        ),
        None => return Vec::new(),
    };
    let build = family.and_then(windows_build);
    let os = if build.is_some() { "windows" } else { "linux" };
    let labels = [(label::OS, Some(os)), (label::WINDOWS_BUILD, build)];
    let broken = labels.into_iter().find_map(|(key, value)| {
        let constraint = pool.nodes.requirements.get(key)?;
        let nodes = match value {
            Some(value) => format!("nodes with {key}={value}"),
            None => format!("nodes without {key}"),
        };
        (!constraint.allows(value)).then(|| (key, format!("{nodes}, which fail `{constraint}`")))
    });
    let needs_arm = || {
        let cause = "amd64 nodes, which the pool rules out".to_string();
        (build.is_some() && architectures(pool) == ["arm64"]).then_some((label::ARCH, cause))
    };
    Vec::from_iter(broken.or_else(needs_arm).map(|(key, cause)| {
        let message = format!("{source} gives only {cause}: {LAUNCHES_NOTHING}");
        (Code::Unsatisfiable.at(pool.path_of(key), message)).with_help(help)
    }))
}

fn windows_build(family: &str) -> Option<&'static str> {
    match family {
        "Windows2019" => Some("10.0.17763"),
        "Windows2022" => Some("10.0.20348"),
        "Windows2025" => Some("10.0.26100"),
        _ => None,
    }
}

/// What the live class's subnets and images rule out. A fault that the live pool has already is a
/// warning, so that it does not block other changes to the pool.
pub(super) fn live_status(pool: &Pool) -> Vec<Problem> {
    let faults = |pool: &Pool| Vec::from_iter(subnets(pool).into_iter().chain(images(pool)));
    let mut problems = faults(pool);
    let live = pool.around.live_pool.filter(|_| !problems.is_empty());
    let live = live.map(|live| PoolSpec(&live.spec));
    if let Some(live) = live.filter(|live| live.class() == pool.spec.class()) {
        let existing = faults(&Pool::new(live, pool.nodes.catalog, pool.around));
        for problem in &mut problems {
            if existing.iter().any(|old| old.message == problem.message) {
                problem.severity = Severity::Warning;
            }
        }
    }
    problems
}

fn subnets(pool: &Pool) -> Option<Problem> {
    let class = (pool.around).resolved("SubnetsReady", &["subnetSelectorTerms"])?;
    let subnets = &class.status.subnets;
    let requirements = &pool.nodes.requirements;
    // Old releases record no zone ID.
    let passes = |key, value: &str| {
        value.is_empty() || (requirements.get(key)).is_none_or(|each| each.allows(Some(value)))
    };
    let in_zone = || subnets.iter().filter(|it| passes(label::ZONE, &it.zone));
    if subnets.is_empty() || in_zone().any(|it| passes(label::ZONE_ID, &it.zone_id)) {
        return None;
    }
    let by_id = in_zone().next().is_some();
    let key = if by_id { label::ZONE_ID } else { label::ZONE };
    let zones = BTreeSet::from_iter(subnets.iter().map(|it| (&it.zone, &it.zone_id)));
    let zones = zones.into_iter().map(|(zone, id)| match by_id {
        true => format!("{zone} ({id})"),
        false => zone.clone(),
    });
    let constraint = requirements.get(key)?;
    let message = format!(
        "{} has subnets only in {}, and none passes `{constraint}`: {LAUNCHES_NOTHING}",
        class.id(),
        humanize::list(zones, 8),
    );
    // A well-formed name is no slip of spelling, however near it is to another zone's.
    let misspelt = (constraint.listed().into_iter().flatten())
        .find(|name| !by_id && pool.nodes.provider.region_of(label::ZONE, name).is_none());
    let help = misspelt
        .and_then(|zone| suggest::did_you_mean(zone, subnets.iter().map(|it| it.zone.as_str())))
        .unwrap_or_else(|| "allow one of those zones, or give the class a subnet there".into());
    Some((Code::Unsatisfiable.at(pool.path_of(key), message)).with_help(help))
}

/// Karpenter's scheduler does not look at images, so such claims are made and then fail to launch.
fn images(pool: &Pool) -> Option<Problem> {
    let class = (pool.around).resolved("AMIsReady", &["amiSelectorTerms", "amiFamily"])?;
    let images = &class.status.images;
    // A Windows family offers no Arm machine in the first place.
    if images.is_empty() || image_family(pool).and_then(windows_build).is_some() {
        return None;
    }
    let (served, missing): (Vec<_>, Vec<_>) = (architectures(pool).into_iter())
        .partition(|arch| images.iter().any(|image| image.runs_on(arch)));
    let missing = missing.first()?;
    let (severity, outcome) = match served.first() {
        Some(_) => (Severity::Warning, "a launch that needs it fails"),
        None => (Severity::Error, LAUNCHES_NOTHING),
    };
    let message = format!(
        "the pool allows {missing}, for which {} has no image: {outcome}",
        class.id()
    );
    let help = format!("add an {missing} image to the class, or allow only the other architecture");
    let problem = Code::Unsatisfiable.at(pool.path_of(label::ARCH), message);
    Some(problem.with_severity(severity).with_help(help))
}

/// Those that the pool's requirements, and the instance types that it names, may allow.
fn architectures(pool: &Pool) -> Vec<&'static str> {
    let nodes = &pool.nodes;
    let instances = nodes.instances();
    let makers = nodes.listed(fact::CPU_MANUFACTURER);
    let allowed = ["amd64", "arm64"].into_iter().filter(|&arch| {
        let may_be = |known: Option<Option<&str>>| known.is_none_or(|known| known == Some(arch));
        let builds = |maker: &&str| matches!(*maker, "intel" | "amd") == (arch == "amd64");
        (nodes.requirements.get(label::ARCH)).is_none_or(|each| each.allows(Some(arch)))
            && (instances.as_ref())
                .is_none_or(|all| all.iter().any(|it| may_be(it.fact(fact::ARCH))))
            && (makers.as_ref()).is_none_or(|makers| makers.iter().any(builds))
    });
    allowed.collect()
}
