//! Each entry in one line, for people.

use std::fmt::{self, Display, Formatter};

use super::event::{Event, FieldChange, Launch, Reason, Removal};
use crate::decide::plan::Action;
use crate::model::humanize::{count, list, name_of};
use crate::model::snapshot::Revision;

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit {
                revision, subject, ..
            } => {
                write!(f, "{}{}", short(revision), after(" ", subject.as_ref()))
            }
            Self::Write {
                object,
                action,
                revision,
                reverts_drift,
                stage,
                fields,
                nodes,
                by_sync,
                reason,
            } => {
                let verb = match action {
                    Action::Delete if *stage => "took a step in retiring",
                    _ if *stage => "took a step in updating",
                    _ if *reverts_drift => "reverted",
                    Action::Create => "created",
                    Action::Update => "updated",
                    Action::Adopt => "adopted",
                    Action::Delete => "deleted",
                };
                let fields = (!fields.is_empty()).then(|| list(fields, 2));
                let nodes = nodes.filter(|nodes| *nodes > 0);
                let nodes = after("; replaces up to ", nodes.map(|nodes| count(nodes, "node")));
                let (revision, fields) = (short(revision), after(": ", fields));
                let writer = if *by_sync { "`sync` " } else { "" };
                write!(
                    f,
                    "{writer}{verb} {object} at {revision}{fields}{nodes}{}",
                    because(reason)
                )
            }
            Self::Bypass {
                what,
                revision,
                reason,
            } => {
                write!(
                    f,
                    "{}{}",
                    what.describe(revision.as_deref()),
                    because(reason)
                )
            }
            Self::ObjectCreated { object } => write!(f, "{object} was created outside Fleetwright"),
            Self::ObjectDeleted {
                object,
                was_retiring,
            } => match was_retiring {
                true => write!(
                    f,
                    "{object} was deleted during its retirement, not by this hub"
                ),
                false => write!(f, "{object} was deleted, not by this hub"),
            },
            Self::Intervention { object, what } => write!(f, "{object}: {what}"),
            Self::DriftOpened { object, fields, .. } => {
                write!(f, "{object} was edited: {}", list(fields, 2))
            }
            Self::DriftClosed { object } => write!(f, "{object} has no more config drift"),
            Self::FindingOpened {
                code,
                severity,
                object,
                message,
                ..
            } => {
                let (severity, code) = (name_of(severity), name_of(code));
                write!(f, "{severity} {code} on {object}: {message}")
            }
            Self::FindingClosed { code, object, .. } => write!(f, "{code} on {object} is over"),
            Self::ImagesChanged {
                object,
                added,
                removed,
            } => match (list(added, 3), list(removed, 3)) {
                (new, old) if old.is_empty() => write!(f, "{object} resolves to {new}"),
                (new, old) if new.is_empty() => write!(f, "{object} no longer resolves to {old}"),
                (new, old) => write!(f, "{object} resolves to {new}, in place of {old}"),
            },
            Self::ControllerChanged { from, to } => {
                write!(f, "Karpenter is {to}{}", after(", and was ", from.as_ref()))
            }
            Self::NodeLaunched(launch) => launch.fmt(f),
            Self::NodeRemoved(removal) => removal.fmt(f),
            Self::LaunchesFailed {
                claims,
                since,
                reason,
            } => {
                let (claims, reason) = (count(*claims, "claim"), after(": ", reason.as_ref()));
                write!(f, "{claims} died unlaunched since {since:.0}{reason}")
            }
            Self::Assigned(decision) => write!(
                f,
                "{}{}",
                decision.message,
                after(": ", decision.subject.as_ref())
            ),
            Self::Rollout(decision) => f.write_str(&decision.message),
            Self::AgentAdded {} => f.write_str("a token was made for its agent"),
            Self::AgentRevoked {} => f.write_str("its agent's tokens were revoked"),
            Self::AgentJoined { version, read_only } => {
                let mode = if *read_only { ", read-only" } else { "" };
                write!(f, "its agent joined ({version}{mode})")
            }
            Self::AgentLeft {} => f.write_str("the link to its agent ended"),
            Self::AgentRefused { reason } => write!(f, "an agent was refused: {reason}"),
            Self::EntriesLost { entries, since } => write!(
                f,
                "the store could not keep up from {since:.0}; entries lost: {entries}"
            ),
        }
    }
}

impl Display for FieldChange {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {} to {}", self.path, self.from, self.to)
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.claim)?;
        f.write_str(&after(" ", self.capacity_type.as_ref()))?;
        write!(f, " {}", self.instance_type.as_deref().unwrap_or("a node"))?;
        f.write_str(&after(" in ", self.zone.as_ref()))?;
        let allowed = self
            .types_allowed
            .map(|types| count(types as usize, "allowed type"));
        f.write_str(&after(", of ", allowed))?;
        let requested = self.requested.iter();
        let requested = list(
            requested.map(|(name, amount)| format!("{name} {amount}")),
            4,
        );
        f.write_str(&after(
            ", for ",
            (!requested.is_empty()).then_some(requested),
        ))?;
        match self.seconds_to_ready {
            Some(seconds) => write!(f, "; ready in {seconds}s"),
            None => f.write_str("; never ready"),
        }
    }
}

impl Display for Removal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let why = match self.reason {
            Reason::Drifted => "drifted",
            Reason::Empty => "consolidated, being empty",
            Reason::Underutilized => "consolidated, being underutilized",
            Reason::Expired => "expired",
            Reason::NeverRegistered => "it never joined the cluster",
            Reason::ScaledDown => "its pool has fewer replicas",
            Reason::PoolRetired => "its pool is retired",
            Reason::PoolDeleted => "its pool was deleted",
            Reason::Interrupted => "interrupted by the cloud",
            Reason::Deleted => "deleted, with no reason given",
            Reason::Unseen => "it went while the hub was not watching",
        };
        let drift = self.drift.as_ref().map(|drift| format!("({drift})"));
        let commit = after(", caused by commit ", self.revision.as_deref().map(short));
        write!(f, "{}: {why}{}{commit}", self.claim, after(" ", drift))
    }
}

/// Nothing, or the value with these words in front.
fn after(words: &str, value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| format!("{words}{value}"))
}

fn short(revision: &str) -> String {
    Revision::shorten(revision)
}

fn because(reason: &Option<String>) -> String {
    reason.iter().map(|reason| format!(" ({reason})")).collect()
}
