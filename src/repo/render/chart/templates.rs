//! What a chart's templates refer to, read from their text.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::package::{Contents, is_template};
use crate::repo::yaml::{Budget, Diagnostic, Reservation};

/// The first words of the actions that an `end` closes.
const OPENING_WORDS: [&str; 5] = ["if", "range", "with", "define", "block"];

/// Roughly the memory that an action takes besides its text.
const ACTION_OVERHEAD: usize = 128;

/// One `{{ }}` that is not a comment.
pub struct Action {
    /// In Helm's copy of the chart.
    pub file: Arc<str>,
    pub line: usize,
    pub code: String,
}

/// A template file without its definitions, or one definition.
#[derive(Default)]
struct Body {
    actions: Vec<Action>,
    names_our_kinds: bool,
}

pub struct Templates {
    /// By the name of the file or the definition.
    bodies: BTreeMap<String, Body>,
    _memory: Vec<Reservation>,
}

impl Action {
    /// The names of functions, and chains of fields such as `.Values.a`, without quoted text.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let code = self.code.split(['"', '`']).step_by(2);
        let words = code.flat_map(|it| it.split(|c: char| c.is_whitespace() || "()|".contains(c)));
        words.filter(|word| !word.is_empty())
    }

    fn strings(&self) -> impl Iterator<Item = &str> {
        self.code.split(['"', '`']).skip(1).step_by(2)
    }

    /// Whether it includes a template whose name is computed.
    fn includes_any(&self) -> bool {
        let mut calls = self.code.split("include ").skip(1);
        calls.any(|call| !call.trim_start().starts_with('"'))
    }
}

impl Templates {
    pub fn read(files: &Contents, budget: &Budget) -> Result<Self, Diagnostic> {
        let (mut bodies, mut memory) = (BTreeMap::new(), Vec::new());
        for (name, content) in files.iter().filter(|(name, _)| is_template(name)) {
            let text = String::from_utf8_lossy(content);
            memory.push(budget.reserve(text.matches("{{").count() * ACTION_OVERHEAD)?);
            split(name, &text, &mut bodies);
        }
        Ok(Self {
            bodies,
            _memory: memory,
        })
    }

    /// Text that is passed to `tpl` can do anything that a template can.
    pub fn may_read_files(&self) -> bool {
        let mut actions = self.bodies.values().flat_map(|body| &body.actions);
        actions.any(|it| it.code.contains("Files") || it.words().any(|word| word == "tpl"))
    }

    /// The files that name one of our kinds, or include a definition that does.
    pub fn naming_our_kinds<'a>(&self, files: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let names_ours = |file: &&str| self.reach([*file]).any(|body| body.names_our_kinds);
        files.filter(names_ours).collect()
    }

    /// The actions of these files, and of every definition that they include.
    pub fn actions<'a>(
        &'a self,
        files: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = &'a Action> {
        self.reach(files).flat_map(|body| &body.actions)
    }

    fn reach<'a>(
        &'a self,
        files: impl IntoIterator<Item = &'a str>,
    ) -> impl Iterator<Item = &'a Body> {
        let (mut pending, mut seen) = (Vec::from_iter(files), BTreeSet::new());
        let mut definitions = self.bodies.keys().filter(|name| !is_template(name));
        std::iter::from_fn(move || {
            loop {
                let name = pending.pop()?;
                if let Some(body) = self.bodies.get(name).filter(|_| seen.insert(name)) {
                    pending.extend(body.actions.iter().flat_map(Action::strings));
                    if body.actions.iter().any(Action::includes_any) {
                        pending.extend(definitions.by_ref().map(String::as_str));
                    }
                    return Some(body);
                }
            }
        })
    }
}

/// Gives each action of a file to the file's body, or to the definition that it stands in.
fn split(file: &str, text: &str, bodies: &mut BTreeMap<String, Body>) {
    let shared_name = Arc::<str>::from(file);
    let (mut owner, mut open, mut line) = (file.to_owned(), 0_usize, 1);
    for (index, part) in text.split("{{").enumerate() {
        let code = part.split_once("}}").filter(|_| index > 0);
        let code = code.map_or("", |(code, _)| code.trim_matches(['-', ' ', '\n', '\t']));
        let action = Action {
            file: shared_name.clone(),
            line,
            code: if code.starts_with("/*") { "" } else { code }.into(),
        };
        match action.words().next().unwrap_or_default() {
            "define" => (owner, open) = (action.strings().next().unwrap_or(file).into(), 1),
            "end" if open == 1 => (owner, open) = (file.into(), 0),
            "end" => open = open.saturating_sub(1),
            word if open > 0 && OPENING_WORDS.contains(&word) => open += 1,
            _ => {}
        }
        let body = bodies.entry(owner.clone()).or_default();
        body.names_our_kinds |= ["NodePool", "NodeClass", "NodeOverlay"]
            .iter()
            .any(|it| part.contains(it));
        body.actions.push(action);
        line += part.matches('\n').count();
    }
}
