//! A set of objects on a server, and how to list it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Connection;
use super::contents::Contents;
use super::reduced::{Item, Reduced, in_one_pass};
use crate::model::cluster::{ApiKind, ClusterError};
use crate::model::karpenter::{POOL_LABEL, Text};

const PAGE_SIZE: usize = 500;
/// Ends a list that a faulty server would page for ever.
const MAX_PAGES: usize = 2000;

/// The most JSON that one list may hold, through an agent.
const MAX_FROM_AGENT: usize = 128 << 20;
/// Little of a pod is kept, and a cluster can have 150,000.
const MAX_PODS_FROM_AGENT: usize = 2 << 30;

/// A resource, or the part of it that a selector picks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    /// As RBAC and kubectl name it: `nodepools.karpenter.sh`.
    pub resource: Text,
    path: Text,
    /// Query parameters, each followed by `&`.
    selectors: Text,
}

impl Collection {
    pub fn of(api: &ApiKind) -> Self {
        let (group, plural) = (&api.kind.group, &api.plural);
        Self {
            resource: format!("{plural}.{group}").into(),
            path: format!("/apis/{group}/{}/{plural}", api.version).into(),
            selectors: Text::default(),
        }
    }

    /// `root` is the path of its group and version.
    pub fn built_in(root: &str, plural: &str) -> Self {
        Self {
            resource: plural.into(),
            path: format!("{root}/{plural}").into(),
            selectors: Text::default(),
        }
    }

    pub fn with_fields(mut self, selector: &str) -> Self {
        self.selectors = format!("{}fieldSelector={}&", self.selectors, escape(selector)).into();
        self
    }

    pub fn with_labels(mut self, selector: &str) -> Self {
        self.selectors = format!("{}labelSelector={}&", self.selectors, escape(selector)).into();
        self
    }

    /// Only the CRD of that kind. RBAC can grant this much by `resourceNames`.
    pub fn crd_of(api: &ApiKind) -> Self {
        Self::built_in("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions")
            .with_fields(&format!("metadata.name={}", Self::of(api).resource))
    }

    /// The Nodes that belong to a pool.
    pub fn nodes() -> Self {
        Self::built_in("/api/v1", "nodes").with_labels(POOL_LABEL)
    }

    pub fn other_nodes() -> Self {
        Self::built_in("/api/v1", "nodes").with_labels(&format!("!{POOL_LABEL}"))
    }

    /// Those that have not finished.
    pub fn pods() -> Self {
        Self::built_in("/api/v1", "pods")
            .with_fields("status.phase!=Succeeded,status.phase!=Failed")
    }

    pub fn url(&self, query: &str) -> String {
        format!("{}?{}{query}", self.path, self.selectors)
    }

    pub fn object_url(&self, name: &str) -> String {
        format!("{}/{}", self.path, escape(name))
    }
}

/// Makes text safe in a URL's path or query.
pub fn escape(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// A collection at one moment.
pub struct Listing<T> {
    pub contents: Contents<T>,
    pub resource_version: String,
}

/// Neither field has a default: JSON that is not a list must not read as an empty one.
#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Page<T> {
    metadata: PageMetadata,
    #[serde(deserialize_with = "super::access::or_default")]
    items: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default, rename = "continue")]
    next: String,
}

impl Connection {
    /// In bytes. Another team may run an agent, so the hub limits what it accepts from one.
    pub(super) fn size_limit(&self, collection: &Collection) -> usize {
        match self.transport().agent() {
            None => usize::MAX,
            Some(_) if *collection == Collection::pods() => MAX_PODS_FROM_AGENT,
            Some(_) => MAX_FROM_AGENT,
        }
    }

    /// A consistent read, never one from a cache that may lag.
    pub(super) async fn list<T: Reduced>(
        &self,
        collection: &Collection,
    ) -> Result<Listing<T>, ClusterError> {
        let mut items = Vec::new();
        let listing = self.list_in_pages(collection, |page| items.extend(page));
        Ok(Listing {
            resource_version: listing.await?,
            contents: items.into(),
        })
    }

