//! Karpenter decodes two tables of Bottlerocket's settings into typed fields, and passes the others
//! on unread. A wrong type there fails every launch, and an unknown key is dropped.

use toml::de::{DeTable, DeValue};

use super::{line_at, problem};
use crate::model::code::Severity;
use crate::model::suggest;
use crate::repo::validate::Problem;

const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Copy)]
enum Type {
    String,
    Integer,
    Unsigned,
    Boolean,
    Array(&'static Type),
    /// A table with any keys.
    Map(&'static Type),
    /// A table whose other keys are dropped.
    Struct(Fields),
    /// A table whose other keys are passed on.
    Open(Fields),
}

/// Each type, with the names that have it, separated by spaces.
type Fields = &'static [(Type, &'static str)];

const STRINGS: Type = Type::Array(&Type::String);
const STRING_MAP: Type = Type::Map(&Type::String);

/// As of Karpenter 1.14, from `bottlerocketsettings.go` in its AWS provider.
const DOCUMENT: Fields = &[(
    Type::Open(&[
        (Type::Struct(KUBERNETES), "kubernetes"),
        (
            Type::Map(&Type::Struct(BOOTSTRAP_COMMAND)),
            "bootstrap-commands",
        ),
    ]),
    "settings",
)];

const KUBERNETES: Fields = &[
    (
        Type::String,
        "api-server cloud-provider cluster-certificate cluster-dns-ip cluster-domain cluster-name \
         container-log-max-size container-log-monitor-interval cpu-manager-policy \
         cpu-manager-reconcile-period hostname-override-source image-gc-high-threshold-percent \
         image-gc-low-threshold-percent memory-manager-policy shutdown-grace-period \
         shutdown-grace-period-for-critical-pods topology-manager-policy topology-manager-scope",
    ),
    (
        Type::Integer,
        "container-log-max-files container-log-max-workers event-burst event-qps \
         eviction-max-pod-grace-period ids-per-pod kube-api-burst kube-api-qps max-pods \
         pod-pids-limit registry-burst registry-qps",
    ),
    (Type::Unsigned, "log-level"),
    (
        Type::Boolean,
        "cpu-cfs-quota-enforced device-ownership-from-security-context seccomp-default \
         server-tls-bootstrap single-process-oom-kill",
    ),
    (STRINGS, "allowed-unsafe-sysctls cpu-manager-policy-options"),
    (
        STRING_MAP,
        "eviction-hard eviction-soft eviction-soft-grace-period kube-reserved node-labels \
         system-reserved",
    ),
    (Type::Map(&STRINGS), "node-taints"),
    (
        Type::Map(&Type::Struct(CREDENTIAL_PROVIDER)),
        "credential-providers",
    ),
    (Type::Map(&Type::Struct(STATIC_POD)), "static-pods"),
    (
        Type::Struct(TOPOLOGY_OPTIONS),
        "topology-manager-policy-options",
    ),
];

const CREDENTIAL_PROVIDER: Fields = &[
    (Type::Boolean, "enabled"),
    (Type::String, "cache-duration"),
    (STRINGS, "image-patterns"),
    (STRING_MAP, "environment"),
];

const STATIC_POD: Fields = &[(Type::Boolean, "enabled"), (Type::String, "manifest")];

const TOPOLOGY_OPTIONS: Fields = &[
    (Type::Boolean, "prefer-closest-numa-nodes"),
    (Type::Integer, "max-allowable-numa-nodes"),
];

const BOOTSTRAP_COMMAND: Fields = &[
    (Type::Array(&STRINGS), "commands"),
    (Type::String, "mode"),
    (Type::Boolean, "essential"),
];

/// The problems of `document`, which was parsed from `text`, each with its line.
pub fn check(document: &DeValue, text: &str) -> Vec<(usize, Problem)> {
    let mut walk = Walk {
        text,
        problems: Vec::new(),
    };
    walk.value(document, Type::Struct(DOCUMENT), "", 0);
    walk.problems
}

/// The least that the settings take once Karpenter has written them again, without comments.
pub fn min_size(value: &DeValue) -> usize {
    match value {
        DeValue::String(text) => text.len() + "''".len(),
        DeValue::Array(items) => items.iter().map(|item| min_size(item.get_ref())).sum(),
        DeValue::Table(table) => (table.iter())
            .map(|(key, value)| key.get_ref().len() + " = \n".len() + min_size(value.get_ref()))
            .sum(),
        _ => 1,
    }
}

