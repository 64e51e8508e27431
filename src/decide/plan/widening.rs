//! What a changed requirement allows that the old one did not. That drifts no node, so a plan has
//! to say it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::Value;

use super::Field;
use crate::model::humanize::list;
use crate::model::karpenter::{
    Constraint, FieldPath, Operator, PoolSpec, Requirements, Step, label,
};

const MAX_VALUES: usize = 10;
/// Labels hold no negative numbers.
const ALL_NUMBERS: RangeInclusive<i128> = 0..=i64::MAX as i128;
/// Every node has these.
const ALWAYS_SET: [&str; 6] = [
    label::ARCH,
    label::CAPACITY_TYPE,
    label::INSTANCE_TYPE,
    label::OS,
    label::REGION,
    label::ZONE,
];

/// What each of a pool's changed requirements newly allows, in words. `zones` are those in which
/// its class has a subnet, where that is known.
pub fn widenings(
    fields: &[Field],
    [before, after]: [&Value; 2],
    zones: &BTreeSet<&str>,
) -> BTreeMap<FieldPath, String> {
    let widening = |field: &Field| {
        let key = match field.path.steps().last()? {
            Step::Entry(key) if field.path.is_within("spec.template.spec.requirements") => key,
            _ => return None,
        };
        let [before, after] = [before, after].map(|spec| Requirements::of_pool(PoolSpec(spec)));
        let key = label::canonical(key);
        let (before, unrestricted) = (before.get(key)?, Constraint::default());
        let after = after.get(key).unwrap_or(&unrestricted);
        let known = zones.iter().copied().filter(|_| key == label::ZONE);
        let may_be_unset = !ALWAYS_SET.contains(&key)
            && (after.has(Operator::DoesNotExist) || *after == unrestricted);
        let unset = may_be_unset && !before.allows(None);
        let text = new_values(before, after, known)
            .or_else(|| unset.then(|| "nodes without this label".into()))?;
        Some((field.path.clone(), text))
    };
    fields.iter().filter_map(widening).collect()
}

pub fn is_wider(before: &Constraint, after: &Constraint) -> bool {
    new_values(before, after, std::iter::empty()).is_some()
}

fn new_values<'a>(
    before: &'a Constraint,
    after: &'a Constraint,
    known: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let is_new = |value: &&str| after.allows(Some(value)) && !before.allows(Some(value));
    let known: Vec<_> = known.filter(is_new).collect();
    let mut new: Vec<_> = match after.listed() {
        _ if after.allows_no_value() => Vec::new(),
        Some(listed) => listed
            .into_iter()
            .filter(is_new)
            .map(String::from)
            .collect(),
        None if !known.is_empty() => known.into_iter().map(String::from).collect(),
        None if before.allows_no_value() || before.listed().is_some() => {
            Vec::from_iter(beyond_list(before, after))
        }
        None => {
            let released = excluded(before).filter(is_new).map(String::from);
            released.chain(beyond_range(before, after)).collect()
        }
    };
    new.dedup();
    (!new.is_empty()).then(|| list(new, MAX_VALUES))
}

/// From a list of values to a range, or to all but a few.
fn beyond_list(before: &Constraint, after: &Constraint) -> Option<String> {
    let listed = before.listed().unwrap_or_default();
    let not_new: BTreeSet<_> = listed.into_iter().chain(excluded(after)).collect();
    let but = match not_new.is_empty() {
        true => String::new(),
        false => format!(" but {}", list(&not_new, MAX_VALUES)),
    };
    if after.range().is_none() {
        return Some(format!("any value{but}"));
    }
    let mut values = numbers(after).take(not_new.len() + 1);
    let is_wider = values.any(|number| !not_new.contains(number.to_string().as_str()));
    is_wider.then(|| format!("{}{but}", describe(&numbers(after))))
}

/// The numbers below and above the old bounds.
fn beyond_range(before: &Constraint, after: &Constraint) -> impl Iterator<Item = String> {
    let (old, new) = (numbers(before), numbers(after));
    let below = *new.start()..=*new.end().min(&(old.start() - 1));
    let above = *new.start().max(&(old.end() + 1))..=*new.end();
    let parts = [below, above].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| describe(&part))
}

