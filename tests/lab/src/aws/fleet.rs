//! EC2's `CreateFleet`, which launches machines.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::account::{Account, Instance, LaunchTemplate};
use super::catalog::{InstanceType, ZONES, Zone};
use super::ec2::no_launch_template;
use super::query::Query;
use super::{Answer, ApiError};
use crate::object::Labels;

/// One of the machines that the caller would take.
struct Candidate<'a> {
    instance_type: InstanceType,
    zone: Zone,
    image: &'a str,
    template: LaunchTemplate,
}

/// Launches the cheapest type that is not sold out, in the zone with the fewest machines.
pub fn create(account: &mut Account, query: &Query) -> Answer {
    if let Some(code) = &account.launch_error {
        return Err(ApiError::new(code, "the lab refuses every launch"));
    }
    let candidates = candidates(account, query)?;
    let rank = |it: &Candidate| {
        let machines = account.instances.values();
        let in_zone = machines.filter(|other| other.zone.id == it.zone.id).count();
        // Positive floats are ordered as their bits are.
        (it.instance_type.usd_per_hour.to_bits(), in_zone)
    };
    let in_stock = |it: &&Candidate| !account.sold_out.contains(&it.instance_type.name);
    let Some(chosen) = candidates.iter().filter(in_stock).min_by_key(|it| rank(it)) else {
        return Ok(json!({"errorSet": Value::from_iter(candidates.iter().map(no_capacity))}));
    };

    let target = &query["TargetCapacitySpecification"];
    let capacity_type = target["DefaultTargetCapacityType"].text();
    let count = target["TotalTargetCapacity"].text().parse();
    let count = count.map_err(|_| ApiError::new("MissingParameter", "TotalTargetCapacity"))?;
    let tags = (query["TagSpecification"].items())
        .filter(|it| it["ResourceType"].text() == "instance")
        .flat_map(|it| it["Tag"].tags());
    let tags: Labels = tags.collect();
    let launch = |_: u32| {
        let serial = account.next_serial();
        let id = format!("i-{serial:017x}");
        let instance = Instance {
            id: id.clone(),
            host_name: format!("ip-10-1-{}-{}.ec2.internal", serial / 256, serial % 256),
            instance_type: chosen.instance_type.clone(),
            zone: chosen.zone,
            image: chosen.image.to_owned(),
            is_spot: capacity_type == "spot",
            template: chosen.template.clone(),
            tags: tags.clone(),
            launched: Timestamp::now(),
            is_dead: false,
        };
        account.instances.insert(id.clone(), instance);
        id
    };
    Ok(json!({"fleetInstanceSet": [{
        "instanceIds": Value::from_iter((0..count).map(launch)),
        "instanceType": chosen.instance_type.name,
        "lifecycle": capacity_type,
        "launchTemplateAndOverrides": overrides(chosen),
    }]}))
}

fn candidates<'a>(account: &Account, query: &'a Query) -> Result<Vec<Candidate<'a>>, ApiError> {
    let unknown = |value: &str| ApiError::new("InvalidParameterValue", value);
    let mut candidates = Vec::new();
    for config in query["LaunchTemplateConfigs"].items() {
        let name = config["LaunchTemplateSpecification"]["LaunchTemplateName"].text();
        let template = account.launch_templates.get(name);
        let template = template.ok_or_else(|| no_launch_template(name))?;
        for each in config["Overrides"].items() {
            let (name, subnet) = (each["InstanceType"].text(), each["SubnetId"].text());
            let instance_type = InstanceType::all().find(|it| it.name == name);
            let zone = ZONES.into_iter().find(|zone| zone.subnet == subnet);
            candidates.push(Candidate {
                instance_type: instance_type.ok_or_else(|| unknown(name))?,
                zone: zone.ok_or_else(|| unknown(subnet))?,
                image: each["ImageId"].text(),
                template: template.clone(),
            });
        }
    }
    Ok(candidates)
}

fn overrides(it: &Candidate) -> Value {
    json!({"overrides": {
        "instanceType": it.instance_type.name, "imageId": it.image,
        "subnetId": it.zone.subnet, "availabilityZone": it.zone.name,
    }})
}

fn no_capacity(it: &Candidate) -> Value {
    json!({
        "errorCode": "InsufficientInstanceCapacity",
        "errorMessage": format!("there is no {} capacity in {}", it.instance_type.name, it.zone.name),
        "launchTemplateAndOverrides": overrides(it),
    })
}