struct Walk<'a> {
    text: &'a str,
    problems: Vec<(usize, Problem)>,
}

impl Walk<'_> {
    /// `path` has only names that Karpenter knows, and `*` for the user's, which could be secret.
    fn value(&mut self, value: &DeValue, wanted: Type, path: &str, offset: usize) {
        match (wanted, value) {
            (Type::String, DeValue::String(_))
            | (Type::Integer, DeValue::Integer(_))
            | (Type::Boolean, DeValue::Boolean(_)) => {}
            (Type::Unsigned, DeValue::Integer(number))
                if u32::from_str_radix(number.as_str(), number.radix()).is_ok() => {}
            (Type::Array(item_type), DeValue::Array(items)) => {
                let path = format!("{path}[]");
                for item in items.iter() {
                    self.value(item.get_ref(), *item_type, &path, item.span().start);
                }
            }
            (Type::Map(value_type), DeValue::Table(table)) => {
                let path = format!("{path}.*");
                for (key, value) in table.iter() {
                    self.value(value.get_ref(), *value_type, &path, key.span().start);
                }
            }
            (Type::Struct(fields), DeValue::Table(table)) => self.fields(table, fields, path, true),
            (Type::Open(fields), DeValue::Table(table)) => self.fields(table, fields, path, false),
            _ => self.report(offset, |line| wrong_type(value, wanted, path, line)),
        }
    }

    fn fields(&mut self, table: &DeTable, fields: Fields, path: &str, drops_others: bool) {
        let known = (fields.iter())
            .flat_map(|(wanted, names)| names.split(' ').map(move |name| (name, *wanted)));
        for (key, value) in table.iter() {
            let (written, offset) = (key.get_ref(), key.span().start);
            // Karpenter's decoder ignores case.
            match (known.clone()).find(|(name, _)| name.eq_ignore_ascii_case(written)) {
                Some((name, wanted)) => {
                    let path = format!("{path}.{name}");
                    self.value(
                        value.get_ref(),
                        wanted,
                        path.trim_start_matches('.'),
                        offset,
                    );
                }
                None if drops_others => self.report(offset, |line| {
                    let meant = suggest::did_you_mean(written, known.clone().map(|(name, _)| name));
                    dropped_key(path, meant, line)
                }),
                None => {}
            }
        }
    }

    fn report(&mut self, offset: usize, at_line: impl FnOnce(usize) -> Problem) {
        if self.problems.len() < MAX_PROBLEMS {
            let line = line_at(self.text, offset);
            self.problems.push((line, at_line(line)));
        }
    }
}

fn wrong_type(value: &DeValue, wanted: Type, path: &str, line: usize) -> Problem {
    let expected = match wanted {
        Type::String => "a string",
        Type::Integer => "an integer",
        Type::Unsigned => "an integer of 0 or more",
        Type::Boolean => "true or false",
        Type::Array(_) => "an array",
        Type::Map(_) | Type::Struct(_) | Type::Open(_) => "a table",
    };
    let help = match (wanted, value) {
        (Type::String | Type::Array(_), DeValue::Table(_)) if path.ends_with('*') => {
            "put a key that has a dot in quotes"
        }
        (Type::String, DeValue::Array(_) | DeValue::Table(_)) => "give one value, in quotes",
        (Type::String, _) => "put the value in quotes",
        (Type::Integer | Type::Unsigned | Type::Boolean, DeValue::String(_)) => "remove the quotes",
        (Type::Array(_), DeValue::String(_)) => "put the value in square brackets",
        _ => "correct the value",
    };
    let problem = problem(&format!(
        "has the wrong type on its line {line}: Karpenter takes `{path}` only as {expected}, \
         and launches no node"
    ));
    problem.with_severity(Severity::Error).with_help(help)
}

fn dropped_key(path: &str, meant: Option<String>, line: usize) -> Problem {
    let place = match path {
        "" => "outside `settings`".into(),
        _ => format!("in `{path}`"),
    };
    let problem = problem(&format!(
        "has a key {place} on its line {line} that Karpenter up to 1.14 does not pass to the node"
    ));
    problem.with_help(meant.unwrap_or_else(|| {
        "it has no effect, and adding or removing it replaces every node".into()
    }))
}
