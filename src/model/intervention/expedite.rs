//! One commit's fields, ahead of the revision that has them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Spec;
use crate::model::audit::Act;
use crate::model::humanize::list;
use crate::model::karpenter::FieldPath;
use crate::model::snapshot::Revision;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expedite {
    pub commit: String,
    #[serde(flatten)]
    pub act: Act,
    /// Each with its new value, or with none if the commit removes it.
    pub fields: Vec<(FieldPath, Option<Value>)>,
    /// The object's revision has the commit. It stays on record, for a rollback to one that lacks it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_landed: bool,
}

impl Expedite {
    pub(super) fn lay_over(&self, mut spec: Spec) -> Spec {
        if self.has_landed {
            return spec;
        }
        if self
            .fields
            .iter()
            .any(|(path, _)| path.is_within("spec.disruption"))
        {
            spec.entry("disruption")
                .or_insert_with(super::usual_disruption);
        }
        let mut object = json!({"spec": spec});
        for (path, value) in &self.fields {
            path.set(&mut object, value.clone());
        }
        object["spec"].as_object().cloned().unwrap_or_default()
    }

    pub fn describe(&self) -> String {
        let fields = list(self.fields.iter().map(|(path, _)| path), 3);
        let (commit, Act { by, at, .. }) = (Revision::shorten(&self.commit), &self.act);
        format!(
            "{commit} is expedited for {fields}, by {by} since {at:.0}{}",
            self.act.note()
        )
    }
}
