//! From the parser's events to trees.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::duplicates::duplicate_key;
use super::{
    Budget, Data, Diagnostic, Duplicates, Field, Fields, Location, Node, Origin, hints, scalar,
    text,
};

/// How deep lists and maps may nest. It bounds every recursion over a tree.
pub const MAX_DEPTH: usize = 64;

/// How much all the aliases of one file may add to it.
const MAX_ALIASED_MIB: usize = 4;

/// So that one file cannot use up the budget, and fail the clusters that do not read it.
const MAX_VALUES: usize = 500_000;

const MERGE_KEY: &str = "<<";

/// The documents of a YAML or JSON file that belongs to no revision, without the empty ones.
pub fn load(name: &str, bytes: &[u8]) -> Result<Vec<Node>, Diagnostic> {
    Reader::new(&Budget::default()).load(name, bytes)
}

/// Reads the files of one revision.
#[derive(Clone)]
pub struct Reader {
    pub(super) budget: Budget,
    pub(super) origin: Option<Origin>,
    adds_final_newline: bool,
}

impl Reader {
    /// As kubectl and Helm read: a `|` block at the very end of a file gets a line break.
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            origin: None,
            adds_final_newline: true,
        }
    }

    /// As kustomize reads: such a block stays as it is.
    pub fn kustomize(budget: &Budget) -> Self {
        Self {
            adds_final_newline: false,
            ..Self::new(budget)
        }
    }

    pub fn with_origin(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }

    /// The documents of a YAML or JSON file, without the empty ones.
    pub fn load(&self, name: &str, bytes: &[u8]) -> Result<Vec<Node>, Diagnostic> {
        self.file(name, bytes, None)
    }

    /// The same, but the last of a duplicate key wins.
    pub fn load_with_duplicates(
        &self,
        name: &str,
        bytes: &[u8],
    ) -> Result<(Vec<Node>, Duplicates), Diagnostic> {
        let mut duplicates = Duplicates::default();
        Ok((self.file(name, bytes, Some(&mut duplicates))?, duplicates))
    }

    /// The documents of YAML that is written inside a string, of which `text` is the start or all.
    /// The lines of a `|` block keep their own places in the file. Anything else is placed at the
    /// start of the string.
    pub fn load_embedded(&self, text: &str, outer: &Location) -> Result<Vec<Node>, Diagnostic> {
        let lines: Vec<&str> = text.lines().collect();
        let Some(first) = lines.iter().position(|line| !line.trim().is_empty()) else {
            return Ok(Vec::new());
        };
        let origin = outer.advanced_to(lines[first].trim()).line();
        let within_block = |at: &Marker| {
            let index = at.line().checked_sub(1)?;
            let line = outer.at(origin + index.checked_sub(first)?, 1);
            let indent = line.source_line().strip_suffix(lines.get(index)?)?;
            Some(line.at(line.line(), indent.len() + at.col() + 1))
        };
        let place = |at: &Marker| within_block(at).unwrap_or_else(|| outer.clone());
        Loader::new(self, text, &place, None).documents()
    }

    /// The start of each line of a text file.
    pub fn lines(
        &self,
        name: &str,
        bytes: &[u8],
    ) -> Result<impl Iterator<Item = Location> + use<>, Diagnostic> {
        let start = text::decode(self, name, bytes)?;
        let numbers = 1..=start.file_text().lines().count();
        Ok(numbers.map(move |line| start.at(line, 1)))
    }

    fn file(
        &self,
        name: &str,
        bytes: &[u8],
        duplicates: Option<&mut Duplicates>,
    ) -> Result<Vec<Node>, Diagnostic> {
        let start = text::decode(self, name, bytes)?;
        let place = |at: &Marker| start.at(at.line(), at.col() + 1);
        Loader::new(self, start.file_text(), &place, duplicates).documents()
    }
}

