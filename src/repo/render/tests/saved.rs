//! Files as people save them: each gives what the clean one does, or an error with the cause.

use super::*;

const FILES: [(&str, &str); 4] = [
    (
        "fleet.yaml",
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusterFiles: [c.yaml]\n\
         policies:\n  - path: p\noverrides:\n  - patches:\n      - path: patch.yaml\n",
    ),
    ("c.yaml", "name: dev\nvalues:\n  cpu: 8\n"),
    (
        "p/a.yml",
        "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: a\n\
         spec:\n  cpu: ${{ values.cpu }}\n  userData: |\n    é\n    b\n",
    ),
    ("patch.yaml", "kind: NodePool\nspec:\n  weight: 1\n"),
];

/// Renders the fleet with one of its files saved in another way.
fn render_with(changed: &str, save: impl Fn(&str) -> Vec<u8>) -> Result<Rendered, Diagnostic> {
    let snapshot = Snapshot::of(FILES.map(|(name, text)| match name == changed {
        true => (name, save(text)),
        false => (name, text.into()),
    }));
    let fleet = Fleet::load(&snapshot)?;
    Renderer::new(&snapshot, &fleet).render(&fleet.clusters[0])
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_kind_of_file_reads_the_same_however_it_was_saved() {
    let ways: [fn(&str) -> Vec<u8>; _] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| format!("---\n# nothing\n---\n{text}...\n---\n").into(),
        |text| format!("{:#}", yaml(text)).replace("  ", "\t").into(),
        // As `cat` joins files from Windows.
        |text| format!("\u{feff}# nothing\n---\n\u{feff}{text}").into(),
    ];
    let expected = yaml(r#"{cpu: 8, weight: 1, userData: "é\nb\n"}"#);
    for (name, _) in FILES {
        for (index, save) in ways.iter().enumerate() {
            let spec = render_with(name, save).map(|it| pool(&it, "a").spec());
            assert_eq!(spec.as_ref(), Ok(&expected), "{name}, way {index}");
        }
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    type Save = fn(&str) -> String;
    let ways: [(Save, _); _] = [
        (|it| it.replacen(": ", ":\u{a0}", 1), "no-break space"),
        (|it| it.replace("\n  ", "\n\u{a0}\u{a0}"), "no-break space"),
        (|it| it.replacen('\n', "\u{a0}\n", 1), "no-break space"),
        (|it| it.replace("\n  ", "\n\t"), "tabs"),
        (|it| format!("```yaml\n{it}```\n"), "Markdown code fence"),
        (|it| format!("<<<<<<< HEAD\n{it}"), "merge conflict"),
        (|it| format!("// note\n{:#}", yaml(it)), "such comments"),
        (|it| it.replace(':', ":\0"), "save the file as UTF-8"),
    ];
    for (name, _) in FILES {
        for (save, cause) in ways {
            assert_fails(render_with(name, |text| save(text).into()), cause);
        }
    }
}

#[test]
fn an_empty_file_among_manifests_gets_a_note() {
    let files = [
        ("p/a.yaml", POOL),
        ("p/b.yaml", "\n"),
        ("p/c.yaml", "# later"),
    ];
    let renders = render_all("clusters: [name: dev]\npolicies: [path: p]", &files);
    let notes = &renders[0].as_ref().unwrap().notes;
    let messages: Vec<_> = notes.iter().map(|note| &note.message).collect();
    assert_eq!(messages, ["`p/b.yaml` is empty"]);
}
