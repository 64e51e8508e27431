//! How two objects differ in what they mean, rather than in how they are spelt.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{FieldPath, Quantity, Step, parse_duration};

// Fields are named one by one, because the same text elsewhere is only text: a tag that goes from
// `1000` to `1k` replaces every node.
const DURATIONS: &[&str] = &[
    "spec.disruption.budgets.*.duration",
    "spec.disruption.consolidateAfter",
    "spec.kubelet.cpuCFSQuotaPeriod",
    "spec.kubelet.evictionSoftGracePeriod.*",
    "spec.kubeletConfiguration.evictionSoftGracePeriod.*",
    "spec.localDNS.*.*.cacheDuration",
    "spec.localDNS.*.*.serveStaleDuration",
    "spec.nodeRegistrationDelay",
    "spec.template.spec.expireAfter",
    "spec.template.spec.terminationGracePeriod",
];
const QUANTITIES: &[&str] = &[
    "spec.blockDeviceMappings.*.ebs.volumeSize",
    "spec.capacity.*",
    "spec.ephemeralStorage.size",
    "spec.limits.*",
];
/// Lists whose order means nothing, and whose entries people know by `key`.
const KEYED_LISTS: &[&str] = &[
    "spec.requirements",
    "spec.template.spec.requirements",
    "spec.template.spec.startupTaints",
    "spec.template.spec.taints",
];

/// One field that differs. `None` is absent, which is not the same as empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Every field that differs between two whole objects, in order.
pub fn differences(before: &Value, after: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(&FieldPath::default(), Some(before), Some(after), &mut found);
    found
}

/// The same for two specs. Null counts as empty.
pub(super) fn spec_differences(before: &Value, after: &Value) -> Vec<Difference> {
    let (empty, mut found) = (Value::Object(Map::new()), Vec::new());
    let [before, after] = [before, after].map(|it| Some(if it.is_null() { &empty } else { it }));
    compare(&FieldPath::of(&["spec"]), before, after, &mut found);
    found
}

fn compare(
    path: &FieldPath,
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    if before == after {
        return;
    }
    let count = found.len();
    let both = |is: fn(&Value) -> bool| before.is_none_or(is) && after.is_none_or(is);
    let same_shape = if both(Value::is_object) {
        compare_fields(path, before, after, found);
        true
    } else if both(Value::is_array) && is_one_of(path, KEYED_LISTS) {
        compare_entries(path, before, after, found);
        true
    } else if let (Some(Value::Array(old)), Some(Value::Array(new))) = (before, after)
        && old.len() == new.len()
    {
        for (index, (old, new)) in old.iter().zip(new).enumerate() {
            compare(&path.index(index), Some(old), Some(new), found);
        }
        true
    } else {
        (before.zip(after)).is_some_and(|(old, new)| same_value(path, old, new))
    };
    let empty_against_absent = found.len() == count && before.is_some() != after.is_some();
    if !same_shape || empty_against_absent {
        found.push(Difference {
            path: path.clone(),
            before: before.cloned(),
            after: after.cloned(),
        });
    }
}

fn compare_fields(
    path: &FieldPath,
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    let maps = [before, after].into_iter().flatten();
    let names = maps.filter_map(Value::as_object).flat_map(|map| map.keys());
    for name in names.collect::<BTreeSet<_>>() {
        let [old, new] = [before, after].map(|side| side?.get(name));
        if old != new {
            compare(&path.key(name), old, new, found);
        }
    }
}

fn compare_entries(
    path: &FieldPath,
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Difference>,
) {
    let [before, after] = [before, after].map(entries_by_key);
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&before, &after].map(|side| side.get(key).map(Vec::as_slice));
        if old.map(unordered) != new.map(unordered) {
            found.push(Difference {
                path: path.then(Step::Entry((*key).into())),
                before: old.map(one_or_list),
                after: new.map(one_or_list),
            });
        }
    }
}

fn entries_by_key(list: Option<&Value>) -> BTreeMap<&str, Vec<&Value>> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for entry in list.and_then(Value::as_array).into_iter().flatten() {
        let key = entry["key"].as_str().unwrap_or_default();
        entries.entry(key).or_default().push(entry);
    }
    entries
}

