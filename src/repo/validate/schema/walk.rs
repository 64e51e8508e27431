//! Takes an object and its schema apart together.
//!
//! On an update the server ratchets: it excuses a fault in a value that has not changed, so that a
//! stricter CRD does not lock the objects that it finds.

use serde_json::{Map, Value};

use super::compiled::Node;
use super::hints::Hints;
use super::place::Place;
use super::rule::{Subject, Verdicts};
use super::{keywords, lists};
use crate::model::code::Severity;
use crate::repo::validate::Problem;

const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// What stays the same throughout one object.
pub struct Context<'a> {
    pub root: &'a Node,
    pub stored: Option<&'a Value>,
    pub verdicts: &'a Verdicts,
    pub hints: Hints<'a>,
}

struct Walk<'a> {
    context: &'a Context<'a>,
    /// Within `anyOf` and the like, which only add constraints and declare no fields.
    in_branch: bool,
    faults: Vec<Problem>,
    broken_rules: Vec<Problem>,
}

/// One value on the way.
#[derive(Clone, Copy)]
struct Visit<'a> {
    node: &'a Node,
    value: &'a Value,
    at: &'a Place<'a>,
    stored: Option<&'a Value>,
    /// It, or something that holds it, is as stored.
    unchanged: bool,
    /// What holds it lets it have fields that its schema lacks.
    open: bool,
}

impl Context<'_> {
    pub fn walk(&self, object: &Value) -> Vec<Problem> {
        let mut walk = Walk::new(self, false);
        walk.visit(Visit::of(self.root, object, &Place::Root, self.stored));
        [walk.faults, walk.broken_rules, self.repeats(object)].concat()
    }

    /// One repeat anywhere in the stored object excuses them all.
    fn repeats(&self, object: &Value) -> Vec<Problem> {
        let within = |object| {
            let mut found = Vec::new();
            lists::repeats(self.root, object, &Place::Root, &mut found);
            found
        };
        let mut found = within(object);
        if !found.is_empty() && self.stored.is_some_and(|stored| !within(stored).is_empty()) {
            found.clear();
        }
        found
    }
}

impl<'a> Visit<'a> {
    fn of(node: &'a Node, value: &'a Value, at: &'a Place, stored: Option<&'a Value>) -> Self {
        // The root holds `metadata`, which the server never takes for unchanged.
        let comparable = stored.filter(|_| !matches!(at, Place::Root));
        Self {
            node,
            value,
            at,
            stored,
            unchanged: comparable.is_some_and(|stored| lists::is_unchanged(node, value, stored)),
            open: false,
        }
    }

    fn within(mut self, parent: Visit, open: bool) -> Self {
        self.unchanged |= parent.unchanged;
        self.open = open;
        self
    }

    fn is_open(&self) -> bool {
        self.open || self.node.constraints.preserves_unknown_fields
    }
}

impl<'a> Walk<'a> {
    fn new(context: &'a Context, in_branch: bool) -> Self {
        Self {
            context,
            in_branch,
            faults: Vec::new(),
            broken_rules: Vec::new(),
        }
    }

    fn visit(&mut self, visit: Visit) {
        let Visit {
            node, value, at, ..
        } = visit;
        if let Some(fault) = keywords::wrong_type(&node.constraints, value, at) {
            self.faults.extend((!visit.unchanged).then_some(fault));
            return;
        }
        let before = self.faults.len();
        if !visit.unchanged {
            keywords::check(node, value, at, &self.context.hints, &mut self.faults);
            self.branches(visit);
        }
        match value {
            Value::Object(fields) => self.fields(visit, fields),
            Value::Array(items) => self.items(visit, items),
            _ => {}
        }
        // Rules count on a sound structure, and would only repeat its faults less clearly.
        if !value.is_null() && !self.faults[before..].iter().any(is_error) {
            self.rules(visit);
        }
    }

    fn fields(&mut self, parent: Visit, fields: &Map<String, Value>) {
        let is_resource = parent.node.constraints.is_resource;
        for (name, value) in fields {
            let at = Place::Key(parent.at, name);
            let is_standard = is_resource && RESOURCE_FIELDS.contains(&name.as_str());
            if let Some(node) = parent.node.field(name) {
                let stored = parent.stored.and_then(|stored| stored.get(name));
                self.visit(Visit::of(node, value, &at, stored).within(parent, is_standard));
            } else if !(is_standard || self.in_branch || parent.is_open()) {
                self.faults.push(Problem {
                    help: self.context.hints.for_field(&parent.at.path(), name),
                    ..at.error("is not a known field")
                });
            }
        }
    }

    fn items(&mut self, parent: Visit, items: &[Value]) {
        let Some(node) = &parent.node.items else {
            return;
        };
        for (index, value) in items.iter().enumerate() {
            let at = Place::Index(parent.at, index);
            let stored =
                (parent.stored).and_then(|all| lists::counterpart(parent.node, value, all));
            self.visit(Visit::of(node, value, &at, stored).within(parent, parent.is_open()));
        }
    }

    fn rules(&mut self, visit: Visit) {
        let context = self.context;
        let subject = Subject {
            node: visit.node,
            value: visit.value,
            stored: visit.stored,
        };
        for rule in &visit.node.rules {
            let verdict = rule.judge(subject, context.verdicts);
            if !(visit.unchanged && rule.is_excusable(&verdict)) {
                (self.broken_rules).extend(rule.problems(&verdict, visit.value, visit.at));
            }
        }
    }

    fn branches(&mut self, visit: Visit) {
        let node = visit.node;
        for branch in &node.all_of {
            let faults = self.faults_in(branch, visit);
            self.faults.extend(faults);
        }
        self.alternatives(visit, &node.any_of, "at least one", |fits| fits > 0);
        self.alternatives(visit, &node.one_of, "exactly one", |fits| fits == 1);
        if let Some(not) = &node.not {
            let forbidden = std::slice::from_ref(&**not);
            self.alternatives(visit, forbidden, "none", |fits| fits == 0);
        }
    }

    /// `allowed` says how many of the branches the value may fit, and `words` says it to people.
    fn alternatives(
        &mut self,
        visit: Visit,
        branches: &[Node],
        words: &str,
        allowed: fn(usize) -> bool,
    ) {
        if branches.is_empty() {
            return;
        }
        let outcomes = branches.iter().map(|branch| self.faults_in(branch, visit));
        let (failing, fitting): (Vec<_>, Vec<_>) =
            outcomes.partition(|faults| faults.iter().any(is_error));
        if fitting.iter().any(|not_checked| !not_checked.is_empty()) {
            self.faults.extend(fitting.concat());
        } else if !allowed(fitting.len()) {
            let fits = fitting.len();
            let reasons = failing.iter().flatten().filter(|fault| is_error(fault));
            let reasons: Vec<_> = reasons.map(|fault| fault.message.as_str()).collect();
            let predicate =
                format!("fits {fits} of the forms that its schema lists, but must fit {words}");
            self.faults.push(Problem {
                help: (fits == 0).then(|| reasons.join("; or ")),
                ..visit.at.error(&predicate)
            });
        }
    }

    fn faults_in(&self, branch: &Node, visit: Visit) -> Vec<Problem> {
        let mut walk = Walk::new(self.context, true);
        walk.visit(Visit::of(branch, visit.value, visit.at, None));
        walk.faults
    }
}

fn is_error(problem: &Problem) -> bool {
    problem.severity == Severity::Error
}
