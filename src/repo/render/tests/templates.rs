use super::*;

const VALUES: &str =
    r#"values: {cpu: 8, list: [a, b], none: null, yaml: "a: [\n- on", map: {k: v}}"#;

/// `lines` start on line 6.
fn spec(lines: &str) -> Result<Value, Diagnostic> {
    let rendered = render_one(
        VALUES,
        &format!("{POOL}spec:\n  {}", lines.replace('\n', "\n  ")),
    )?;
    Ok(pool(&rendered, "a").spec())
}

#[test]
fn a_whole_expression_keeps_its_type_and_any_other_is_text() {
    let lines = "a: ${{ values.cpu }}\nb: '${{values.list}}'\nc: ${{ values.map }}\nd: ${{ values.cpu * 4 }}Gi
e: ${{ 1 }}${{ 0.5 }}${{ true }}\nf: ${{ '012' }}\ng: ${{ values.yaml }}";
    let expected =
        r#"{a: 8, b: [a, b], c: {k: v}, d: 32Gi, e: 10.5true, f: '012', g: "a: [\n- on"}"#;
    assert_eq!(spec(lines).unwrap(), yaml(expected));
}

#[test]
fn null_removes_a_field_or_an_item() {
    let lines = "a: ${{ values.none }}\nb: [x, '${{ null }}']\nc: ${{ [1, null] }}\nd: ${{ values.?absent }}
${{ null }}: ${{ values.absent }}";
    assert_eq!(spec(lines).unwrap(), yaml("{b: [x], c: [1]}"));
}

#[test]
fn keys_are_filled_in_and_must_stay_distinct() {
    assert_eq!(
        spec("x/${{ cluster.name }}: 1\n${{ values.cpu }}: 2").unwrap(),
        yaml("{x/dev: 1, '8': 2}")
    );
    assert_fails(
        spec("dev: 1\n${{ cluster.name }}: 2"),
        "duplicate key `dev`",
    );
    assert_fails(spec("${{ values.list }}: 2"), "cannot put a list into text");
}

#[test]
fn other_braces_pass_through() {
    let text = "a: |\n  ${A} {{ b }} $${{ c }} $$ }} ${{ '}}' }} ${{ {'k': {'j': 1}}.k.j }}}\nb: $${{ x }}";
    assert_eq!(
        spec(text).unwrap(),
        yaml(r#"{a: "${A} {{ b }} ${{ c }} $$ }} }} 1}\n", b: '${{ x }}'}"#)
    );
}

#[test]
fn only_scalars_can_be_spliced() {
    for (name, what) in [("none", "null"), ("list", "a list"), ("map", "a map")] {
        assert_fails(
            spec(&format!("a: x${{{{ values.{name} }}}}")),
            &format!("p.yaml:6:7: cannot put {what} into text"),
        );
    }
}

#[test]
fn an_error_points_at_its_expression_deep_in_a_block() {
    let error = spec("userData: |\n  one ${{ values.cpu }}\n  two\n  three ${{ values.cpus }}")
        .unwrap_err();
    assert_eq!(
        error.report(),
        "`values.cpus` is not set
 --> p.yaml:9:11
  |
9 |     ····· ${{ values.cpus }}
  |           ^
  = help: did you mean `values.cpu`?"
    );
    assert_fails(
        spec("a: |\n  x\n  ${{ 1 +\n"),
        "p.yaml:8:5: invalid expression: expected a value",
    );
    assert_fails(
        spec("a: ${{ cluster.labels.cost-centre }}"),
        "did you mean `cluster.labels['cost-centre']`?",
    );
}

#[test]
fn an_expression_in_a_value_stays_text_and_gets_a_note() {
    let policy = format!("{POOL}spec: ${{{{ values }}}}");
    let rendered = render_one("values: {a: '${{ 1 }}'}", &policy).unwrap();
    assert_eq!(pool(&rendered, "a").spec()["a"], "${{ 1 }}");
    assert!(
        rendered.notes[0]
            .to_string()
            .starts_with("fleet.yaml:4:13: values are data")
    );
}
