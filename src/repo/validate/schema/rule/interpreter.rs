//! Runs a rule, and tells the object's faults from the interpreter's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::ComprehensionExpr;
use kube_cel::cel::extractors::{Arguments, This};
use kube_cel::cel::{Context, ExecutionError, FunctionContext, Value as Cel, functions};
use regex::Regex;
use serde_json::Value;

use super::program::{OLD_SELF, Program, SELF};
use super::values::to_cel;
use super::{Subject, Verdict};
use crate::model::karpenter::Step;
use crate::repo::validate::schema::memo::Memo;
use crate::repo::validate::schema::pattern;

type Text = Arc<String>;
type Outcome<T> = Result<T, ExecutionError>;

pub struct Interpreter(Context<'static>);

#[derive(Clone, Default)]
struct Regexes(Arc<Memo<Option<Arc<Regex>>, 128>>);

impl Regexes {
    fn get(&self, source: &str) -> Outcome<Arc<Regex>> {
        let compile = || pattern::compile(source).map(Arc::new);
        (self.0.get(source.as_bytes(), compile)).ok_or(ExecutionError::NoSuchOverload)
    }

    fn find_all(&self, text: &str, args: &[Cel]) -> Outcome<Cel> {
        let (source, most) = match args {
            [Cel::String(source)] => (source, None),
            [Cel::String(source), Cel::Int(most)] => (source, usize::try_from(*most).ok()),
            _ => return Err(ExecutionError::NoSuchOverload),
        };
        let regex = self.get(source)?;
        let found = regex.find_iter(text).take(most.unwrap_or(usize::MAX));
        Ok(found.map(|found| found.as_str()).collect::<Vec<_>>().into())
    }
}

impl Default for Interpreter {
    fn default() -> Self {
        let mut context = Context::default().with_all();
        context.add_function("size", size);
        let shared = Regexes::default();
        let regexes = shared.clone();
        context.add_function("matches", move |This(text): This<Text>, source: Text| {
            regexes.get(&source).map(|regex| regex.is_match(&text))
        });
        let regexes = shared.clone();
        context.add_function("find", move |This(text): This<Text>, source: Text| {
            let first = |regex: Arc<Regex>| regex.find(&text).map_or("", |found| found.as_str());
            regexes.get(&source).map(first).map(Cel::from)
        });
        context.add_function(
            "findAll",
            move |This(text): This<Text>, Arguments(args): Arguments| shared.find_all(&text, &args),
        );
        Self(context)
    }
}

/// The interpreter's own counts a string's bytes.
fn size(call: &FunctionContext, This(value): This<Cel>) -> Outcome<i64> {
    match value {
        Cel::String(text) => Ok(text.chars().count().try_into().unwrap_or(i64::MAX)),
        other => functions::size(call, This(other)),
    }
}

impl Interpreter {
    pub fn judge(&self, program: &Program, subject: Subject) -> Verdict {
        // The interpreter has panics for what it lacks. A run changes nothing that outlives it.
        catch_unwind(AssertUnwindSafe(|| self.run(program, subject))).unwrap_or(Verdict::NotChecked)
    }

    fn run(&self, program: &Program, subject: Subject) -> Verdict {
        let transition = program.is_transition();
        let convert = |value| to_cel(value, Some(subject.node), transition);
        let mut scope = self.0.new_inner_scope();
        scope.add_variable_from_value(SELF, convert(subject.value));
        if let Some(stored) = subject.stored.filter(|_| transition) {
            scope.add_variable_from_value(OLD_SELF, convert(stored));
        }
        let result = scope.resolve(&program.expression);
        let cause = match result.or_else(|_| scope.resolve(&program.past_errors())) {
            Ok(Cel::Bool(true)) => return Verdict::Holds,
            Ok(Cel::Bool(false)) => None,
            Err(error) if let Some(cause) = fault_of_object(&error) => Some(cause),
            _ => return Verdict::NotChecked,
        };
        let each = program.for_all().filter(|_| !transition);
        Verdict::Broken {
            cause,
            culprits: each.map_or_else(Vec::new, |each| culprits(each, subject, &scope)),
        }
    }
}

/// Explains an error that the server would meet too. The interpreter's own words quote values.
fn fault_of_object(error: &ExecutionError) -> Option<String> {
    match error {
        ExecutionError::NoSuchKey(key) => Some(format!("the rule needs `{key}`, which is missing")),
        ExecutionError::IndexOutOfBounds(_) => Some("the rule needs a part that is missing".into()),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            Some("the rule divides by a value that is zero".into())
        }
        ExecutionError::FunctionError { function, message }
            if function == "int" && message.starts_with("string parse error") =>
        {
            Some("the rule needs a whole number".into())
        }
        _ => None,
    }
}

fn culprits(each: &ComprehensionExpr, subject: Subject, scope: &Context) -> Vec<Step> {
    let fails = |item: Cel| {
        let mut scope = scope.new_inner_scope();
        scope.add_variable_from_value(&each.accu_var, true);
        scope.add_variable_from_value(&each.iter_var, item);
        scope.resolve(&each.loop_step) != Ok(Cel::Bool(true))
    };
    match subject.value {
        Value::Object(fields) => (fields.keys())
            .filter(|key| fails(key.as_str().into()))
            .map(|key| Step::Key(key.clone()))
            .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .filter(|(_, item)| fails(to_cel(item, subject.node.items.as_deref(), false)))
            .map(|(index, _)| Step::Index(index))
            .collect(),
        _ => Vec::new(),
    }
}
