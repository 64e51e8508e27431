//! What a reader copies from the README.

use std::fs;

use fleetwright_lab as lab;

use crate::support::*;

#[test]
fn the_sample_fleet_writes_nothing() -> Result {
    let readme = fs::read_to_string(lab::checkout().join("README.md"))?;
    let (_, sample) = readme.split_once("```yaml\n").unwrap();
    let (sample, _) = sample.split_once("```").unwrap();
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev-1", &dev), ("prod-1", &prod)]);
    project.repo.write("fleet.yaml", sample);
    project.push();

    let sync = project.run(&["sync"]);
    for name in ["dev-1", "prod-1"] {
        assert_eq!(
            named(&sync.cluster(name)["changes"], "web")["state"],
            "observed"
        );
    }
    assert_eq!((dev.writes()?, prod.writes()?), (vec![], vec![]));
    Ok(())
}
