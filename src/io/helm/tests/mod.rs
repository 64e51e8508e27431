//! Charts through the real Helm. Stand-ins play only a Helm that hangs, crashes or is missing.

mod confinement;
mod faults;
mod places;
mod values;

use std::io::Write;

use serde_json::{Value, json};

use super::*;
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Fleet;
use crate::repo::render::{Rendered, Renderer};
use crate::repo::yaml::Diagnostic;

const CHART: (&str, &str) = ("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
const POOL: &str = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: a\n";
const ONE_CLUSTER: &str = "clusters: [{name: dev}]\npolicies: [path: c]";

type Render = Result<Rendered, Diagnostic>;

fn real() -> Program {
    Program(fleetwright_lab::tool("helm").unwrap())
}

/// `fleet` is `fleet.yaml` from its fourth line on.
fn snapshot<C: AsRef<[u8]>>(fleet: &str, files: &[(&str, C)]) -> Snapshot {
    let fleet = format!("apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\n{fleet}");
    let ours = [("fleet.yaml", &*fleet), CHART].map(|(name, text)| (name, text.as_bytes()));
    let files = files.iter().map(|(name, it)| (*name, it.as_ref()));
    Snapshot::of(ours.into_iter().chain(files))
}

fn render_by(snapshot: &Snapshot, run: impl FnOnce(&[Job]) -> Vec<Outcome>) -> Vec<Render> {
    let fleet = Fleet::load(snapshot).unwrap();
    Renderer::new(snapshot, &fleet).render_all(&Vec::from_iter(&fleet.clusters), run)
}

fn render<C: AsRef<[u8]>>(fleet: &str, files: &[(&str, C)]) -> Render {
    let run = |jobs: &[Job]| Helm::new(DEADLINE).run(Ok(&real()), jobs);
    render_by(&snapshot(fleet, files), run).remove(0)
}

fn template(spec: &str) -> (&'static str, String) {
    ("c/templates/pool.yaml", format!("{POOL}spec: {spec}\n"))
}

fn file(name: &'static str, text: &str) -> (&'static str, String) {
    (name, text.into())
}

fn specs(render: &Render) -> Vec<Value> {
    let objects = render.as_ref().unwrap().objects.values();
    objects.map(|object| object.spec()).collect()
}

fn notes(render: &Render) -> String {
    let notes = render.as_ref().unwrap().notes.iter();
    notes.map(|note| format!("{note}\n")).collect()
}

#[track_caller]
fn assert_fails(render: Render, expected: &str) -> Diagnostic {
    let error = render.unwrap_err();
    assert!(error.location.is_some(), "no place: {error}");
    assert!(error.to_string().contains(expected), "{error}");
    error
}

/// Writes the names as they are, which `tar` itself would refuse to.
fn archive(files: &[(&str, &[u8])], kind: tar::EntryType) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, *content).unwrap();
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&tar.into_inner().unwrap()).unwrap();
    gzip.finish().unwrap()
}

#[test]
fn each_layer_of_values_beats_the_one_before() {
    let layer = |name: &str, from: usize| {
        let keys = ["a", "b", "c", "d", "e", "f", "g"][from..].iter();
        let keys: Vec<_> = keys.map(|key| format!("{key}: {name}")).collect();
        format!("{{m: {{{}}}}}", keys.join(", "))
    };
    let fleet = format!(
        "values: {}\noverrides: [values: {}]\nclusters: [{{name: dev, values: {}}}]\n\
         policies: [{{path: c, values: {}, valueFiles: \
         [one.yaml, {{path: none.yaml, optional: true}}, 'v/${{{{ cluster.name }}}}.yaml']}}]",
        layer("fleet", 1),
        layer("override", 5),
        layer("cluster", 6),
        layer("'${{ cluster.name }}'", 4),
    );
    let files = [
        template("{{ toJson .Values.m }}"),
        (
            "c/values.yaml",
            layer("chart, dropped: 1", 0).replace(", dropped: 1, ", ", "),
        ),
        ("one.yaml", layer("one", 2) + "\n---\nm: {dropped: null}"),
        ("v/dev.yaml", layer("two", 3)),
    ];
    let expected = json!({
        "a": "chart", "b": "fleet", "c": "one", "d": "two", "e": "dev", "f": "override", "g": "cluster",
    });
    assert_eq!(specs(&render(&fleet, &files)), [expected]);
}

