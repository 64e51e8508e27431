//! The server's rules for any object's labels, annotations and size, which no CRD states.

use serde::Serialize;

use super::place::Place;
use crate::model::humanize::thousands;
use crate::model::karpenter::FieldPath;
use crate::repo::fleet::names::{LABEL_RULE, is_label_key, is_label_value};
use crate::repo::render::Manifest;
use crate::repo::validate::Problem;
use crate::repo::yaml::View;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// etcd's default limit on one request.
const MAX_OBJECT_BYTES: usize = 1536 << 10;

pub fn check(manifest: &Manifest) -> Vec<Problem> {
    let metadata = Place::Key(&Place::Root, "metadata");
    let labels = Place::Key(&metadata, "labels");
    let annotations = Place::Key(&metadata, "annotations");
    let mut found = Vec::new();
    for (key, value) in &manifest.labels {
        let at = Place::Key(&labels, key);
        if !is_label_key(key) {
            found.push(bad_key(&at));
        }
        if !is_label_value(value) {
            let problem = at.must(&value.as_str().into(), "be a label value");
            found.push(problem.with_help(LABEL_RULE));
        }
    }
    let mut bytes = 0;
    for (key, value) in &manifest.annotations {
        bytes += key.len() + value.len();
        if !is_label_key(&key.to_lowercase()) {
            found.push(bad_key(&Place::Key(&annotations, key)));
        }
    }
    if bytes > MAX_ANNOTATION_BYTES {
        let (bytes, most) = (thousands(bytes), thousands(MAX_ANNOTATION_BYTES));
        found.push(annotations.error(&format!("has {bytes} bytes, but must have at most {most}")));
    } else {
        found.extend(too_large(manifest));
    }
    found
}

/// Points at the largest field of `spec`.
fn too_large(manifest: &Manifest) -> Option<Problem> {
    let bytes = json_size(manifest);
    (bytes > MAX_OBJECT_BYTES).then(|| {
        let (bytes, most) = (thousands(bytes), thousands(MAX_OBJECT_BYTES));
        let fault = format!("has {bytes} bytes, but the API server stores at most {most}");
        let mut problem = Place::Root.error(&fault);
        let fields = manifest.spec_view().into_iter().flat_map(View::fields);
        if let Some((name, _)) = fields.max_by_key(|(_, value)| json_size(value)) {
            problem.path = FieldPath::of(&["spec", name]);
        }
        problem
    })
}

fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

fn bad_key(at: &Place) -> Problem {
    let help = format!("after an optional prefix like `example.com/`, {LABEL_RULE}");
    at.error("is not a valid key").with_help(help)
}
