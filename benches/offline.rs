//! Times `render` and `validate` on 1,000 clusters of 10 objects, each cluster with its own values.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

const CLUSTERS: usize = 1000;
const RUNS: usize = 5;

const FLEET: &str = "\
apiVersion: fleetwright.dev/v1
kind: Fleet
name: bench
policies:
  - {path: class.yaml, forEach: [a, b]}
  - {path: pool.yaml, forEach: [a, b, c, d, e, f, g, h]}
guardrails:
  - {name: limited, kind: NodePool, rule: has(object.spec.limits)}
  - {name: on-demand, requires: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}
clusters:
";

const CLASS: &str = "\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: 'class-${{ item }}'}
spec:
  role: node-${{ cluster.name }}
  amiSelectorTerms: [{alias: al2023@v20260101}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: '${{ cluster.name }}'}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: '${{ cluster.name }}'}}]
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 100Gi, volumeType: gp3}}]
  tags: {cost-centre: '${{ values.centre }}'}
";

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: 'team-${{ item }}'}
spec:
  limits: {cpu: '${{ values.cpu }}'}
  disruption:
    consolidateAfter: 1m
    budgets: [{nodes: 10%}, {nodes: '0', schedule: 0 9 * * mon-fri, duration: 8h}]
  template:
    metadata: {labels: {team: '${{ item }}', centre: '${{ values.centre }}-${{ item }}'}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: class-a}
      taints: [{key: team, value: '${{ item }}', effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ['4']}
";

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut fleet = FLEET.to_owned();
    for n in 0..CLUSTERS {
        writeln!(
            fleet,
            "  - {{name: c{n}, values: {{cpu: {}, centre: cc{n}}}}}",
            100 + n
        )?;
    }
    for (name, text) in [
        ("fleet.yaml", fleet.as_str()),
        ("class.yaml", CLASS),
        ("pool.yaml", POOL),
    ] {
        fs::write(folder.path().join(name), text)?;
    }
    let report = |name: &str, args: &[&str]| {
        println!("{name:<32}{:.2?}", median(folder.path(), args)?);
        anyhow::Ok(())
    };
    report("render -o json", &["render", "-o", "json"])?;
    report("validate, built-in schemas", &["validate"])?;
    let upstream = fleetwright_lab::reference().join("crds/aws-v1.14.1");
    if upstream.is_dir() {
        report(
            "validate, upstream CRDs",
            &["validate", "--crds", &upstream.to_string_lossy()],
        )
    } else {
        println!("validate, upstream CRDs: not run, for want of the reference data");
        Ok(())
    }
}

fn median(fleet: &Path, args: &[&str]) -> Result<Duration> {
    let run = |_| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleetwright"));
        command.args(args).current_dir(fleet).stdout(Stdio::null());
        let start = Instant::now();
        ensure!(command.status()?.success(), "`{}` failed", args.join(" "));
        Ok(start.elapsed())
    };
    let mut times = (0..RUNS).map(run).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[RUNS / 2])
}