/// A form of the entries in which neither their order nor that of their `values` shows.
fn unordered(entries: &[&Value]) -> Vec<String> {
    let mut forms = Vec::new();
    for &entry in entries {
        let mut entry = entry.clone();
        if let Some(Value::Array(values)) = entry.get_mut("values") {
            values.sort_by_cached_key(Value::to_string);
        }
        forms.push(entry.to_string());
    }
    forms.sort();
    forms
}

fn one_or_list(entries: &[&Value]) -> Value {
    match entries {
        [only] => (*only).clone(),
        several => several.iter().copied().cloned().collect(),
    }
}

fn same_value(path: &FieldPath, old: &Value, new: &Value) -> bool {
    fn alike<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
        old.is_some() && old == new
    }
    let duration = |value: &Value| parse_duration(value.as_str()?);
    if is_one_of(path, DURATIONS) {
        alike(duration(old), duration(new))
    } else if is_one_of(path, QUANTITIES) {
        alike(Quantity::from_json(old), Quantity::from_json(new))
    } else {
        old.is_f64() != new.is_f64() && alike(old.as_f64(), new.as_f64())
    }
}

fn is_one_of(path: &FieldPath, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| path.matches(pattern))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn paths(before: Value, after: Value) -> Vec<String> {
        let found = differences(&json!({"spec": before}), &json!({"spec": after}));
        found.iter().map(|field| field.path.to_string()).collect()
    }

    fn template(spec: Value) -> Value {
        json!({"template": {"spec": spec}})
    }

    #[test]
    fn durations_and_quantities_compare_by_value() {
        let spec = |limit: Value, time: &str| {
            json!({
                "limits": {"cpu": limit},
                "disruption": {"budgets": [{"duration": time}]},
                "template": {"spec": {"expireAfter": time}},
            })
        };
        let same = paths(spec(json!(1000), "24h"), spec(json!("1k"), "24h0m0s"));
        assert_eq!(same, [""; 0]);
        assert_eq!(
            paths(spec(json!(1000), "24h"), spec(json!("1Ki"), "Never")),
            [
                "spec.disruption.budgets[0].duration",
                "spec.limits.cpu",
                "spec.template.spec.expireAfter"
            ]
        );
    }

    #[test]
    fn tags_that_look_like_amounts_compare_as_text() {
        let before = json!({"tags": {"limit": "1000", "duration": "24h"}});
        let after = json!({"tags": {"limit": "1k", "duration": "24h0m0s"}});
        assert_eq!(
            paths(before, after),
            ["spec.tags.duration", "spec.tags.limit"]
        );
    }

    #[test]
    fn empty_differs_from_absent() {
        assert_eq!(paths(json!({}), json!({"tags": {}})), ["spec.tags"]);
        let taints = paths(template(json!({"taints": []})), template(json!({})));
        assert_eq!(taints, ["spec.template.spec.taints"]);
    }

    #[test]
    fn an_added_block_shows_as_its_fields() {
        let added = paths(json!({}), json!({"limits": {"nvidia.com/gpu": 8}}));
        assert_eq!(added, [r#"spec.limits["nvidia.com/gpu"]"#]);
    }

    #[test]
    fn requirements_show_by_key_and_their_order_means_nothing() {
        let arch = |values: Value| json!({"key": "arch", "operator": "In", "values": values});
        let zone = json!({"key": "zone", "operator": "Exists"});
        let list = |entries: Value| template(json!({"requirements": entries}));
        let before = list(json!([arch(json!(["a", "b"])), zone]));
        let reordered = list(json!([zone, arch(json!(["b", "a"]))]));
        assert_eq!(paths(before.clone(), reordered), [""; 0]);
        assert_eq!(
            paths(before, list(json!([zone, arch(json!(["a"]))]))),
            ["spec.template.spec.requirements[arch]"]
        );
    }

    #[test]
    fn a_repeated_taint_is_a_difference() {
        let taint = json!({"key": "gpu", "effect": "NoSchedule"});
        let once = template(json!({"taints": [taint]}));
        let twice = template(json!({"taints": [taint, taint]}));
        assert_eq!(paths(once, twice), ["spec.template.spec.taints[gpu]"]);
    }
}
