//! EC2, but for `CreateFleet`.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::account::{Account, Instance, LaunchTemplate};
use super::catalog::{ADDRESSES_PER_INTERFACE, InstanceType, NETWORK_INTERFACES, ZONES, Zone};
use super::query::Query;
use super::{Answer, ApiError, fleet};
use crate::object::Labels;

const SPOT_SHARE_OF_PRICE: f64 = 0.4;

pub fn answer(account: &mut Account, query: &Query) -> Answer {
    if query["DryRun"].text() == "true" {
        return Err(ApiError::new(
            "DryRunOperation",
            "the request would succeed",
        ));
    }
    Ok(match query["Action"].text() {
        "DescribeInstanceTypes" => {
            json!({"instanceTypeSet": Value::from_iter(InstanceType::all().map(instance_type))})
        }
        "DescribeInstanceTypeOfferings" => json!({"instanceTypeOfferingSet": offerings(offering)}),
        "DescribeSpotPriceHistory" => json!({"spotPriceHistorySet": offerings(spot_price)}),
        "DescribeSubnets" => json!({"subnetSet": subnets(account, query)}),
        "DescribeSecurityGroups" => json!({"securityGroupInfo": security_groups(account, query)}),
        "DescribeImages" => json!({"imagesSet": images(account, query)}),
        "DescribeLaunchTemplates" => describe_launch_templates(account, query)?,
        "CreateLaunchTemplate" => create_launch_template(account, query)?,
        "DeleteLaunchTemplate" => {
            let name = query["LaunchTemplateName"].text();
            let deleted = account.launch_templates.remove(name);
            deleted.ok_or_else(|| no_launch_template(name))?;
            json!({"launchTemplate": launch_template(name)})
        }
        "CreateFleet" => fleet::create(account, query)?,
        "DescribeInstances" => json!({"reservationSet": reservations(account, query)}),
        // No machine here fails a status check or has maintenance scheduled.
        "DescribeInstanceStatus" => json!({"instanceStatusSet": []}),
        "CreateTags" => {
            for id in query["ResourceId"].texts() {
                let instance = account.instances.get_mut(id);
                let instance =
                    instance.ok_or_else(|| ApiError::new("InvalidInstanceID.NotFound", id))?;
                instance.tags.extend(query["Tag"].tags());
            }
            json!({"return": true})
        }
        "TerminateInstances" => {
            let ids = query["InstanceId"].texts();
            let gone = ids.filter_map(|id| account.instances.remove(id));
            let state = json!({"code": 48, "name": "terminated"});
            let gone = gone.map(|it| json!({"instanceId": it.id, "currentState": state}));
            json!({"instancesSet": Value::from_iter(gone)})
        }
        action => return Err(account.unsupported(action)),
    })
}

fn instance_type(it: InstanceType) -> Value {
    let gpu = json!({"name": "A10G", "manufacturer": "NVIDIA", "count": 1, "memoryInfo": {"sizeInMiB": 22888}});
    let architecture = if it.is_arm() { "arm64" } else { "x86_64" };
    json!({
        "instanceType": it.name,
        "supportedUsageClasses": ["on-demand", "spot"],
        "hypervisor": "nitro",
        "processorInfo": {"manufacturer": it.cpu_maker, "supportedArchitectures": [architecture]},
        "vCpuInfo": {"defaultVCpus": it.vcpus},
        "memoryInfo": {"sizeInMiB": it.memory_mib},
        "gpuInfo": it.has_gpu.then(|| json!({"gpus": [gpu]})),
        "networkInfo": {
            "maximumNetworkInterfaces": NETWORK_INTERFACES,
            "ipv4AddressesPerInterface": ADDRESSES_PER_INTERFACE,
            "defaultNetworkCardIndex": 0,
            "networkCards": [{"networkCardIndex": 0, "maximumNetworkInterfaces": NETWORK_INTERFACES}],
        },
    })
}

/// Every type in every zone.
fn offerings(describe: fn(&InstanceType, Zone) -> Value) -> Value {
    let in_each_zone = |it| ZONES.map(|zone| describe(&it, zone));
    InstanceType::all().flat_map(in_each_zone).collect()
}

fn offering(it: &InstanceType, zone: Zone) -> Value {
    json!({"instanceType": it.name, "locationType": "availability-zone", "location": zone.name})
}

fn spot_price(it: &InstanceType, zone: Zone) -> Value {
    json!({
        "instanceType": it.name, "availabilityZone": zone.name, "timestamp": Timestamp::now(),
        "spotPrice": format!("{:.6}", it.usd_per_hour * SPOT_SHARE_OF_PRICE),
    })
}