#[test]
fn values_reach_the_chart_unchanged() {
    let values = json!({
        "account": "012345678901", "on": "yes", "version": "1.30", "list": [null, 1, "~"],
        "script": "#!/bin/sh\n---\n  echo ${{ x }} $A \t\n\n", "crlf": "a\r\nb",
    });
    let fleet = "clusters: [{name: dev}]\npolicies: [{path: c, valueFiles: [v.json]}]";
    let files = [
        template("{{ toJson .Values }}"),
        ("v.json", values.to_string()),
    ];
    assert_eq!(specs(&render(fleet, &files)), [values]);
}

#[test]
fn the_release_and_the_clusters_abilities_can_be_set() {
    let files = [template(
        "{x: '{{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.APIVersions.Has \"karpenter.sh/v1\" }} \
         {{ eq .Capabilities.KubeVersion.Minor \"29\" }}'}",
    )];
    let default = json!({"x": "c default false false"});
    assert_eq!(specs(&render(ONE_CLUSTER, &files)), [default]);
    let fleet = "clusters: [{name: dev}]\npolicies: [{path: c, releaseName: 'r-${{ cluster.name }}', \
                 namespace: ns, kubeVersion: '1.29', apiVersions: [karpenter.sh/v1]}]";
    let set = json!({"x": "r-dev ns true true"});
    assert_eq!(specs(&render(fleet, &files)), [set]);
}

#[test]
fn items_variables_and_patches_work_on_a_chart_as_on_manifests() {
    let fleet = "values: {cpu: 8}\nclusters: [{name: dev}]\n\
                 policies: [{path: c, substitute: true, forEach: [a, b], releaseName: '${{ item }}'}]\n\
                 overrides: [patches: [patch: {kind: NodePool, metadata: {name: b}, spec: {weight: 1}}]]";
    let pool = POOL.replace("name: a", "name: {{ .Release.Name }}") + "spec:\n  cpu: ${cpu}";
    assert_eq!(
        specs(&render(fleet, &[("c/templates/p.yaml", pool)])),
        [json!({"cpu": 8}), json!({"cpu": 8, "weight": 1})]
    );
}

#[test]
fn dependencies_come_from_folders_archives_and_the_repository() {
    let chart = |name| format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
    let pool =
        |name: &str| POOL.replace(": a", &format!(": {name}")) + "spec: {x: {{ .Values.x }}}";
    let parent = "{apiVersion: v2, name: c, version: 1.0.0, dependencies: [\
                  {name: a, version: 1.0.0}, {name: b, version: 1.0.0, repository: 'oci://127.0.0.1:1/b'}, \
                  {name: d, version: 1.0.0, repository: 'file://../d'}]}";
    let packed = [
        ("b/Chart.yaml", chart("b")),
        ("b/templates/p.yaml", pool("b")),
    ];
    let packed = packed.each_ref().map(|(name, it)| (*name, it.as_bytes()));
    let packed = archive(&packed, tar::EntryType::Regular);
    let files: [(_, Vec<u8>); _] = [
        ("c/Chart.yaml", parent.into()),
        ("c/values.yaml", "{a: {x: 1}, b: {x: 2}, d: {x: 3}}".into()),
        ("c/charts/a/Chart.yaml", chart("a").into()),
        ("c/charts/a/templates/p.yaml", pool("a").into()),
        ("c/charts/b-1.0.0.tgz", packed),
        ("d/Chart.yaml", chart("d").into()),
        ("d/templates/p.yaml", pool("d").into()),
    ];
    assert_eq!(
        specs(&render(ONE_CLUSTER, &files)),
        [1, 2, 3].map(|x| json!({"x": x}))
    );
    let packaged =
        "values: {x: 4}\nclusters: [{name: dev}]\npolicies: [path: c/charts/b-1.0.0.tgz]";
    assert_eq!(specs(&render(packaged, &files)), [json!({"x": 4})]);
}

