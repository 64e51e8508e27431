//! The stand-in against recordings of the real controller.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::read_to_string;

use anyhow::Result;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::object::{Json, Labels};
use crate::stand_in::decide::World;
use crate::stand_in::{claim, class, hash};
use crate::{Cluster, Kind, Recorder, recorder, reference, try_wait_for};

/// Watch events, from the real controller or from the stand-in.
struct Stream(Vec<Value>);

impl Stream {
    fn parse(lines: &str) -> Result<Self> {
        let events = lines.lines().map(serde_json::from_str);
        Ok(Self(events.collect::<Result<_, _>>()?))
    }

    fn recorded(name: &str) -> Result<Self> {
        let file = File::open(reference().join(format!("recordings/{name}.jsonl.gz")))?;
        Self::parse(&read_to_string(GzDecoder::new(file))?)
    }

    fn objects(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0
            .iter()
            .map(|event| &event["object"])
            .filter(move |object| object["kind"] == kind)
    }

    /// The objects of a kind that exist after each event.
    fn states(&self, kind: &str) -> Vec<Vec<&Value>> {
        recorder::states(self.0.iter().filter(|it| it["object"]["kind"] == kind))
    }

    fn last(&self, kind: &str) -> Vec<&Value> {
        self.states(kind).pop().unwrap_or_default()
    }

    /// What the claims went through, in figures that do not depend on speed.
    fn outcome(&self) -> Value {
        let states = self.states("NodeClaim");
        let count = |test: fn(&Value) -> bool| {
            states
                .iter()
                .map(move |claims| claims.iter().filter(|claim| test(claim)).count())
        };
        let first_delete = count(Json::is_deleting)
            .position(|deleting| deleting > 0)
            .unwrap();
        let serving = count(|claim| claim.is("Initialized") && !claim.is_deleting());
        json!({
            "made": self.objects("NodeClaim").map(Json::name).collect::<BTreeSet<_>>().len(),
            "most draining": count(|claim| claim.is_deleting() && !claim.is("Drained")).max(),
            "fewest serving": serving.skip(first_delete).min(),
            "left in": self.last("NodeClaim").into_iter().map(claim::pool_name).collect::<Vec<_>>(),
            "stages": self.stages(),
        })
    }

    /// Each set of conditions that some Ready claim had, in order, less two that we do not play.
    fn stages(&self) -> BTreeSet<String> {
        let ready = self.objects("NodeClaim").filter(|claim| claim.is("Ready"));
        let stage = |claim| {
            let mut conditions = conditions(claim);
            conditions.retain(|each| {
                !each.starts_with("ConsistentStateFound") && !each.starts_with("Consolidatable")
            });
            conditions.join(" ")
        };
        ready.map(stage).collect()
    }
}

fn conditions(object: &Value) -> Vec<String> {
    let all = object["status"]["conditions"].items().iter();
    all.map(|each| {
        ["type", "status", "reason"]
            .map(|key| each[key].text())
            .join("/")
    })
    .collect()
}

