//! Finds where an expression ends, by following CEL's grammar up to the closing `}}`.
//!
//! This also shields the `cel` crate's parser, which panics on some malformed input, recurses
//! without bound on a long chain of operators, and reads `!!x` as `!x`.

use std::sync::LazyLock;

use regex::Regex;

use crate::repo::yaml::Diagnostic;

const MAX_LENGTH: usize = 4096;

/// Each bracket adds a level, and so does each operator or field in a chain.
const MAX_NESTING: usize = 64;

const OPERATORS: [&str; 14] = [
    "&&", "||", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "in",
];

static TOKEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let escape = r#"\\(?:[abfnrtv"'\\?`]|[xX][[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-3][0-7]{2})"#;
    Regex::new(&format!(
        r#"(?xs)^(?:
            [bB]?[rR](?: """.*?""" | '''.*?''' | "[^"\n\r]*" | '[^'\n\r]*' )
          | [bB]?(?: """(?:{escape}|[^\\])*?""" | '''(?:{escape}|[^\\])*?'''
                   | "(?:{escape}|[^\\"\n\r])*" | '(?:{escape}|[^\\'\n\r])*' )
          | [0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)? | [0-9]+[eE][+-]?[0-9]+
          | 0x[[:xdigit:]]+[uU]? | [0-9]+[uU]?
          | [A-Za-z_][A-Za-z0-9_]*
          | \&\& | \|\| | [=!<>]= | .
        )"#
    ))
});

fn tokens() -> Result<&'static Regex, Diagnostic> {
    TOKEN
        .as_ref()
        .map_err(|error| Diagnostic::new(error.to_string()))
}

/// Splits the text after `${{` into the expression and what follows its `}}`.
pub fn split_source(text: &str) -> Result<(&str, &str), Diagnostic> {
    let tokens = tokens()?;
    let mut reader = Reader {
        tokens,
        text,
        position: 0,
        depth: 0,
    };
    reader.expression()?;
    let source = text[..reader.position].trim();
    match reader.rest().strip_prefix("}}") {
        Some(after) => Ok((source, after)),
        None => Err(reader.unexpected("`}}`")),
    }
}

/// The same expression with every string in plain double quotes. The `cel` crate misreads other
/// forms without a word: it keeps the backslash of `'\"'`, and drops quotes inside triple quotes.
pub fn with_plain_strings(mut source: &str) -> Result<String, Diagnostic> {
    let mut plain = String::new();
    while let Some(token) = tokens()?.find(source) {
        let text = token.as_str();
        match text.find(['"', '\'']) {
            Some(quote) if text.len() > 1 => plain += &plain_string(&text[..quote], &text[quote..]),
            _ => plain += text,
        }
        source = &source[token.end()..];
    }
    Ok(plain)
}

fn plain_string(prefix: &str, quoted: &str) -> String {
    let is_triple = quoted.starts_with("'''") || quoted.starts_with(r#"""""#);
    let quotes = if is_triple { 3 } else { 1 };
    let is_raw = prefix.contains(['r', 'R']);
    let hex = |c: char| format!(r"\x{:02x}", c as u32);

    let mut plain = format!("{}\"", prefix.trim_end_matches(['r', 'R']));
    let mut chars = quoted[quotes..quoted.len() - quotes].chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' if !is_raw => match chars.next() {
                Some(escaped @ ('"' | '\'' | '\\')) => plain += &hex(escaped),
                escaped => plain.extend([c].into_iter().chain(escaped)),
            },
            '\\' | '"' | '\n' | '\r' => plain += &hex(c),
            _ => plain.push(c),
        }
    }
    plain + "\""
}

struct Reader<'a> {
    tokens: &'a Regex,
    text: &'a str,
    position: usize,
    depth: usize,
}

/// The height of the tree that was read.
type Height = Result<usize, Diagnostic>;

impl<'a> Reader<'a> {
    fn expression(&mut self) -> Height {
        self.depth = within_limit(self.depth + 1)?;
        let mut height = self.chain()?;
        if self.take("?") {
            height = height.max(self.chain()?);
            self.require(":")?;
            height = height.max(self.expression()?) + 1;
        }
        self.depth -= 1;
        within_limit(height)
    }

    /// Operands with binary operators between them. Precedence makes no difference here.
    fn chain(&mut self) -> Height {
        let (mut tallest, mut operators) = (self.operand()?, 0);
        while OPERATORS.contains(&self.peek()) {
            self.advance();
            tallest = tallest.max(self.operand()?);
            operators += 1;
        }
        Ok(tallest + operators)
    }

