use proptest::prelude::*;
use serde_json::Value as Json;

use super::*;

const VALUES: &str =
    "{cpu: 8, name: web, none: null, teams: {c: 3, a: 1, d: 4, b: 2}, zones: [x, z]}";

fn yaml(text: &str) -> crate::repo::yaml::Node {
    crate::repo::yaml::load("test.yaml", text.as_bytes())
        .unwrap()
        .remove(0)
}

fn run(source: &str) -> Result<Json, String> {
    let values = yaml(VALUES);
    let mut scope = Scope::new(Value::Null, from_node(&values));
    let text = format!("{source} }}}}");
    let mut run = || {
        let value = Expression::compile(split_source(&text)?.0)?.evaluate(&mut scope)?;
        to_node(&value, values.location())
    };
    run()
        .map(|node| node.to_json())
        .map_err(|error| error.to_string())
}

#[track_caller]
fn assert_gives(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(
            run(source),
            Ok(yaml(&format!("[{expected}]")).to_json()[0].clone()),
            "{source}"
        );
    }
}

#[track_caller]
fn assert_refused(source: &str, expected: &str) {
    let error = run(source).unwrap_err();
    assert!(error.contains(expected), "wanted {expected:?} in: {error}");
}

#[test]
fn operators_and_literals_are_cels() {
    assert_gives(&[
        ("values.cpu * 3 / 5 - -1 + 7 % 4", "8"),
        ("double(values.cpu) * 1.5", "12"),
        (
            "[-values.cpu, 0x10, 2u, 1e3, .5,]",
            "[-8, 16, 2, 1000, 0.5]",
        ),
        (
            "values.cpu > 7.5 && values.cpu == 8.0 ? 'a' + \"b\" : 1 / 0",
            "ab",
        ),
        (
            "['x' in values.zones, 'q' in values.teams, !(1 <= 0), values.none == null]",
            "[true, false, true, true]",
        ),
        ("values.zones + [values.zones[0]]", "[x, z, x]"),
        (r"r'\d' + '\u00e9\t' + '''a'b'''", r#""\\dé\ta'b""#),
        (
            "[values.absent || true, values.absent && false]",
            "[true, false]",
        ),
        (
            r#"['\"', "\'", r'\', '''a''b''', string(b"""a"b""")]"#,
            r#"['"', "'", '\', "a''b", 'a"b']"#,
        ),
        ("{'b': 1, 'a': {1: true}}", "{a: {'1': true}, b: 1}"),
    ]);
}

#[test]
fn macros_visit_a_map_in_the_order_of_its_keys() {
    assert_gives(&[
        ("values.teams.map(k, k)", "[a, b, c, d]"),
        ("values.teams.filter(k, values.teams[k] > 2)", "[c, d]"),
        (
            "[1, 2].map(x, [10, 20].map(y, y > 10, x + y))",
            "[[21], [22]]",
        ),
        (
            "[[1, 2].all(x, x > 1), [0, 1].exists(x, 1 / x == 1), [1, 2].exists_one(x, x > 1)]",
            "[false, true, true]",
        ),
        (
            "lists.range(5000).map(x, x * 2).filter(x, x % 4 == 0).size()",
            "2500",
        ),
    ]);
    assert_refused("[1, 0, 1].map(x, 1 / x)", "division by zero");
    assert_refused("[1, 0, 1].filter(x, 1 / x == 1)", "division by zero");
}

#[test]
fn optionals_give_defaults() {
    assert_gives(&[
        (
            "[has(values.cpu), has(values.absent), has(values.?absent.deeper)]",
            "[true, false, false]",
        ),
        ("values.?absent.deeper.orValue(1)", "1"),
        ("values.?cpu.orValue(values.absent)", "8"),
        ("values.teams[?'q'].or(values.?cpu).value()", "8"),
        ("[?values.?absent, ?values.zones.first()]", "[x]"),
        (
            "{?'a': values.?absent, 'b': values.?cpu.hasValue()}",
            "{b: true}",
        ),
    ]);
}

#[test]
fn kubernetes_libraries_are_there() {
    assert_gives(&[
        (
            "values.name.upperAscii().replace('W', 'w-').split('-').join('+')",
            "w+EB",
        ),
        ("'%s-%d'.format([values.name, values.cpu])", "web-8"),
        (
            "[size('é'), values.zones.size(), string(true), int('12')]",
            "[1, 2, 'true', 12]",
        ),
        (
            "[math.greatest(1, values.cpu), [3, 1].sort(), sets.contains([1, 2], [2])]",
            "[8, [1, 3], true]",
        ),
        (
            "quantity('1Gi').add(quantity('1Gi')).asInteger()",
            "2147483648",
        ),
        (
            "['eu-west-1'.find('[a-z]+'), values.name.matches('^w')]",
            "[eu, true]",
        ),
        (
            "[base64.encode(b'hi'), semver('1.2.3').minor(), cidr('10.0.0.0/8').containsIP('10.1.1.1')]",
            "[aGk=, 2, true]",
        ),
    ]);
}

#[test]
fn mistakes_are_named() {
    for (source, expected) in [
        (
            "values.teams.zebra",
            "`values.teams.zebra` is not set (set it, or give a default: `values.teams.?zebra.orValue(…)`)",
        ),
        (
            "values['nmae']",
            "`values.nmae` is not set (did you mean `values.name`?)",
        ),
        (
            "value.cpu",
            "unknown variable `value` (did you mean `values`?)",
        ),
        (
            "values.cpu.max",
            "cannot read `values.cpu.max`: `values.cpu` is an int",
        ),
        ("values.none.x", "`values.none` is null"),
        (
            "values.zones[2]",
            "`values.zones[2]` is not set (the list's size is 2)",
        ),
        (
            "values.cpu + 'Gi'",
            "cannot apply `+` to an int and a string",
        ),
        ("values.cpu ? 1 : 2", "expected a boolean, found an int"),
        ("values.name.upper()", "unknown function `upper`"),
        ("values.cpu.trim()", "`trim` cannot be applied to an int"),
        ("[1].join(',')", "expected only strings"),
        ("9223372036854775807 + 1", "overflows"),
        ("1.0 / 0.0", "not a finite number"),
        ("duration('1h')", "a manifest cannot hold a duration"),
        ("{'a': 1, 'a': 2}", "duplicate key `a`"),
        ("values.cpu | default 1", "this is CEL"),
        (r"'\d'", "unknown escape"),
        ("has(1)", "invalid expression"),
        ("", "expected a value"),
        ("!!true", "expected a value"),
        ("Pool{a: 1}", "expected `}}`"),
    ] {
        assert_refused(source, expected);
    }
}

#[test]
fn the_deepest_expressions_allowed_fit_a_workers_stack() {
    let nest = |open: &str, close: &str, n| format!("{}1{}", open.repeat(n), close.repeat(n));
    for (open, close, deepest) in [
        ("(", ")", 63),
        ("[", "]", 63),
        ("int(", ")", 63),
        ("[1].map(x, ", ")", 62),
        ("", " + 1", 63),
        ("false ? 0 : ", "", 63),
    ] {
        assert_eq!(run(&nest(open, close, deepest)).err(), None, "{open}");
        assert_refused(&nest(open, close, deepest + 1), "limit of 64 levels");
        assert_refused(&nest(open, close, 20_000), "than the limit");
    }
    assert_refused(&format!("'{}'", "a".repeat(4096)), "limit of 4096 bytes");
}

#[test]
fn runaway_work_is_stopped() {
    let long = format!("'{}'", "a".repeat(1500));
    for source in [
        "lists.range(9000000000000)".into(),
        "lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, true))) || true"
            .into(),
        format!("['ab']{}", ".map(s, s + s)".repeat(50)),
        format!("[1]{}", ".map(l, [l, l])".repeat(50)),
        format!("[{long}].map(s, s.replace('', s).replace('', s))"),
        format!("lists.range(9000).map(n, '').join({long})"),
        "lists.range(20000).distinct()".into(),
        "lists.range(9000).all(n, 'a'.matches('a'))".into(),
    ] {
        assert_refused(&source, "more work than the limit");
    }
    assert_refused("lists.range(70000)", "larger than the limit of 1 MiB");
    assert_refused(
        &format!("[1]{}", ".map(l, [[[[l]]]])".repeat(20)),
        "a value nests deeper",
    );
    assert_refused("'%.999999999f'.format([1.0])", "precision");
    assert_refused("quantity('1e999999999')", "a quantity is limited");
}

#[test]
fn no_function_crashes_on_awkward_arguments() {
    let methods = "add asApproximateFloat asInteger base64.decode base64.encode bytes charAt cidr compareTo contains \
        containsCIDR containsIP distinct double duration endsWith family find findAll first flatten format \
        format.named getDayOfYear getHours getMilliseconds getPort getQuery indexOf int ip isCIDR isGreaterThan isIP isInteger \
        isQuantity isSemver isSorted isURL join last lastIndexOf lists.range major masked matches math.abs math.bitShiftLeft \
        math.bitShiftRight math.ceil math.greatest math.least math.round math.sign math.sqrt max min \
        optional.ofNonZeroValue quantity replace reverse semver sets.contains sign size slice sort split string \
        strings.quote sub substring sum timestamp trim uint url validate value";
    let operands = "[-9223372036854775808, 9223372036854775807, -1, 0, 64, 18446744073709551615u, 0.0 / 0.0, 1e308, '', 'é', \
        '9999999999999999999h', '9999999999h9999999999h', '0.0.0.0/0', b'', null, [], [9223372036854775807, 1], [1, 'a', 0.0 / 0.0], {}, \
        quantity('9999999999999.999Pi'), quantity('0.001m'), cidr('::/0'), duration('-2562047h47m16.854775808s'), timestamp('0000-01-01T00:00:00+23:00')]";
    let mut scope = Scope::new(Value::Null, Value::Null);
    let Value::List(operands) = Expression::compile(operands)
        .unwrap()
        .evaluate(&mut scope)
        .unwrap()
    else {
        panic!("not a list");
    };
    let singles = operands.iter().map(|a| vec![a.clone()]);
    let pairs = operands
        .iter()
        .flat_map(|a| operands.iter().map(|b| vec![a.clone(), b.clone()]));
    let mut crashes = Vec::new();
    for arguments in singles.chain(pairs) {
        for name in methods.split_whitespace() {
            for is_method in [false, true] {
                let outcome = functions::call(name, is_method, &arguments, &mut Work::default());
                if outcome.is_err_and(|error| error.diagnostic.message.contains("crashed")) {
                    crashes.push(format!("{name} {arguments:?}"));
                }
            }
        }
    }
    assert_eq!(crashes, [""; 0]);
}

fn fragments() -> impl Strategy<Value = String> {
    let fragments: Vec<_> = r#"( ) [ ] { } . , ? : ! - + < in && x values has map 1 0x1 1u .5 1e 'é' "" ''' r'\' b'\xff' br'a' b"""a""" '\ud800' '\U00110000' '\400' null \ é"#
        .split(' ')
        .chain([" "])
        .collect();
    prop::collection::vec(prop::sample::select(fragments), 1..7).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(crate::tests::seeded::cases(2000))]

    #[test]
    fn seeded_no_text_crashes_the_parser(source in fragments()) {
        let error = run(&source).err().unwrap_or_default();
        prop_assert!(!error.contains("crashed") && !error.contains("Syntax error"), "{error}");
    }

    #[test]
    fn seeded_expressions_give_a_value_or_a_reason(source in expressions()) {
        let error = run(&source).err().unwrap_or_default();
        prop_assert!(!error.contains("crashed"), "{error}");
    }
}