/// Makes the recorded edits of pools and classes, and returns what the stand-in did to the claims.
fn replay(cluster: &Cluster, recording: &Stream) -> Result<Stream> {
    let claims = Recorder::start(cluster, Kind::NODE_CLAIM)?;
    let stand_in = cluster.start_stand_in()?;
    let before_edits = Stream(
        recording
            .0
            .iter()
            .take_while(|event| event["type"] != "NOTE")
            .cloned()
            .collect(),
    );
    let at_first = before_edits.last("NodeClaim");
    stand_in.demand(claim::pool_name(at_first[0]), at_first.len());

    let mut specs = BTreeMap::new();
    for event in &recording.0 {
        let object = &event["object"];
        if !matches!(object["kind"].text(), "NodePool" | "EC2NodeClass") {
            continue;
        }
        let (kind, name, spec) = (Kind::of(object)?, object.name(), &object["spec"]);
        match specs.insert(kind.path_of(name), spec) {
            Some(old) if old == spec => continue,
            Some(_) => drop(cluster.json_patch(kind, name, &json!([{"op": "replace", "path": "/spec", "value": spec}]))?),
            None => drop(cluster.create(&json!({
                "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": name}, "spec": spec,
            }))?),
        }
        stand_in.settle()?;
    }
    claims.events().map(Stream)
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_roll_goes_as_recorded_and_leaves_objects_of_the_recorded_shape() -> Result<()> {
    let (cluster, recording) = (crate::cluster()?, Stream::recorded("roll")?);
    let (ours, real) = (replay(&cluster, &recording)?.outcome(), recording.outcome());
    assert!(
        ours == real,
        "the stand-in: {ours:#}\nthe recording: {real:#}"
    );
    // What only EC2 could tell, and what follows from tagging an instance there.
    let from_the_cloud = ["/instance-profile-name", "/tagged", "/cluster-name-tagged"];
    let shape = |object: &Value| {
        let metadata = &object["metadata"];
        let mut annotations = metadata["annotations"].strings();
        annotations.retain(|key, _| !from_the_cloud.iter().any(|end| key.ends_with(end)));
        let mut conditions = conditions(object);
        conditions.retain(|each| !each.starts_with("ConsistentStateFound"));
        json!({
            "labels": Vec::from_iter(metadata["labels"].strings().into_keys()),
            "annotations": Vec::from_iter(annotations.keys()),
            "pool hash": annotations.get("karpenter.sh/nodepool-hash"),
            "finalizers": metadata["finalizers"],
            "owner": metadata["ownerReferences"][0]["kind"],
            "conditions": conditions,
            "nodes": object["status"]["nodes"],
            "cpu": object["status"]["resources"]["cpu"],
        })
    };
    for kind in [
        Kind::NODE_POOL,
        Kind::EC2_NODE_CLASS,
        Kind::NODE_CLAIM,
        Kind::NODE,
    ] {
        let (ours, real) = (
            shape(&cluster.list(kind)?[0]),
            shape(recording.last(kind.name)[0]),
        );
        assert!(
            ours == real,
            "{kind:?} of the stand-in: {ours:#}\nof the recording: {real:#}"
        );
    }
    Ok(())
}

/// Each set of conditions that some claim had that never got its node, less their order.
fn fates_of_the_nodeless<'a>(claims: impl Iterator<Item = &'a Value>) -> BTreeSet<Vec<String>> {
    let nodeless = claims.filter(|claim| !claim.is("Registered") && !claim.is_deleting());
    let shape = |claim: &Value| {
        let mut shape = conditions(claim);
        shape.retain(|each| each.starts_with("Launched") || each.starts_with("Registered"));
        shape.sort();
        shape.push(format!(
            "{} labels",
            claim["metadata"]["labels"].strings().len().min(3)
        ));
        shape
    };
    nodeless
        .filter(|claim| claim.condition("Launched").is_some())
        .map(shape)
        .collect()
}

