//! Image selectors that replace nodes with no commit, or that select nothing.

use super::{Against, Code, Problem, Subject};
use crate::model::code::Severity;
use crate::model::karpenter::{FieldPath, ImageTerm, Provider, Step};
use crate::repo::render::Desired;

pub fn check(desired: &Desired, class: &Subject<'_>, against: Against<'_>) -> Vec<Problem> {
    let floating =
        ImageTerm::all(class.spec()).filter_map(|term| floating(desired, class, against, term));
    floating.chain(unsupported(class, against)).collect()
}

/// Most classes float on purpose, so this is a note. It is a warning for the change that sets the
/// selector, and in a fleet with a rollout, whose waves a new image would bypass.
fn floating(
    desired: &Desired,
    class: &Subject<'_>,
    against: Against<'_>,
    term: ImageTerm<'_>,
) -> Option<Problem> {
    let what = term.floats()?;
    let is_changed =
        matches!(term.path.steps(), [_, Step::Key(list), ..] if against.changes(class, list));
    let message = format!(
        "{what}, so a new image replaces every node, with no commit and in all clusters at once"
    );
    let help = "pin a version or an id, and raise it in Git";
    let mut problem = Code::FloatingImage.at(term.path, message).with_help(help);
    if desired.fleet.rollout.is_some() || is_changed {
        problem.severity = Severity::Warning;
    }
    Some(problem)
}

fn unsupported(class: &Subject<'_>, against: Against<'_>) -> Option<Problem> {
    let Against::Live(observed) = against else {
        return None;
    };
    let support = (Provider::of_class_kind(&class.id.kind.kind).family_support)(class.spec())?;
    let (cause, help) = support.gap(observed.kubernetes()?)?;
    let term = ImageTerm::all(class.spec()).next();
    let path = term.map_or_else(|| FieldPath::of(&["spec", "imageFamily"]), |it| it.path);
    Some(Code::UnsupportedImageFamily.at(path, cause).with_help(help))
}
