//! From live clusters to the files of a fleet repository.
//!
//! ```text
//! Observed ─▶ harvest ─▶ tidy ─▶ template ─▶ render ─▶ patches for the rest ─▶ render ─▶ proof
//! ```
//!
//! Templates are a guess at what people would write. Whatever they miss becomes a patch, and the
//! real renderer judges the result, so a poor guess costs only looks.

mod layout;
mod naming;
mod normalize;
mod selection;
mod template;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::cluster::Observed;
use crate::model::karpenter::{ObjectId, differences};
use crate::model::snapshot::{FileError, Snapshot};
use crate::repo::fleet::Fleet;
use crate::repo::render::{Desired, ProposedPatch};
use crate::repo::yaml::Diagnostic;
use layout::Layout;
use selection::{Family, ImportSelection};

/// A cluster that has been read in full.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub context: &'a str,
    pub observed: &'a Observed,
}

/// A fleet that is known to render back to what its clusters hold.
pub struct Import {
    /// Each path and content, with `fleet.yaml` first.
    pub files: Vec<(String, String)>,
    /// The folders that are read whole, and so must hold nothing else.
    pub folders: Vec<String>,
    /// What the files give for each member.
    pub renders: Vec<Desired>,
    /// The objects that are not imported, each with the reason and its clusters.
    pub left_out: BTreeMap<(ObjectId, String), Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("the imported files would not load, so none was written: {0}")]
    Unreadable(#[from] Diagnostic),
    #[error("the imported files would not load, so none was written: {0}")]
    Path(#[from] FileError),
    #[error("cannot write the objects as YAML: {0}")]
    Yaml(#[from] serde_saphyr::SerializeError),
    #[error(
        "the imported files would not give {id} as `{cluster}` has it ({field}), so none was \
         written: `--except {id}` imports the rest"
    )]
    Unfaithful {
        cluster: String,
        id: ObjectId,
        field: String,
    },
}

/// `except` names further objects to leave out.
pub fn import(fleet: &str, members: &[Member], except: &[String]) -> Result<Import, ImportError> {
    let ImportSelection {
        mut families,
        left_out,
    } = ImportSelection::of(members, except);
    families.iter_mut().for_each(normalize::tidy);
    let mut layout = Layout::new(fleet, members, &families);

    let rough = render(&layout.files()?)?;
    for family in &families {
        for held in &family.held {
            let manifest = rough[held.member].rendered.objects.get(&family.id);
            let patch = manifest
                .and_then(|it| ProposedPatch::between(&family.id, &it.to_json(), &held.manifest));
            if let Some(patch) = patch {
                layout.add_patch(&family.id, held.member, json!(patch));
            }
        }
    }

    let files = layout.files()?;
    let renders = render(&files)?;
    prove(&families, &renders)?;
    Ok(Import {
        files,
        folders: layout.folders(),
        renders,
        left_out,
    })
}

fn render(files: &[(String, String)]) -> Result<Vec<Desired>, ImportError> {
    let snapshot = Snapshot::in_memory(files.iter().map(|(path, text)| (path.as_str(), text)))?;
    let fleet = Arc::new(Fleet::load(&snapshot)?);
    let renders = Desired::render(&snapshot, &fleet, &Vec::from_iter(&fleet.clusters), |_| {
        Vec::new()
    });
    Ok(renders.into_iter().collect::<Result<_, _>>()?)
}

/// Each cluster gets just its own objects, and each, with that cluster's defaults, is as it was
/// read.
fn prove(families: &[Family], renders: &[Desired]) -> Result<(), ImportError> {
    let unfaithful = |desired: &Desired, id: &ObjectId, field: String| ImportError::Unfaithful {
        cluster: desired.cluster.name.clone(),
        id: id.clone(),
        field,
    };
    let mut proven = BTreeSet::new();
    for Family { id, held } in families {
        for held in held {
            let desired = &renders[held.member];
            let manifest = desired.rendered.objects.get(id);
            let mut object = manifest.map_or(Value::Null, |manifest| manifest.to_json());
            held.schema.apply_defaults(&mut object);
            if let Some(difference) = differences(&held.original, &object).first() {
                return Err(unfaithful(desired, id, difference.path.to_string()));
            }
            proven.insert((held.member, id));
        }
    }
    for (member, desired) in renders.iter().enumerate() {
        let mut ids = desired.rendered.objects.keys();
        if let Some(id) = ids.find(|id| !proven.contains(&(member, id))) {
            return Err(unfaithful(desired, id, "it has none".into()));
        }
    }
    Ok(())
}