/// This text, as if it stood unquoted at that place.
pub fn load_plain(text: &str, at: &Location) -> Result<Node, Diagnostic> {
    read_scalar(text, true, None, at.clone())
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    place: &'a dyn Fn(&Marker) -> Location,
    anchors: HashMap<usize, Node>,
    aliased: usize,
    values: usize,
    /// Without it, a duplicate key is an error.
    duplicates: Option<&'a mut Duplicates>,
    /// The line and column at which the text ends, if a block that ends there gets no line break.
    open_end: Option<(usize, usize)>,
}

impl<'a> Loader<'a> {
    fn new(
        reader: &Reader,
        text: &'a str,
        place: &'a dyn Fn(&Marker) -> Location,
        duplicates: Option<&'a mut Duplicates>,
    ) -> Self {
        let is_open = !reader.adds_final_newline && !text.ends_with('\n');
        let options = granit_parser::options! {
            emit_comments: false,
            block_scalar_eof_without_line_feed: is_open,
        };
        let last_line = text.lines().next_back().unwrap_or_default();
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            place,
            anchors: HashMap::new(),
            aliased: 0,
            values: 0,
            duplicates,
            open_end: is_open.then(|| (text.lines().count(), last_line.chars().count())),
        }
    }

    fn documents(mut self) -> Result<Vec<Node>, Diagnostic> {
        let mut documents = Vec::new();
        while let Some(document) = self.next_node(0)? {
            if !document.is_null() {
                documents.push(document);
            }
        }
        Ok(documents)
    }

    /// `None` at the end of the enclosing list, map or file.
    fn next_node(&mut self, depth: usize) -> Result<Option<Node>, Diagnostic> {
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            let at = (self.place)(&span.start);
            let anchor = event.anchor_id();
            let node = match event {
                Event::Scalar {
                    value, style, tag, ..
                } => {
                    let plain = matches!(style, ScalarStyle::Plain { .. });
                    // The parser spells a value that was left out as `~`.
                    let text = if plain && span.is_empty() { "" } else { &value };
                    if plain {
                        hints::check_unquoted(text, &at)?;
                    }
                    let is_block = matches!(
                        style,
                        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }
                    );
                    let is_last = self.open_end == Some((span.end.line(), span.end.col()));
                    read_scalar(
                        text,
                        plain,
                        tag.as_deref(),
                        at.unterminated(is_block && is_last),
                    )?
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth >= MAX_DEPTH => {
                    return Err(too_deep(&at));
                }
                Event::SequenceStart { .. } => Node::new(self.list(depth + 1)?, at),
                Event::MappingStart { .. } => self.map(depth + 1, at)?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth, &at)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => {
                    break;
                }
                _ => continue,
            };
            self.values += 1;
            check_count(self.values, node.location())?;
            self.anchors.extend(anchor.map(|id| (id, node.clone())));
            return Ok(Some(node));
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Result<Data, Diagnostic> {
        let items = std::iter::from_fn(|| self.next_node(depth).transpose());
        items.collect::<Result<_, _>>().map(Data::List)
    }

    /// As in kubectl, `<<` takes effect where it stands, so it overrides the keys above it.
    fn map(&mut self, depth: usize, at: Location) -> Result<Node, Diagnostic> {
        let mut repeated = Vec::new();
        let mut fields = Fields::new();
        let mut written = HashMap::new();
        while let Some(key) = self.next_node(depth)? {
            let (name, key) = read_key(key)?;
            if let Some(first) = written.insert(Arc::clone(&name), key.clone()) {
                let keys = [first, key.clone()];
                if self.duplicates.is_none() {
                    return Err(duplicate_key(&keys));
                }
                repeated.push(keys);
            }
            let value = self.next_node(depth)?;
            let value = value.ok_or_else(|| key.error("this key has no value"))?;
            if key.spelling() == Some(MERGE_KEY) {
                merge_into(&mut fields, &value)?;
            } else {
                fields.insert(name, Field { key, value });
            }
        }
        let map = Node::new(Data::Map(fields), at);
        if let Some(duplicates) = self.duplicates.as_mut().filter(|_| !repeated.is_empty()) {
            duplicates.record(&map, repeated);
        }
        Ok(map)
    }

    fn alias(&mut self, id: usize, depth: usize, at: &Location) -> Result<Node, Diagnostic> {
        let node = self.anchors.get(&id);
        let node = node.ok_or_else(|| Diagnostic::at(at, "this alias is inside its own anchor"))?;
        self.aliased += node.size();
        if self.aliased > MAX_ALIASED_MIB << 20 {
            let message = format!("aliases expand to more than the limit of {MAX_ALIASED_MIB} MiB");
            return Err(Diagnostic::at(at, message));
        }
        if depth + node.depth() > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(node.clone())
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let at = (self.place)(error.marker());
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return too_deep(&at);
        }
        if let Some(cause) = hints::cause_of_syntax_error(&at) {
            return cause;
        }
        Diagnostic::at(&at, format!("invalid YAML: {}", error.info()))
            .with_help_if(braces_help(&at))
    }
}

