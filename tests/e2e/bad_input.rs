//! Bad input gets a clear error, and changes nothing.

use fleetwright_lab as lab;

use crate::support::*;

#[test]
fn a_bad_repository_is_refused_with_its_cause_and_no_cluster_is_written() -> Result {
    let dev = lab::cluster()?;
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let header = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: bad}\n";
    let cases = [
        (format!("a0: &a0 [x]\n{bomb}"), "limit"),
        (format!("{header}spec: {}", "[".repeat(20_000)), "limit"),
        (format!("{header}#{}", "x".repeat(20 << 20)), "limit"),
        (
            format!("{header}spec:\n  weight: ${{{{ {}1 }}}}", "(".repeat(5_000)),
            "limit",
        ),
        (format!("{header}spec: {{}}\nspec: {{}}"), "5 | spec: {}"),
    ];
    for (text, expected) in cases {
        let project = Project::new(&[("dev", &dev)]);
        project
            .repo
            .write("policies/bad.yaml", text)
            .commit("Add a bad file");
        project
            .read(&["sync"])
            .exits(2)
            .says("policies/bad.yaml")
            .says(expected);
    }

    let project = Project::new(&[("dev", &dev)]);
    project
        .read(&["sync", "--rev", "mian"])
        .exits(2)
        .says("mian")
        .says("main");
    project
        .read(&["sync", "--cluster", "dve"])
        .exits(2)
        .says("did you mean `dev`");
    project
        .read(&["sync", "-l", "env=none"])
        .exits(2)
        .says("no cluster");

    project
        .repo
        .symlink("policies/link.yaml", "../../kubeconfig")
        .commit("Add a link");
    project
        .read(&["sync"])
        .exits(2)
        .says("policies/link.yaml")
        .says("repository");
    project.repo.remove("policies/link.yaml");
    project.configure("clusterFiles: [../*.yaml]").push();
    project
        .read(&["sync"])
        .exits(2)
        .says("fleet.yaml:6")
        .says("outside the repository");
    project.configure("overides: []").push();
    project
        .read(&["sync"])
        .exits(2)
        .says("6 | overides: []")
        .says("did you mean `overrides`");
    project
        .read(&["hub", "--listen", "127.0.0.1:0"])
        .exits(2)
        .says("did you mean `overrides`");

    assert_eq!(dev.writes()?, []);
    Ok(())
}
