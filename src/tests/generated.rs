//! The files that are made from the code. `UPDATE_GENERATED=1` rewrites them.

use std::fmt::Write;
use std::path::Path;

use clap::{Arg, Command, CommandFactory};

use crate::cli::Cli;
use crate::model::code::Code;
use crate::model::humanize::name_of;

const NOTICE: &str =
    "<!-- Generated from the code by `UPDATE_GENERATED=1 cargo test --lib generated`. -->";

fn file(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
pub fn assert_up_to_date(path: &str, generated: &str) {
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(file(path), generated).unwrap();
    }
    let published = std::fs::read_to_string(file(path)).unwrap();
    assert!(
        published == generated,
        "{path} is out of date: run this test with UPDATE_GENERATED=1"
    );
}

#[test]
fn every_code_is_listed_with_a_link_to_its_explanation() {
    let mut page = format!(
        "# Codes\n\n{NOTICE}\n\nEvery finding has one of these codes. [`checks:`](../guides/validation.md) changes its severity.\n\n\
         | Code | Default severity | Meaning |\n|---|---|---|\n"
    );
    let pages = ["findings.md", "health.md"].map(|name| {
        (
            name,
            std::fs::read_to_string(file("docs/reference").join(name)).unwrap(),
        )
    });
    for (name, meaning) in Code::descriptions() {
        let code: Code = serde_json::from_value(name.as_str().into()).unwrap();
        let explained = pages
            .iter()
            .find(|(_, text)| text.contains(&format!("# `{name}`\n")));
        let (explained, _) =
            explained.unwrap_or_else(|| panic!("no page has a heading for `{name}`"));
        writeln!(
            page,
            "| [`{name}`]({explained}#{name}) | {} | {meaning} |",
            name_of(code.severity())
        )
        .unwrap();
    }
    assert_up_to_date("docs/reference/codes.md", &page);
}

#[test]
fn every_command_and_flag_is_listed() {
    let mut page = format!(
        "# Flags\n\n{NOTICE}\n\nEvery command also takes the flags of the commands above it, and the shared ones. \
         [Commands](commands.md) covers output and exit codes.\n"
    );
    describe(&Cli::command(), "fleetwright", &mut page);
    assert_up_to_date(
        "docs/reference/flags.md",
        &page.replacen("## `fleetwright`", "## Shared flags", 1),
    );
}

fn describe(command: &Command, name: &str, page: &mut String) {
    let about = command.get_about().unwrap().to_string();
    writeln!(page, "\n## `{name}`\n\n{}.", about.trim_end_matches('.')).unwrap();
    let rows = String::from_iter(
        command
            .get_arguments()
            .filter(|it| !it.is_hide_set())
            .map(row),
    );
    if !rows.is_empty() {
        write!(
            page,
            "\n| Argument | Variable | Meaning |\n|---|---|---|\n{rows}"
        )
        .unwrap();
    }
    for inner in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        describe(inner, &format!("{name} {}", inner.get_name()), page);
    }
}

fn row(arg: &Arg) -> String {
    let takes_value = arg.get_action().takes_values();
    let names = arg
        .get_value_names()
        .filter(|_| takes_value)
        .unwrap_or_default();
    let parts = [
        arg.get_short().map(|it| format!("-{it},")),
        arg.get_long().map(|it| format!("--{it}")),
    ];
    let usage = Vec::from_iter(
        parts
            .into_iter()
            .flatten()
            .chain(names.iter().map(ToString::to_string)),
    )
    .join(" ");
    let variable = String::from_iter(arg.get_env().map(|it| format!("`{}`", it.display())));
    let mut meaning = arg.get_help().unwrap().to_string();
    let values = Vec::from_iter(
        arg.get_possible_values()
            .iter()
            .map(|it| format!("`{}`", it.get_name())),
    );
    if takes_value && !values.is_empty() && !arg.is_hide_possible_values_set() {
        write!(meaning, ". One of {}", values.join(", ")).unwrap();
    }
    for default in arg.get_default_values().iter().filter(|_| takes_value) {
        write!(meaning, ". Default: `{}`", default.display()).unwrap();
    }
    format!(
        "| `{usage}` | {variable} | {} |\n",
        meaning.replace('|', "\\|")
    )
}