fn read_scalar(
    text: &str,
    plain: bool,
    tag: Option<&Tag>,
    at: Location,
) -> Result<Node, Diagnostic> {
    let data = match tag {
        Some(tag) => {
            let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
            scalar::tagged(&name.unwrap_or_default(), text)
        }
        None if plain => scalar::plain(text),
        None => Ok(Data::String(text.into())),
    };
    let data = data.map_err(|error| Diagnostic::at(&at, error.to_string()))?;
    let special = !matches!(data, Data::String(_)) || text == MERGE_KEY || text.contains("${");
    let spelling = (plain && tag.is_none() && special).then_some(text);
    Ok(Node::spelt(data, at, spelling))
}

/// JSON's keys are strings, so kubectl prints what it read: `on` becomes `true`.
fn read_key(key: Node) -> Result<(Arc<str>, Node), Diagnostic> {
    let name: Arc<str> = match key.data() {
        Data::String(name) => return Ok((Arc::clone(name), key)),
        Data::Bool(value) => value.to_string().into(),
        Data::Number(value) => value.to_string().into(),
        Data::Null | Data::List(_) | Data::Map(_) => {
            return Err(key
                .expected("a key")
                .with_help_if(braces_help(key.location())));
        }
    };
    let data = Data::String(Arc::clone(&name));
    Ok((
        name,
        Node::spelt(data, key.location().clone(), key.spelling()),
    ))
}

/// Of several maps, the first wins.
fn merge_into(fields: &mut Fields, source: &Node) -> Result<(), Diagnostic> {
    let maps = source.as_list().unwrap_or(std::slice::from_ref(source));
    for map in maps.iter().rev() {
        let merged = map
            .as_map()
            .ok_or_else(|| map.expected("a map after `<<`"))?;
        fields.overlay(merged);
    }
    Ok(())
}

fn check_count(values: usize, at: &Location) -> Result<(), Diagnostic> {
    if values > MAX_VALUES {
        let message = format!("this file has more keys and values than the limit of {MAX_VALUES}");
        return Err(Diagnostic::at(at, message).with_help("split it into several files"));
    }
    at.budget().check().map_err(|error| error.or_at(at))
}

fn too_deep(at: &Location) -> Diagnostic {
    let message = format!("lists and maps nest deeper than the limit of {MAX_DEPTH} levels");
    Diagnostic::at(at, message)
}

/// YAML is parsed before expressions are, and takes their punctuation for its own.
fn braces_help(at: &Location) -> Option<String> {
    let line = at.source_line();
    if line.contains("${{") {
        let help = "an expression inside `{ }` or `[ ]`, or one that contains `: `, needs quotes";
        Some(format!("{help}: \"${{{{ … }}}}\""))
    } else {
        let help = "`{{ }}` is not evaluated: an expression is written `${{ … }}`";
        line.contains("{{").then(|| help.into())
    }
}
