//! Whether a release is still the one to deliver, given what Git and other drivers have done since.

use std::collections::BTreeSet;

use super::observation::{FieldChange, Preview};
use super::{Phase, Position, Release, Step, Wait};

impl Step<'_> {
    /// A newer commit that sets a field again may be its fix, or a revert to a value that this
    /// cluster never had. A `sync` of one commit stops only for the revert.
    pub(super) fn check_values(
        &mut self,
        name: &str,
        preview: &Preview,
        target: &Release,
    ) -> Result<(), Wait> {
        let (rules, tip) = (self.world.rules, self.world.history.tip());
        let first_wave = rules.waves[0]
            .clusters
            .iter()
            .filter(|_| rules.job.is_some());
        let before = BTreeSet::from_iter(
            first_wave.filter_map(|it| Some(self.record(it)?.previous.as_ref()?.key.clone())),
        );
        let before = before.iter().map(|key| self.load_or_wait(Some(key)));
        let before = before.collect::<Result<Vec<_>, _>>()?;
        let is_replaced = |change: &&FieldChange| {
            let value = |release: &Release| Some(change.value_in(release.desired_for(name)?));
            let is_revert = before.iter().flatten().any(|it| value(it) == value(tip));
            change.path.is_some()
                && value(tip) != value(target)
                && (rules.job.is_none() || is_revert)
        };
        preview
            .changes
            .iter()
            .find(is_replaced)
            .map_or(Ok(()), |change| {
                let reason = format!(
                    "{} replaces a change of {} to {}",
                    tip.key, target.key, change.object
                );
                Err((Phase::Queued, reason))
            })
    }

    /// Another driver may have given the cluster a commit that this one has yet to see.
    pub(super) fn check_order(&mut self, name: &str) -> Result<(), Wait> {
        let rules = self.world.rules;
        let is_shared = self.member(name).saved > 0 || (rules.gated && rules.job.is_some());
        let Some(version) = self
            .record(name)
            .and_then(|it| it.release.clone())
            .filter(|_| is_shared)
        else {
            return Ok(());
        };
        let key = version.key;
        self.outcome.wanted.positions.insert(key.clone());
        match self.world.history.position(&key) {
            None => Err((Phase::Planning, format!("looking for {key} in Git"))),
            Some(Position::NotFetched) => Err(super::unrecorded::not_fetched(&key)),
            Some(Position::Ahead) if !rules.job.is_some_and(|job| job.allows_stale) => Err((
                Phase::Blocked,
                format!(
                    "held (stale): it has {key}, which is newer than {}",
                    self.world.history.newest.key
                ),
            )),
            Some(_) => Ok(()),
        }
    }

    /// A revert that was pushed during the last wave's soak must be seen before the next begins.
    pub(super) fn check_branch(&mut self, position: usize) -> Result<(), Wait> {
        let (history, Some(earlier)) = (self.world.history, position.checked_sub(1)) else {
            return Ok(());
        };
        if let Some(error) = &history.fetch_error {
            return Err((
                Phase::Blocked,
                format!("cannot check the branch for a revert: {error}"),
            ));
        }
        let passed_at = self.wave_state(earlier).passed_at;
        if history.fetched < passed_at {
            self.outcome.wanted.fetch_after = self.outcome.wanted.fetch_after.max(Some(passed_at));
            return Err((Phase::Planning, "checking the branch".into()));
        }
        Ok(())
    }
}
