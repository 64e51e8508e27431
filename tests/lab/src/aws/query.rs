//! AWS's query protocol, which EC2 and IAM speak: a form in, and XML out.

use std::collections::BTreeMap;
use std::ops::Index;

use aws_smithy_xml::encode::{ScopeWriter, XmlWriter};
use axum::response::{IntoResponse, Response};
use globset::Glob;
use http::StatusCode;
use serde_json::{Value, json};

use super::Answer;
use crate::object::Labels;

/// A request's parameters as a tree: `Filter.1.Name=x` is `query["Filter"]["1"]["Name"]`.
#[derive(Default)]
pub struct Query {
    value: String,
    children: BTreeMap<String, Query>,
}

impl Index<&str> for Query {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        static ABSENT: Query = Query {
            value: String::new(),
            children: BTreeMap::new(),
        };
        self.children.get(key).unwrap_or(&ABSENT)
    }
}

impl Query {
    pub fn parse(form: &str) -> Self {
        let mut root = Self::default();
        for (path, value) in url::form_urlencoded::parse(form.as_bytes()) {
            let leaf = path.split('.').fold(&mut root, |node, key| {
                node.children.entry(key.to_owned()).or_default()
            });
            leaf.value = value.into_owned();
        }
        root
    }

    pub fn text(&self) -> &str {
        &self.value
    }

    /// The items of a list, in no particular order.
    pub fn items(&self) -> impl Iterator<Item = &Self> {
        self.children.values()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().map(Self::text)
    }

    /// A list of tags.
    pub fn tags(&self) -> Labels {
        let tag = |tag: &Self| (tag["Key"].value.clone(), tag["Value"].value.clone());
        self.items().map(tag).collect()
    }

    /// Whether a resource is among the ids under `id_key`, if any, and passes every filter.
    /// `fields` has its value for each filter name, with its id first.
    pub fn selects(&self, id_key: &str, fields: &[(&str, &str)], tags: &Labels) -> bool {
        let passes = |filter: &Self| {
            let name = filter["Name"].text();
            let own: Vec<&str> = match name.strip_prefix("tag:") {
                Some(key) => tags.get(key).map(String::as_str).into_iter().collect(),
                None if name == "tag-key" => tags.keys().map(String::as_str).collect(),
                None => Vec::from_iter(fields.iter().filter(|it| it.0 == name).map(|it| it.1)),
            };
            let patterns = filter["Value"].texts().flat_map(Glob::new);
            (patterns.map(|pattern| pattern.compile_matcher()))
                .any(|pattern| own.iter().any(|value| pattern.is_match(value)))
        };
        let ids: Vec<_> = self[id_key].texts().collect();
        (ids.is_empty() || fields.first().is_some_and(|(_, id)| ids.contains(id)))
            && self["Filter"].items().all(passes)
    }
}

/// The two dialects, which wrap lists, results and errors differently.
#[derive(Clone, Copy)]
pub enum Protocol {
    Ec2,
    Iam,
}

impl Protocol {
    pub fn respond(self, action: &str, answer: Answer) -> Response {
        let (status, root, body) = match answer {
            Ok(result) => {
                let body = match self {
                    Self::Ec2 => result,
                    Self::Iam => json!({format!("{action}Result"): result}),
                };
                (StatusCode::OK, format!("{action}Response"), body)
            }
            Err(error) => {
                let error = json!({"Error": {"Code": error.code, "Message": error.message}});
                let (root, body) = match self {
                    Self::Ec2 => ("Response", json!({"Errors": error})),
                    Self::Iam => ("ErrorResponse", error),
                };
                (StatusCode::BAD_REQUEST, root.to_owned(), body)
            }
        };
        let mut xml = String::new();
        self.write(XmlWriter::new(&mut xml).start_el(&root).finish(), &body);
        (status, [("content-type", "text/xml")], xml).into_response()
    }

    fn write(self, mut element: ScopeWriter, value: &Value) {
        let item = match self {
            Self::Ec2 => "item",
            Self::Iam => "member",
        };
        match value {
            Value::Object(fields) => {
                for (name, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
                    self.write(element.start_el(name).finish(), field);
                }
            }
            Value::Array(items) => {
                for each in items {
                    self.write(element.start_el(item).finish(), each);
                }
            }
            Value::String(text) => element.data(text),
            scalar => element.data(&scalar.to_string()),
        }
    }
}
