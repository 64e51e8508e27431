//! A real API server as the judge of our verdicts.

use anyhow::{Result, ensure};
use fleetwright_lab::{Cluster, Kind, try_wait_for};

use super::*;

/// Asks both, and remembers where they differ.
pub struct Trial<'a> {
    cluster: &'a Cluster,
    checker: SchemaChecker,
    pub accepted: usize,
    pub refused: usize,
    pub disagreements: Vec<String>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            checker: SchemaChecker::default(),
            accepted: 0,
            refused: 0,
            disagreements: Vec::new(),
        }
    }

    /// A create, or an update of `stored`. Gives whether the server accepts it, and our problems.
    pub fn judge(
        &mut self,
        crd: &Arc<Crd>,
        object: &Value,
        stored: Option<&Value>,
    ) -> Result<(bool, Vec<Problem>)> {
        let answer = match stored {
            None => self.cluster.dry_run(object)?,
            Some(stored) => {
                let path = Kind::of(object)?.path_of(object["metadata"]["name"].as_str().unwrap());
                let mut update = object.clone();
                update["metadata"]["resourceVersion"] =
                    stored["metadata"]["resourceVersion"].clone();
                let path = format!("{path}?dryRun=All&fieldValidation=Strict");
                self.cluster.request("PUT", &path, Some(&update))?
            }
        };
        let accepted = answer.is_success();
        ensure!(
            accepted || matches!(answer.status, 400 | 422),
            "no verdict on {object}: {}",
            answer.body
        );
        let live: Option<LiveObject> = stored.cloned().map(serde_json::from_value).transpose()?;
        let problems =
            (self.checker).check(&Manifest::from_json(object.clone()), crd, live.as_ref());
        *(if accepted {
            &mut self.accepted
        } else {
            &mut self.refused
        }) += 1;
        if accepted == has_error(&problems) {
            let said = &answer.json()?["message"];
            let was = stored.map_or(&Value::Null, |stored| &stored["spec"]);
            let report =
                format!("object: {object}\nstored: {was}\nserver: {said}\nwe: {problems:?}");
            self.disagreements.push(report);
        }
        Ok((accepted, problems))
    }

    #[track_caller]
    pub fn assert_agreed(&self) {
        let (number, all) = (self.disagreements.len(), self.disagreements.join("\n\n"));
        assert!(number == 0, "{number} disagreements:\n\n{all}");
    }
}

/// Stores objects of one kind while its CRD asks nothing, as an older release might have let them
/// in. Gives them as the server then shows them.
pub fn store_unchecked(cluster: &Cluster, crd: &Crd, objects: &[Value]) -> Result<Vec<Value>> {
    let name = crd.document()["metadata"]["name"].as_str().unwrap();
    let strict = cluster.get(Kind::CRD, name)?["spec"]["versions"].take();
    let mut lax = strict.clone();
    for version in lax.as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    }
    let probe = with(
        objects[0].clone(),
        &json!({"metadata": {"name": "probe"}, "unknown": 1}),
    );
    let switch = |versions: &Value, to_lax: bool| {
        cluster.merge_patch(Kind::CRD, name, &json!({"spec": {"versions": versions}}))?;
        try_wait_for("the schema to take effect", || {
            let status = cluster.dry_run(&probe)?.status;
            Ok((status == if to_lax { 201 } else { 400 }).then_some(()))
        })
    };
    switch(&lax, true)?;
    for object in objects {
        cluster.create(object)?;
    }
    switch(&strict, false)?;
    let read = |object| {
        cluster.get(
            Kind::of(object)?,
            object["metadata"]["name"].as_str().unwrap(),
        )
    };
    objects.iter().map(read).collect()
}