    /// Hands over each page as it comes, and gives the list's `resourceVersion`.
    pub(super) async fn list_in_pages<T: Reduced>(
        &self,
        collection: &Collection,
        mut take: impl FnMut(Vec<Item<T>>),
    ) -> Result<String, ClusterError> {
        let action = format!("list {}", collection.resource);
        let what = format!("the list of {}", collection.resource);
        let mut query = format!("limit={PAGE_SIZE}");
        let (mut size, limit) = (0, self.size_limit(collection));
        for _ in 0..MAX_PAGES {
            let body = self.get(&action, &collection.url(&query)).await?;
            size += body.len();
            if size > limit {
                let cause = format!(
                    "it is larger than {} MiB, the most through an agent",
                    limit >> 20
                );
                return Err(ClusterError::malformed(what, cause));
            }
            let Page { metadata, items } =
                read_page(&body).map_err(|error| ClusterError::malformed(&what, error))?;
            take(items);
            if metadata.next.is_empty() {
                return Ok(metadata.resource_version);
            }
            query = format!("limit={PAGE_SIZE}&continue={}", escape(&metadata.next));
        }
        let cause = format!("it has more than {MAX_PAGES} pages");
        Err(ClusterError::malformed(what, cause))
    }
}

fn read_page<T: Reduced>(body: &[u8]) -> serde_json::Result<Page<Item<T>>> {
    if let Some(page) = in_one_pass(body) {
        return Ok(page);
    }
    let Page::<&RawValue> { metadata, items } = serde_json::from_slice(body)?;
    let items = items.iter().map(|json| Item::parse(json.get().as_bytes()));
    let items = items.collect::<Result<_, _>>()?;
    Ok(Page { metadata, items })
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use serde_json::{Value, json};

    use super::*;
    use crate::decide::plan::fixtures::{pool, with};
    use crate::io::kube::Packed;
    use crate::model::karpenter::Crd;

    fn list_of(items: &[&Value]) -> Vec<u8> {
        let list = json!({"metadata": {"resourceVersion": "9"}, "items": items});
        list.to_string().into()
    }

    fn assert_one_pass_reads_the_same<T: Reduced + Debug>(object: &Value) {
        let alone = Item::<T>::parse(object.to_string().as_bytes()).unwrap();
        let mut page: Page<Item<T>> = in_one_pass(&list_of(&[object])).unwrap();
        let [alone, listed] =
            [alone, page.items.remove(0)].map(|it| (it.name, it.resource_version, it.object));
        assert_eq!(alone, listed);
    }

    #[test]
    fn a_pool_that_does_not_parse_spoils_no_other_in_its_list() {
        let good = with(pool("good"), "/metadata/resourceVersion", "7");
        assert_one_pass_reads_the_same::<Packed>(&good);
        let bad = with(pool("bad"), "/metadata/generation", "one");
        let items = read_page::<Packed>(&list_of(&[&bad, &good])).unwrap().items;
        let outcomes = items.iter().map(|it| (it.name.as_str(), it.object.is_ok()));
        assert!(outcomes.eq([("bad", false), ("good", true)]));
    }

    #[test]
    fn a_crd_is_taken_for_a_known_one_only_if_its_spec_is_the_same() {
        let crd = |kind| {
            let spec = json!({"group": "lists.test", "names": {"kind": kind}, "versions": []});
            json!({"metadata": {"name": "things.lists.test", "resourceVersion": "7"}, "spec": spec})
        };
        let read = |kind| {
            let mut page = read_page::<Crd>(&list_of(&[&crd(kind)])).unwrap();
            page.items.remove(0).object.unwrap()
        };
        let all = ["A", "B", "A"].map(read);
        assert_eq!(
            all.each_ref().map(|it| it.kind().kind.clone()),
            ["A", "B", "A"]
        );
        assert_one_pass_reads_the_same::<Crd>(&crd("A"));
    }
}
