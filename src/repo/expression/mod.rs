//! CEL expressions, for templates, guardrails and the rules of CRDs.
//!
//! The `cel` crate parses them, and it and `kube-cel` supply the arithmetic and the functions. We
//! walk the tree ourselves, because the crate's evaluator counts no work, visits maps in random
//! order, and answers `false` for a field of something that is not a map.

mod eval;
mod functions;
mod operators;
mod reads;
mod syntax;
mod value;
mod work;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::parser::Parser;

use crate::repo::yaml::Diagnostic;

pub use eval::{Cause, Dialect};
pub use kube_cel::cel::Value;
pub use reads::parts;
pub use syntax::split_source;
pub use value::{from_node, map_of, merge, to_node, to_text};
pub use work::Work;

/// The generated parser takes far more stack for each level of nesting than a worker has to spare.
const PARSER_STACK: usize = 64 << 20;

/// A parsed expression.
#[derive(Debug)]
pub struct Expression(IdedExpr);

/// What the expressions of one cluster can read, and the work that is left to them.
pub struct Scope {
    variables: Vec<(&'static str, Value)>,
    pub work: Work,
}

impl Expression {
    /// `source` must have come from [`split_source`]. Errors have no place: the caller knows it.
    pub fn compile(source: &str) -> Result<Self, Diagnostic> {
        let source = &syntax::with_plain_strings(source)?;
        let parse = || {
            let parsed = Parser::new().enable_optional_syntax(true).parse(source);
            parsed.map(Self).map_err(|failure| {
                let reasons: Vec<_> = failure.errors.into_iter().map(|error| error.msg).collect();
                Diagnostic::new(format!("invalid expression: {}", reasons.join("; ")))
            })
        };
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
            let parser = parser.spawn_scoped(scope, parse);
            let parser = parser
                .map_err(|error| Diagnostic::new(format!("cannot start the parser: {error}")))?;
            parser
                .join()
                .unwrap_or_else(|_| Err(Diagnostic::new("the parser crashed on this expression")))
        })
    }

    /// For an expression that stands by itself, with no `${{ }}` around it.
    pub fn compile_bare(text: &str) -> Result<Self, Diagnostic> {
        if text.trim_start().starts_with("${{") {
            return Err(Diagnostic::new(
                "a rule is CEL already: leave out the `${{ }}`",
            ));
        }
        match split_source(&format!("{text}\n}}}}"))? {
            (source, "") => Self::compile(source),
            _ => Err(Diagnostic::new("invalid expression: unexpected `}}`")),
        }
    }

    pub fn tree(&self) -> &IdedExpr {
        &self.0
    }

    /// An optional result comes back as its value, or as null.
    pub fn evaluate(&self, scope: &mut Scope) -> Result<Value, Diagnostic> {
        scope.work.begin_expression();
        let value = Dialect::PLAIN.evaluate(&self.0, &scope.variables, &mut scope.work);
        let value = value.map_err(|failure| failure.diagnostic)?;
        let value = value::unwrap_optional(&value).clone();
        scope.work.accept_result(&value)?;
        Ok(value)
    }
}

impl Scope {
    pub fn new(cluster: Value, values: Value) -> Self {
        Self {
            variables: vec![("cluster", cluster), ("values", values)],
            work: Work::default(),
        }
    }

    /// Sets or removes a further variable, such as `item`.
    pub fn set(&mut self, name: &'static str, value: Option<Value>) {
        self.variables.retain(|(other, _)| *other != name);
        self.variables.extend(value.map(|value| (name, value)));
    }
}

#[cfg(test)]
mod tests;
