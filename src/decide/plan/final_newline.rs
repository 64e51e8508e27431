//! Keeps the final line break of a block that was delivered with one, where kustomize gives it none.
//!
//! Karpenter hashes `userData` byte for byte, so to drop the line break would replace every node.

use serde_json::{Value, json};

use super::content::Content;
use super::marks::Applied;
use crate::model::karpenter::{LiveObject, Schema};
use crate::repo::render::Manifest;

/// Git's content, but with the text that we applied wherever that differs only in its ending.
pub fn content(manifest: &Manifest, live: &LiveObject, schema: &Schema) -> Content {
    let in_git = Content::of_manifest(manifest);
    let mut paths = manifest.unterminated_blocks();
    let Some(applied) = paths.first().and_then(|_| Applied::on(live)) else {
        return in_git;
    };
    // The mark holds only a digest of `userData`, and a hand edit may have taken the text.
    let mut terminated = in_git.clone();
    if let Some(Value::String(text)) = terminated.spec.get_mut("userData") {
        text.push('\n');
    }
    let applied = applied
        .content
        .undigested(&Content::of_live(live, &[]))
        .undigested(&terminated);
    let sides = [&in_git, &applied].map(|side| json!({"spec": side.spec}));
    paths.retain(|path| {
        let [git, applied] = (sides.each_ref()).map(|it| path.get(it).and_then(Value::as_str));
        let ending = git.zip(applied).and_then(|(git, it)| it.strip_prefix(git));
        ending.is_some_and(|it| it.trim().is_empty())
    });
    in_git.keeping(&paths, &applied, schema)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::fixtures::{Server, class, desired, pool};
    use super::*;
    use crate::decide::plan::HoldKind;
    use crate::model::snapshot::Snapshot;
    use crate::repo::fleet::Fleet;
    use crate::repo::render::Desired;

    const CLASS: &str = "EC2NodeClass/general";

    /// The class, with this block as its `userData` from an inline patch of this field.
    fn kustomized(field: &str, block: &str) -> Desired {
        let plain = desired("", &[]);
        let fleet = json!({
            "apiVersion": "fleetwright.dev/v1", "kind": "Fleet", "name": plain.fleet.name,
            "clusters": [{"name": plain.cluster.name}], "policies": [{"path": "k"}],
        });
        let patch = format!("- op: add\n  path: /spec/userData\n  value: {block}");
        let kustomization = json!({
            "resources": ["all.yaml"], field: [{"target": {"name": "general"}, "patch": patch}],
        });
        let snapshot = Snapshot::of([
            ("fleet.yaml", fleet.to_string()),
            ("k/kustomization.yaml", kustomization.to_string()),
            (
                "k/all.yaml",
                format!("{}\n---\n{}", class("general"), pool("web")),
            ),
        ]);
        let fleet = Arc::new(Fleet::load(&snapshot).unwrap());
        let mut renders = Desired::render(
            &snapshot,
            &fleet,
            &[&fleet.clusters[0]],
            crate::io::helm::run,
        );
        let rendered = renders.remove(0).unwrap().rendered;
        Desired { rendered, ..plain }
    }

    #[test]
    fn a_line_break_that_was_delivered_stays_until_the_text_changes() {
        let user_data = |server: &Server| server.get(CLASS).unwrap()["spec"]["userData"].clone();
        let delivered = || Server::synced(&kustomized("patchesJson6902", "|\n    a\n"));
        let (mut server, trimmed) = (delivered(), kustomized("patches", "|\n    a\n"));
        assert!(server.plan(&trimmed, &[]).changes.is_empty());
        assert_eq!(user_data(&server), "a\n");
        assert_eq!(user_data(&Server::synced(&trimmed)), "a");

        server.edit(CLASS, "/spec/userData", "by hand");
        server.sync(&trimmed, &[HoldKind::Overwrite]);
        assert_eq!(user_data(&server), "a\n");

        server.sync(&kustomized("patches", "|\n    b\n"), &[]);
        assert_eq!(user_data(&server), "b");
        let mut server = delivered();
        server.sync(&kustomized("patches", "a"), &[]);
        assert_eq!(user_data(&server), "a");

        server.edit(CLASS, "/spec/userData", "a\n");
        assert_eq!(server.plan(&trimmed, &[]).changes.len(), 1);
    }
}
