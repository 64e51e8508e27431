//! Builders for pure tests, and a cluster in memory that takes our requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Context, Desired, HoldKind, Plan, Replies, Reply, decide};
use crate::model::cluster::{ApiKind, HealthSignals, KindView, Observed, Request};
use crate::model::karpenter::{Crd, GroupKind, ObjectId, PoolSpec, pool_hash};
use crate::model::snapshot::Snapshot;
use crate::model::workload::{Sources, Workloads};
use crate::repo::fleet::Fleet;
use crate::repo::yaml;

/// 2030-01-07T12:00:00Z, a Monday.
pub const NOW: Timestamp = Timestamp::constant(1_894_017_600, 0);

static CRDS: LazyLock<BTreeMap<GroupKind, Arc<Crd>>> = LazyLock::new(|| {
    let load = |text: &str| {
        Arc::new(typed(
            &yaml::load("crd", text.as_bytes()).unwrap()[0].to_json(),
        ))
    };
    let class = id_of(&class("any")).kind;
    BTreeMap::from([
        (
            GroupKind::pool(),
            load(include_str!("../../../schemas/crds/nodepool.yaml")),
        ),
        (
            class,
            load(include_str!("../../../schemas/crds/ec2nodeclass.yaml")),
        ),
    ])
});

pub fn pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"limits": {"cpu": 100}, "template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"},
            "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}],
        }}},
    })
}

pub fn class(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"alias": "al2023@v20260101"}],
            "subnetSelectorTerms": [{"id": "subnet-1"}],
            "securityGroupSelectorTerms": [{"id": "sg-1"}],
        },
    })
}

/// A running claim of four vCPU.
pub fn claim(name: &str, pool: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": pool, "kubernetes.io/arch": "amd64"}},
        "spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"}},
        "status": {"capacity": {"cpu": "4"}, "conditions": [{"type": "Launched", "status": "True"}]},
    })
}

