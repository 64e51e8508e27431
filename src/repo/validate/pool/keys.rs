//! The keys of labels and requirements: `invalid-pool` for those that Karpenter refuses, and
//! `unknown-label` for those that it accepts and ignores.

use super::invalid::{Refused, too_long};
use super::{Pool, labels_path, requirements_path};
use crate::model::karpenter::{FieldPath, POOL_LABEL, Provider, label};
use crate::repo::fleet::names::{LABEL_RULE, is_label_key, is_object_name};
use crate::repo::validate::{Code, Problem};

/// The parts of Kubernetes' own domains that were open before Karpenter 1.9.
const ALWAYS_OPEN: [&str; 3] = [
    "node.kubernetes.io",
    "node-restriction.kubernetes.io",
    "kops.k8s.io",
];
const OWN_DOMAIN: &str = "give a label of your own a domain of your own, as in `example.com/team`";

/// A key where it is written.
struct Key<'a> {
    text: &'a str,
    path: FieldPath,
    is_requirement: bool,
    provider: &'static Provider,
    refused: Refused,
}

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    // With a malformed reference we cannot tell whose keys belong here.
    let class = pool.spec.class();
    let has_provider = class.is_some_and(|class| is_object_name(&class.kind.group));
    let judge = |text: &str, path, is_requirement| {
        let provider = pool.nodes.provider;
        let key = Key {
            text,
            path,
            is_requirement,
            provider,
            refused: Refused::Pool,
        };
        key.problem(has_provider)
    };
    let labels = (pool.nodes.labels.keys()).map(|key| judge(key, labels_path().key(key), false));
    let requirements = (pool.spec.requirements())
        .map(|(at, entry)| judge(&entry.key, requirements_path().index(at).key("key"), true));
    labels.chain(requirements).flatten().collect()
}

/// An overlay may select by pool, and the rules for AKS and for old releases are not for it.
pub(super) fn of_overlay(
    text: &str,
    provider: &'static Provider,
    path: FieldPath,
) -> Option<Problem> {
    let key = Key {
        text,
        path,
        is_requirement: true,
        provider,
        refused: Refused::Overlay,
    };
    if key.is_allowed() || text == POOL_LABEL {
        return None;
    }
    key.malformed().or_else(|| key.reserved())
}

