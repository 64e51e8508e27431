//! A CRD's CEL rules, and the cache of their verdicts.

mod dialect;
mod program;
mod reads;
mod values;

use std::sync::OnceLock;

use serde_json::Value;

use super::compiled::Node;
use super::place::Place;
use crate::model::karpenter::{Step, ValidationRule};
use crate::model::memo::Memo;
use crate::repo::validate::Problem;
use program::Program;

/// By a rule's number and all that it reads.
pub type Verdicts = Memo<Verdict, 32_768>;

pub struct Rule {
    source: ValidationRule,
    number: usize,
    /// `None` if it is beyond the evaluator.
    program: OnceLock<Option<Program>>,
}

/// What a rule calls `self` and `oldSelf`.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub node: &'a Node,
    pub value: &'a Value,
    pub stored: Option<&'a Value>,
}

#[derive(Clone)]
pub enum Verdict {
    Holds,
    Broken {
        /// Why it has no result, if it has none. The server refuses the object then too.
        cause: Option<String>,
        /// The keys or items at fault, where the rule asks something of each.
        culprits: Vec<Step>,
    },
    NotChecked,
}

impl Rule {
    pub fn new(source: ValidationRule, number: usize) -> Self {
        Self {
            source,
            number,
            program: OnceLock::new(),
        }
    }

    fn program(&self) -> Option<&Program> {
        let compile = || Program::compile(&self.source);
        self.program.get_or_init(compile).as_ref()
    }

    pub fn judge(&self, subject: Subject, known: &Verdicts) -> Verdict {
        let Some(program) = self.program() else {
            return Verdict::NotChecked;
        };
        let mut key = Vec::with_capacity(256);
        key.extend(self.number.to_le_bytes());
        program.reads.write_key(subject.value, &mut key);
        match (&program.reads_stored, subject.stored) {
            (Some(reads), Some(stored)) => reads.write_key(stored, &mut key),
            (Some(_), None) => return Verdict::Holds,
            (None, _) => {}
        }
        known.get(&key, || program.judge(subject))
    }

    /// Whether the server lets this pass in a value that has not changed.
    pub fn is_excusable(&self, verdict: &Verdict) -> bool {
        matches!(verdict, Verdict::Broken { cause: None, .. })
            && self
                .program()
                .is_some_and(|program| !program.is_transition())
    }

    pub fn problems(&self, verdict: &Verdict, value: &Value, at: &Place) -> Vec<Problem> {
        let (cause, culprits) = match verdict {
            Verdict::Holds => return Vec::new(),
            Verdict::NotChecked => {
                let problem = at.not_checked(&format!("the CRD's rule: {}", self.wording()));
                let help =
                    "this rule is beyond Fleetwright's CEL interpreter; the server will check it";
                return vec![problem.with_help(help)];
            }
            Verdict::Broken { cause, culprits } => (cause, culprits),
        };
        let broken = |at: &Place, value: &Value| Problem {
            help: cause.clone(),
            ..self.broken(at, value)
        };
        if culprits.is_empty() {
            let field = self.source.field_path.as_deref();
            let field =
                field.and_then(|path| value.as_object()?.get_key_value(path.strip_prefix('.')?));
            return vec![match field {
                Some((name, value)) => broken(&Place::Key(at, name), value),
                None => broken(at, value),
            }];
        }
        let of_culprit = |step: &Step| match step {
            Step::Key(key) | Step::Entry(key) => broken(&Place::Key(at, key), &Value::Null),
            Step::Index(index) => broken(&Place::Index(at, *index), &value[index]),
        };
        culprits.iter().map(of_culprit).collect()
    }

    fn broken(&self, at: &Place, value: &Value) -> Problem {
        let what = match value {
            _ if self.program().is_some_and(Program::is_transition) => {
                "differs from the live object in a way that breaks".into()
            }
            Value::Object(_) | Value::Array(_) | Value::Null => "breaks".into(),
            scalar => format!("is {}, which breaks", at.describe(scalar)),
        };
        at.error(&format!("{what} the CRD's rule: {}", self.wording()))
    }

    /// A `messageExpression` is never used, since it could quote `userData`.
    fn wording(&self) -> String {
        let ValidationRule { rule, message, .. } = &self.source;
        let text = message
            .clone()
            .unwrap_or_else(|| format!("`{}`", rule.trim()));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
