//! The checks that depend on what a cluster serves and holds.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::pool::PoolContext;
use super::schema::{ClusterSchemas, Lookup, SchemaChecker, check_without_crd};
use super::{Code, Problem, Subject};
use crate::model::cluster::Observed;
use crate::model::code::Severity;
use crate::model::karpenter::{Crd, FieldPath, LiveObject, ObjectId, PoolSpec, Provider};
use crate::model::suggest;
use crate::repo::render::{Desired, Manifest};

/// Only remembers verdicts, which clusters and revisions mostly share.
static CHECKER: LazyLock<SchemaChecker> = LazyLock::new(SchemaChecker::default);

/// What a render is checked against.
#[derive(Clone, Copy)]
pub enum Against<'a> {
    /// Schemas from files.
    Offline(&'a ClusterSchemas<'a>),
    /// The same, for a cluster that is as an earlier revision has it.
    Base(&'a ClusterSchemas<'a>, &'a Desired),
    /// The cluster's own CRDs and objects.
    Live(&'a Observed),
}

impl<'a> Against<'a> {
    pub(super) fn schema(self, desired: &Desired, manifest: &Manifest) -> Vec<Problem> {
        let id = &manifest.id;
        let at_kind = |message| Code::Schema.at(FieldPath::of(&["kind"]), message);
        let lookup = match self {
            Self::Offline(schemas) | Self::Base(schemas, _) => schemas.for_manifest(manifest),
            Self::Live(observed) => match observed.kinds.get(&id.kind).map(|view| &view.crd) {
                Some(Ok(crd)) => Lookup::Crd(crd.clone()),
                // The plan says so where a kind is not served, or cannot be read.
                _ => return Vec::new(),
            },
        };
        match lookup {
            Lookup::Crd(crd) => {
                // With ignored fields the manifest is not what is sent, so only the server can
                // judge the transition.
                let sent_as_is = desired.fleet.ignored_paths(&desired.cluster, id).is_empty();
                let before = self.before(id, &crd).filter(|_| sent_as_is);
                CHECKER.check(manifest, &crd, before.as_deref())
            }
            Lookup::NotServed => vec![
                at_kind(format!("the cluster does not serve {}", id.kind)).with_help(
                    "limit the policy with `clusters:`, or run `fleetwright schemas pull` again",
                ),
            ],
            Lookup::Unavailable => {
                let note = at_kind(format!("not checked: there is no schema for {}", id.kind))
                    .with_severity(Severity::Info)
                    .with_help("run `fleetwright schemas pull`");
                [vec![note], check_without_crd(manifest)].concat()
            }
        }
    }

    /// The object that a write would replace.
    fn before(self, id: &ObjectId, crd: &Crd) -> Option<Cow<'a, LiveObject>> {
        match self {
            Self::Offline(_) => None,
            Self::Live(observed) => observed.get(id).map(Cow::Borrowed),
            Self::Base(_, base) => {
                let manifest = base.rendered.objects.get(id)?;
                let mut object = manifest.to_json();
                let version = manifest.api_version.rsplit('/').next()?;
                crd.schema(version)?.apply_defaults(&mut object);
                serde_json::from_value(object).ok().map(Cow::Owned)
            }
        }
    }

    /// Whether the object is new, or has another value in this field of its spec than before.
    pub(super) fn changes(self, object: &Subject<'_>, field: &str) -> bool {
        let differs = |before: &serde_json::Value| before[field] != object.spec()[field];
        match self {
            Self::Offline(_) => false,
            Self::Base(_, base) => {
                (base.rendered.objects.get(&object.id)).is_none_or(|before| differs(&before.spec()))
            }
            Self::Live(observed) => {
                (observed.get(&object.id)).is_none_or(|live| differs(&live.spec))
            }
        }
    }

    /// `all` are the objects of the cluster's render.
    pub(super) fn surroundings(
        self,
        pool: &Subject<'_>,
        all: &'a [Subject<'_>],
    ) -> PoolContext<'a> {
        let live = |id: &ObjectId| match self {
            Self::Live(observed) => observed.get(id),
            Self::Offline(_) | Self::Base(..) => None,
        };
        let class = PoolSpec(pool.spec()).class();
        let live_class = class.as_ref().and_then(live);
        let in_git = all.iter().find(|object| Some(&object.id) == class.as_ref());
        PoolContext {
            class_spec: in_git
                .map(Subject::spec)
                .or(live_class.map(|class| &class.spec)),
            live_class,
            live_pool: live(&pool.id),
        }
    }

    pub(super) fn missing_class(self, desired: &Desired, pool: &Subject<'_>) -> Option<Problem> {
        let objects = &desired.rendered.objects;
        let class = PoolSpec(pool.spec())
            .class()
            .filter(|class| !objects.contains_key(class))?;
        let absent = match self {
            Self::Offline(_) | Self::Base(..) => false,
            Self::Live(observed) => {
                let readable = observed
                    .kinds
                    .get(&class.kind)
                    .is_none_or(|view| view.objects.is_ok());
                readable && observed.get(&class).is_none()
            }
        };
        let is_built_in =
            Provider::of_group(&class.kind.group).built_in_class == Some(&class.to_string());
        if is_built_in && !absent {
            return None;
        }
        let (severity, message) = if absent {
            (
                Severity::Error,
                format!(
                    "{class} is neither in Git nor in the cluster, so the pool could not launch"
                ),
            )
        } else {
            (
                Severity::Warning,
                format!("{class} is not in the render, so something else must provide it"),
            )
        };
        let siblings = objects.keys().filter(|id| id.kind == class.kind);
        let help = suggest::did_you_mean(&class.name, siblings.map(|id| id.name.as_str()));
        let path = FieldPath::of(&["spec", "template", "spec", "nodeClassRef", "name"]);
        let problem = Code::MissingClass.at(path, message).with_severity(severity);
        let otherwise = if is_built_in {
            "EKS creates it only while a built-in node pool is enabled: enable one, or use a class of your own under another name"
        } else {
            "add the class to a policy for this cluster"
        };
        Some(problem.with_help(help.unwrap_or_else(|| otherwise.into())))
    }
}
