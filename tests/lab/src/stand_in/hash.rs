//! The hashes by which Karpenter tells that a node no longer matches its pool or class.

use serde_json::Value;

use crate::object::Json;

/// The real `karpenter.sh/nodepool-hash`, version 3, of a defaulted pool.
pub fn pool(pool: &Value) -> String {
    let template = &pool["spec"]["template"];
    let (metadata, spec) = (&template["metadata"], &template["spec"]);
    let class = &spec["nodeClassRef"];

    let maps = [
        ("Labels", map(&metadata["labels"])),
        ("Annotations", map(&metadata["annotations"])),
    ];
    let metadata = maps
        .iter()
        .any(|(_, map)| map.is_some())
        .then(|| record("ObjectMeta", &maps));
    let class = record(
        "NodeClassReference",
        &[
            ("Kind", word(&class["kind"])),
            ("Name", word(&class["name"])),
            ("Group", word(&class["group"])),
        ],
    );
    let grace = nanoseconds(&spec["terminationGracePeriod"]).map(|length| {
        record(
            "Duration",
            &[("Duration", (length != 0).then(|| int(length)))],
        )
    });
    let expiry = nanoseconds(&spec["expireAfter"])
        .map(|length| record("NillableDuration", &[("Duration", Some(int(length)))]));
    let spec = record(
        "NodeClaimTemplateSpec",
        &[
            ("Taints", taints(&spec["taints"])),
            ("StartupTaints", taints(&spec["startupTaints"])),
            ("NodeClassRef", Some(class)),
            ("TerminationGracePeriod", grace),
            ("ExpireAfter", expiry),
        ],
    );
    record(
        "NodeClaimTemplate",
        &[("ObjectMeta", metadata), ("Spec", Some(spec))],
    )
    .to_string()
}

/// A hash of any JSON in which, as in Karpenter's, the order of a list does not count.
pub fn unordered(value: &Value) -> u64 {
    match value {
        Value::Array(items) => int(xor(items.iter().map(unordered))),
        Value::Object(fields) => xor(fields
            .iter()
            .map(|(key, value)| pair(string(key), unordered(value)))),
        scalar => string(&scalar.to_string()),
    }
}

fn taints(list: &Value) -> Option<u64> {
    let taint = |taint: &Value| {
        let fields = [("Key", "key"), ("Value", "value"), ("Effect", "effect")];
        record(
            "Taint",
            &fields.map(|(field, key)| (field, word(&taint[key]))),
        )
    };
    Some(xor(list.as_array()?.iter().map(taint)))
}

/// `None` for `Never`, and for an absent field.
fn nanoseconds(duration: &Value) -> Option<u64> {
    let mut parts = duration.as_str()?.split_inclusive(['h', 'm', 's']);
    parts.try_fold(0_u64, |total, part| {
        let units = [('h', 3600_u64), ('m', 60), ('s', 1)];
        let (count, seconds) = units
            .into_iter()
            .find_map(|(unit, seconds)| Some((part.strip_suffix(unit)?, seconds)))?;
        total.checked_add(
            count
                .parse::<u64>()
                .ok()?
                .checked_mul(seconds * 1_000_000_000)?,
        )
    })
}

fn record(name: &str, fields: &[(&str, Option<u64>)]) -> u64 {
    fields.iter().fold(string(name), |hash, &(field, value)| {
        value.map_or(hash, |value| int(hash ^ pair(string(field), value)))
    })
}

fn map(map: &Value) -> Option<u64> {
    let entries = map.as_object()?.iter();
    Some(int(xor(entries.map(|(key, value)| {
        pair(string(key), string(value.text()))
    }))))
}

fn word(value: &Value) -> Option<u64> {
    value.as_str().filter(|text| !text.is_empty()).map(string)
}

fn xor(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(0, |all, hash| all ^ hash)
}

fn pair(first: u64, second: u64) -> u64 {
    fnv1(&[first.to_le_bytes(), second.to_le_bytes()].concat())
}

fn int(number: u64) -> u64 {
    fnv1(&number.to_le_bytes())
}

fn string(text: &str) -> u64 {
    fnv1(text.as_bytes())
}

fn fnv1(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte)
    })
}
