//! Bounds on what expressions can make us do.
//!
//! Work is counted in bytes of values handled, and each step counts as one small value. Whatever
//! is built or walked is paid for, so the same count bounds time and memory.

use kube_cel::cel::Value;

use super::value::as_optional;
use crate::repo::yaml::{Diagnostic, MAX_DEPTH, Node};

const MAX_EXPRESSION_MIB: usize = 4;
const MAX_CLUSTER_MIB: usize = 64;
const MAX_RESULT_MIB: usize = 1;

/// The cost of one step.
pub const STEP: usize = Node::OVERHEAD;

/// The work done so far for one cluster.
#[derive(Debug, Default)]
pub struct Work {
    cluster: usize,
    expression: usize,
}

impl Work {
    /// Counts work outside any expression.
    pub fn spend_on_cluster(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        self.cluster = self.cluster.saturating_add(bytes);
        if self.cluster > MAX_CLUSTER_MIB << 20 {
            return Err(exceeded("rendering this cluster", MAX_CLUSTER_MIB));
        }
        Ok(())
    }

    pub(super) fn begin_expression(&mut self) {
        self.expression = 0;
    }

    /// Once it has failed it always fails, so `||` and `&&` cannot swallow the error.
    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Diagnostic> {
        self.expression = self.expression.saturating_add(bytes);
        if self.expression > MAX_EXPRESSION_MIB << 20 {
            return Err(exceeded("this expression", MAX_EXPRESSION_MIB));
        }
        self.spend_on_cluster(bytes)
    }

    /// Pays for a whole value, and returns its size. It pays as it walks, because a value that
    /// shares its parts can be far larger than the memory it takes.
    pub(super) fn weigh(&mut self, value: &Value) -> Result<usize, Diagnostic> {
        let before = self.expression;
        self.walk(value, 0)?;
        Ok(self.expression - before)
    }

    pub(super) fn accept_result(&mut self, value: &Value) -> Result<(), Diagnostic> {
        if self.weigh(value)? > MAX_RESULT_MIB << 20 {
            let message = format!("the result is larger than the limit of {MAX_RESULT_MIB} MiB");
            return Err(Diagnostic::new(message));
        }
        Ok(())
    }

    fn walk(&mut self, value: &Value, depth: usize) -> Result<(), Diagnostic> {
        if depth > MAX_DEPTH {
            let message = format!("a value nests deeper than the limit of {MAX_DEPTH} levels");
            return Err(Diagnostic::new(message));
        }
        self.spend(STEP)?;
        match value {
            Value::String(text) => self.spend(text.len()),
            Value::Bytes(bytes) => self.spend(bytes.len()),
            Value::List(items) => items.iter().try_for_each(|item| self.walk(item, depth + 1)),
            Value::Map(map) => map.map.iter().try_for_each(|(key, value)| {
                self.walk(&key.into(), depth + 1)?;
                self.walk(value, depth + 1)
            }),
            _ => match as_optional(value) {
                Some(Some(inner)) => self.walk(inner, depth + 1),
                _ => Ok(()),
            },
        }
    }
}

fn exceeded(what: &str, mib: usize) -> Diagnostic {
    Diagnostic::new(format!(
        "{what} takes more work than the limit of {mib} MiB of values handled"
    ))
}
