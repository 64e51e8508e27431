use base64::Engine;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn read(text: impl AsRef<[u8]>) -> Value {
    let documents = load("a.yaml", text.as_ref()).unwrap();
    assert_eq!(documents.len(), 1);
    documents[0].to_json()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    load("a.yaml", text.as_ref()).unwrap_err().to_string()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn every_recorded_input_reads_as_kubectl_read_it() {
    let path = fleetwright_lab::reference().join("yaml-as-kubectl-reads.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert!(cases.lines().count() >= 87);
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let name = case["case"].as_str().unwrap();
        let input = match case["inputBase64"].as_str() {
            Some(encoded) => base64::prelude::BASE64_STANDARD.decode(encoded).unwrap(),
            None => case["input"].as_str().unwrap().into(),
        };
        if matches!(name, "dup" | "key on") {
            assert!(refusal(input).contains("duplicate key"), "{name}");
        } else if case["refused"] == true {
            assert!(load("a.yaml", &input).is_err(), "{name}");
        } else {
            assert_eq!(read(input), case["object"], "{name}");
        }
    }
}

#[test]
fn unquoted_scalars_follow_yaml_1_1() {
    assert_eq!(
        read(
            "[off, Yes, oFF, 017, 019, 0x_f, 2_000, 2e2, 2.50, -.5, 1:30, '017', !!str no, 1e400, -inf]"
        ),
        json!([
            false, true, "oFF", 15, 19, 15, 2000, 200, 2.5, -0.5, "1:30", "017", "no", "1e400",
            "-inf"
        ])
    );
    assert_eq!(
        read("a: !!binary |\n  bm9k\n  ZQ==\nb: !!str\nc:"),
        json!({"a": "node", "b": "", "c": null})
    );
    assert!(refusal("a: -.inf").contains("quote it"));
    assert!(refusal("a: !!int x").contains("not a valid `!!int`"));
}

#[test]
fn keys_and_values_keep_their_place_and_spelling() {
    let documents = load("a.yaml", "---\n---\né: {on: 1.30, b: '1.30'}\n".as_bytes()).unwrap();
    let map = documents[0].get("é").unwrap();
    let Field { key, value } = map.field("true").unwrap();
    assert_eq!(
        (key.spelling(), value.spelling()),
        (Some("on"), Some("1.30"))
    );
    assert_eq!(key.location().to_string(), "a.yaml:3:5");
    assert_eq!(value.location().to_string(), "a.yaml:3:9");
    assert_eq!(value.location().source_line(), "é: {on: 1.30, b: '1.30'}");
    assert_eq!(map.get("b").unwrap().spelling(), None);
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let text = "\u{feff}a: |\r\n  é😀\r\n  b\r\n";
    let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), &little, &big] {
        assert_eq!(read(bytes), json!({"a": "é😀\nb\n"}));
    }
    assert!(refusal(&little[..little.len() - 1]).contains("not valid text"));
    assert!(
        refusal(b"a: 1\nb: caf\xe9\n")
            .starts_with("a.yaml:2:7: what follows here is not valid text")
    );
    assert!(
        refusal("a: 1\n\0b: 2").starts_with("a.yaml:2:1: YAML cannot hold the character U+0000")
    );
}

#[test]
fn json_is_read_with_its_tabs_and_escapes() {
    assert_eq!(
        read("{\n\t\"a\":[1,\"\\ud83d\\ude00\\/\"],\n\t\"b\":null\n}"),
        json!({"a": [1, "😀/"], "b": null})
    );
}

#[test]
fn a_merge_key_takes_effect_where_it_stands() {
    let merged = read("x: &x {a: 1, b: 1}\nv: {a: 2, <<: *x, b: 2}\nw: {'<<': 1}");
    assert_eq!(merged["v"], json!({"a": 1, "b": 2}));
    assert_eq!(merged["w"], json!({"<<": 1}));
}

#[test]
fn a_report_quotes_both_places_of_a_duplicate_key() {
    let error = load("a.yaml", b"spec:\n  on: 1\n  yes: 2\n").unwrap_err();
    assert_eq!(
        error.to_string(),
        "a.yaml:3:3: duplicate key `true`; first set at a.yaml:2:3 (YAML reads `yes` as `true`: quote it)"
    );
    assert_eq!(
        error.report(),
        "duplicate key `true`
 --> a.yaml:3:3
  |
3 |   yes: 2
  |   ^
 --> a.yaml:2:3
  |
2 |   on: 1
  |   ^ first set
  = help: YAML reads `yes` as `true`: quote it"
    );
}

#[test]
fn a_report_quotes_only_part_of_a_long_line() {
    let text = format!("[{0}.nan, {0}]", "1, ".repeat(5000));
    let report = load("a.json", text.as_bytes()).unwrap_err().report();
    let lines: Vec<Vec<char>> = report.lines().map(|line| line.chars().collect()).collect();
    assert!(lines[3].len() < 220);
    assert!(lines[3][lines[4].len() - 1..].starts_with(&['.', 'n']));
}

