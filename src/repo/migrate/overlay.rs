//! What a migration would silently undo in a kustomize overlay.

use std::collections::BTreeSet;

use super::Note;
use super::object::Object;
use super::pool::{self, CLASS_REF};
use crate::repo::yaml::Node;

const KUBELET: &str = "/spec/template/spec/kubelet";

/// A pool's `kubelet` cannot move while a patch adds to it, or gives the pool another class.
pub fn hold_patched_kubelets(objects: &mut [Object]) {
    let is_pool = |object: &Object| object.was(pool::OLD, "NodePool");
    let names = |chosen: fn(&Object) -> bool| {
        let pools = objects.iter().filter(|it| is_pool(it) && chosen(it));
        BTreeSet::from_iter(pools.map(|pool| pool.name().to_owned()))
    };
    let tuned = names(|pool| pool.get(KUBELET).is_some());
    let patched =
        names(|it| pool::is_partial(it) && it.get(KUBELET).or(it.get(CLASS_REF)).is_some());
    for object in objects.iter_mut().filter(|it| is_pool(it)) {
        if tuned.contains(object.name()) && patched.contains(object.name()) {
            object.give_up(
                "its `kubelet` or its class differs by overlay: move `kubelet` to the class, and to \
                 patches of the class, yourself",
            );
        }
    }
}

/// The places in a kustomization that name v1beta1, and so match nothing afterwards.
pub fn stale_targets(node: &Node) -> Vec<Note> {
    let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default();
    let is_ours = ["karpenter.sh", "karpenter.k8s.aws"].contains(&text("group"))
        || ["NodePool", super::class::KIND].contains(&text("kind"));
    let is_old_patch = |patch: &str| patch.contains(pool::OLD) || patch.contains(super::class::OLD);
    if (is_ours && text("version") == "v1beta1") || node.as_str().is_some_and(is_old_patch) {
        let message = "this names v1beta1, so it will stop matching: change it, and any path that has moved, yourself";
        return vec![Note {
            line: Some(node.location().line()),
            ..Note::on_file(node.location().file(), true, message)
        }];
    }
    let fields = node
        .as_map()
        .into_iter()
        .flat_map(|map| map.values().map(|field| &field.value));
    let items = node.as_list().into_iter().flatten();
    fields.chain(items).flat_map(stale_targets).collect()
}
