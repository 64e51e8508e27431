//! The lists that a merge patch changes entry by entry. Replacing one would drop constraints.

use super::merge::{self, Directive};
use crate::repo::yaml::{Data, Diagnostic, Node};

/// Entries are compared in pairs. Karpenter itself allows 100 requirements.
const MAX_ENTRIES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyedList {
    /// By `key`. Where a key has several entries, as a range does, `operator` tells them apart.
    Requirements,
    /// By `key` and `effect`.
    Taints,
}

struct Entry {
    node: Node,
    /// One patch writes an entry once, so its second mention of a key is a second entry.
    written: bool,
}

impl KeyedList {
    pub fn named(field: &str) -> Option<Self> {
        match field {
            "requirements" => Some(Self::Requirements),
            "taints" | "startupTaints" => Some(Self::Taints),
            _ => None,
        }
    }

    /// `None` if there was no list and the patch adds nothing: empty and absent are distinct.
    pub fn merge(
        self,
        base: Option<&Node>,
        patch: &Node,
        notes: &mut Vec<Diagnostic>,
    ) -> Result<Option<Node>, Diagnostic> {
        let (markers, changes): (Vec<_>, Vec<_>) = patch
            .list()?
            .iter()
            .partition(|change| is_replace_marker(change));
        let replaces = !markers.is_empty();
        let base = base.filter(|base| base.as_list().is_some() && !replaces);
        let kept = base.and_then(Node::as_list).unwrap_or_default();
        if kept.len().max(changes.len()) > MAX_ENTRIES {
            return Err(patch.error(format!(
                "this list has more entries than the limit of {MAX_ENTRIES}"
            )));
        }
        let entries = kept.iter().map(|node| Entry {
            node: node.clone(),
            written: false,
        });
        let mut entries: Vec<_> = entries.collect();
        for change in &changes {
            change.map()?;
            let key = change
                .get("key")
                .ok_or_else(|| change.error("this entry has no `key` to merge by"))?;
            key.string()?;
            if merge::directive(change)? == Directive::Delete {
                self.delete(&mut entries, change, notes);
            } else {
                self.write(&mut entries, change, &changes, notes)?;
            }
        }
        let exists = base.is_some() || replaces || !entries.is_empty();
        let items = entries.into_iter().map(|entry| entry.node).collect();
        Ok(exists.then(|| base.unwrap_or(patch).with_data(Data::List(items))))
    }

    fn qualifier(self) -> &'static str {
        match self {
            Self::Requirements => "operator",
            Self::Taints => "effect",
        }
    }

    /// Whether `change` has the entry's key and, if it gives one, its operator or effect.
    fn names(self, change: &Node, entry: &Node) -> bool {
        let qualifier = text(change, self.qualifier());
        same_key(change, entry)
            && (qualifier.is_none() || qualifier == text(entry, self.qualifier()))
    }

    fn delete(self, entries: &mut Vec<Entry>, change: &Node, notes: &mut Vec<Diagnostic>) {
        let before = entries.len();
        entries.retain(|entry| entry.written || !self.names(change, &entry.node));
        if entries.len() == before {
            notes.push(change.error("there is no such entry to delete"));
        }
    }

    fn write(
        self,
        entries: &mut Vec<Entry>,
        change: &Node,
        changes: &[&Node],
        notes: &mut Vec<Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let index = self.find(entries, change, changes)?;
        let old = index.map(|index| without_stale_values(&entries[index].node, change));
        notes.extend(old.as_ref().and_then(|old| replaced_in_list(old, change)));
        let Some(merged) = merge::merge(old.as_ref(), change, notes)? else {
            return Ok(());
        };
        let entry = Entry {
            node: change.with_data(merged.data().clone()),
            written: true,
        };
        match index {
            Some(index) => entries[index] = entry,
            None => entries.push(entry),
        }
        Ok(())
    }

    /// The entry that `change` is about, or `None` if it is a new one.
    fn find(
        self,
        entries: &[Entry],
        change: &Node,
        changes: &[&Node],
    ) -> Result<Option<usize>, Diagnostic> {
        let open = || {
            (entries.iter().enumerate())
                .filter(|(_, entry)| !entry.written && same_key(change, &entry.node))
        };
        let mut found: Vec<_> = open()
            .filter(|(_, entry)| self.names(change, &entry.node))
            .collect();
        if found.is_empty() && self == Self::Requirements {
            // A new operator for the key, unless the patch has other plans for that entry.
            let unclaimed =
                |entry: &Entry| !changes.iter().any(|other| self.names(other, &entry.node));
            found = open()
                .filter(|(_, entry)| unclaimed(entry))
                .take(2)
                .collect();
        }
        match found[..] {
            [] => Ok(None),
            [(index, _)] => Ok(Some(index)),
            [(_, first), (_, second), ..] => Err(change
                .error("several entries have this key, and the patch does not say which it changes")
                .with_related("one", first.node.location())
                .with_related("another", second.node.location())
                .with_help(format!(
                    "give the `{}` of one, or first remove them with `$patch: delete`",
                    self.qualifier()
                ))),
        }
    }
}

/// `- $patch: replace`, alone, replaces the whole list with the patch's other entries.
fn is_replace_marker(change: &Node) -> bool {
    change.as_map().is_some_and(|fields| fields.len() == 1)
        && text(change, merge::DIRECTIVE) == Some("replace")
}

/// `Exists` and `DoesNotExist` take no values, so the old ones must not linger.
fn without_stale_values(entry: &Node, change: &Node) -> Node {
    match (entry.as_map(), text(change, "operator")) {
        (Some(fields), Some("Exists" | "DoesNotExist")) => {
            let mut fields = fields.clone();
            fields.remove("values");
            entry.with_data(Data::Map(fields))
        }
        _ => entry.clone(),
    }
}

/// A `NotIn` is written to exclude something, but in the place of an `In` it allows more.
fn replaced_in_list(old: &Node, change: &Node) -> Option<Diagnostic> {
    let operators = [old, change].map(|entry| text(entry, "operator"));
    (operators == [Some("In"), Some("NotIn")]).then(|| {
        change
            .error("this `NotIn` replaces an `In` list, so it allows values that the list did not")
            .with_related("the list", old.location())
            .with_help(
                "write the shorter `In` list, or first remove the list with `$patch: delete`",
            )
    })
}

fn same_key(a: &Node, b: &Node) -> bool {
    text(a, "key") == text(b, "key")
}

fn text<'a>(entry: &'a Node, field: &str) -> Option<&'a str> {
    entry.get(field)?.as_str()
}
