//! Which revision each cluster is to follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::{Cluster, Mode};
use crate::render::Desired;
use crate::source::Revision;
use crate::yaml::Diagnostic;

/// By cluster name.
pub type Assignments = BTreeMap<String, Assignment>;

/// All that a worker knows of Git.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub cluster: Cluster,
    /// Its newest good render. `None` if it has never had one.
    pub desired: Option<Arc<Desired>>,
    /// Why that is not of the newest revision.
    pub fault: Option<String>,
}

impl Assignment {
    pub fn of(desired: Desired) -> Self {
        Self {
            cluster: desired.cluster.clone(),
            desired: Some(Arc::new(desired)),
            fault: None,
        }
    }

    /// For a cluster whose newest render may have failed.
    pub fn next(
        last_good: Option<&Self>,
        cluster: &Cluster,
        revision: &Revision,
        render: Result<Desired, Diagnostic>,
    ) -> Self {
        let fault = match render {
            Ok(desired) => return Self::of(desired),
            Err(fault) => fault,
        };
        let kept = last_good.filter(|last| last.desired.is_some()).cloned();
        let kept = kept.unwrap_or_else(|| Self {
            cluster: cluster.clone(),
            desired: None,
            fault: None,
        });
        // Whoever says "stop writing" is obeyed, even in a commit whose templates are broken.
        match cluster.mode {
            Mode::Observe => kept.observing(),
            Mode::Manage => kept,
        }
        .held_back(revision, &fault)
    }

    /// The same assignment, saying that a newer revision cannot be used.
    pub fn held_back(mut self, revision: &Revision, fault: &Diagnostic) -> Self {
        let stays = match &self.desired {
            Some(desired) => format!("stays on the last good one, {}", desired.revision.short()),
            None => "has had no good one, so nothing is delivered".into(),
        };
        let revision = revision.short();
        self.fault = Some(format!(
            "revision {revision} does not render: {fault}. The cluster {stays}"
        ));
        self
    }

    pub fn observing(mut self) -> Self {
        self.cluster.mode = Mode::Observe;
        if let Some(desired) = &mut self.desired {
            Arc::make_mut(desired).cluster.mode = Mode::Observe;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::{desired, pool};

    fn broken(last_good: Option<&Assignment>, mode: Mode) -> Assignment {
        let mut cluster = desired("", &[]).cluster;
        cluster.mode = mode;
        let revision = Revision {
            id: "bad".into(),
            subject: None,
            time: None,
        };
        Assignment::next(
            last_good,
            &cluster,
            &revision,
            Err(Diagnostic::new("a typo")),
        )
    }

    #[test]
    fn a_broken_revision_leaves_the_last_good_one_and_says_so() {
        let good = Assignment::of(desired("", &[pool("web")]));
        let next = broken(Some(&broken(Some(&good), Mode::Manage)), Mode::Manage);
        assert!(Arc::ptr_eq(&next.desired.unwrap(), &good.desired.unwrap()));
        let fault = next.fault.unwrap();
        assert!(
            fault.contains("a typo") && fault.contains("last good"),
            "{fault}"
        );
    }

    #[test]
    fn a_cluster_that_never_rendered_is_given_nothing_rather_than_an_empty_render() {
        assert!(broken(None, Mode::Manage).desired.is_none());
    }

    #[test]
    fn a_broken_revision_can_still_turn_writing_off_but_not_on() {
        let good = Assignment::of(desired("", &[pool("web")]));
        let stopped = broken(Some(&good), Mode::Observe);
        let still_stopped = broken(Some(&stopped), Mode::Manage);
        assert_eq!(still_stopped.desired.unwrap().cluster.mode, Mode::Observe);
    }
}
