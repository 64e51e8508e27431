//! A NodePool from v1beta1 to v1, but for its `kubelet`.

use serde_json::json;

use super::class::{self, Known};
use super::object::{Object, PARTIAL};
use crate::model::karpenter::{DO_NOT_DISRUPT, GroupKind, Role};
use crate::repo::fleet::names::delivered;

pub const OLD: &str = "karpenter.sh/v1beta1";
pub const CLASS_REF: &str = "/spec/template/spec/nodeClassRef";
const REQUIREMENTS: &str = "/spec/template/spec/requirements";
const POLICY: &str = "/spec/disruption/consolidationPolicy";
const AFTER: &str = "/spec/disruption/consolidateAfter";

pub fn convert(pool: &mut Object, classes: &[Known]) {
    if pool.was("karpenter.sh/v1alpha5", "Provisioner") {
        return pool.give_up("it is an alpha kind: rewrite it as a NodePool");
    }
    if !pool.was(OLD, "NodePool") {
        return;
    }
    pool.begin("karpenter.sh/v1");
    let is_partial = is_partial(pool);
    if is_partial {
        pool.remark(PARTIAL);
    }
    convert_disruption(pool, is_partial);
    convert_annotations(pool);
    if (pool.take("/spec/template/spec", "resources")).is_some_and(|it| it != json!({})) {
        pool.remark("`resources` is dropped, since v1 has no such field");
    }
    if pool.get(CLASS_REF).is_none() {
        return;
    }
    match class_kind(pool, classes) {
        Some(class) => {
            pool.take(CLASS_REF, "apiVersion");
            pool.set(CLASS_REF, json!(class));
        }
        None if is_partial => drop(pool.take(CLASS_REF, "apiVersion")),
        None => pool.give_up(
            "v1 needs the kind of its class: give the class's file too, or set `nodeClassRef.kind`",
        ),
    }
}

pub fn is_partial(pool: &Object) -> bool {
    pool.get(CLASS_REF).is_none() || pool.get(REQUIREMENTS).is_none()
}

fn convert_disruption(pool: &mut Object, is_partial: bool) {
    if let Some(expiry) = pool.take("/spec/disruption", "expireAfter") {
        if expiry != "Never" {
            pool.remark("in v1, nodes expire on time whatever the budgets say");
        }
        pool.set("/spec/template/spec/expireAfter", expiry);
    }
    let was_underutilized = pool.text(POLICY) == "WhenUnderutilized";
    if was_underutilized {
        pool.set(POLICY, "WhenEmptyOrUnderutilized");
    }
    let is_due = was_underutilized || (!is_partial && pool.get("/spec/disruption").is_some());
    if is_due && pool.get(AFTER).is_none() {
        pool.set(AFTER, "0s");
    }
    if pool.get("/spec/disruption") == Some(&json!({})) {
        pool.take("/spec", "disruption");
    }
}

fn convert_annotations(pool: &mut Object) {
    const ANNOTATIONS: &str = "/spec/template/metadata/annotations";
    for old in [
        "karpenter.sh/do-not-consolidate",
        "karpenter.sh/do-not-evict",
    ] {
        if pool.get(ANNOTATIONS).is_some_and(|all| all[old] == "true") {
            pool.take(ANNOTATIONS, old);
            pool.set(ANNOTATIONS, json!({DO_NOT_DISRUPT: "true"}));
            pool.remark(format!(
                "`{old}` becomes `{DO_NOT_DISRUPT}`, which keeps drifted nodes too"
            ));
        }
    }
}

/// v1beta1 asked only for a name. The rest comes from the reference, the class, or the provider's
/// labels among the requirements.
fn class_kind(pool: &Object, classes: &[Known]) -> Option<GroupKind> {
    let field = |name| pool.text(&format!("{CLASS_REF}/{name}"));
    let group = field("apiVersion").split('/').next().unwrap_or_default();
    let kind = field("kind");
    if !group.is_empty() && !kind.is_empty() {
        return Some(GroupKind::new(group, kind));
    }
    let providers = || {
        let kinds = delivered()
            .into_iter()
            .map(|(group, kind)| GroupKind::new(group, kind));
        kinds.filter(|kind| kind.role() == Some(Role::Class))
    };
    let stated = providers().find(|it| it.group == group || it.kind == kind);
    let of_class = || {
        let found = class::nearest(classes, pool);
        let first = &found.first()?.id.kind;
        (found.iter().all(|it| it.id.kind == *first)).then(|| first.clone())
    };
    let of_labels = || {
        let entries = pool.get(REQUIREMENTS)?.as_array()?.iter();
        let mut domains = entries.filter_map(|it| Some(it["key"].as_str()?.split_once('/')?.0));
        domains.find_map(|domain| {
            providers().find(|it| it.group == domain && domain.starts_with("karpenter."))
        })
    };
    stated.or_else(of_class).or_else(of_labels)
}
