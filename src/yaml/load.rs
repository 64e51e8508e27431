//! From the parser's events to trees.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::{Data, Diagnostic, Field, Fields, Location, Node, hints, scalar, text};

/// How deep lists and maps may nest. It bounds every recursion over a tree.
pub const MAX_DEPTH: usize = 64;

/// How much all the aliases of one file may add to it.
const MAX_ALIASED_MIB: usize = 4;

const MERGE_KEY: &str = "<<";

/// The documents of a YAML or JSON file, without the empty ones.
pub fn load(name: &str, bytes: &[u8]) -> Result<Vec<Node>, Diagnostic> {
    let start = text::decode(name, bytes)?;
    let place = |at: &Marker| start.at(at.line(), at.col() + 1);
    Loader::new(start.file_text(), &place).documents()
}

/// The documents of YAML that is written inside a string. The lines of a `|` block keep their own
/// places in the file. Anything else is placed at the start of the string.
pub fn load_embedded(string: &Node) -> Result<Vec<Node>, Diagnostic> {
    let (text, outer) = (string.string()?, string.location());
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
    Loader::new(text, &place).documents()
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
}

impl<'a> Loader<'a> {
    fn new(text: &'a str, place: &'a dyn Fn(&Marker) -> Location) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            place,
            anchors: HashMap::new(),
            aliased: 0,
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
                    read_scalar(text, plain, tag.as_deref(), at)?
                }
                Event::SequenceStart { .. } | Event::MappingStart { .. } if depth >= MAX_DEPTH => {
                    return Err(too_deep(&at));
                }
                Event::SequenceStart { .. } => Node::new(self.list(depth + 1)?, at),
                Event::MappingStart { .. } => Node::new(self.map(depth + 1)?, at),
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth, &at)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => {
                    break;
                }
                _ => continue,
            };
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
    fn map(&mut self, depth: usize) -> Result<Data, Diagnostic> {
        let mut fields = Fields::new();
        let mut written = HashMap::new();
        while let Some(key) = self.next_node(depth)? {
            let (name, key) = read_key(key)?;
            if let Some(first) = written.insert(Arc::clone(&name), key.clone()) {
                return Err(duplicate_key(&name, &first, &key));
            }
            let value = self.next_node(depth)?;
            let value = value.ok_or_else(|| key.error("this key has no value"))?;
            if key.spelling() == Some(MERGE_KEY) {
                merge_into(&mut fields, &value)?;
            } else {
                fields.insert(name, Field { key, value });
            }
        }
        Ok(Data::Map(fields))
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

fn duplicate_key(name: &str, first: &Node, second: &Node) -> Diagnostic {
    let mut spellings = second.spelling().into_iter().chain(first.spelling());
    let help = match spellings.find(|spelling| *spelling != name) {
        Some(spelling) => Some(format!("YAML reads `{spelling}` as `{name}`: quote it")),
        None if name == "apiVersion" => Some("put `---` between documents".into()),
        None => None,
    };
    let error = second.error(format!("duplicate key `{name}`"));
    error
        .with_related("first set", first.location())
        .with_help_if(help)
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
