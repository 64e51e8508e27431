use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{Server, class, pool, with};
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Fleet;

const WEB: &str = "NodePool/web";
const GENERAL: &str = "EC2NodeClass/general";
const REQUIREMENTS: &str = "/spec/template/spec/requirements";
const TAINTS: &str = "/spec/template/spec/taints";

/// An object, a JSON pointer, and its new value.
type Edit = (&'static str, &'static str, Value);

/// The renders of three clusters, whose one policy is `web` and `general` with these edits.
fn render(commit: &[Edit], overrides: &str) -> Vec<Desired> {
    let document = |(id, object): (&str, Value)| {
        let edits = commit.iter().filter(|edit| edit.0 == id);
        let object = edits.fold(object, |object, (_, at, value)| {
            with(object, at, value.clone())
        });
        format!(
            "---\n{}\n",
            crate::repo::render::escape(&object.to_string())
        )
    };
    let documents = [(WEB, pool("web")), (GENERAL, class("general"))].map(document);
    let fleet = format!(
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\npolicies: [{{path: all.yaml}}]\n\
         clusters: [{{name: dev}}, {{name: 'arn:aws:eks:eu:1:cluster/a'}}, {{name: 'ü (1, 100%)'}}]\n{overrides}"
    );
    let snapshot = Snapshot::of([("fleet.yaml", fleet), ("all.yaml", documents.concat())]);
    let fleet = Fleet::load(&snapshot).unwrap_or_else(|fault| panic!("{fault}\n{overrides}"));
    let fleet = Arc::new(fleet);
    let renders = Desired::render(
        &snapshot,
        &fleet,
        &Vec::from_iter(&fleet.clusters),
        crate::io::helm::run,
    );
    let rendered =
        |render: Result<_, _>| render.unwrap_or_else(|fault| panic!("{fault}\n{overrides}"));
    renders.into_iter().map(rendered).collect()
}

fn overrides(git: &[Desired], servers: &[Server], user_data: UserData) -> Overrides {
    let edits = git.iter().zip(servers).map(|(git, server)| {
        let observed = server.observed();
        HandEdits::of(git, &observed, &Survey::take(git, &observed), user_data)
    });
    Overrides::new(&edits.collect::<Vec<_>>())
}

/// The paths that have drifted, or else those that are only behind.
fn paths(git: &Desired, server: &Server, drifted: bool) -> Vec<String> {
    let survey = Survey::take(git, &server.observed());
    let fields = survey
        .objects
        .values()
        .flat_map(|standing| &standing.fields);
    let fields = fields.filter(|field| field.drifted == drifted);
    fields.map(|field| field.path.to_string()).collect()
}

fn edits() -> Vec<Edit> {
    let taint = |key: &str, effect: &str| json!({"key": key, "effect": effect});
    let (gpu, soft) = (taint("gpu", "NoSchedule"), taint("gpu", "PreferNoSchedule"));
    let needs = |key: &str, operator: &str, value: &str| json!({"key": key, "operator": operator, "values": [value]});
    let arch = needs("kubernetes.io/arch", "In", "amd64");
    let (above, below) = (needs("cpu", "Gt", "2"), needs("cpu", "Lt", "65"));
    let disk = |size: &str| json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}]);
    let budgets = |budgets| json!({"consolidateAfter": "1m", "budgets": budgets});
    let of_pool = [
        ("/spec/weight", json!([5, 50, null])),
        (
            "/spec/limits",
            json!([null, {}, {"cpu": null}, {"cpu": "0.1k"}, {"cpu": 7}, {"memory": "1Ti"}]),
        ),
        (
            "/spec/disruption",
            json!([null, budgets(json!([])), budgets(json!([{"nodes": "0"}])), budgets(json!([{"nodes": "1"}, {}])), budgets(json!([{"nodes": "2"}, {"nodes": "5"}])), {"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"}]),
        ),
        (
            "/spec/template/spec/expireAfter",
            json!([null, "Never", "720h0m0s", "24h"]),
        ),
        (
            "/spec/template/metadata",
            json!([null, {}, {"labels": {"on": "no"}}, {"annotations": {"a": "${{ x }}"}}]),
        ),
        ("/metadata/labels/tier", json!([null, "1", "true"])),
        (
            "/metadata/annotations/note",
            json!([null, "a: b # c", " $${{\n"]),
        ),
        (
            TAINTS,
            json!([
                null,
                [],
                [gpu],
                [soft],
                [gpu, soft],
                [gpu, gpu],
                [with(gpu.clone(), "/value", "1"), taint("b", "NoExecute")]
            ]),
        ),
        (
            "/spec/template/spec/startupTaints",
            json!([null, [], [gpu]]),
        ),
        (
            REQUIREMENTS,
            json!([[], [arch], [above, arch, below], [below], [above], [with(arch.clone(), "/minValues", 1)], [needs("kubernetes.io/arch", "NotIn", "arm64")], [{"key": "kubernetes.io/arch", "operator": "Exists"}]]),
        ),
    ];
    let of_class = [
        (
            "/spec/tags",
            json!([null, {}, {"a": "010"}, {"a": "${{"}, {"${{k}}": "v"}, {"$patch": "delete"}, {"a/b~": ""}]),
        ),
        (
            "/spec/userData",
            json!([
                null,
                "",
                "#!/bin/sh\n\n  echo ${{ a }} \n\n",
                "  x\r\n\ty",
                "a\n \nb\n"
            ]),
        ),
        (
            "/spec/metadataOptions",
            json!([null, {"httpPutResponseHopLimit": 2}]),
        ),
        (
            "/spec/blockDeviceMappings",
            json!([null, disk("20Gi"), disk("99Gi")]),
        ),
        (
            "/spec/amiSelectorTerms",
            json!([[{"id": "ami-1"}], [{"id": "ami-1"}, {"id": "ami-2"}]]),
        ),
    ];
    let fields = (of_pool.into_iter().map(|field| (WEB, field)))
        .chain(of_class.map(|field| (GENERAL, field)));
    let each = |(id, (pointer, values)): (_, (_, Value))| {
        Vec::from_iter(
            capture::items(Some(&values))
                .iter()
                .map(|value| (id, pointer, value.clone())),
        )
    };
    fields.flat_map(each).collect()
}