#[test]
fn only_what_an_install_leaves_behind_is_delivered() {
    let hook = |name: &str| {
        let pool = POOL.replace(": a", &format!(": {name}"));
        format!("{pool}  annotations: {{helm.sh/hook: {name}}}\nspec: {{x: {name}}}\n---\n")
    };
    let files = [
        (
            "c/templates/hooks.yaml",
            ["post-install", "pre-delete", "test"].map(hook).concat(),
        ),
        file("c/.helmignore", "old.yaml"),
        file("c/templates/old.yaml", POOL),
        file("c/templates/NOTES.txt", "Installed."),
    ];
    assert_eq!(
        specs(&render(ONE_CLUSTER, &files)),
        [json!({"x": "post-install"})]
    );
}

#[test]
fn user_data_keeps_its_bytes_however_the_template_was_saved() {
    let (name, text) = template("\n  userData: |\n    #!/bin/sh\n    ---\n    # Source: {{ 1 }}");
    let text = format!("{text}---\n{}spec: {{}}", POOL.replace(": a", ": b"));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = [
        json!({"userData": "#!/bin/sh\n---\n# Source: 1\n"}),
        json!({}),
    ];
    for saved in [text.into_bytes(), windows.into_bytes(), utf16] {
        assert_eq!(specs(&render(ONE_CLUSTER, &[(name, saved)])), expected);
    }
}

#[test]
fn output_that_differs_between_runs_is_refused_where_it_is_ours() {
    let random = template("\n  steady: 1\n  tag: x{{ randAlphaNum 20 }}");
    let expected = "c/templates/pool.yaml:7: this differs from one run";
    assert_fails(render(ONE_CLUSTER, &[random]), expected);

    let secret = "{apiVersion: v1, kind: Secret, data: {a: x{{ randAlphaNum 20 }}}}";
    let files = [
        template("{year: {{ now | date \"2006\" }}}"),
        file("c/templates/s.yaml", secret),
    ];
    let render = render(ONE_CLUSTER, &files);
    assert!(notes(&render).contains("`now` at c/templates/pool.yaml:5 may give another result"));
    assert_eq!(render.unwrap().skipped["Secret"], 1);
}

#[test]
fn faults_name_their_cause_and_place() {
    let with = |keys: &str| format!("clusters: [{{name: dev}}]\npolicies: [{{{keys}}}]");
    let files = [
        template("{{ required \"x must be set\" .Values.x }}"),
        file("list.yaml", "[a]"),
        file("p.yaml", POOL),
    ];
    for (keys, expected) in [
        ("path: c", "templates/pool.yaml:5:9): x must be set"),
        (
            "path: c, values: {x: 1}",
            "c/templates/pool.yaml:5: expected a map",
        ),
        ("path: c, valueFiles: [v.yaml]", "`v.yaml` does not exist"),
        (
            "path: c, valueFiles: [list.yaml]",
            "list.yaml:1:1: expected a map",
        ),
        ("path: p.yaml, valueFiles: [v]", "only for Helm charts"),
        (
            "path: 'oci://r.invalid/c', valueFiles: [v]",
            "not downloaded",
        ),
        ("path: 'https://r.invalid/c.tgz'", "run `helm pull`"),
        ("path: stable/c, valueFiles: [v]", "run `helm pull`"),
    ] {
        assert!(!assert_fails(render(&with(keys), &files), expected).is_transient);
    }
}
