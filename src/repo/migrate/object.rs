//! One object on its way to v1.

use serde_json::{Value, json};

use super::Note;
use crate::repo::render::is_mark;
use crate::repo::yaml::Node;

const SERVER_METADATA: [&str; 5] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

pub struct Object<'a> {
    node: &'a Node,
    pub value: Value,
    /// Further classes that were split from this one.
    pub copies: Vec<Value>,
    remarks: Vec<String>,
    doubt: Option<String>,
}

impl<'a> Object<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self {
            node,
            value: node.to_json(),
            copies: Vec::new(),
            remarks: Vec::new(),
            doubt: None,
        }
    }

    pub fn file(&self) -> &'a str {
        self.node.location().file()
    }

    /// Empty if there is no text at that JSON pointer.
    pub fn text(&self, pointer: &str) -> &str {
        self.get(pointer).and_then(Value::as_str).unwrap_or("")
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// What it was in its file.
    pub fn was(&self, api_version: &str, kind: &str) -> bool {
        let field = |name| self.node.get(name).and_then(Node::as_str);
        field("apiVersion") == Some(api_version) && field("kind") == Some(kind)
    }

    pub fn get(&self, pointer: &str) -> Option<&Value> {
        self.value.pointer(pointer).filter(|value| !value.is_null())
    }

    /// Makes the parents too.
    pub fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
        let patch = keys.fold(value.into(), |inner, key| json!({key: inner}));
        json_patch::merge(&mut self.value, &patch);
    }

    pub fn take(&mut self, parent: &str, key: &str) -> Option<Value> {
        let taken = self.value.pointer_mut(parent)?.as_object_mut()?.remove(key);
        taken.filter(|value| !value.is_null())
    }

    /// Drops what `kubectl get` leaves: a stale hash would make Karpenter replace every node.
    pub fn begin(&mut self, api_version: &str) {
        self.set("/apiVersion", api_version);
        self.take("", "status");
        for key in SERVER_METADATA {
            self.take("/metadata", key);
        }
        if let Some(Value::Object(marks)) = self.value.pointer_mut("/metadata/annotations") {
            marks.retain(|key, _| !is_mark(key));
        }
        self.drop_empty_annotations();
    }

    pub fn drop_empty_annotations(&mut self) {
        if self.get("/metadata/annotations") == Some(&json!({})) {
            self.take("/metadata", "annotations");
        }
    }

    pub fn remark(&mut self, message: impl Into<String>) {
        self.remarks.push(message.into());
    }

    /// Puts it back as it was.
    pub fn give_up(&mut self, reason: impl Into<String>) {
        *self = Self {
            doubt: Some(reason.into()),
            ..Self::new(self.node)
        };
    }

    pub fn is_undecided(&self) -> bool {
        self.doubt.is_some()
    }

    pub fn results(&self) -> Vec<Value> {
        self.copies.iter().chain([&self.value]).cloned().collect()
    }

    pub fn notes(&self) -> impl Iterator<Item = Note> {
        let messages = self.remarks.iter().chain(&self.doubt);
        messages.map(|message| Note {
            line: Some(self.node.location().line()),
            object: Some(format!("{}/{}", self.text("/kind"), self.name())),
            ..Note::on_file(self.file(), self.is_undecided(), message)
        })
    }
}

/// Said of an object that lacks required fields. A default added to a patch would beat its base.
pub const PARTIAL: &str = "it is incomplete, so it is taken for a patch, and gains no defaults";
