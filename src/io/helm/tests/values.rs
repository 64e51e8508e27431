//! What a chart is given: values, and Helm's built-in objects.

use super::*;

#[test]
fn the_last_of_a_duplicate_key_wins_in_values_and_other_kinds() {
    let fleet = "clusters: [{name: dev}]\npolicies: [{path: c, valueFiles: [v.yaml]}]";
    let files = [
        template("{{ toJson .Values }}"),
        file("c/values.yaml", "own: 1\nown: 2"),
        file("v.yaml", "m: {a: 1}\nx: 1\nm: {b: 2}"),
        file(
            "c/templates/s.yaml",
            "{apiVersion: v1, kind: Secret, data: {a: b, a: c}}",
        ),
    ];
    let rendered = render(fleet, &files);
    assert_eq!(specs(&rendered), [json!({"own": 2, "m": {"b": 2}, "x": 1})]);
    assert!(notes(&rendered).contains("v.yaml:3:1: duplicate key `m`; first set at v.yaml:1:1"));
    assert!(notes(&rendered).contains("c/values.yaml:2:1: duplicate key `own`"));
    assert_fails(
        render(ONE_CLUSTER, &[template("{a: 1, a: 2}")]),
        "duplicate key `a`",
    );
}

#[test]
fn a_strict_schema_is_not_given_the_fleets_other_values() {
    let strict = json!({
        "additionalProperties": false,
        "properties": {"cpuLimit": {"type": "integer"}, "team": {}},
        "patternProperties": {"^x-": {}},
    });
    let by_reference = json!({"allOf": [{"$ref": "#/$defs/all"}], "$defs": {"all": strict}});
    for schema in [&strict, &by_reference] {
        let with = |own: &str, policy: &str| {
            let fleet = format!(
                "values: {{cpuLimit: 1, owner: a, teams: [t], x-a: 1}}\noverrides: [values: {{region: r}}]\n\
                 clusters: [{{name: dev, values: {{{own}}}}}]\n\
                 policies: [{{path: c, forEach: '${{{{ values.teams }}}}', values: {{{policy}}}}}]"
            );
            let schema = ("c/values.schema.json", schema.to_string());
            render(&fleet, &[template("{{ toJson .Values }}"), schema])
        };
        let rendered = with("cpuLimit: 2, zone: z", "team: '${{ item }}'");
        assert_eq!(
            specs(&rendered),
            [json!({"cpuLimit": 2, "team": "t", "x-a": 1})]
        );
        assert_eq!(notes(&rendered), "");
        assert!(notes(&with("cpuLimt: 2", "")).contains("did you mean `cpuLimit`?"));
        assert_fails(with("cpuLimit: many", ""), "cpuLimit");
        assert_fails(with("", "owner: a"), "owner");
    }
}

#[test]
fn reading_a_capability_that_the_policy_does_not_give_gets_a_note() {
    let noted = |keys: &str, files: &[(&str, String)]| {
        let library = [
            file(
                "c/charts/l/Chart.yaml",
                "{apiVersion: v2, name: l, version: 1.0.0, type: library}",
            ),
            file(
                "c/charts/l/templates/_l.tpl",
                "{{ define \"l.name\" }}{{ if true }}a{{ end }}{{ end }}\n\
                 {{ define \"l.minor\" }}{{ with .Capabilities }}{{ .KubeVersion.Minor }}{{ end }}{{ end }}",
            ),
        ];
        let fleet = format!("clusters: [{{name: dev}}]\npolicies: [{{path: c, {keys}}}]");
        notes(&render(&fleet, &[&library, files].concat()))
    };
    let included = [template("{x: {{ include \"l.minor\" . }}}")];
    let note = "`.Capabilities.KubeVersion` at c/charts/l/templates/_l.tpl:2 is Helm's default";
    assert!(noted("", &included).contains(note));
    assert_eq!(noted("kubeVersion: '1.34'", &included), "");

    let absent = format!(
        "{{{{ if .Capabilities.APIVersions.Has \"karpenter.sh/v1\" }}}}\n{POOL}{{{{ end }}}}"
    );
    let absent = [("c/templates/pool.yaml", absent)];
    assert!(noted("", &absent).contains("set `apiVersions`"));
    assert_eq!(noted("apiVersions: [karpenter.sh/v1]", &absent), "");

    let in_values = [
        template("{x: {{ tpl .Values.x . }}}"),
        file(
            "c/values.yaml",
            "x: '{{ .Capabilities.KubeVersion.Minor }}'",
        ),
    ];
    assert!(noted("", &in_values).contains("set `kubeVersion`"));
    assert!(noted("", &[template("{x: {{ .Release.IsUpgrade }}}")]).contains("first install"));

    let other_kind = "{apiVersion: v1, kind: Secret, type: {{ include \"l.minor\" . }}}";
    let elsewhere = [
        template("{x: {{ include \"l.name\" . }}}"),
        file("c/templates/s.yaml", other_kind),
    ];
    assert_eq!(noted("", &elsewhere), "");
}

#[test]
fn helms_output_counts_against_the_revisions_memory() {
    let clusters = Vec::from_iter(
        (0..10).map(|n| json!({"name": format!("c{n}"), "values": {"n": format!("{n}")}})),
    );
    let fleet = format!("clusters: {}\npolicies: [path: c]", json!(clusters));
    let run = |jobs: &[Job]| {
        let helm = Helm::new(DEADLINE);
        jobs[0].package.reserve((128 << 20) - (2 << 20)).unwrap();
        let outcomes = helm.run(Ok(&real()), jobs);
        assert!(outcomes.iter().any(Result::is_ok));
        outcomes
    };
    let large = template("{x: {{ repeat 500000 \"a\" }}}");
    let mut renders = render_by(&snapshot(&fleet, &[large]), run).into_iter();
    assert!(
        renders.any(
            |it| it.is_err_and(|it| it.message.starts_with("Helm refused `c`: rendering this"))
        )
    );
}
