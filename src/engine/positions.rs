//! Puts releases in order, by ancestry and then by when they came.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::decide::rollout::{Position, ReleaseKey};
use crate::io::git::Relation;

/// What is known of one release.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Of its commit, to that of the newest release.
    pub relation: Relation,
    /// When it was the newest, if it has been since the start.
    pub arrival: Option<u64>,
    pub is_at_hand: bool,
    pub was_withdrawn: bool,
}

/// What the newest release is known to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Newest {
    /// The tip of the branch, so a commit that it lacks has been force-pushed away.
    Tip,
    /// The last that a hub could fetch and read, so such a commit may be a later one.
    LastKnown,
    /// The commit that a `sync` was given.
    Given,
}

pub fn order(all: BTreeMap<ReleaseKey, Facts>, newest: Newest) -> BTreeMap<ReleaseKey, Position> {
    let (mut positions, mut on_branch) = (BTreeMap::new(), Vec::new());
    for (key, facts) in all {
        let position = match (facts.relation, newest) {
            (Relation::Ancestor { distance }, _) => Ok(distance),
            (Relation::Unknown, Newest::Tip | Newest::LastKnown) if facts.is_at_hand => {
                Ok(usize::MAX)
            }
            (Relation::Unknown, _) => Err(Position::NotFetched),
            (Relation::Descendant, Newest::Given) => Err(Position::Ahead),
            (_, Newest::LastKnown) if facts.arrival.is_none() && !facts.was_withdrawn => {
                Err(Position::Ahead)
            }
            (Relation::Descendant | Relation::Unrelated, _) => Err(Position::Withdrawn),
        };
        match position {
            Ok(distance) => on_branch.push((Reverse(distance), facts.arrival, key)),
            Err(position) => drop(positions.insert(key, position)),
        }
    }
    on_branch.sort();
    let on_branch = on_branch.into_iter().enumerate();
    positions.extend(on_branch.map(|(place, (.., key))| (key, Position::OnBranch(place))));
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(relation: Relation, arrival: Option<u64>) -> Facts {
        Facts {
            relation,
            arrival,
            is_at_hand: false,
            was_withdrawn: false,
        }
    }

    #[test]
    fn ancestry_orders_commits_and_arrival_orders_the_renders_of_one() {
        let at = |distance, arrival| facts(Relation::Ancestor { distance }, arrival);
        let all = [
            ("a", at(0, Some(3))),
            ("b", at(0, Some(2))),
            ("c", at(1, None)),
            ("d", at(5, Some(1))),
        ];
        let positions = order(
            all.map(|(key, it)| (ReleaseKey(key.into()), it)).into(),
            Newest::Tip,
        );
        assert_eq!(
            Vec::from_iter(positions.into_values()),
            [3, 2, 1, 0].map(Position::OnBranch)
        );
    }

    #[test]
    fn a_commit_is_withdrawn_only_if_the_branch_is_known_to_lack_it() {
        use {Newest::*, Position::*, Relation::*};
        for (relation, arrival, newest, expected) in [
            (Descendant, None, Tip, Withdrawn),
            (Descendant, None, LastKnown, Ahead),
            (Descendant, None, Given, Ahead),
            (Unrelated, None, LastKnown, Ahead),
            (Unrelated, Some(1), LastKnown, Withdrawn),
            (Unknown, None, Given, NotFetched),
        ] {
            let all = [(ReleaseKey("a".into()), facts(relation, arrival))];
            assert_eq!(
                Vec::from_iter(order(all.into(), newest).into_values()),
                [expected],
                "{relation:?} {newest:?}"
            );
        }
    }
}