proptest! {
    #![proptest_config(crate::tests::seeded::cases(20))]

    #[test]
    fn seeded_excess_is_refused_by_the_name_of_its_limit(excess in 1..500_usize) {
        let doublings = ".map(x, x + x)".repeat(25 + excess % 5);
        for source in [
            format!("'{}'", "a".repeat(4096 + excess)),
            format!("{}1{}", "[".repeat(64 + excess), "]".repeat(64 + excess)),
            format!("['a']{doublings}"),
        ] {
            let error = run(&source).err().unwrap_or_default();
            prop_assert!(error.contains("limit"), "{error}");
        }
    }
}

/// Well formed, and with no regard for types or ranges.
fn expressions() -> impl Strategy<Value = String> {
    let atoms = "0 -1 9223372036854775807 -9223372036854775808 1u 1e308 0.0 '' 'é' '1k' '2h' null true [] {} values.zones values.teams";
    let forms = [
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A / B)",
        "(A % B)",
        "(A < B)",
        "(A in B)",
        "(-(A))",
        "(A)[B]",
        "[A, B]",
        "{A: B}",
        "int(A)",
        "uint(A)",
        "string(A)",
        "size(A)",
        "quantity(A)",
        "duration(A)",
        "timestamp(A)",
        "(A).map(x, B)",
        "(A).substring(B)",
        "(A).split(B)",
        "(A).format([B])",
    ];
    let atom = prop::sample::select(Vec::from_iter(atoms.split(' ').map(String::from)));
    atom.prop_recursive(3, 8, 2, move |inner| {
        let parts = (prop::sample::select(forms.to_vec()), inner.clone(), inner);
        parts.prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}
