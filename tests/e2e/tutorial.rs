//! Follows `docs/tutorial.md`. With `--nocapture`, this prints the output that the page quotes.

use std::fs;
use std::process::Command;

use fleetwright_lab::{self as lab, Kind, StandIn};

use crate::support::*;

#[test]
fn the_tutorial_goes_from_init_to_a_gated_rollout() -> Result {
    let page = fs::read_to_string(lab::checkout().join("docs/tutorial.md"))?;
    let blocks = page
        .split("```yaml\n")
        .skip(1)
        .map(|it| it.split_once("```").unwrap().0);
    let [fleet, rollout, tags] = Vec::from_iter(blocks).try_into().unwrap();
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    let folder = project.home.path().join("fleet");
    let run = |line: &str, code: i32| {
        assert!(page.contains(&format!("$ fleetwright {line}\n")), "{line}");
        let mut command = project.bare_command();
        if folder.exists() {
            command.current_dir(&folder);
        }
        let run = Run::of(command.args(line.split(' '))).exits(code);
        println!("$ fleetwright {line}\n{}{}", run.stderr, run.stdout);
        run
    };
    let commit = |message: &str| {
        for args in [
            &["init", "-q"][..],
            &["add", "."],
            &["commit", "-qm", message],
        ] {
            let mut git = Command::new("git");
            git.args([
                "-c",
                "user.name=Reader",
                "-c",
                "user.email=reader@example.com",
            ]);
            Run::of(git.args(args).current_dir(&folder)).exits(0);
        }
    };

    run("init fleet", 0);
    run("validate", 0);
    fs::write(folder.join("fleet.yaml"), fleet)?;
    commit("Start the fleet");
    run("plan", 1).says("create NodePool/default in dev and prod");
    run("sync", 0);
    let stand_ins = [dev.start_stand_in()?, prod.start_stand_in()?];
    stand_ins[0].demand("default", 2);
    stand_ins[1].demand("default", 4);
    stand_ins.iter().try_for_each(StandIn::settle)?;
    run("status", 0);

    fs::write(folder.join("fleet.yaml"), [fleet, rollout].concat())?;
    let class = folder.join("policies/default-class.yaml");
    fs::write(&class, fs::read_to_string(&class)? + tags)?;
    commit("Tag the nodes");
    run("plan", 1).says("6 nodes");
    run("sync --yes", 1).says("`--approve prod`");
    let team = || prod.get(Kind::EC2_NODE_CLASS, "default").unwrap()["spec"]["tags"]["team"].take();
    assert!(team().is_null());
    run("sync --yes --approve prod --wait", 0);
    assert_eq!(team(), "platform");
    run("drift", 0);
    Ok(())
}
