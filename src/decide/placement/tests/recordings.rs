//! Holds placement to the choices of the real controller.

use std::collections::BTreeSet;

use super::*;

/// The instance types that the mock of EC2 sold.
fn sold() -> Catalog {
    let path = fleetwright_lab::reference().join("aws-instance-types.tsv");
    let table = std::fs::read_to_string(path).unwrap();
    let is_sold = |line: &&str| {
        let (family, size) = line.split('\t').next().unwrap().split_once('.').unwrap();
        ["c5", "c6g", "c6i", "g5", "m5", "m6g", "m6i", "m7g", "r6i"].contains(&family)
            && ["large", "xlarge", "2xlarge", "4xlarge"].contains(&size)
    };
    let lines = table
        .lines()
        .take(1)
        .chain(table.lines().skip(1).filter(is_sold));
    Catalog::parse(Vec::from_iter(lines).join("\n").as_bytes()).unwrap()
}

/// Calls `check` with each pod's placement and what the controller did. Gives how many there were.
fn replay(catalog: Option<&Catalog>, mut check: impl FnMut(&str, &Placement<'_>, &Value)) -> usize {
    let path = fleetwright_lab::reference().join("recordings/placement.jsonl");
    let mut pods = 0;
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let objects = ["objects", "pods"].map(|key| case[key].as_array().unwrap().clone());
        place_all(
            &Server::holding(objects.concat()),
            catalog,
            |workload, placement| {
                if workload.id.kind == "Pod" {
                    let name = &workload.id.name;
                    check(
                        &format!("seed {}, {name}", case["seed"]),
                        placement,
                        &case["verdicts"][name],
                    );
                    pods += 1;
                }
            },
        );
    }
    pods
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn every_recorded_pod_gets_the_controllers_pool_and_instance_types() {
    let mut wrong = Vec::new();
    let pods = replay(Some(&sold()), |case, placement, recorded| {
        let fit = placement
            .pool
            .and_then(|pool| placement.in_pool(pool)?.as_ref().ok());
        let ours = BTreeSet::from_iter(
            fit.iter()
                .flat_map(|it| it.instance_types.iter())
                .map(|it| it.as_str()),
        );
        let theirs = recorded["types"].as_array().into_iter().flatten();
        let theirs = BTreeSet::from_iter(theirs.map(|it| it.as_str().unwrap()));
        if placement.pool != recorded["pool"].as_str()
            || ours != theirs
            || placement.verdict == Verdict::Unknown
        {
            wrong.push(format!("{case}: {recorded}\n{placement:?}"));
        }
    });
    assert!(
        wrong.is_empty(),
        "{} of {pods}:\n{}",
        wrong.len(),
        wrong.join("\n\n")
    );
    assert_eq!(pods, 840);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn with_no_catalogue_no_pool_that_the_controller_chose_is_ruled_out() {
    let mut certain = 0;
    let pods = replay(None, |case, placement, recorded| {
        if let Some(pool) = recorded["pool"].as_str() {
            assert!(
                placement.in_pool(pool).unwrap().is_ok(),
                "{case}: {placement:?}"
            );
        }
        certain += usize::from(placement.verdict != Verdict::Unknown);
    });
    assert!(certain * 2 > pods, "most are still judged: {certain}");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn with_the_catalogue_that_the_controller_publishes_no_verdict_is_wrong() {
    let page = std::fs::read_to_string(fleetwright_lab::reference().join("recordings/metrics.txt"))
        .unwrap();
    let (catalog, mut certain) = (Catalog::of_metrics(&page).unwrap(), 0);
    let pods = replay(catalog.as_ref(), |case, placement, recorded| {
        if placement.verdict != Verdict::Unknown {
            assert_eq!(
                placement.pool.is_some(),
                !recorded["pool"].is_null(),
                "{case}: {placement:?}"
            );
            certain += 1;
        }
        assert!(
            recorded["pool"]
                .as_str()
                .is_none_or(|it| placement.in_pool(it).unwrap().is_ok()),
            "{case}"
        );
    });
    assert!(certain * 10 > pods * 9, "nearly all are judged: {certain}");
}
