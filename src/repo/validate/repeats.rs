//! One mistake can fail several checks. Only the finding that explains it best is kept.

use std::collections::BTreeMap;

use super::{Code, Problem};
use crate::model::code::Severity;
use crate::model::karpenter::{FieldPath, ObjectId, Step};
use crate::repo::render::Desired;

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// Every other message would quote a value that looks right.
    InvisibleCharacter,
    /// It says what to write, which a CRD's rule often does not.
    SpecificError,
    SchemaError,
    Other,
}

/// Of the problems of one object at one field, drops those that an error there explains better.
pub fn remove(problems: &mut Vec<Problem>, desired: &Desired, id: &ObjectId) {
    let precedence = |problem: &Problem| {
        // An error that `checks:` turns down must not hide another.
        let usual = (problem.code, problem.severity);
        let severity = (desired.fleet.checks).severity(usual, &desired.cluster, Some(id));
        match problem.code {
            _ if severity != Some(Severity::Error) => Precedence::Other,
            Code::InvisibleCharacter => Precedence::InvisibleCharacter,
            Code::InvalidPool | Code::OverlayRejected | Code::UserData => Precedence::SpecificError,
            Code::Schema => Precedence::SchemaError,
            _ => Precedence::Other,
        }
    };
    let mut best = BTreeMap::new();
    for problem in problems.iter() {
        let rank = precedence(problem);
        for path in list_or_item(&problem.path)
            .into_iter()
            .chain([problem.path.clone()])
        {
            let known = best.entry(path).or_insert(rank);
            *known = rank.min(*known);
        }
    }
    // These are about one line of a field, and another line can have another mistake.
    let is_about_line = |code| matches!(code, Code::UserData | Code::InvisibleCharacter);
    problems.retain(|problem| {
        is_about_line(problem.code) || best.get(&problem.path) == Some(&precedence(problem))
    });
}

/// The list that holds an item, or the item that holds a field. A CRD's rule often points there.
fn list_or_item(path: &FieldPath) -> Option<FieldPath> {
    let (_, parent) = path.steps().split_last()?;
    let in_list = matches!(path.steps(), [.., Step::Index(_)] | [.., Step::Index(_), _]);
    in_list.then(|| parent.iter().cloned().collect())
}
