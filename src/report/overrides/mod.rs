//! The report of `drift --patch`: the `overrides:` that would put each hand edit into Git.

mod capture;

#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Serialize;

use super::format::unprintable;
use super::{Format, Page, Printout, Section, Verdict};
use crate::decide::drift::ClusterDrift;
use crate::decide::drift::UserData;
use crate::decide::plan::{Field, State, Survey};
use crate::model::cluster::{KindView, Observed};
use crate::model::humanize::list;
use crate::model::karpenter::Schema;
use crate::repo::fleet::Selector;
use crate::repo::render::{Desired, ProposedPatch};
use crate::repo::yaml;

/// One cluster's config drift, as patches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HandEdits {
    cluster: String,
    patches: Vec<ProposedPatch>,
    /// The objects whose `userData` was edited too.
    pub withheld: Vec<String>,
}

/// Entries for the end of `overrides:` in `fleet.yaml`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overrides {
    overrides: Vec<Override>,
    /// The edits that they do not cover, each in a sentence.
    left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Override {
    clusters: String,
    patches: Vec<ProposedPatch>,
}

impl HandEdits {
    /// None where the context seems to be the wrong one: those would be another cluster's values.
    pub fn of(
        desired: &Desired,
        observed: &Observed,
        survey: &Survey,
        user_data: UserData,
    ) -> Self {
        let mut edits = Self {
            cluster: desired.cluster.name.clone(),
            ..Self::default()
        };
        if survey.mistaken_identity().is_some() {
            return edits;
        }
        let is_secret = |field: &&Field| {
            user_data == UserData::Digest && field.live.is_some() && field.path.is_user_data()
        };
        let no_defaults = Schema::default();
        for (id, standing) in survey
            .objects
            .iter()
            .filter(|(_, it)| it.state == State::Drifted)
        {
            let Some((manifest, live)) =
                desired.rendered.objects.get(id).zip(standing.live.as_ref())
            else {
                continue;
            };
            let drifted = standing.fields.iter().filter(|field| field.drifted);
            let (secret, shown): (Vec<_>, Vec<_>) = drifted.partition(is_secret);
            edits
                .withheld
                .extend((!secret.is_empty()).then(|| id.to_string()));
            let view = observed.kinds.get(&id.kind);
            let schema = view.and_then(KindView::schema);
            let paths: Vec<_> = shown.iter().map(|field| &field.path).collect();
            let in_git = manifest.to_json();
            let edited = capture::edited(&in_git, live, &paths, schema.unwrap_or(&no_defaults));
            edits
                .patches
                .extend(ProposedPatch::between(id, &in_git, &edited));
        }
        edits
    }
}

impl Overrides {
    /// Clusters that need the same patch share an entry.
    pub fn new(clusters: &[HandEdits]) -> Self {
        let patches = clusters
            .iter()
            .flat_map(|edits| (edits.patches.iter()).map(|patch| (patch, edits.cluster.as_str())));
        let by_clusters = grouped(patches)
            .into_iter()
            .map(|(patch, names)| (names, patch.clone()));
        let entry = |(names, patches): (Vec<&str>, _)| Override {
            clusters: Selector::naming(&names).to_string(),
            patches,
        };
        let withheld = clusters
            .iter()
            .flat_map(|edits| (edits.withheld.iter()).map(|object| (object, &edits.cluster)));
        let explain = |(object, names)| {
            format!(
                "the userData of {object} was edited in {}; to include it, add --show-user-data",
                list::<&String>(names, 5)
            )
        };
        Self {
            overrides: grouped(by_clusters).into_iter().map(entry).collect(),
            left_out: grouped::<_, &String>(withheld)
                .into_iter()
                .map(explain)
                .collect(),
        }
    }

    /// For `drift --patch`, with the clusters that the edits are from.
    pub fn printout<'a>(
        &self,
        clusters: impl Iterator<Item = &'a ClusterDrift> + Clone,
        format: Format,
    ) -> Result<Printout, String> {
        let verdict = clusters
            .clone()
            .map(Section::verdict)
            .max()
            .unwrap_or_default();
        let stdout = match format {
            Format::Json => format.print(self, Page::default)?,
            _ => self.to_yaml().map_err(unprintable)?,
        };
        let none = stdout.is_empty() && verdict != Verdict::Incomplete;
        Ok(Printout {
            errors: clusters
                .filter_map(|it| Some(format!("{}: {}", it.name, it.error.as_ref()?)))
                .collect(),
            notes: Vec::from_iter(none.then(|| "No hand edit was found to put into Git.".into())),
            ..Printout::new(stdout, verdict)
        })
    }

    /// Ready to paste, and empty if nothing was edited.
    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        let notes = self.left_out.iter();
        let mut text: String = notes.map(|note| format!("# Left out: {note}.\n")).collect();
        if !self.overrides.is_empty() {
            text += "# If fleet.yaml has `overrides:` already, add only the entries, at its end.\noverrides:\n";
            text += &self.entries()?;
        }
        Ok(text)
    }

    /// The items of the list, indented.
    pub fn entries(&self) -> Result<String, serde_saphyr::SerializeError> {
        let text = yaml::to_string(&self.overrides)?;
        let lines = text
            .split_inclusive('\n')
            .filter(|_| !self.overrides.is_empty());
        Ok(lines
            .flat_map(|line| [if line == "\n" { "" } else { "  " }, line])
            .collect())
    }
}

/// The values of each key, with the keys in order of first sight.
fn grouped<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}
