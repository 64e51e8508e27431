//! A Helm that is missing, hangs or crashes, and what is remembered.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn script(folder: &tempfile::TempDir, body: &str) -> Program {
    let [source, path] = ["source", "helm"].map(|name| folder.path().join(name));
    std::fs::write(&source, format!("#!/bin/sh\n{body}\n")).unwrap();
    std::fs::set_permissions(&source, PermissionsExt::from_mode(0o755)).unwrap();
    // A file that this process wrote may still be open in another test's child, and so not run.
    let copied = std::process::Command::new("cp")
        .arg(source)
        .arg(&path)
        .status();
    assert!(copied.unwrap().success());
    Program(path)
}

#[test]
fn a_missing_helm_fails_only_its_clusters_and_is_not_remembered() {
    let fleet = "clusters: [{name: a, labels: {helm: x}}, {name: b, labels: {helm: x}}, {name: plain}]\n\
                 policies: [{path: c, clusters: helm}, {path: p.yaml, clusters: '!helm'}]";
    let snapshot = snapshot(fleet, &[template("{}"), file("p.yaml", POOL)]);
    let (helm, missing) = (Helm::new(DEADLINE), Failure::Unavailable("no Helm".into()));
    let render = |program| {
        render_by(&snapshot, |jobs| {
            assert_eq!(jobs.len(), 1, "equal inputs are one job");
            helm.run(program, jobs)
        })
    };
    let mut renders = render(Err(&missing));
    assert!(renders[2].is_ok());
    assert!(assert_fails(renders.remove(0), "cannot render the chart `c`: no Helm").is_transient);

    let program = real();
    assert!(render(Ok(&program)).iter().all(Result::is_ok));
    assert!(render(Err(&missing)).iter().all(Result::is_ok), "cached");
}

#[test]
fn a_change_to_any_input_is_another_job() {
    let digest = |keys: &str, spec: &str| {
        let fleet = format!("clusters: [{{name: dev}}]\npolicies: [{{path: c, {keys}}}]");
        let mut digest = None;
        let renders = render_by(&snapshot(&fleet, &[template(spec)]), |jobs| {
            digest = Some(jobs[0].digest);
            Vec::new()
        });
        assert!(renders[0].is_err(), "a chart with no output is not empty");
        digest.unwrap()
    };
    assert_eq!(digest("", "{}"), digest("clusters: '!x'", "{}"));
    assert_ne!(digest("", "{}"), digest("", "{a: 1}"));
    for keys in [
        "values: {a: 1}",
        "releaseName: r",
        "namespace: n1",
        "kubeVersion: v1.30",
        "apiVersions: [a/v1]",
    ] {
        assert_ne!(digest("", "{}"), digest(keys, "{}"), "{keys}");
    }
}

#[test]
fn a_helm_that_hangs_or_crashes_is_worth_another_try() {
    for (body, deadline, expected) in [
        (
            "exec sleep 600",
            Duration::from_millis(100),
            "did not finish in 0.1s",
        ),
        (
            "echo 'out of memory' >&2; exit 2",
            DEADLINE,
            "(exit status: 2): out of memory",
        ),
        ("echo \"<$CARGO$KUBECONFIG>\" >&2; exit 1", DEADLINE, ": <>"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let run = |jobs: &[Job]| Helm::new(deadline).run(Ok(&script(&folder, body)), jobs);
        let render = render_by(&snapshot(ONE_CLUSTER, &[template("{}")]), run).remove(0);
        assert!(assert_fails(render, expected).is_transient);
    }
}

#[test]
fn the_cache_forgets_what_has_gone_unused_for_longest() {
    let text = std::sync::Arc::<str>::from("x".repeat(1000));
    let outcome = Ok([text.clone(), text]);
    let mut cache = Cache::new(3000);
    cache.put([1; 32], &outcome);
    cache.put([2; 32], &outcome);
    assert!(cache.get(&[1; 32]).is_some());
    cache.put([3; 32], &outcome);
    let kept = [1, 2, 3].map(|key| cache.get(&[key; 32]).is_some());
    assert_eq!(kept, [true, false, true]);
}