fn network_tags(account: &Account, tier: &str) -> Labels {
    Labels::from([
        ("karpenter.sh/discovery".into(), account.cluster.clone()),
        ("tier".into(), tier.into()),
    ])
}

fn tag_set(tags: &Labels) -> Value {
    let tag = |(key, value)| json!({"key": key, "value": value});
    tags.iter().map(tag).collect()
}

fn subnets(account: &Account, query: &Query) -> Value {
    let tags = network_tags(account, "private");
    let selected = |zone: &&Zone| query.selects("SubnetId", &[("subnet-id", zone.subnet)], &tags);
    let subnet = |zone: &Zone| {
        json!({
            "subnetId": zone.subnet, "vpcId": "vpc-01", "availableIpAddressCount": 4000,
            "availabilityZone": zone.name, "availabilityZoneId": zone.id, "tagSet": tag_set(&tags),
        })
    };
    ZONES.iter().filter(selected).map(subnet).collect()
}

fn security_groups(account: &Account, query: &Query) -> Value {
    let (id, name, tags) = ("sg-01", "nodes", network_tags(account, "nodes"));
    let selected = query.selects("GroupId", &[("group-id", id), ("group-name", name)], &tags);
    let group = json!({"groupId": id, "groupName": name, "tagSet": tag_set(&tags)});
    selected.then_some(group).into_iter().collect()
}

fn images(account: &Account, query: &Query) -> Value {
    let selected = account.images.iter().filter(|image| {
        let fields = [
            ("image-id", &*image.id),
            ("name", &image.name),
            ("state", "available"),
        ];
        query.selects("ImageId", &fields, &Labels::new())
    });
    Value::from_iter(selected.map(|image| {
        json!({
            "imageId": image.id, "name": image.name, "architecture": image.architecture,
            "imageState": "available", "creationDate": format!("{:.3}", image.created),
        })
    }))
}

fn launch_template(name: &str) -> Value {
    let digest = name.rsplit('/').next().unwrap_or(name);
    json!({"launchTemplateName": name, "launchTemplateId": format!("lt-{digest}")})
}

pub fn no_launch_template(name: &str) -> ApiError {
    ApiError::new("InvalidLaunchTemplateName.NotFoundException", name)
}

/// Only a look-up by name finds any. Karpenter lists them just to fill its cache and to clean up.
fn describe_launch_templates(account: &Account, query: &Query) -> Answer {
    let find = |name| match account.launch_templates.contains_key(name) {
        true => Ok(launch_template(name)),
        false => Err(no_launch_template(name)),
    };
    let found: Answer = query["LaunchTemplateName"].texts().map(find).collect();
    Ok(json!({"launchTemplates": found?}))
}

fn create_launch_template(account: &mut Account, query: &Query) -> Answer {
    let (name, data) = (
        query["LaunchTemplateName"].text(),
        &query["LaunchTemplateData"],
    );
    let user_data = (BASE64_STANDARD.decode(data["UserData"].text()))
        .map_err(|error| ApiError::new("InvalidUserData.Malformed", error.to_string()))?;
    let groups = [data, &data["NetworkInterface"]["1"]].map(|it| it["SecurityGroupId"].texts());
    let template = LaunchTemplate {
        user_data: String::from_utf8_lossy(&user_data).into_owned(),
        security_groups: groups.into_iter().flatten().map(str::to_owned).collect(),
    };
    account.launch_templates.insert(name.to_owned(), template);
    Ok(json!({"launchTemplate": launch_template(name)}))
}

fn reservations(account: &Account, query: &Query) -> Value {
    let selected = account.instances.values().filter(|it| {
        let fields = [("instance-id", &*it.id), ("instance-state-name", "running")];
        query.selects("InstanceId", &fields, &it.tags)
    });
    Value::from_iter(selected.map(|it| json!({"instancesSet": [instance(it)]})))
}

fn instance(it: &Instance) -> Value {
    let groups = it.template.security_groups.iter();
    json!({
        "instanceId": it.id, "instanceType": it.instance_type.name, "imageId": it.image,
        "instanceState": {"code": 16, "name": "running"}, "launchTime": it.launched,
        "placement": {"availabilityZone": it.zone.name, "availabilityZoneId": it.zone.id},
        "subnetId": it.zone.subnet, "privateDnsName": it.host_name,
        "groupSet": Value::from_iter(groups.map(|id| json!({"groupId": id}))),
        "spotInstanceRequestId": it.is_spot.then(|| it.id.replace("i-", "sir-")),
        "tagSet": tag_set(&it.tags),
    })
}