/// Creates the pools and classes of a recording, as they first were.
fn start_like(cluster: &Cluster, recording: &Stream) -> Result<()> {
    for event in recording.0.iter().filter(|event| event["type"] == "ADDED") {
        let object = &event["object"];
        if matches!(object["kind"].text(), "NodePool" | "EC2NodeClass") {
            cluster.create(&json!({
                "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": object.name()}, "spec": object["spec"],
            }))?;
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_sold_out_static_pool_churns_until_it_is_capped_as_recorded() -> Result<()> {
    let (cluster, recording) = (crate::cluster()?, Stream::recorded("churn-capped")?);
    let stand_in = cluster.start_stand_in()?;
    start_like(&cluster, &recording)?;
    stand_in.settle()?;
    let real_nodes = cluster.list(Kind::NODE)?;
    let edit = |spec| cluster.merge_patch(Kind::NODE_POOL, "gpu-static", &json!({"spec": spec}));

    stand_in.sell_out("g5.xlarge");
    edit(json!({"replicas": 6}))?;
    let events = try_wait_for("claims to die again and again", || {
        let mut events = cluster.list(Kind::EVENT)?;
        events.retain(|event| event["involvedObject"]["kind"] == "NodeClaim");
        Ok(Some(events).filter(|events| events.len() > 8))
    })?;
    let gist = |event: &Value| {
        json!([
            event["type"],
            event["reason"],
            event["source"],
            event["involvedObject"]["kind"]
        ])
    };
    assert!((recording.objects("Event")).any(|event| gist(event) == gist(&events[0])));
    assert!(cluster.get(Kind::NODE_POOL, "gpu-static")?.is("Ready"));
    let ours = fates_of_the_nodeless(cluster.list(Kind::NODE_CLAIM)?.iter());
    assert!(ours.is_subset(&fates_of_the_nodeless(recording.objects("NodeClaim"))));

    edit(json!({"limits": {"nodes": 2}}))?;
    stand_in.settle()?;
    assert_eq!(cluster.list(Kind::NODE_CLAIM)?.len(), 2);
    assert_eq!(cluster.list(Kind::NODE)?, real_nodes);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_roll_to_user_data_that_fails_stalls_as_recorded() -> Result<()> {
    let (cluster, recording) = (crate::cluster()?, Stream::recorded("never-registers")?);
    let stand_in = cluster.start_stand_in()?;
    stand_in.demand("default", 4);
    start_like(&cluster, &recording)?;
    stand_in.settle()?;
    let broken = &recording.last("EC2NodeClass")[0];
    stand_in.fail_at_boot(broken["spec"]["userData"].text());
    cluster.merge_patch(
        Kind::EC2_NODE_CLASS,
        broken.name(),
        &json!({"spec": broken["spec"]}),
    )?;
    stand_in.settle()?;

    let (ours, real) = (cluster.list(Kind::NODE_CLAIM)?, recording.last("NodeClaim"));
    let drifted = |claim: &Value| claim.is("Drifted") && claim.is("Registered");
    assert_eq!(
        (
            ours.len(),
            ours.iter().filter(|claim| drifted(claim)).count()
        ),
        (
            real.len(),
            real.iter().filter(|claim| drifted(claim)).count()
        )
    );
    assert_eq!(
        fates_of_the_nodeless(ours.iter()),
        fates_of_the_nodeless(real.into_iter())
    );
    assert!(cluster.get(Kind::NODE_POOL, "default")?.is("Ready"));
    Ok(())
}

/// A recorded cluster, with our class hashes in place of the real ones.
fn recorded_world(name: &str) -> Result<World> {
    let text = fs::read_to_string(reference().join(format!("recordings/forecast-{name}.json")))?;
    let list: Value = serde_json::from_str(&text)?;
    let of = |kind: &str| {
        list["items"]
            .items()
            .iter()
            .filter(|item| item["kind"] == kind)
            .cloned()
            .collect::<Vec<_>>()
    };
    let (classes, mut claims) = (of("EC2NodeClass"), of("NodeClaim"));
    let key = "karpenter.k8s.aws/ec2nodeclass-hash";
    for claim in &mut claims {
        let stamped = &mut claim["metadata"]["annotations"][key];
        let class = classes
            .iter()
            .find(|class| class["metadata"]["annotations"][key] == *stamped)
            .unwrap();
        *stamped = class::stamp(class)[key].clone().into();
    }
    Ok(World {
        pools: of("NodePool"),
        classes,
        claims,
        nodes: Vec::new(),
        now: String::new(),
    })
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn pool_hashes_and_drifted_claims_are_those_of_every_forecast() -> Result<()> {
    let cluster = crate::cluster()?;
    let cases = Stream::parse(&fs::read_to_string(
        reference().join("recordings/forecast.jsonl"),
    )?)?
    .0;
    assert!(cases.len() > 50);
    for case in cases {
        let mut world = recorded_world(case["cluster"].text())?;
        for object in case["apply"].items() {
            let defaulted = cluster.dry_run(object)?.json()?;
            assert_eq!(defaulted["kind"], object["kind"], "{defaulted}");
            let objects = if object["kind"] == "NodePool" {
                &mut world.pools
            } else {
                &mut world.classes
            };
            objects.retain(|other| other.name() != object.name());
            objects.push(defaulted);
        }
        for (pool, real) in case["hashes"].strings() {
            assert_eq!(
                hash::pool(world.pool(&pool).unwrap()),
                real,
                "{}",
                case["name"]
            );
        }
        let mut real = case["drifted"].strings();
        real.retain(|_, reason| {
            !["AMIDrift", "SubnetDrift", "SecurityGroupDrift"].contains(&reason.as_str())
        });
        let drifted = |claim: &Value| {
            Some((
                claim.name().to_owned(),
                claim::drift(&world, claim)?.to_owned(),
            ))
        };
        assert_eq!(
            world.claims.iter().filter_map(drifted).collect::<Labels>(),
            real,
            "{}",
            case["name"]
        );
    }
    Ok(())
}