    fn operand(&mut self) -> Height {
        let negated = self.take("!") || self.take("-");
        let mut height = self.primary()? + usize::from(negated);
        loop {
            let inner = if self.take(".") {
                self.member()?
            } else if self.take("[") {
                self.take("?");
                self.enclosed("]")?
            } else {
                break;
            };
            height = within_limit(height.max(inner) + 1)?;
        }
        if self.position > MAX_LENGTH {
            let message = format!("this expression is longer than the limit of {MAX_LENGTH} bytes");
            return Err(Diagnostic::new(message));
        }
        Ok(height)
    }

    fn member(&mut self) -> Height {
        let optional = self.take("?");
        if !is_name(self.peek()) {
            return Err(self.unexpected("the name of a field"));
        }
        self.advance();
        if optional { Ok(0) } else { self.arguments() }
    }

    fn primary(&mut self) -> Height {
        let token = self.peek();
        if !(is_name(token) || is_literal(token) || matches!(token, "(" | "[" | "{")) {
            return Err(self.unexpected("a value"));
        }
        self.advance();
        let inner = match token {
            "(" => self.enclosed(")")?,
            "[" => self.items("]", |reader| {
                reader.take("?");
                reader.expression()
            })?,
            "{" => self.items("}", |reader| {
                reader.take("?");
                Ok(reader.enclosed(":")?.max(reader.expression()?))
            })?,
            _ if is_name(token) => self.arguments()?,
            _ => 0,
        };
        Ok(inner + 1)
    }

    /// A call's arguments, if a call follows. Unlike a list, it allows no final comma.
    fn arguments(&mut self) -> Height {
        if !self.take("(") || self.take(")") {
            return Ok(0);
        }
        let mut height = self.expression()?;
        while self.take(",") {
            height = height.max(self.expression()?);
        }
        self.require(")").map(|()| height)
    }

    fn items(&mut self, close: &str, item: fn(&mut Self) -> Height) -> Height {
        let mut height = 0;
        while self.peek() != close {
            height = height.max(item(self)?);
            if !self.take(",") {
                break;
            }
        }
        self.require(close).map(|()| height)
    }

    fn enclosed(&mut self, close: &str) -> Height {
        let height = self.expression()?;
        self.require(close).map(|()| height)
    }

    fn rest(&self) -> &'a str {
        self.text[self.position..].trim_start_matches([' ', '\t', '\n', '\r'])
    }

    /// Empty at the end of the text.
    fn peek(&self) -> &'a str {
        self.tokens
            .find(self.rest())
            .map_or("", |token| token.as_str())
    }

    fn advance(&mut self) {
        self.position = self.text.len() - self.rest().len() + self.peek().len();
    }

    fn take(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token) && self.peek() == token;
        if found {
            self.advance();
        }
        found
    }

    fn require(&mut self, token: &str) -> Result<(), Diagnostic> {
        if self.take(token) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{token}`")))
        }
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let (found, help) = match self.peek() {
            "" => (
                "the end of the text".into(),
                Some("quote the whole value if it contains ` #` or `,`; `$${{` is a literal `${{`"),
            ),
            "'" | "\"" => (
                "a string that is not closed or has an unknown escape".into(),
                Some(r"write a backslash as `\\`, or use a raw string: r'\d+'"),
            ),
            "|" => (
                "`|`".into(),
                Some("this is CEL: a default is `values.?name.orValue(1)`"),
            ),
            token => (
                format!("`{}`", token.chars().take(40).collect::<String>()),
                None,
            ),
        };
        Diagnostic::new(format!(
            "invalid expression: expected {wanted}, found {found}"
        ))
        .with_help_if(help.map(String::from))
    }
}

fn within_limit(nesting: usize) -> Height {
    if nesting > MAX_NESTING {
        let message =
            format!("this expression nests deeper than the limit of {MAX_NESTING} levels");
        return Err(Diagnostic::new(message));
    }
    Ok(nesting)
}

fn is_literal(token: &str) -> bool {
    let number = token
        .trim_start_matches('.')
        .starts_with(|c: char| c.is_ascii_digit());
    let string = token.len() > 1 && token.ends_with(['"', '\'']);
    number || string || matches!(token, "true" | "false" | "null")
}

/// Whether it can stand after a dot.
pub fn is_name(token: &str) -> bool {
    let word = token.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word && !token.is_empty() && !is_literal(token) && token != "in"
}
