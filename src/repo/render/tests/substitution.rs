//! `substitute: true`.

use serde_json::json;

use super::*;

const VALUES: &str = r#"values: {a: hello, empty: "", cpu: "200", account: 012345678901, version: 1.30,
  arn: "arn:aws:iam::1:role/a/b", quote: '"', zones: "[a, b]", lines: "x\ny: z\n", teams: [a], gone: x}
overrides: [{values: {gone: null, region: eu}}]
clusters: [{name: dev, values: {region: us}}]
policies: [{path: p.yaml, substitute: true}]"#;

fn render(policy: &str) -> Result<Rendered, Diagnostic> {
    render_all(VALUES, &[("p.yaml", policy)]).remove(0)
}

fn scalar(written: &str) -> Result<Value, Diagnostic> {
    let rendered = render(&format!("{POOL}spec:\n  x: {written}\n"))?;
    Ok(pool(&rendered, "a").spec()["x"].clone())
}

#[test]
fn each_of_fluxs_forms_gives_its_text() {
    for (written, expected) in [
        ("${a}-${region}", "hello-us"),
        ("$a $", "$a $"),
        ("$${a} $$a $$ $$${a}", "${a} $a $ $hello"),
        (
            "${x:=d} ${x:-d} ${x=d} ${empty:=d} ${a:=d}",
            "d d d d hello",
        ),
        ("${x:=${y:=${a}}!} ${a:=${unset}}", "hello! hello"),
        ("<${empty}${x:=}>", "<>"),
        ("${a:?needed}", "hello"),
        ("${a:1:3} ${a:2} ${a: -2} <${a:9}>", "ell llo lo <>"),
        ("${a/l/L} ${a//l/L} ${a//l/}", "heLlo heLLo heo"),
        ("${a/#h/J} ${a/%o/!} ${a/#e/J}", "Jello hell! hello"),
        (r"${arn//\//_}", "arn:aws:iam::1:role_a_b"),
        ("${a^} ${a^^} ${#a}", "Hello HELLO 5"),
        ("${arn#*/} ${arn##*/} ${arn%%:*}", "a/b b arn"),
        ("${arn%/*}", "arn:aws:iam::1:role/a"),
        ("${a#[f-h]?} ${a%[^x]o} ${a#x}", "llo hel hello"),
        ("${account} ${version}", "012345678901 1.30"),
        ("${lines}", "xy: z"),
        ("${{ cluster.name }}-${a} $${{ x }}", "dev-hello ${{ x }}"),
    ] {
        assert_eq!(scalar(&format!("'{written}'")), Ok(json!(expected)));
    }
}

#[test]
fn only_an_unquoted_scalar_changes_its_type() {
    for (written, expected) in [
        ("${cpu}", json!(200)),
        ("\"${cpu}\"", json!("200")),
        ("\"${account}\"", json!("012345678901")),
        ("|\n    ${cpu}", json!("200\n")),
        ("${cpu}Gi", json!("200Gi")),
        ("${x:=true}", json!(true)),
        ("${quote}${cpu}${quote}", json!("200")),
        ("${zones}", json!(["a", "b"])),
        ("'${zones}'", json!("[a, b]")),
        ("${lines}", json!("xy: z")),
        ("{'${a}': 1}", json!({"hello": 1})),
    ] {
        assert_eq!(scalar(written), Ok(expected), "{written}");
    }
}

#[test]
fn what_cannot_be_filled_in_is_an_error_and_never_a_blank() {
    for (written, expected) in [
        ("${unset}", "p.yaml:6:6: the variable `unset` is not set"),
        ("|\n    a\n    b ${HOME}", "p.yaml:8:7: the variable `HOME`"),
        ("${gone}", "`gone` is not set"),
        ("${unset^^}", "`unset` is not set"),
        ("${empty:?m}", "`empty` is not set"),
        ("${teams}", "`teams` is a list or a map"),
        ("${x-d}", "not one of Flux's forms"),
        ("${A[@]}", "not one of Flux's forms"),
        ("${a", "has no `}`"),
        ("${1}", "the name of a variable"),
        ("${a:+m}", "uses `:+`"),
        ("${a:b}", "not a number"),
        ("${quote}${a}", "with its variables filled in"),
        ("{'${a}': 1, hello: 2}", "duplicate key `hello`"),
        (&"${x:=".repeat(100), "nests deeper"),
    ] {
        assert_fails(scalar(written), expected);
    }
}

#[test]
fn names_and_versions_may_hold_variables_and_other_kinds_are_not_read() {
    let policy = "apiVersion: karpenter.sh/${v:=v1}\nkind: NodePool\nmetadata:\n  name: ${a}\n---\n\
                  {apiVersion: v1, kind: ConfigMap, data: {script: '${unset}'}}";
    assert_eq!(names(&render(policy).unwrap()), ["hello"]);
}

#[test]
fn an_exempt_object_and_a_policy_that_does_not_ask_are_left_alone() {
    let spec = "spec: {x: '${a} $$'}";
    for map in ["labels", "annotations"] {
        let mark = "{kustomize.toolkit.fluxcd.io/substitute: disabled}";
        let rendered = render(&format!("{POOL}  {map}: {mark}\n{spec}")).unwrap();
        assert_eq!(pool(&rendered, "a").spec()["x"], "${a} $$");
    }
    let rendered = render_one("values: {a: b}", &format!("{POOL}{spec}")).unwrap();
    assert_eq!(pool(&rendered, "a").spec()["x"], "${a} $$");
}

#[test]
fn a_kustomizations_output_is_filled_in_with_its_quotes_kept() {
    let pool_file = format!("{POOL}spec:\n  cpu: ${{cpu}}\n  account: \"${{account}}\"\n");
    let kustomization = "resources: [p.yaml]\nnameSuffix: -${region}\npatches:\n\
                         - target: {kind: NodePool}\n  patch: |\n    kind: NodePool\n    \
                         metadata: {name: a}\n    spec:\n      weight: ${weight:=5}\n";
    let files = [
        ("k/p.yaml", &*pool_file),
        ("k/kustomization.yaml", kustomization),
    ];
    let renders = render_all(&VALUES.replace("p.yaml", "k"), &files);
    assert_eq!(
        pool(renders[0].as_ref().unwrap(), "a-us").spec(),
        json!({"cpu": 200, "account": "012345678901", "weight": 5})
    );
}
