//! `explain`: the file, line, patch and value behind each field of one object.

use clap::Args;

use super::args::{DiffArgs, Shared};
use super::{Error, output};
use crate::io::helm;
use crate::model::humanize::list;
use crate::model::karpenter::{FieldPath, ObjectId};
use crate::model::suggest;
use crate::repo::fleet::Selection;
use crate::repo::render::{self, Desired};
use crate::report::{Explanation, Verdict};

#[derive(Debug, Args)]
pub struct ExplainArgs {
    /// A cluster of the fleet
    #[arg(value_name = "CLUSTER")]
    name: String,
    /// The object, such as NodePool/default
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Only this field and those below it, such as spec.limits
    field: Option<FieldPath>,
    #[command(flatten)]
    diff: DiffArgs,
}

pub fn run(shared: &Shared, args: &ExplainArgs) -> Result<Verdict, Error> {
    let (snapshot, fleet) = shared.fleet()?;
    let selection = Selection {
        shards: None,
        names: vec![args.name.clone()],
        selector: None,
    };
    for desired in Desired::render(&snapshot, &fleet, &selection.of(&fleet)?, helm::run) {
        let desired = desired?;
        let id = find(&desired, &args.object)?;
        let within = args.field.clone().unwrap_or_default();
        let fields = render::explain(&desired, id, &within).unwrap_or_default();
        if fields.is_empty() {
            return Err(no_field(&desired, id, &within));
        }
        let report = Explanation::new(&args.name, id, fields, args.diff.user_data());
        output::document(&report, || report.page(), shared.output)?;
    }
    Ok(Verdict::Clean)
}

/// As in kubectl, a kind is taken in any case, and may have its group after it.
fn find<'a>(desired: &'a Desired, object: &str) -> Result<&'a ObjectId, Error> {
    let ids = || desired.rendered.objects.keys();
    let (kind, name) = object.split_once('/').unwrap_or((object, ""));
    let is_meant = |id: &&ObjectId| {
        let spellings = [
            id.kind.kind.clone(),
            format!("{}.{}", id.kind, id.kind.group),
        ];
        id.name == name && spellings.iter().any(|it| it.eq_ignore_ascii_case(kind))
    };
    ids().find(is_meant).ok_or_else(|| {
        let known: Vec<_> = ids().map(ToString::to_string).collect();
        let help = suggest::did_you_mean(object, known.iter().map(String::as_str));
        let help = help.unwrap_or_else(|| match known.is_empty() {
            true => "its render is empty".into(),
            false => format!("it has {}", list(&known, 12)),
        });
        let cluster = &desired.cluster.name;
        Error::Usage(format!("Git gives {cluster} no `{object}`: {help}"))
    })
}

fn no_field(desired: &Desired, id: &ObjectId, field: &FieldPath) -> Error {
    let all = render::explain(desired, id, &FieldPath::default()).unwrap_or_default();
    let depth = field.steps().len();
    let prefix = |path: &FieldPath| FieldPath::from_iter(path.steps().iter().take(depth).cloned());
    let known: Vec<_> = all.iter().map(|it| prefix(&it.path).to_string()).collect();
    let help = suggest::did_you_mean(&field.to_string(), known.iter().map(String::as_str));
    let help = help.unwrap_or_else(|| "a cluster may still give it a default".into());
    Error::Usage(format!("Git does not set `{field}` in {id}: {help}"))
}
