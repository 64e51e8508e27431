//! `doctor`, and the RBAC in `deploy/`.

use fleetwright_lab::{self as lab, Cluster, Kubeconfig, User};
use serde_json::{Value, json};

use crate::support::*;

fn project_as(user: User, cluster: &Cluster) -> Project {
    let context = cluster.context().token(&cluster.token(user));
    Project::with_contexts(&["dev"], &Kubeconfig::default().with("dev", context))
}

#[test]
fn each_shipped_role_is_enough_for_its_mode_and_reads_no_secret() -> Result {
    let cluster = lab::cluster()?;
    let observer = project_as(User::Observer, &cluster);
    let missing = observer.run(&["doctor"]).exits(1).cluster("dev")["missing"].take();
    assert!(
        missing
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["purpose"] == "manage"),
        "{missing}"
    );
    observer.run(&["sync"]).exits(2);

    let manager = project_as(User::Product, &cluster);
    manager.read(&["doctor"]).exits(0).says("NodePool");
    manager.run(&["sync"]).exits(0);
    let renamed = observer.configure("clusters: [{name: prod, context: dev, mode: observe}]");
    renamed.push();
    renamed
        .read(&["doctor"])
        .exits(1)
        .says("probably the wrong context");
    observer.configure("mode: observe").push();
    for command in ["doctor", "drift"] {
        observer.run(&[command]).exits(0);
    }
    assert!(observer.run(&["status"]).cluster("dev")["error"].is_null());
    observer.run(&["plan"]).exits(0);

    for user in [User::Product, User::Observer] {
        for (method, path) in [
            ("GET", "/api/v1/secrets"),
            ("DELETE", "/api/v1/nodes/a"),
            ("DELETE", "/apis/karpenter.sh/v1/nodeclaims/a"),
        ] {
            assert_eq!(
                cluster.as_user(user).request(method, path, None)?.status,
                403
            );
        }
    }
    Ok(())
}

#[test]
fn the_rules_that_it_prints_are_the_whole_fix() -> Result {
    let cluster = lab::cluster()?;
    let project = project_as(User::Restricted, &cluster);
    let told = project.read(&["doctor"]).exits(1).says("deploy/rbac");
    let rules = told
        .stdout
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- {"));
    let rules = rules.map(|rule| serde_saphyr::from_str::<Value>(&format!("{{{rule}")));
    cluster.grant(&json!(rules.collect::<std::result::Result<Vec<_>, _>>()?))?;
    project.run(&["doctor"]).exits(0);
    project.run(&["sync"]).exits(0);
    Ok(())
}

#[test]
fn it_names_what_cannot_be_reached_and_goes_on() -> Result {
    let cluster = lab::cluster()?;
    let contexts =
        Kubeconfig::new(&[("dev", &cluster)]).with("locked", cluster.context().token("wrong"));
    let project = Project::with_contexts(&["dev", "locked", "typo"], &contexts);
    let run = project.run(&["doctor"]).exits(2);
    assert!(run.cluster("dev")["error"].is_null());
    for name in ["locked", "typo"] {
        assert!(
            run.cluster(name)["error"].is_string() && run.cluster(name)["fix"].is_string(),
            "{run}"
        );
    }
    let run = project.run(&["doctor", "--rev", "absent"]).exits(2);
    assert_eq!(named(&run.json()["checks"], "repository")["ok"], false);
    assert_eq!(
        cluster
            .writes()?
            .iter()
            .filter(|it| it.resource != "selfsubjectaccessreviews")
            .count(),
        0
    );
    Ok(())
}