impl Key<'_> {
    fn is_allowed(&self) -> bool {
        self.provider.knows(self.text) || self.provider.constant_labels.contains(&self.text)
    }

    fn problem(&self, has_provider: bool) -> Option<Problem> {
        if self.is_allowed() {
            return None;
        }
        if !is_label_key(self.text) {
            return self.malformed();
        }
        (self.reserved())
            .or_else(|| self.reserved_by_platform())
            .or_else(|| self.foreign().filter(|_| has_provider))
            .or_else(|| self.misspelt())
            .or_else(|| self.closed_to_old_releases())
    }

    fn malformed(&self) -> Option<Problem> {
        if self.is_requirement {
            return too_long(self.refused, self.text, self.path.clone());
        }
        let cause = format!("{:?} is not a valid label key", self.text);
        let help = format!("after an optional lower-case domain and `/`, {LABEL_RULE}");
        Some(self.refused.at(self.path.clone(), cause, help))
    }

    fn reserved(&self) -> Option<Problem> {
        let (text, path, refused) = (self.text, self.path.clone(), self.refused);
        if [POOL_LABEL, "kubernetes.io/hostname"].contains(&text) {
            let help = "remove it: the cluster sets this label itself";
            return Some(refused.at(path, format!("`{text}` is reserved"), help));
        }
        let own = Some(self.provider.group).filter(|_| self.provider.reserves_domain);
        let mut domains = ["karpenter.sh"].into_iter().chain(own);
        let domain = domains.find(|domain| self.is_under(domain))?;
        let cause = format!("`{text}` is not a known label of the reserved domain {domain}");
        // Providers add labels every few releases, so this may be one that we have yet to learn.
        let may_be_new = own == Some(label::domain(text));
        let help = format!("unless a newer release defines it, {OWN_DOMAIN}");
        let releases =
            (self.provider.refusing_releases)(self.is_requirement).filter(|_| may_be_new);
        Some(match (self.meant(true), releases) {
            (Some(meant), _) => refused.at(path, cause, format!("did you mean `{meant}`?")),
            (None, Some(releases)) => refused.by(releases, path, cause, help),
            (None, None) => refused.at(path, cause, OWN_DOMAIN),
        })
    }

    /// Where the cluster's CRD has the rule, the schema check gives an error.
    fn reserved_by_platform(&self) -> Option<Problem> {
        let labels = self.provider.platform_labels.as_ref()?;
        let in_domain =
            self.is_under(labels.domain) && !labels.open_names.contains(&label::name(self.text));
        (in_domain || labels.keys.contains(&self.text)).then(|| {
            let help = match self.meant(in_domain) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => OWN_DOMAIN.into(),
            };
            let cause = format!("`{}` is reserved for {}", self.text, labels.platform);
            (self.refused).by(labels.refusing_releases, self.path.clone(), cause, help)
        })
    }

    fn foreign(&self) -> Option<Problem> {
        let owns = |other: &&Provider| !other.shares_labels || other.fact(self.text).is_some();
        let mut providers = Provider::ALL.into_iter().filter(owns);
        let owner = providers.find(|other| other.knows(self.text))?;
        let cause = format!(
            "`{}` is a label of {owner}, not of {}",
            self.text, self.provider
        );
        let help = match self.same_name() {
            Some(meant) => format!("use `{meant}`"),
            None => "remove it, or use a label of this pool's provider".into(),
        };
        Some(self.unknown(cause, help))
    }

    fn misspelt(&self) -> Option<Problem> {
        let meant = self.meant(self.is_requirement)?;
        let cause = format!("Karpenter does not know `{}`", self.text);
        Some(self.unknown(cause, format!("did you mean `{meant}`?")))
    }

    fn unknown(&self, cause: String, help: String) -> Problem {
        let message = format!("{cause}: it is only stamped on the node, and constrains nothing");
        Code::UnknownLabel
            .at(self.path.clone(), message)
            .with_help(help)
    }

    fn closed_to_old_releases(&self) -> Option<Problem> {
        let domain = ["kubernetes.io", "k8s.io"]
            .into_iter()
            .find(|d| self.is_under(d))?;
        (!ALWAYS_OPEN.iter().any(|open| self.is_under(open))).then(|| {
            let cause = format!("`{}` is under {domain}", self.text);
            let help = format!("unless every cluster runs 1.9 or later, {OWN_DOMAIN}");
            (self.refused).by("Karpenter before 1.9", self.path.clone(), cause, help)
        })
    }

    fn is_under(&self, parent: &str) -> bool {
        let rest = label::domain(self.text).strip_suffix(parent);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// The well-known key that this was meant to be. People copy a well-known name into a template
    /// label on purpose, so there only a slip of spelling counts.
    fn meant(&self, by_name_too: bool) -> Option<&'static str> {
        let (domain, name) = (label::domain(self.text), label::name(self.text));
        let looks_official = domain.starts_with("karpenter")
            || Provider::of_group(domain).is_managed
            || (self.is_under("kubernetes.io") && domain != "app.kubernetes.io")
            || (domain.is_empty() && name.contains('-'));
        let by_name = self.same_name().filter(|_| by_name_too && looks_official);
        by_name.or_else(|| self.near_spelling())
    }

    /// Keys share long domains, so a limit that grew with their length would match strangers.
    fn near_spelling(&self) -> Option<&'static str> {
        let text = self.text.to_lowercase();
        let near = self.provider.keys().iter().filter_map(|known| {
            let allowed = if label::name(known).len() < 6 { 1 } else { 2 };
            let comparable = known.len().abs_diff(text.len()) <= allowed;
            let distance = comparable.then(|| strsim::osa_distance(known, &text))?;
            (distance <= allowed).then_some((distance, known.as_str()))
        });
        near.min().map(|(_, known)| known)
    }

    fn same_name(&self) -> Option<&'static str> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            let kept = label::name(key).bytes().filter(u8::is_ascii_alphanumeric);
            kept.map(|byte| byte.to_ascii_lowercase())
        }
        let mut known = self.provider.keys().iter().map(String::as_str);
        known.find(|known| letters(known).eq(letters(self.text)))
    }
}
