//! Narrows a page to some clusters. The choice lives in the URL, so that it can be shared.

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;

use crate::engine::ClusterView;
use crate::repo::fleet::Selector;

pub type Views = Vec<Arc<ClusterView>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Part of a name.
    q: String,
    selector: String,
    /// The label to group by. Empty for waves.
    pub by: String,
}

impl Filter {
    /// A selector that cannot be read narrows nothing, so that a slip hides no trouble.
    pub fn apply(&self, views: &Views) -> Views {
        let (part, selector) = (self.q.trim().to_lowercase(), self.selector().ok().flatten());
        let matches = |view: &&Arc<ClusterView>| {
            let name = &view.status.name;
            name.to_lowercase().contains(&part)
                && selector
                    .iter()
                    .all(|it| it.matches_named(name, &view.labels))
        };
        views.iter().filter(matches).cloned().collect()
    }

    fn selector(&self) -> Result<Option<Selector>, String> {
        let text = Some(self.selector.trim()).filter(|text| !text.is_empty());
        text.map(str::parse::<Selector>)
            .transpose()
            .map_err(|error| error.to_string())
    }

    pub fn form(&self, all: &Views, shown: &Views, can_group: bool) -> Markup {
        let keys: BTreeSet<_> = all.iter().flat_map(|view| view.labels.keys()).collect();
        html! {
            form #filter .filter role="search" {
                label { "Name" input type="search" name="q" value=(self.q); }
                label { "Labels" input name="selector" value=(self.selector) placeholder="env=prod"; }
                @if can_group {
                    label {
                        "Group by"
                        select name="by" {
                            option value="" { "wave" }
                            @for key in keys { option value=(key) selected[*key == self.by] { (key) } }
                        }
                    }
                }
                button { "Show" }
                @if shown.len() < all.len() {
                    span .quiet { (shown.len()) " of " (all.len()) " clusters. " a href="?" { "Show all" } }
                }
                @if let Err(error) = self.selector() { p .banner { "The labels were not used: " (error) } }
            }
        }
    }
}
