//! Holds `src/` to the layers that `CONTRIBUTING.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A layer imports only those before it.
const LAYERS: [&str; 8] = [
    "model", "repo", "decide", "report", "io", "engine", "web", "cli",
];
const PURE: [&str; 4] = ["model", "repo", "decide", "report"];

/// Files, sockets, processes, the environment, the clock, the log and random numbers.
const IO: &str = r"\b(std::(fs|process|env)\b|std::net::(Tcp|Udp)|(Timestamp|Instant|SystemTime)::now|e?println!|(tokio|hyper|reqwest|notify|tempfile|tracing|fastrand|rustix)::)";
/// Libraries that only one folder may use.
const OWNERS: [(&str, &str); 4] = [
    ("git2", "io/git/"),
    ("sqlx", "io/store/"),
    ("h2", "io/kube/"),
    ("axum", "web/"),
];

/// Each file's path below `src/`, and its code with no tests and no comments.
type Sources = BTreeMap<String, String>;

fn read(folder: &Path, root: &Path, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if matches!(
            path.file_stem().unwrap().to_str(),
            Some("tests" | "fixtures" | "properties")
        ) {
            continue;
        }
        if path.is_dir() {
            read(&path, root, sources);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            sources.insert(name.into(), Vec::from_iter(code).join("\n"));
        }
    }
}

fn violations(sources: &Sources) -> Vec<String> {
    let import = Regex::new(r"\bcrate::(\{|\w+)").unwrap();
    let io = Regex::new(IO).unwrap();
    let owners = OWNERS.map(|(library, owner)| {
        (
            Regex::new(&format!(r"\b{library}::")).unwrap(),
            library,
            owner,
        )
    });
    let rank = |layer: &str| LAYERS.iter().position(|it| *it == layer);
    let (mut found, mut edges) = (Vec::new(), BTreeSet::new());
    for (file, code) in sources {
        let Some((layer, rest)) = file.split_once('/') else {
            continue;
        };
        if rank(layer).is_none() {
            found.push(format!("{file} is in no layer"));
        }
        for path in import.captures_iter(code) {
            if rank(&path[1]).is_none() || rank(&path[1]) > rank(layer) {
                found.push(format!("{file} imports {}", &path[1]));
            }
        }
        let module = rest.split(['/', '.']).next().unwrap();
        let root = sources.get(&format!("{layer}/mod.rs"));
        let others = siblings(layer, rest, code, root.map_or("", String::as_str));
        let others = others.into_iter().filter(|it| it != module);
        edges.extend(others.map(|to| (format!("{layer}/{module}"), format!("{layer}/{to}"))));
        let call = io.find(code).filter(|_| PURE.contains(&layer));
        found.extend(call.map(|call| format!("{file} does I/O with {}", call.as_str())));
        for (used, library, owner) in &owners {
            if used.is_match(code) && !file.starts_with(owner) {
                found.push(format!("{file} uses {library}, which belongs to {owner}"));
            }
        }
    }
    let cycle = cycles(edges).into_iter();
    found.extend(cycle.map(|(from, to)| format!("{from} imports {to} in a cycle")));
    found
}

/// The modules of its own layer that a file names, also through the `use` lines of the layer's `root`.
fn siblings(layer: &str, file: &str, code: &str, root: &str) -> BTreeSet<String> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(crate::\w+::|(?:super::)+)(\{[^;]*|\w+)").unwrap());
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+)(?:::(?:\{[^}]*\}|\w+))*").unwrap());
    let depth = file.split('/').filter(|it| *it != "mod.rs").count();
    let starts = [format!("crate::{layer}::"), "super::".repeat(depth)];
    let module_of = |name: &str| {
        let lines = root
            .split(';')
            .filter_map(|it| it.split_once("use ")?.1.split_once("::"));
        let mut lines =
            lines.filter(|(_, names)| NAME.find_iter(names).any(|it| it.as_str() == name));
        lines.next().map_or(name, |(module, _)| module).to_owned()
    };
    let mut modules = BTreeSet::new();
    for path in PATH.captures_iter(code) {
        if starts.iter().any(|it| *it == path[1]) {
            modules.extend(NAME.captures_iter(&path[2]).map(|it| module_of(&it[1])));
        }
    }
    modules
}

/// What is left once the edges that start or end a chain are gone.
fn cycles(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let all = edges.clone();
        edges.retain(|(from, to)| {
            all.iter().any(|it| it.1 == *from) && all.iter().any(|it| it.0 == *to)
        });
        if edges == all {
            return edges;
        }
    }
}

#[test]
fn no_import_goes_upward_or_in_a_cycle_and_no_pure_layer_does_io() {
    let (root, mut sources) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        Sources::new(),
    );
    read(&root, &root, &mut sources);
    assert!(sources.contains_key("decide/plan/mod.rs"));
    assert_eq!(violations(&sources), [""; 0]);
}

#[test]
fn each_kind_of_violation_is_found() {
    let sources = [
        (
            "decide/health/mod.rs",
            "use crate::decide::{capacity, plan};",
        ),
        (
            "decide/plan/mod.rs",
            "crate::decide::health::assess(); crate::io::git::fetch()",
        ),
        ("engine/mod.rs", "use git2::Oid; use crate::{model, web};"),
        ("model/clock.rs", "Timestamp::now()"),
        ("utils/mod.rs", ""),
        ("web/api.rs", "use super::{Refusal, pages::{self, api}};"),
        ("web/mod.rs", "use refusal::{Refusal, refuse};"),
        (
            "web/refusal/text.rs",
            "super::super::api::x(); super::pages::y()",
        ),
    ];
    let sources = sources.map(|(file, code)| (file.to_owned(), code.to_owned()));
    assert_eq!(
        violations(&sources.into()),
        [
            "decide/plan/mod.rs imports io",
            "engine/mod.rs imports {",
            "engine/mod.rs uses git2, which belongs to io/git/",
            "model/clock.rs does I/O with Timestamp::now",
            "utils/mod.rs is in no layer",
            "decide/health imports decide/plan in a cycle",
            "decide/plan imports decide/health in a cycle",
            "web/api imports web/refusal in a cycle",
            "web/refusal imports web/api in a cycle",
        ]
    );
}