#[test]
fn an_expression_that_needs_quotes_is_told_so() {
    for text in [
        "a: {b: ${{ x }}}",
        "a: [${{ x }}]",
        "a: [b-${{ x }}, c]",
        "a: ${{ x ? 1 : 2 }}",
    ] {
        assert!(refusal(text).contains("needs quotes"), "{text}");
    }
    assert!(refusal("a: {{ .Values.x }}").contains("is written `${{"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(load("a.yaml", nested(MAX_DEPTH).as_bytes()).is_ok());
    for text in [
        nested(MAX_DEPTH + 1),
        nested(20_000),
        "- ".repeat(20_000),
        format!("- &a {}\n- [[*a]]", nested(62)),
    ] {
        assert!(refusal(text).contains("limit of 64 levels"));
    }
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(5000));
    for text in [bomb, wide] {
        assert!(refusal(text).contains("aliases expand to more than the limit"));
    }
    assert!(refusal("&a [*a]").contains("inside its own anchor"));
    assert!(refusal("#".repeat((4 << 20) + 1)).contains("limit of 4 MiB"));
}

#[test]
fn yaml_inside_a_block_keeps_its_lines() {
    let outer = load(
        "a.yaml",
        b"x: 1\npatch: |\n\n    a:\n      b: 1\nquoted: \"a:\\n  b: 1\"\n",
    )
    .unwrap();
    let place = |key| {
        let (text, reader) = (outer[0].get(key).unwrap(), Reader::new(&Budget::default()));
        let inner = (reader.load_embedded(text.string().unwrap(), text.location())).unwrap();
        inner[0]
            .get("a")
            .unwrap()
            .get("b")
            .unwrap()
            .location()
            .to_string()
    };
    assert_eq!(place("patch"), "a.yaml:5:10");
    assert_eq!(place("quoted"), "a.yaml:6:9");
}

#[test]
fn what_is_written_reads_back_unchanged() {
    let long = "word ".repeat(60);
    let texts = [
        "on",
        "N",
        "012",
        "1_000",
        "1_",
        "1__0",
        "0o17",
        "0X1F",
        "+_1",
        "1e3",
        "1.30",
        ".inf",
        "~",
        "",
        "<<",
        "a: b",
        "- a",
        " a",
        "${{ x }}",
        "#!/bin/bash\n\techo ${A}  \n\n",
        "  indented\nnot\n",
        "\n",
        "\n\n a",
        "crlf\r\n",
        "a\n---\nb",
        "a\u{2028}b\n",
        "\u{feff}a",
        "\u{1b}[0m\n",
        &long,
    ];
    for text in texts {
        let value = json!({"a": {text: [text, {"b": text}, {}, []]}, "userData": text});
        let written = to_string(&value).unwrap();
        assert_eq!(read(&written), value, "{written}");
    }
    assert_eq!(
        to_string(&json!({"userData": "a\nb\n"})).unwrap(),
        "userData: |\n  a\n  b\n"
    );
}

proptest! {
    #![proptest_config(crate::tests::seeded::cases(500))]

    #[test]
    fn seeded_any_string_survives_writing(text in "[-+_.0-9exob]{0,5}|[a \t\n\r:#'\"\\\\\u{85}\u{a0}-]{0,12}|(?s).{0,12}") {
        let value = json!({&text: [&text], "z": &text});
        prop_assert_eq!(read(to_string(&value).unwrap()), value);
    }

    #[test]
    fn seeded_any_text_is_read_or_refused_with_a_place(text in "([-:?,\\[\\]{}&*!|>'\"#%aé1 \t\n]|<<|---|: ){0,40}") {
        if let Err(error) = load("a.yaml", text.as_bytes()) {
            prop_assert!(error.report().contains("--> a.yaml:"));
        }
    }

    #[test]
    fn seeded_bytes_in_any_encoding_are_read_or_refused(
        mark in prop::sample::select(vec![&b""[..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]),
        bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(0), Just(b'a'), Just(b':'), Just(b' ')], 0..24),
    ) {
        if let Err(error) = load("a.yaml", &[mark, &bytes].concat()) {
            prop_assert!(error.report().contains("a.yaml"));
        }
    }

    #[test]
    fn seeded_nesting_is_refused_just_past_its_limit(lists in prop::collection::vec(any::<bool>(), 56..72)) {
        let wrap = |inner, &is_list: &bool| if is_list { format!("[{inner}]") } else { format!("{{a: {inner}}}") };
        let refusal = load("a.yaml", lists.iter().fold("1".into(), wrap).as_bytes()).err();
        prop_assert_eq!(refusal.is_some(), lists.len() > MAX_DEPTH);
        prop_assert!(refusal.is_none_or(|it| it.message.contains("64")));
    }
}
