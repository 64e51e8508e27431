//! A chart cannot read outside the repository, reach a network or choose a program.

use std::net::TcpListener;

use tar::EntryType;

use super::*;

#[test]
fn a_schema_checks_values_unless_it_refers_to_something_else() {
    let with_schema = |schema: Value| {
        let schema = ("c/values.schema.json", format!("\u{feff}{schema}"));
        render(ONE_CLUSTER, &[template("{}"), schema])
    };
    let own = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "allOf": [{"$ref": "#/definitions/a"}],
        "definitions": {"a": {"required": ["region"]}},
    });
    assert_fails(with_schema(own), "region");

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", server.local_addr().unwrap());
    let refuses_all = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&refuses_all, "false").unwrap();
    let outside = format!("file://{}", refuses_all.path().display());
    for schema in [
        json!({"allOf": [{"$ref": url}]}),
        json!({"$schema": url}),
        json!({"$ref": outside}),
    ] {
        assert!(notes(&with_schema(schema)).contains("values are not checked against"));
    }

    let schema = json!({"$ref": url}).to_string();
    let packed = [
        (
            "b/Chart.yaml",
            &b"{apiVersion: v2, name: b, version: 1.0.0}"[..],
        ),
        ("b/./values.schema.json", schema.as_bytes()),
    ];
    let files = [("c/charts/b.tgz", archive(&packed, EntryType::Regular))];
    assert!(notes(&render(ONE_CLUSTER, &files)).contains("c/charts/b.tgz (values.schema.json)"));
    assert!(server.accept().is_err(), "Helm called the server");
}

#[test]
fn a_template_sees_no_cluster_no_names_and_no_other_files() {
    let spec = "{x: '<{{ lookup \"v1\" \"Namespace\" \"\" \"default\" | len }}\
                {{ getHostByName \"localhost\" }}{{ .Files.Get \"../values.yaml\" }}>'}";
    let rendered = render(ONE_CLUSTER, &[template(spec)]);
    assert_eq!(specs(&rendered), [json!({"x": "<0>"})]);
    assert!(notes(&rendered).contains("`lookup` at c/templates/pool.yaml:5 finds nothing"));
    let environment = [template("{{ env \"HOME\" }}")];
    assert_fails(render(ONE_CLUSTER, &environment), "\"env\" not defined");
}

#[test]
fn what_leads_out_of_the_repository_is_refused_before_helm_runs() {
    let refused = |fleet: &str, files: &[(&str, Vec<u8>)], expected| {
        let render = render_by(&snapshot(fleet, files), |_| panic!("Helm was run"));
        assert_fails(render.into_iter().next().unwrap(), expected);
    };
    for (keys, expected) in [
        ("valueFiles: [../v.yaml]", "outside the repository"),
        ("valueFiles: [{path: /v.yaml, optional: true}]", "outside"),
        ("valueFiles: ['http://127.0.0.1:1/v']", "cannot be a URL"),
        ("releaseName: --enable-dns", "not a valid name"),
        ("kubeVersion: '1 --enable-dns'", "not a version"),
    ] {
        let fleet = format!("clusters: [{{name: dev}}]\npolicies: [{{path: c, {keys}}}]");
        refused(&fleet, &[], expected);
    }
    for (repository, expected) in [
        ("http://127.0.0.1:1", "nothing is downloaded"),
        ("file://../../d", "outside the repository"),
        ("file:///d", "outside the repository"),
        ("file://.", "form a loop"),
    ] {
        let chart = format!("{{name: c, dependencies: [{{name: d, repository: '{repository}'}}]}}");
        refused(ONE_CLUSTER, &[("c/Chart.yaml", chart.into())], expected);
    }
    let one = |name, kind| archive(&[(name, b"")], kind);
    let large = archive(&[("d/x", &vec![0; 33 << 20])], EntryType::Regular);
    for (packed, expected) in [
        (one("d/../../x", EntryType::Regular), "outside the chart"),
        (one("/d/x", EntryType::Regular), "outside the chart"),
        (one("d/x", EntryType::Symlink), "not a plain file"),
        (large, "larger than the limit"),
        (b"version https://git-lfs".into(), "Git LFS pointer"),
        (b"text, not an archive".into(), "damaged"),
    ] {
        refused(ONE_CLUSTER, &[("c/charts/d.tgz", packed)], expected);
    }
}

#[test]
fn a_git_lfs_pointer_is_refused_wherever_the_chart_could_read_it() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n";
    let reads = || template("{userData: {{ .Files.Get \"boot.sh\" | b64enc }}}");
    let refusal = "`c/boot.sh` is a Git LFS pointer";
    assert_fails(
        render(ONE_CLUSTER, &[reads(), file("c/boot.sh", pointer)]),
        refusal,
    );
    for name in ["c/values.yaml", "c/templates/_helpers.tpl"] {
        assert_fails(render(ONE_CLUSTER, &[file(name, pointer)]), "LFS pointer");
    }
    let (_, text) = reads();
    let packed = [
        ("c/Chart.yaml", CHART.1),
        ("c/templates/p.yaml", &text),
        ("c/boot.sh", pointer),
    ];
    let packed = archive(
        &packed.map(|(name, it)| (name, it.as_bytes())),
        EntryType::Regular,
    );
    let fleet = "clusters: [{name: dev}]\npolicies: [path: c.tgz]";
    assert_fails(
        render(fleet, &[("c.tgz", packed)]),
        "`c.tgz/boot.sh` is a Git LFS pointer",
    );

    let by_index = template("{a: {{ (index . \"Files\").Get \"boot.sh\" | quote }}}");
    assert_fails(
        render(ONE_CLUSTER, &[by_index, file("c/boot.sh", pointer)]),
        refusal,
    );

    let unread = [template("{}"), file("c/demo.zip", pointer)];
    assert_eq!(specs(&render(ONE_CLUSTER, &unread)), [json!({})]);
    let with_icon = [
        reads(),
        file("c/boot.sh", "abc"),
        file("c/icon.png", pointer),
    ];
    assert_eq!(
        specs(&render(ONE_CLUSTER, &with_icon)),
        [json!({"userData": "YWJj"})]
    );
}
