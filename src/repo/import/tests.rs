use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{Server, class, pool, with};
use crate::decide::plan::{State, Survey};

const NAMES: [&str; 3] = ["dev", "prod", "qa"];
const REQUIREMENTS: &str = "/spec/template/spec/requirements";

/// Also holds the result to the planner, which knows nothing of the proof.
fn imported(clusters: [Vec<Value>; 3]) -> Import {
    let observed = clusters.map(|objects| Server::holding(objects).observed());
    let member = |(name, observed)| Member {
        name,
        context: name,
        observed,
    };
    let members = Vec::from_iter(NAMES.into_iter().zip(&observed).map(member));
    let import = import("acme", &members, &[]).unwrap();
    for (desired, observed) in import.renders.iter().zip(&observed) {
        assert_eq!(desired.rendered.notes, []);
        for (id, standing) in Survey::take(desired, observed).objects {
            let is_left = import.left_out.keys().any(|(other, _)| *other == id);
            let expected = [State::InSync, State::Unmanaged][usize::from(is_left)];
            assert_eq!(standing.state, expected, "{id}: {:?}", standing.fields);
        }
    }
    import
}

fn text(import: &Import) -> String {
    let files = import.files.iter();
    let files = files.map(|(path, text)| format!("==> {path}\n{text}"));
    files.collect()
}

#[test]
fn a_fleet_reads_as_if_a_person_wrote_it() {
    let cluster = |name: &str, cpu: u32, capacity: &[&str]| {
        let terms = json!([{"tags": {"karpenter.sh/discovery": format!("eks-{}", cpu + 1)}}]);
        let class = with(class("general"), "/spec/subnetSelectorTerms", terms);
        let class = with(class, "/spec/role", format!("node-{name}"));
        let entry =
            json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": capacity});
        let web = with(pool("web"), REQUIREMENTS, json!([entry]));
        let marks = json!({
            "karpenter.sh/nodepool-hash": "1",
            "argocd.argoproj.io/sync-wave": "2",
            "meta.helm.sh/release-name": name,
            "owner": "platform",
        });
        let web = with(web, "/metadata/annotations", marks);
        vec![class, with(web, "/spec/limits/cpu", cpu)]
    };
    let mut prod = cluster("prod", 900, &["on-demand"]);
    let taints = json!([{"key": "prod", "effect": "NoSchedule"}]);
    prod[1] = with(prod[1].take(), "/spec/template/spec/taints", taints);
    prod.push(pool("batch"));
    let import = imported([
        cluster("dev", 100, &["spot", "on-demand"]),
        prod,
        cluster("qa", 100, &["on-demand", "spot"]),
    ]);
    insta::assert_snapshot!(text(&import));
}

#[test]
fn what_a_provider_or_an_optimiser_made_is_left_out_but_not_what_it_edited() {
    let writers = |names: &[&str]| {
        let entry = |name| json!({"manager": name, "fieldsV1": {"f:spec": {}}});
        Value::from_iter(names.iter().map(entry))
    };
    let marked = |name, pointer: &str, value: Value| {
        with(pool(name), &format!("/metadata/{pointer}"), value)
    };
    let release = json!({"meta.helm.sh/release-name": "aks-managed-karpenter-overlay"});
    let objects = vec![
        marked("eks", "labels/app.kubernetes.io~1managed-by", json!("eks")),
        marked("aks", "annotations", release),
        marked("copy", "managedFields", writers(&["kentroller"])),
        marked("edited", "managedFields", writers(&["helm", "kentroller"])),
        marked(
            "child",
            "ownerReferences",
            json!([{"kind": "Plan", "name": "a"}]),
        ),
    ];
    let import = imported([objects, vec![], vec![]]);
    let left = import.left_out.keys();
    assert_eq!(
        Vec::from_iter(left.map(|(id, why)| format!("{}: {why}", id.name))),
        [
            "aks: it belongs to AKS",
            "child: it belongs to Plan/a",
            "copy: it belongs to Cast AI",
            "eks: it belongs to EKS"
        ]
    );
}

#[test]
fn the_proof_refuses_files_that_give_something_else() {
    let observed = Server::holding([pool("web")]).observed();
    let members = [Member {
        name: "dev",
        context: "dev",
        observed: &observed,
    }];
    let mut files = import("acme", &members, &[]).unwrap().files;
    files[1].1 = files[1].1.replace("cpu: 100", "cpu: 101");
    let families = ImportSelection::of(&members, &[]).families;
    let error = prove(&families, &render(&files).unwrap()).unwrap_err();
    assert!(error.to_string().contains("spec.limits.cpu"), "{error}");
}

#[test]
fn seeded_awkward_fleets_render_back() {
    let texts = [
        "", "dev", "$prod", "x-qa", "on", "012", "1e3", "${{ x }}", "$${{", "a\n", "a \n\n",
        " a\nb", "a\r\nb", "\tdev\n", "# a", "a: b", "null", "é\u{85}", "<<", "$patch", "[a]",
        "a,b", "~",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..60 {
        let mut cluster = |_| {
            let text = |random: &mut fastrand::Rng| random.choice(texts).unwrap();
            let mut some = |make: &dyn Fn(&mut fastrand::Rng) -> Value| match random.u8(..4) {
                0 => Value::Null,
                length => (1..length).map(|_| make(&mut random)).collect(),
            };
            let requirements = some(&|random| {
                let (key, operator) = (random.choice(["a", "in"]), random.choice(["In", "Gt"]));
                json!({"key": key, "operator": operator, "values": [text(random)]})
            });
            let taints = some(&|random| {
                let (effect, value) = (random.choice(["A", "B"]), random.bool().then_some("v"));
                with(json!({"key": "t", "effect": effect}), "/value", value)
            });
            let terms = some(&|random| json!({"tags": {"karpenter.sh/discovery": text(random)}}));
            let web = with(pool("1-web"), REQUIREMENTS, requirements);
            let web = with(web, "/spec/template/spec/taints", taints);
            let after = random.choice([None, Some("720h"), Some("1h")]).flatten();
            let web = with(web, "/spec/template/spec/expireAfter", after);
            let general = with(class("general"), "/spec/subnetSelectorTerms", terms);
            let general = with(general, "/spec/userData", text(&mut random));
            let tags = json!({text(&mut random): text(&mut random), "in": text(&mut random)});
            let mut objects = vec![with(general, "/spec/tags", tags), web];
            objects.truncate(random.usize(1..5));
            objects
        };
        imported(NAMES.map(&mut cluster));
    }
}