#[test]
fn seeded_hand_edits_pasted_into_git_leave_no_drift_and_change_nothing_else() {
    let cases = if std::env::var_os("FLEETWRIGHT_LONG").is_some() {
        2_000
    } else {
        400
    };
    let (all, mut patched) = (edits(), 0);
    for seed in 0..cases {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut some = |most: usize| {
            let number = random.usize(0..=most);
            Vec::from_iter((0..number).map(|_| all[random.usize(..all.len())].clone()))
        };
        let mut commit = some(10);
        let mut servers: Vec<_> = render(&commit, "").iter().map(Server::synced).collect();
        let shared = some(2);
        for (server, shares) in servers.iter_mut().zip([false, true, true]) {
            for (id, pointer, value) in some(3)
                .into_iter()
                .chain(shared.clone().into_iter().filter(|_| shares))
            {
                server.edit(id, pointer, value);
            }
        }
        commit.extend(some(2));
        let before = render(&commit, "");
        let printed = overrides(&before, &servers, UserData::Text)
            .to_yaml()
            .unwrap();
        let after = render(&commit, &printed);
        for ((before, after), server) in before.iter().zip(&after).zip(&servers) {
            let case = format!("seed {seed}, {}:\n{printed}", before.cluster.name);
            assert_eq!(paths(after, server, true), [""; 0], "{case}");
            // A hand edit that made an `In` a `NotIn` is still worth its warning.
            let mut notes = after.rendered.notes.iter();
            assert!(notes.all(|it| it.message.contains("`NotIn`")), "{case}");
            let still_behind = paths(after, server, false);
            for path in paths(before, server, false) {
                assert!(still_behind.contains(&path), "{path} was undone in {case}");
            }
            let had_drift = !paths(before, server, true).is_empty();
            assert_eq!(before.rendered != after.rendered, had_drift, "{case}");
            patched += u64::from(had_drift);
        }
    }
    assert!(patched > cases && patched < cases * 3, "{patched}");
}

#[test]
fn a_patch_names_only_what_was_edited_and_is_shared() {
    let mut servers: Vec<_> = render(&[], "").iter().map(Server::synced).collect();
    for server in &mut servers[..2] {
        server.edit(WEB, "/spec/disruption/consolidationPolicy", "WhenEmpty");
        server.edit(WEB, REQUIREMENTS, json!([]));
    }
    servers[0].edit(GENERAL, "/spec/metadataOptions/httpPutResponseHopLimit", 2);
    servers[0].edit(GENERAL, "/spec/userData", "s3cr3t");
    let git = render(&[(WEB, "/spec/weight", json!(9))], "");
    insta::assert_snapshot!(
        overrides(&git, &servers, UserData::Digest)
            .to_yaml()
            .unwrap()
    );
}

#[test]
fn an_intervention_is_not_put_into_git() {
    let git = render(&[], "");
    let mut server = Server::synced(&git[0]);
    let patch = json!({"limits": {"nodes": "3"}});
    let stages = json!({"goal": "shrink", "since": "2030-01-01T00:00:00Z", "patch": patch});
    let mark = json!({"stages": stages, "undo": {"limits": {"nodes": null}}});
    server.edit(WEB, "/spec", patch);
    server.edit(
        WEB,
        "/metadata/annotations/fleetwright.dev~1intervention",
        mark.to_string(),
    );
    server.edit(WEB, "/spec/limits/cpu", 5);
    // With no record of what was applied, the cap reads as drift too.
    let mut unrecorded = server.clone();
    unrecorded.edit(
        WEB,
        "/metadata/annotations/fleetwright.dev~1applied",
        Value::Null,
    );
    for server in [server, unrecorded] {
        let printed = json!(overrides(&git, &[server], UserData::Digest));
        let spec = &printed["overrides"][0]["patches"][0]["patch"]["spec"];
        assert_eq!(*spec, json!({"limits": {"cpu": 5}}));
    }
}

#[test]
fn nothing_is_taken_from_what_seems_to_be_another_cluster() {
    let git = render(&[], "");
    let mut other = Server::synced(&git[1]);
    other.edit(WEB, "/spec/limits/cpu", 5);
    assert_eq!(
        overrides(&git, &[other], UserData::Text).to_yaml().unwrap(),
        ""
    );
}
