//! The ways in which the cloud fails to give a claim its node.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::claim::FINALIZER;
use super::decide::{World, Write};
use super::requirement::INSTANCE_TYPE;
use crate::Kind;
use crate::object::{Conditions, Json};

/// What a test has broken.
#[derive(Default)]
pub struct Cloud {
    pub sold_out: BTreeSet<String>,
    /// A machine whose `userData` holds this never joins.
    pub fatal_user_data: Option<String>,
    pub varies: bool,
    stillborn: BTreeSet<String>,
}

impl Cloud {
    pub fn has_stock_for(&self, claim: &Value) -> bool {
        let name = claim["metadata"]["labels"][INSTANCE_TYPE].text();
        !self.sold_out.contains(name)
    }

    /// Takes a new claim. One whose type is sold out never gets a machine's labels.
    pub fn admit(&mut self, world: &World, claim: &mut Value) {
        let class = world.class(&claim["spec"]["nodeClassRef"]);
        let user_data = class.map_or("", |class| class["spec"]["userData"].text());
        if !self.has_stock_for(claim) {
            let mut labels = claim["metadata"]["labels"].strings();
            labels.retain(|key, _| key.ends_with("/nodepool") || key.ends_with("nodeclass"));
            claim["metadata"]["labels"] = json!(labels);
        } else if (self.fatal_user_data.as_ref()).is_some_and(|text| user_data.contains(text)) {
            self.stillborn.insert(claim.name().into());
        }
    }

    pub fn boots(&self, claim: &Value) -> bool {
        !self.stillborn.contains(claim.name())
    }
}

pub fn has_no_machine(claim: &Value) -> bool {
    claim["metadata"]["labels"][INSTANCE_TYPE].is_null()
}

/// Such a claim's short life. Only an Event tells why it ends.
pub fn refuse(world: &World, claim: &Value) -> Vec<Write> {
    if claim.is_deleting() {
        return Vec::from_iter(Write::finalizer(Kind::NODE_CLAIM, claim, FINALIZER, false));
    }
    let stages = ["Launched", "Registered", "Initialized"];
    let mut conditions = Conditions::new(claim, &world.now);
    for stage in stages {
        conditions.set(
            stage,
            "Unknown",
            "AwaitingReconciliation",
            "not looked at yet",
        );
    }
    let status = json!({"conditions": conditions.finish(&stages)});
    let name = claim.name();
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{name}."), "namespace": "default"},
        "involvedObject": {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": name, "uid": claim["metadata"]["uid"]},
        "type": "Warning",
        "reason": "InsufficientCapacityError",
        "message": format!("NodeClaim {name} event: the lab's cloud has insufficient capacity"),
        "source": {"component": "karpenter"},
        "firstTimestamp": world.now,
        "lastTimestamp": world.now,
        "count": 1,
    });
    let status = Write::status(Kind::NODE_CLAIM, claim, status).into_iter();
    let end = [Write::Create(event), Write::delete(Kind::NODE_CLAIM, claim)];
    status.chain(end).collect()
}
