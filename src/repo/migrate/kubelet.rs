//! Moves `kubelet` from pools to their classes. Pools that differ in it need a class each.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::class::{self, Known};
use super::object::Object;
use super::pool::{self, CLASS_REF};

/// Where Karpenter 1.0 keeps the `kubelet` of a pool that it converted. 1.1 ignores it.
const CONVERTED: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

pub fn move_all(objects: &mut [Object], classes: &[Known]) {
    let mut users = BTreeMap::<usize, Vec<(usize, Option<Value>)>>::new();
    for index in 0..objects.len() {
        let pool = &mut objects[index];
        if !pool.was(pool::OLD, "NodePool") && !pool.was("karpenter.sh/v1", "NodePool") {
            continue;
        }
        let found = class::nearest(classes, pool);
        let kubelet = match take(pool) {
            Ok(kubelet) => kubelet,
            Err(reason) => {
                pool.give_up(reason);
                continue;
            }
        };
        let obstacle = match found[..] {
            [] => "which is not among the files: give its file too",
            [class] if class.id.kind.kind != class::KIND => "whose settings are not the same",
            [class] if objects[class.index].is_undecided() => "which is undecided",
            [class] => {
                users.entry(class.index).or_default().push((index, kubelet));
                continue;
            }
            _ => "and several have that name: migrate one folder at a time",
        };
        if kubelet.is_some() {
            objects[index].give_up(format!("its `kubelet` must move to its class, {obstacle}"));
        } else {
            // It may use any of them, so none may change under it.
            for class in found {
                users.entry(class.index).or_default().push((index, None));
            }
        }
    }
    let mut names = classes.iter().map(|it| it.id.name.clone()).collect();
    for (class, users) in users {
        share(objects, class, &users, &mut names);
    }
}

fn take(pool: &mut Object) -> Result<Option<Value>, String> {
    if pool.is_undecided() {
        return Ok(None);
    }
    let mut kubelet = pool.take("/spec/template/spec", "kubelet");
    if let Some(saved) = pool.take("/metadata/annotations", CONVERTED) {
        pool.drop_empty_annotations();
        let saved = serde_json::from_str(saved.as_str().unwrap_or_default());
        let saved = saved.map_err(|_| format!("its annotation `{CONVERTED}` is not JSON"))?;
        kubelet = kubelet.or(saved);
    }
    Ok(kubelet.filter(|kubelet| *kubelet != json!({})))
}

/// The class stays as it is if any pool needs it so. Otherwise the first pool's settings go on it.
fn share(
    objects: &mut [Object],
    class: usize,
    users: &[(usize, Option<Value>)],
    names: &mut BTreeSet<String>,
) {
    let name = objects[class].name().to_owned();
    let present = objects[class].get("/spec/kubelet").cloned();
    let mut homes = Vec::from_iter(present.clone().map(|kubelet| (kubelet, name.clone())));
    let mut is_free = present.is_none() && users.iter().all(|(_, kubelet)| kubelet.is_some());
    for (pool, kubelet) in users {
        let Some(kubelet) = kubelet else { continue };
        let pool_name = objects[*pool].name().to_owned();
        let home = if let Some((_, home)) = homes.iter().find(|(other, _)| other == kubelet) {
            home.clone()
        } else if std::mem::take(&mut is_free) {
            objects[class].set("/spec/kubelet", kubelet.clone());
            objects[class].remark(format!(
                "it takes the `kubelet` of NodePool/{pool_name}, which now applies to any pool \
                 outside these files that uses it"
            ));
            name.clone()
        } else {
            let mut home = format!("{name}-{pool_name}");
            while !names.insert(home.clone()) {
                home += "-kubelet";
            }
            let mut copy = objects[class].value.clone();
            json_patch::merge(&mut copy, &json!({"spec": {"kubelet": null}}));
            let changes = json!({"metadata": {"name": home}, "spec": {"kubelet": kubelet}});
            json_patch::merge(&mut copy, &changes);
            objects[class].copies.push(copy);
            home
        };
        if home != name {
            objects[*pool].set(CLASS_REF, json!({"name": home}));
            objects[*pool].remark(format!(
                "other pools of `{name}` have another `kubelet`, so it gets the class `{home}`, \
                 which replaces its nodes"
            ));
        }
        homes.push((kubelet.clone(), home));
    }
}
