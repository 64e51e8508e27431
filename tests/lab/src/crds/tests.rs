use std::collections::BTreeSet;

use super::*;

/// Prose, CEL and kubectl's columns: what our CRDs leave out on purpose.
const LEFT_OUT: [&str; 4] = [
    "description",
    "x-kubernetes-validations",
    "additionalPrinterColumns",
    "deprecationWarning",
];

/// Every statement that a CRD makes, as `path = value`. No list in a CRD has a meaningful order.
fn facts(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                if path.ends_with(".properties") || !LEFT_OUT.contains(&key.as_str()) {
                    facts(&format!("{path}.{key}"), value, found);
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                facts(&format!("{path}[{}]", text(&item["name"])), item, found);
            }
        }
        leaf => drop(found.insert(format!("{path} = {leaf}"))),
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn our_crds_state_the_same_facts_as_the_newest_upstream_ones() -> Result<()> {
    let mut compared = 0;
    for release in ["aws-v1.14.1", "azure-v1.14.2"] {
        let upstream = CrdSet::Upstream(release).load()?;
        for ours in CrdSet::Builtin.load()? {
            let Some(theirs) = upstream.iter().find(|crd| plural(crd) == plural(&ours)) else {
                continue;
            };
            let [ours, theirs] = [&ours, theirs].map(|crd| {
                let mut found = BTreeSet::new();
                facts(plural(crd), &crd["spec"], &mut found);
                // Azure files the shared kinds under one more kubectl category.
                found.retain(|fact| !fact.ends_with(r#"categories[] = "nap""#));
                found
            });
            let differences: Vec<_> = ours.symmetric_difference(&theirs).collect();
            assert!(differences.is_empty(), "{release}: {differences:#?}");
            assert!(ours.len() > 50);
            compared += 1;
        }
    }
    assert_eq!(
        compared, 8,
        "pool, claim, overlay and class, for each provider"
    );
    Ok(())
}

#[test]
fn kubectl_reads_our_crds_as_the_lab_does() -> Result<()> {
    let cluster = crate::cluster()?;
    for file in yaml_files(&checkout().join("schemas/crds"))? {
        let args = [
            "create",
            "--dry-run=client",
            "--validate=false",
            "-o=json",
            "-f=-",
        ];
        let json = cluster.kubectl_with_stdin(&args, &fs::read_to_string(&file)?)?;
        assert_eq!(serde_json::from_str::<Value>(&json)?, *read(file)?);
    }
    Ok(())
}