/// A ready pod of the Deployment `shop/NAME`, with these fields in its spec.
pub fn pod(name: &str, node: &str, spec: Value) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": format!("{name}-5d8"), "controller": true});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("{name}-5d8-{node}"), "namespace": "shop", "ownerReferences": [owner],
            "labels": {"app": name, "pod-template-hash": "5d8"},
        },
        "spec": {"nodeName": node, "containers": [{"image": "app:1"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    with(pod, "/spec", spec)
}

/// A controller in `shop` of such pods, of which it has none.
pub fn controller(kind: &str, name: &str, spec: Value) -> Value {
    let spec = with(json!({"containers": [{"image": "app:1"}]}), "", spec);
    let template = json!({"template": {"metadata": {"labels": {"app": name}}, "spec": spec}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "shop"},
        "spec": if kind == "CronJob" { json!({"jobTemplate": {"spec": template}}) } else { template },
    })
}

/// Sets the field at a JSON pointer, making its parents. Null removes it.
pub fn with(mut object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let keys = pointer.rsplit('/').filter(|key| !key.is_empty());
    let patch = keys.fold(
        value.into(),
        |inner, key| json!({key.replace("~1", "/"): inner}),
    );
    json_patch::merge(&mut object, &patch);
    object
}

/// The render of cluster `dev` of fleet `acme`. `settings` are further lines of its `fleet.yaml`.
pub fn desired(settings: &str, objects: &[Value]) -> Desired {
    let documents = objects.iter().map(|object| format!("---\n{object}\n"));
    render(settings, &documents.collect::<String>())
}

/// The same, from the text of a manifest file.
pub fn render(settings: &str, documents: &str) -> Desired {
    let fleet = format!(
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusters: [{{name: dev}}]\n\
         policies: [{{path: all.yaml}}]\n{settings}\n"
    );
    let snapshot = Snapshot::of([("fleet.yaml", fleet.as_str()), ("all.yaml", documents)]);
    let fleet = Arc::new(Fleet::load(&snapshot).unwrap());
    Desired::render(
        &snapshot,
        &fleet,
        &[&fleet.clusters[0]],
        crate::io::helm::run,
    )
    .remove(0)
    .unwrap()
}

pub fn id_of(object: &Value) -> ObjectId {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
    GroupKind::of_manifest(text("/apiVersion"), text("/kind")).named(text("/metadata/name"))
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

/// Stores and defaults objects, and no more: what a real server does is tested on real servers.
#[derive(Clone, Debug, Default)]
pub struct Server {
    objects: BTreeMap<ObjectId, Value>,
    /// Counts the writes.
    pub version: u64,
    /// By pool, how many claims it has ever had.
    launched: BTreeMap<String, usize>,
    /// Mutates each object that we write.
    pub webhook: Option<fn(Value) -> Value>,
}

impl Server {
    /// One to which this render has been delivered.
    pub fn synced(desired: &Desired) -> Self {
        let mut server = Self::default();
        server.sync(desired, &[]);
        server
    }

    /// One on which someone else made these.
    pub fn holding(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut server = Self::default();
        objects.into_iter().for_each(|object| server.put(object));
        server
    }

    pub fn put(&mut self, mut object: Value) {
        let id = id_of(&object);
        if let Some(crd) = CRDS.get(&id.kind) {
            crd.schema("v1").unwrap().apply_defaults(&mut object);
        }
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(id, object);
    }

    /// The object named as in `NodePool/web`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let mut objects = self.objects.iter();
        objects
            .find(|(id, _)| id.to_string() == name)
            .map(|(_, object)| object)
    }

    pub fn edit(&mut self, name: &str, pointer: &str, value: impl Into<Value>) {
        self.put(with(self.get(name).unwrap().clone(), pointer, value));
    }

    pub fn set_condition(&mut self, name: &str, condition: &str, reason: &str) {
        let conditions = self.get(name).unwrap()["status"]["conditions"].as_array();
        let added = json!({"type": condition, "status": "True", "reason": reason});
        let conditions: Vec<_> = conditions
            .into_iter()
            .flatten()
            .cloned()
            .chain([added])
            .collect();
        self.edit(name, "/status/conditions", conditions);
    }

    /// Gives a pool more claims and Ready nodes, named `POOL-0` and on, with its present hash.
    /// Names the last claim, as in `NodeClaim/web-0`.
    pub fn launch(&mut self, pool: &str, nodes: usize) -> String {
        let spec = &self.get(&format!("NodePool/{pool}")).unwrap()["spec"];
        let stamps = json!({
            "karpenter.sh/nodepool-hash": pool_hash(PoolSpec(spec)),
            "karpenter.sh/nodepool-hash-version": "v3",
            "karpenter.k8s.aws/ec2nodeclass-hash": "1",
            "karpenter.k8s.aws/ec2nodeclass-hash-version": "v5",
        });
        let made = self.launched.entry(pool.into()).or_default();
        let first = std::mem::replace(made, *made + nodes);
        for number in first..first + nodes {
            let name = format!("{pool}-{number}");
            let claim = with(claim(&name, pool), "/metadata/annotations", stamps.clone());
            self.put(json!({"apiVersion": "v1", "kind": "Node", "metadata": claim["metadata"]}));
            self.put(with(claim, "/status/nodeName", name.as_str()));
            self.set_condition(&format!("NodeClaim/{name}"), "Initialized", "");
            self.set_condition(&format!("Node/{name}"), "Ready", "");
        }
        format!("NodeClaim/{pool}-{}", (first + nodes).saturating_sub(1))
    }

    pub fn remove(&mut self, name: &str) {
        self.objects.retain(|id, _| id.to_string() != name);
    }

    pub fn observed(&self) -> Observed {
        let view = |(kind, crd): (&GroupKind, &Arc<Crd>)| {
            let api = ApiKind {
                kind: kind.clone(),
                version: "v1".into(),
                plural: format!("{kind}s").to_lowercase(),
            };
            let (crd, objects) = (Ok(Arc::clone(crd)), Ok(self.all(kind)));
            (kind.clone(), KindView { api, crd, objects })
        };
        Observed {
            kinds: CRDS.iter().map(view).collect(),
            claims: Ok(self.all(&GroupKind::claim())),
            nodes: Ok(self.all(&GroupKind::new("", "Node"))),
            health_signals: HealthSignals::unread(),
            workloads: Some(Ok(Arc::new(Workloads::of(&self.workloads())))),
            kubernetes_version: None,
            catalog: None,
        }
    }

    pub fn workloads(&self) -> Sources {
        let controllers = self.objects.values().filter(|it| {
            it["spec"]["template"]["spec"]["containers"].is_array() || it["kind"] == "CronJob"
        });
        let core = |kind| GroupKind::new("", kind);
        Sources {
            pods: self.all(&core("Pod")).into_values().collect(),
            controllers: controllers.map(typed).collect(),
            budgets: self
                .all(&GroupKind::new("policy", "PodDisruptionBudget"))
                .into_values()
                .collect(),
            volume_claims: self
                .all(&core("PersistentVolumeClaim"))
                .into_values()
                .collect(),
            volumes: self.all(&core("PersistentVolume")).into_values().collect(),
            unread: Vec::new(),
        }
    }

    fn all<T: DeserializeOwned>(&self, kind: &GroupKind) -> BTreeMap<String, Arc<T>> {
        let objects = self.objects.iter().filter(|(id, _)| id.kind == *kind);
        objects
            .map(|(id, object)| (id.name.clone(), Arc::new(typed(object))))
            .collect()
    }

    pub fn plan(&self, desired: &Desired, allowed: &[HoldKind]) -> Plan {
        let observed = self.observed();
        let first = plan(desired, &observed, allowed);
        if self.webhook.is_none() {
            return first;
        }
        let mut replies = Replies::new();
        for (change, dry_run) in first.dry_runs() {
            let mut copy = self.clone();
            copy.take(&change.id, &dry_run.request);
            let reply = Reply {
                stored: Ok(Some(Arc::new(typed(&copy.objects[&change.id])))),
                warnings: Vec::new(),
                time: NOW,
            };
            replies.insert(dry_run.key.clone(), reply);
        }
        plan_with(desired, &observed, allowed, &replies)
    }

    /// Sends the plan's writes one at a time, planning again after each. Gives them in order.
    pub fn sync(&mut self, desired: &Desired, allowed: &[HoldKind]) -> Vec<String> {
        let mut sent = Vec::new();
        loop {
            let plan = self.plan(desired, allowed);
            let Some((change, write)) = plan.writes().min_by_key(|(_, write)| write.phase) else {
                return sent;
            };
            let verb = self.take(&change.id, &write.request);
            sent.push(format!("{verb} {}", change.id));
            assert!(sent.len() < 100, "the plan never settles: {sent:?}");
        }
    }

    pub fn take(&mut self, id: &ObjectId, request: &Request) -> &'static str {
        let admit = self.webhook.unwrap_or(std::convert::identity);
        match request {
            Request::Create(object) => {
                self.put(admit(object.clone()));
                "create"
            }
            Request::Patch(patch) | Request::Annotate(patch) => {
                let mut object = self.objects[id].clone();
                json_patch::patch(&mut object, patch).unwrap();
                self.put(admit(object));
                "patch"
            }
            Request::Delete { .. } => {
                self.objects.remove(id);
                "delete"
            }
        }
    }
}

pub fn plan(desired: &Desired, observed: &Observed, allowed: &[HoldKind]) -> Plan {
    plan_with(desired, observed, allowed, &Replies::new())
}

fn plan_with(
    desired: &Desired,
    observed: &Observed,
    allowed: &[HoldKind],
    replies: &Replies,
) -> Plan {
    decide(Context {
        desired,
        observed,
        allowed: &allowed.iter().copied().collect::<BTreeSet<_>>(),
        newer: &BTreeSet::new(),
        consents: &[],
        findings: &[],
        failed: &BTreeMap::new(),
        replies,
        now: NOW,
    })
}