fn excluded(constraint: &Constraint) -> impl Iterator<Item = &str> {
    let entries = constraint.entries();
    let entries = entries.filter(|entry| entry.operator == Operator::NotIn);
    entries.flat_map(|entry| &entry.values).map(String::as_str)
}

fn numbers(constraint: &Constraint) -> RangeInclusive<i128> {
    let range = constraint.range().unwrap_or(ALL_NUMBERS);
    *range.start().max(ALL_NUMBERS.start())..=*range.end()
}

fn describe(range: &RangeInclusive<i128>) -> String {
    match (range.start(), range.end()) {
        (least, most) if least == most => least.to_string(),
        (least, most) if most == ALL_NUMBERS.end() => format!("{least} or more"),
        (least, most) => format!("{least} to {most}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::plan::fixtures::{Server, class, desired, pool, with};
    use crate::model::karpenter::Requirement;

    const ZONE: &str = "topology.kubernetes.io/zone";

    /// Each side is entries such as `In [a, b]`, with `;` between them.
    fn newly_allowed(key: &str, before: &str, after: &str) -> Option<String> {
        let [before, after] = [before, after].map(|entries| {
            let entries = entries.split_terminator(';');
            let entries = entries.map(|entry| Requirement::from(&*format!("{key} {entry}")));
            let entries = json!(Vec::from_iter(entries));
            let pool = with(pool("web"), "/spec/template/spec/requirements", entries);
            desired("", &[class("general"), pool])
        });
        let mut server = Server::synced(&before);
        let subnets = json!(["1a", "1b", "1c"].map(|zone| json!({"id": zone, "zone": zone})));
        server.edit("EC2NodeClass/general", "/status/subnets", subnets);
        let change = server.plan(&after, &[]).changes.remove(0);
        change.widenings.into_values().next()
    }

    #[test]
    fn a_wider_requirement_names_what_it_newly_allows() {
        for (key, before, after, expected) in [
            (ZONE, "In [1a, 1b]", "NotIn [1a]", "1c"),
            (ZONE, "In [1a]", "", "1b and 1c"),
            (
                ZONE,
                "In [1a, 1b, 1c]",
                "NotIn [1a]",
                "any value but 1a, 1b and 1c",
            ),
            ("family", "In [m5]", "In [c5, m5]", "c5"),
            ("family", "In [m5]", "NotIn [t3]", "any value but m5 and t3"),
            ("family", "NotIn [t2, t3]", "NotIn [t3, t4]", "t2"),
            ("family", "NotIn [t2]", "Exists", "t2"),
            ("family", "In [m5, t3]; NotIn [t3]", "In [m5, t3]", "t3"),
            ("cpu", "Gt 4", "Gt 2", "3 to 4"),
            ("cpu", "Gt 4; Lt 33", "Gte 4", "4 and 33 or more"),
            ("cpu", "Lt 33", "", "33 or more"),
            ("cpu", "In [4, 8]", "Gt 3", "4 or more but 4 and 8"),
            ("gpu", "DoesNotExist", "Exists", "any value"),
            ("gpu", "Exists", "", "nodes without this label"),
        ] {
            let found = newly_allowed(key, before, after);
            assert_eq!(found.as_deref(), Some(expected), "{before} → {after}");
        }
    }

    #[test]
    fn a_narrower_or_equal_requirement_allows_nothing_new() {
        for (key, before, after) in [
            (ZONE, "", "NotIn [1a]"),
            (ZONE, "Exists", ""),
            (ZONE, "In [1a, 1b]", "In [1a, 1b]; NotIn [1a]"),
            (ZONE, "NotIn [1a]", "In [1b]"),
            ("family", "Exists", "NotIn [t3]"),
            ("family", "NotIn [t2]", "NotIn [t2, t3]"),
            ("cpu", "Gt 2", "Gte 3"),
            ("cpu", "Gt 2", "In [4]"),
            ("cpu", "In [3, 4]", "Gt 2; Lt 5"),
        ] {
            assert_eq!(
                newly_allowed(key, before, after),
                None,
                "{before} → {after}"
            );
        }
    }
}
