//! The files of an imported fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use serde_saphyr::SerializeError;

use super::selection::Family;
use super::template::{Templater, Variable};
use super::{Member, naming};
use crate::model::karpenter::ObjectId;
use crate::repo::fleet::{FLEET_FILE, Selector};
use crate::repo::yaml::to_manifest;

/// Each key of `fleet.yaml`, in order, with what comes before it.
const SECTIONS: [(&str, &str); 8] = [
    ("apiVersion", ""),
    ("kind", ""),
    ("name", ""),
    (
        "mode",
        "\n# `observe` only reports. Change it to `manage`, here or on one cluster at a time, once\n\
         # `fleetwright plan` shows what you expect.\n",
    ),
    (
        "values",
        "\n# What most clusters have. A cluster's own values go on top.\n",
    ),
    (
        "clusters",
        "\n# Give them `labels`, and a selector such as `env=prod` can replace a list of names.\n",
    ),
    ("policies", "\n"),
    (
        "overrides",
        "\n# Where some clusters depart from the rest.\n",
    ),
];

/// Places among the members, in order.
type Members = Vec<usize>;

pub struct Layout<'a> {
    fleet: &'a str,
    members: &'a [Member<'a>],
    variables: Vec<Variable>,
    /// The manifests of each set of clusters, each with its file's stem.
    policies: BTreeMap<Members, Vec<(String, Value)>>,
    patches: Vec<(ObjectId, Value, Members)>,
}

impl<'a> Layout<'a> {
    pub fn new(fleet: &'a str, members: &'a [Member<'a>], families: &[Family]) -> Self {
        let mut templater = Templater::new(members, families);
        let mut policies = BTreeMap::<Members, Vec<_>>::new();
        for family in families {
            let holders = family.held.iter().map(|held| held.member).collect();
            let file = (naming::stem(&family.id), templater.template(family));
            policies.entry(holders).or_default().push(file);
        }
        Self {
            fleet,
            members,
            variables: templater.variables,
            policies,
            patches: Vec::new(),
        }
    }

    /// Clusters that need the same entry of `patches` share it.
    pub fn add_patch(&mut self, id: &ObjectId, member: usize, entry: Value) {
        let mut known = self.patches.iter_mut();
        match known.find(|(other, same, _)| other == id && *same == entry) {
            Some((.., members)) => members.push(member),
            None => self.patches.push((id.clone(), entry, vec![member])),
        }
    }

    /// One for each policy, named after its clusters, or else after its last object.
    pub fn folders(&self) -> Vec<String> {
        let mut folders = Vec::new();
        for (members, manifests) in &self.policies {
            let name = match (members.len(), manifests.last()) {
                (all, _) if all == self.members.len() => "all".into(),
                (3.., Some((stem, _))) => stem.clone(),
                _ => self.slug(members),
            };
            let is_taken = |folder: &str| folders.iter().any(|taken| taken == folder);
            folders.push(naming::unused(&format!("policies/{name}"), "-", is_taken));
        }
        folders
    }

    /// Each path and content, with `fleet.yaml` first.
    pub fn files(&self) -> Result<Vec<(String, String)>, SerializeError> {
        let (mut files, mut stems) = (Vec::new(), BTreeSet::new());
        let mut add = |stem: String, content: &Value| {
            let stem = naming::unused(&stem, "-", |stem| stems.contains(stem));
            let path = format!("{stem}.yaml");
            stems.insert(stem);
            files.push((path.clone(), to_manifest(content)?));
            Ok::<_, SerializeError>(path)
        };
        let mut policies = Vec::new();
        for (folder, (members, manifests)) in self.folders().iter().zip(&self.policies) {
            for (stem, manifest) in manifests {
                add(format!("{folder}/{stem}"), manifest)?;
            }
            match members.len() == self.members.len() {
                true => policies.insert(0, json!({"path": folder})),
                false => policies.push(json!({"path": folder, "clusters": self.select(members)})),
            }
        }
        let mut overrides = BTreeMap::<_, Vec<_>>::new();
        for (id, entry, members) in &self.patches {
            let stem = format!("patches/{}/{}", self.slug(members), naming::stem(id));
            let mut listed = json!({"path": add(stem, &entry["patch"])?});
            if let Some(target) = entry.get("target") {
                listed["target"] = target.clone();
            }
            overrides.entry(members).or_default().push(listed);
        }
        let overrides = overrides.into_iter().map(
            |(members, patches)| json!({"clusters": self.select(members), "patches": patches}),
        );
        let fleet = self.fleet_file(policies, overrides.collect())?;
        files.sort();
        files.insert(0, (FLEET_FILE.into(), fleet));
        Ok(files)
    }

    fn fleet_file(
        &self,
        policies: Vec<Value>,
        overrides: Vec<Value>,
    ) -> Result<String, SerializeError> {
        let cluster = |(index, Member { name, context, .. }): (usize, &Member)| {
            let mut entry = json!({"name": name});
            let context = Some(context).filter(|context| *context != name);
            let values = self.values(|variable| variable.own.get(&index));
            json_patch::merge(&mut entry, &json!({"context": context, "values": values}));
            entry
        };
        let fleet = json!({
            "apiVersion": "fleetwright.dev/v1",
            "kind": "Fleet",
            "name": self.fleet,
            "mode": "observe",
            "values": self.values(|variable| variable.usual.as_ref()),
            "clusters": Vec::from_iter(self.members.iter().enumerate().map(cluster)),
            "policies": policies,
            "overrides": Some(overrides).filter(|all| !all.is_empty()),
        });
        let present = SECTIONS.iter().filter(|(key, _)| !fleet[key].is_null());
        present
            .map(|&(key, before)| Ok(before.to_owned() + &to_manifest(&json!({key: fleet[key]}))?))
            .collect()
    }

    /// Null if there is none.
    fn values(&self, pick: impl Fn(&Variable) -> Option<&Value>) -> Value {
        let mut values = Value::Null;
        for variable in &self.variables {
            if let Some(value) = pick(variable) {
                let keys = variable.keys.iter();
                *keys.fold(&mut values, |map, key| &mut map[key]) = value.clone();
            }
        }
        values
    }

    fn names(&self, members: &[usize]) -> Vec<&str> {
        members.iter().map(|&it| self.members[it].name).collect()
    }

    fn select(&self, members: &[usize]) -> String {
        Selector::naming(&self.names(members)).to_string()
    }

    fn slug(&self, members: &[usize]) -> String {
        naming::slug(&match &self.names(members)[..] {
            [first, others @ ..] if others.len() > 1 => {
                format!("{first} and {} more", others.len())
            }
            few => few.join(" and "),
        })
    }
}
