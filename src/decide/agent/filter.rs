//! Holds the hub's requests to the roles of `deploy/rbac`, whatever the agent's account could do.
//!
//! A request is taken apart and built again, so that the API server cannot read it differently.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, IF_NONE_MATCH};
use http::{HeaderValue, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::model::karpenter::Controller;
use crate::repo::yaml::{self, Diagnostic};

const ROLES: &str = concat!(
    include_str!("../../../deploy/rbac/observe.yaml"),
    "---\n",
    include_str!("../../../deploy/rbac/manage.yaml")
);
/// Every user may post this, and it stores nothing.
const ACCESS_REVIEW: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const PARAMETERS: [&str; 11] = [
    "allowWatchBookmarks",
    "continue",
    "dryRun",
    "fieldManager",
    "fieldSelector",
    "fieldValidation",
    "labelSelector",
    "limit",
    "resourceVersion",
    "timeoutSeconds",
    "watch",
];

type Query = BTreeMap<String, String>;

pub struct RequestFilter {
    rules: Vec<Rule>,
    is_read_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Option<Vec<String>>,
    verbs: Vec<String>,
}

impl RequestFilter {
    pub fn new(is_read_only: bool) -> Result<Self, Diagnostic> {
        let mut rules = Vec::new();
        for role in yaml::load("deploy/rbac", ROLES.as_bytes())? {
            rules.extend(role.get("rules").map_or(Ok(Vec::new()), yaml::from_node)?);
        }
        Ok(Self {
            rules,
            is_read_only,
        })
    }

    /// Gives the request to send, or what about it is refused.
    pub fn check(&self, request: Request<Bytes>) -> Result<Request<Bytes>, String> {
        let (head, mut body) = request.into_parts();
        let mut names = head.headers.keys();
        if let Some(name) =
            names.find(|it| **it == AUTHORIZATION || it.as_str().starts_with("impersonate-"))
        {
            return Err(format!("the header {name}"));
        }
        let (path, query) = (
            head.uri.path(),
            query(head.uri.query().unwrap_or_default())?,
        );
        let mut headers = http::HeaderMap::new();
        for name in [ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH] {
            headers.extend(head.headers.get(&name).map(|it| (name, it.clone())));
        }
        let method = head.method.as_str();
        if (method, path) != ("POST", ACCESS_REVIEW) {
            if self.allows(method, path, &query) != Some(true) {
                return Err(format!(
                    "{method} {path}, which is outside Fleetwright's roles"
                ));
            }
            let is_write = match method {
                "GET" => false,
                // A delete that has a body ignores its query.
                "DELETE" => {
                    let options = serde_json::from_slice::<Value>(&body)
                        .map_err(|_| "a delete with no options")?;
                    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                    body = options.to_string().into();
                    options["dryRun"] != json!(["All"])
                }
                _ => query.get("dryRun").is_none_or(|it| it != "All"),
            };
            if is_write && self.is_read_only {
                return Err("every write, since it runs with --read-only".into());
            }
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .finish();
        let uri = format!("{path}{}{query}", if query.is_empty() { "" } else { "?" });
        let checked = Request::builder().method(head.method).uri(uri).body(body);
        let mut checked = checked.map_err(|error| error.to_string())?;
        *checked.headers_mut() = headers;
        Ok(checked)
    }

    /// `None` for any shape of path that we never ask for, such as another subresource's.
    fn allows(&self, method: &str, path: &str, query: &Query) -> Option<bool> {
        let segments = Vec::from_iter(path.strip_prefix('/')?.split('/'));
        let (group, rest) = match &segments[..] {
            // The roles allow any path behind this port, and we need only one.
            [
                "api",
                "v1",
                "namespaces",
                namespace,
                "services",
                Controller::METRICS_SERVICE,
                "proxy",
                "metrics",
            ] => {
                return Some(method == "GET" && is_plain(namespace) && query.is_empty());
            }
            all if !all.iter().copied().all(is_plain) => return None,
            ["version" | "apis"] | ["apis", _, _] => return Some(method == "GET"),
            ["api", "v1", rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let selected = query
            .get("fieldSelector")
            .and_then(|it| it.strip_prefix("metadata.name="));
        let (verb, resource, name) = match (method, rest, query.get("watch").map(String::as_str)) {
            ("GET", [resource], None) => ("list", resource, selected),
            ("GET", [resource], Some("true")) => ("watch", resource, selected),
            ("GET", [resource, name], None) => ("get", resource, Some(*name)),
            ("POST", [resource], None) => ("create", resource, None),
            ("PATCH", [resource, name], None) => ("patch", resource, Some(*name)),
            ("DELETE", [resource, name], None) => ("delete", resource, Some(*name)),
            _ => return None,
        };
        let has = |all: &Vec<String>, one: &str| all.iter().any(|it| it == one);
        Some(self.rules.iter().any(|rule| {
            has(&rule.api_groups, group)
                && has(&rule.resources, resource)
                && has(&rule.verbs, verb)
                && (rule.resource_names.iter()).all(|names| name.is_some_and(|it| has(names, it)))
        }))
    }
}

/// It has only one spelling: no escape, and no dot segment.
fn is_plain(segment: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || ".-".contains(it);
    segment.starts_with(|it: char| it.is_ascii_alphanumeric()) && segment.chars().all(is_allowed)
}

fn query(text: &str) -> Result<Query, String> {
    let mut query = Query::new();
    for (key, value) in form_urlencoded::parse(text.as_bytes()).into_owned() {
        if !PARAMETERS.contains(&&*key) || query.insert(key.clone(), value).is_some() {
            return Err(format!("the parameter {key:?}"));
        }
    }
    Ok(query)
}

#[cfg(test)]
mod tests {
    use super::*;

    const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

    /// A line is a method, a target and perhaps a body.
    fn request(line: &str) -> Request<Bytes> {
        let line = line.replace("POOLS", POOLS);
        let mut words = line.splitn(3, ' ').map(String::from);
        let mut next = || words.next().unwrap_or_default();
        let head = Request::builder().method(&*next()).uri(next());
        head.body(next().into()).unwrap()
    }

    fn passes(is_read_only: bool, line: &str) -> bool {
        RequestFilter::new(is_read_only)
            .unwrap()
            .check(request(line))
            .is_ok()
    }

    #[test]
    fn reads_and_dry_runs_always_pass_and_writes_unless_it_is_read_only() {
        for line in [
            "GET /apis",
            "GET /apis/karpenter.sh/v1",
            "GET /version",
            "GET /api/v1/namespaces/karpenter/services/karpenter:http-metrics/proxy/metrics",
            "GET POOLS/web",
            "GET /api/v1/pods?fieldSelector=status.phase%3DPending&watch=true&resourceVersion=1",
            "GET /apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dkarpenter-leader-election&limit=500",
            "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews {}",
            "POST POOLS?dryRun=All {}",
            "PATCH POOLS/web?fieldManager=fleetwright&dryRun=All []",
            r#"DELETE POOLS/web {"dryRun": ["All"]}"#,
        ] {
            assert!(passes(true, line) && passes(false, line), "{line}");
        }
        for line in [
            "POST POOLS {}",
            "PATCH POOLS/web?dryRun= []",
            "PATCH POOLS/web?fieldManager=x;dryRun=All []",
            "DELETE POOLS/web?dryRun=All {}",
            r#"DELETE POOLS/web {"dryRun": ["All"], "dryRun": []}"#,
            r#"DELETE POOLS/web {"DryRun": ["All"]}"#,
        ] {
            assert!(!passes(true, line) && passes(false, line), "{line}");
        }
    }

    #[test]
    fn nothing_outside_the_roles_passes_however_it_is_spelled() {
        for line in [
            "GET /api/v1/secrets",
            "GET /api/v1/namespaces/default/secrets/db",
            "GET /api/v1/watch/secrets",
            "GET /api/v1/namespaces/karpenter/services/karpenter:http-metrics/proxy/debug/pprof/heap",
            "GET /api/v1/namespaces/../services/karpenter:http-metrics/proxy/metrics",
            "GET /api/v1/namespaces/vault/services/vault:http/proxy/metrics",
            "GET /api/v1/%73ecrets",
            "GET /api/v1/pods/../secrets",
            "GET /api/v1/Secrets",
            "GET //api/v1/secrets",
            "GET /apis//v1/secrets",
            "GET /apis/../logs",
            "GET /apis/%2e%2e/logs",
            "GET POOLS/..%2f..%2f..%2f..%2fapi%2fv1%2fsecrets",
            "GET POOLS/",
            "GET /logs",
            "GET /api/v1/nodes/a/proxy",
            "GET /api/v1/nodes/a",
            "POST /api/v1/namespaces/default/pods/a/exec",
            "GET /api/v1/pods?command=sh",
            "GET /apis/batch/v1/cronjobs?watch=true",
            "GET /apis/batch/v1/cronjobs?watch=1",
            "GET /apis/coordination.k8s.io/v1/leases",
            "GET /apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dkube-scheduler",
            "GET /apis/coordination.k8s.io/v1/leases?fieldSelector=&fieldSelector=metadata.name%3Dkarpenter-leader-election",
            "POST /apis/karpenter.sh/v1 {}",
            "DELETE POOLS {}",
            "DELETE POOLS/web",
            "PUT POOLS/web {}",
            "PATCH POOLS/web/status []",
            "DELETE /apis/karpenter.sh/v1/nodeclaims/a {}",
            "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings?dryRun=All {}",
        ] {
            assert!(!passes(false, line), "{line}");
        }
    }

    #[test]
    fn the_hub_chooses_neither_the_user_nor_the_server() {
        let filter = RequestFilter::new(false).unwrap();
        let with = |name: &'static str| {
            let mut request = request("GET https://elsewhere.invalid/apis");
            request
                .headers_mut()
                .insert(name, HeaderValue::from_static("admin"));
            filter.check(request)
        };
        for name in [
            "impersonate-user",
            "impersonate-extra-scopes",
            "authorization",
        ] {
            assert_eq!(with(name).unwrap_err(), format!("the header {name}"));
        }
        let sent = with("x-remote-user").unwrap();
        assert_eq!(
            (sent.uri().to_string(), sent.headers().len()),
            ("/apis".into(), 0)
        );
    }
}
