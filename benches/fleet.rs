//! The fleet that is measured: two classes and eight pools, each with its cluster's own values.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use fleetwright_lab::git::Repo;
use fleetwright_lab::{Context, Kubeconfig};
use serde_json::{Value, json};

pub const POOL: &str = "team-a";
const TEAMS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

const CLASS: &str = "\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: class-TEAM}
spec:
  role: node-CLUSTER
  amiSelectorTerms: [{alias: al2023@v20260101}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: 'CLUSTER'}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: 'CLUSTER'}}]
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi, volumeType: gp3}}]
  tags: {cost-centre: 'CENTRE'}
";

const TEAM_POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: team-TEAM}
spec:
  limits: {cpu: 'CPU'}
  disruption:
    consolidateAfter: SECONDSs
    budgets: [{nodes: 10%}, {nodes: '0', schedule: 0 9 * * mon-fri, duration: 8h}]
  template:
    metadata: {labels: {team: TEAM, centre: 'CENTRE'}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: class-a}
      taints: [{key: team, value: TEAM, effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ['4']}
";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Expressions,
    Overlays,
    /// Expressions, and four waves: a hundredth, a tenth, three tenths and the rest.
    Waves,
}

pub struct Fleet {
    pub repo: Repo,
    pub clusters: usize,
    form: Form,
    /// What [`POOL`] has for `consolidateAfter`, which is the field that commits change.
    seconds: usize,
}

pub fn name(cluster: usize) -> String {
    format!("c{cluster:04}")
}

impl Fleet {
    pub fn new(clusters: usize, form: Form) -> Self {
        let fleet = Self {
            repo: Repo::new(),
            clusters,
            form,
            seconds: 60,
        };
        let values = |number: usize| json!({"cpu": (100_000 + number).to_string(), "centre": format!("cc{number}")});
        let entry = |number| match form {
            Form::Expressions => json!({"name": name(number), "values": values(number)}),
            Form::Overlays => json!({"name": name(number)}),
            Form::Waves => {
                let wave = [1, 11, 41].partition_point(|end| *end <= number % 100);
                json!({"name": name(number), "values": values(number), "labels": {"wave": wave.to_string()}})
            }
        };
        let path = if form == Form::Overlays {
            "overlays/${{ cluster.name }}"
        } else {
            "base"
        };
        let mut file = json!({
            "apiVersion": "fleetwright.dev/v1", "kind": "Fleet", "name": "bench",
            "policies": [{"path": path}], "clusters": Value::from_iter((0..clusters).map(entry)),
        });
        if form == Form::Waves {
            let wave = |number| json!({"name": format!("wave-{number}"), "clusters": format!("wave={number}")});
            file["rollout"] = json!({"waves": Value::from_iter((0..4).map(wave))});
        }
        fleet.repo.write("fleet.yaml", format!("{file:#}"));
        if form == Form::Overlays {
            fleet
                .repo
                .write("base/kustomization.yaml", "resources: [objects.yaml]\n");
            for number in 0..clusters {
                let path = fleet.overlay(number).join("kustomization.yaml");
                fleet
                    .repo
                    .write(path, overlay(&name(number), &values(number)));
            }
        }
        fleet.write_base();
        fleet.repo.commit("Describe the fleet");
        fleet
    }

    pub fn overlay(&self, cluster: usize) -> PathBuf {
        self.repo.workdir().join("overlays").join(name(cluster))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.repo.origin().with_file_name("kubeconfig")
    }

    pub fn connect(&self, context: impl Fn(usize) -> Context) -> Result<()> {
        let add = |all: Kubeconfig, cluster| all.with(&name(cluster), context(cluster));
        (0..self.clusters)
            .fold(Kubeconfig::default(), add)
            .write(self.kubeconfig())
    }

    /// The program, pointed at the pushed repository and at the clusters.
    pub fn command(&self, words: &[&str]) -> Result<Command> {
        let mut command = crate::fleetwright()?;
        command.args(words).arg("--repo").arg(self.repo.origin());
        command.env("KUBECONFIG", self.kubeconfig());
        Ok(command)
    }

    /// Changes one pool, and uploads the commit without moving the branch. Gives its id, and the
    /// pool's new value as JSON.
    pub fn prepare_change(&mut self) -> (String, String) {
        self.seconds += 1;
        self.write_base();
        self.repo.git(&["commit", "-am", "Change one pool"]);
        self.repo.git(&["push", "origin", "HEAD:refs/staged/next"]);
        (
            self.repo.git(&["rev-parse", "HEAD"]).trim().into(),
            format!("\"{}s\"", self.seconds),
        )
    }

    /// The last step of a push.
    pub fn publish(&self, commit: &str) {
        let origin = self.repo.origin().to_string_lossy();
        self.repo.git(&[
            "--git-dir",
            &origin,
            "update-ref",
            "refs/heads/main",
            commit,
        ]);
    }

    fn write_base(&self) {
        let blanks = match self.form {
            Form::Expressions | Form::Waves => [
                "${{ cluster.name }}",
                "${{ values.centre }}",
                "${{ values.cpu }}",
            ],
            Form::Overlays => ["none", "none", "1"],
        };
        let fill = |template: &str, team: &str| {
            let seconds = if team == "a" { self.seconds } else { 30 };
            let text = template
                .replace("TEAM", team)
                .replace("SECONDS", &seconds.to_string());
            let blanks = ["CLUSTER", "CENTRE", "CPU"].into_iter().zip(blanks);
            blanks.fold(text, |text, (blank, value)| text.replace(blank, value))
        };
        let classes = TEAMS[..2].iter().map(|team| fill(CLASS, team));
        let objects = Vec::from_iter(classes.chain(TEAMS.map(|team| fill(TEAM_POOL, team))));
        self.repo.write("base/objects.yaml", objects.join("---\n"));
    }
}

fn overlay(name: &str, values: &Value) -> String {
    let (cpu, centre) = (&values["cpu"], &values["centre"]);
    format!(
        "resources: [../../base]
patches:
  - target: {{kind: NodePool}}
    patch: |
      - {{op: replace, path: /spec/limits/cpu, value: {cpu}}}
      - {{op: replace, path: /spec/template/metadata/labels/centre, value: {centre}}}
  - target: {{kind: EC2NodeClass}}
    patch: |
      - {{op: replace, path: /spec/role, value: node-{name}}}
      - {{op: replace, path: /spec/subnetSelectorTerms/0/tags/karpenter.sh~1discovery, value: {name}}}
      - {{op: replace, path: /spec/securityGroupSelectorTerms/0/tags/karpenter.sh~1discovery, value: {name}}}
      - {{op: replace, path: /spec/tags/cost-centre, value: {centre}}}
"
    )
}
