//! The report of `explain`: what made each field of one object.

use serde::Serialize;
use serde_json::Value;

use super::field::value_text;
use super::page::plain;
use super::{Page, Tone};
use crate::decide::drift::UserData;
use crate::model::karpenter::ObjectId;
use crate::model::karpenter::user_data_digest;
use crate::repo::render::{How, Input, Origin};

/// How much of a value a line shows.
const WIDTH: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    pub cluster: String,
    pub kind: String,
    pub name: String,
    pub fields: Vec<Origin>,
}

impl Explanation {
    pub fn new(cluster: &str, id: &ObjectId, mut fields: Vec<Origin>, user_data: UserData) -> Self {
        if user_data == UserData::Digest {
            let secret = fields.iter_mut().filter(|field| field.path.is_user_data());
            secret.for_each(hide);
        }
        Self {
            cluster: cluster.into(),
            kind: id.kind.kind.clone(),
            name: id.name.clone(),
            fields,
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        page.heading(format!("{}/{} in {}", self.kind, self.name, self.cluster));
        for field in &self.fields {
            let value = match &field.value {
                Some(value) => plain(format!("{}: {}", field.path, shown(value))),
                None => Tone::Warn.on(format!("{}: (removed)", field.path)),
            };
            page.item(
                [value, Tone::Quiet.on(format!("← {}", field.place))],
                Vec::from_iter(field.steps().into_iter().map(plain)),
            );
        }
        page
    }
}

/// With `userData` go its earlier texts, and the values that were spliced into it.
fn hide(field: &mut Origin) {
    let inputs = field
        .inputs
        .iter_mut()
        .filter(|it| !it.name.starts_with("cluster"));
    let inputs = inputs.flat_map(|it| {
        let lower = it.over.iter_mut().map(|setting| &mut setting.value);
        it.value.iter_mut().chain(lower)
    });
    let earlier = field.replaces.iter_mut().map(|setting| &mut setting.value);
    for value in field.value.iter_mut().chain(earlier).chain(inputs) {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        *value = user_data_digest(&text).into();
    }
}

impl Origin {
    /// What besides its own line made the field so, each in a few words.
    pub fn steps(&self) -> Vec<String> {
        let entry = &self.entry;
        let step = match self.how {
            How::Manifest | How::Expression => None,
            How::Chart => Some(format!("by the chart at {entry}")),
            How::Patch => Some(format!("by the patch at {entry}")),
            How::Metadata => Some("by the kustomization".into()),
            How::Replacement => Some(format!("by the replacement at {entry}")),
            How::Override => Some(format!("by the override at {entry}")),
        };
        let expressions = self.expressions.iter().map(|text| format!("from {text}"));
        let earlier = self.replaces.iter();
        let earlier = earlier.map(|old| format!("was {} at {}", shown(&old.value), old.place));
        let lines = step.into_iter().chain(expressions);
        lines
            .chain(self.inputs.iter().map(input))
            .chain(earlier)
            .collect()
    }
}

fn input(input: &Input) -> String {
    let name = &input.name;
    let mut line = match (&input.value, &input.place) {
        (Some(value), Some(place)) => format!("{name} is {}, set at {place}", shown(value)),
        (Some(value), None) => format!("{name} is {}", shown(value)),
        (None, Some(place)) => format!("{name} comes from the `forEach` at {place}"),
        (None, None) => format!("{name} is not set"),
    };
    for lower in &input.over {
        line += &format!(", over {} at {}", shown(&lower.value), lower.place);
    }
    line
}

fn shown(value: &Value) -> String {
    let text = value_text(value);
    match text.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
