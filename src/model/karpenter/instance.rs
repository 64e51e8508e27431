//! What is known of an instance type, and what its name alone settles.

use std::collections::BTreeMap;

use super::{Constraint, Price, Provider};

/// Facts go by the ends of their labels' keys, which differ between providers only at the start.
pub mod fact {
    pub const NAME: &str = "name";
    pub const ARCH: &str = "arch";
    pub const CATEGORY: &str = "category";
    pub const CPU: &str = "cpu";
    pub const CPU_MANUFACTURER: &str = "cpu-manufacturer";
    pub const FAMILY: &str = "family";
    pub const GENERATION: &str = "generation";
    pub const HYPERVISOR: &str = "hypervisor";
    pub const MEMORY: &str = "memory";
    pub const SERIES: &str = "series";
    pub const SIZE: &str = "size";
    pub const VERSION: &str = "version";
}

/// The last generation of each EC2 category that is known to have no Arm family.
const X86_ONLY_UNTIL: [(&str, u32); 18] = [
    ("c", 5),
    ("d", 3),
    ("dl", 2),
    ("f", 2),
    ("g", 4),
    ("gr", 6),
    ("h", 1),
    ("hpc", 6),
    ("i", 3),
    ("inf", 2),
    ("m", 5),
    ("p", 5),
    ("r", 5),
    ("t", 3),
    ("trn", 2),
    ("vt", 1),
    ("x", 1),
    ("z", 1),
];

/// One instance type, or several that have these facts in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    /// As in `m5.large` or `family m5`.
    pub title: String,
    /// `None` is a label that its nodes lack. A fact that is not here is unknown.
    pub(super) facts: BTreeMap<String, Option<String>>,
    pub(super) price: Option<Price>,
}

impl Instance {
    /// The value of the label that tells this fact: `None` if unknown, `Some(None)` if absent.
    pub fn fact(&self, fact: &str) -> Option<Option<&str>> {
        self.facts.get(fact).map(Option::as_deref)
    }

    /// False only if the fact is known, and breaks the constraint.
    pub fn may_pass(&self, fact: &str, constraint: &Constraint) -> bool {
        self.fact(fact).is_none_or(|value| constraint.allows(value))
    }

    /// The type of that name.
    pub fn named(provider: Provider, name: &str) -> Self {
        let by_name = match provider {
            Provider::Aws | Provider::AutoMode => (name.split_once('.'))
                .filter(|(_, size)| !size.contains('.'))
                .map(|(family, size)| Self::ec2_family(family).with(fact::SIZE, size)),
            Provider::Azure => Self::azure_size(name),
            Provider::Gcp | Provider::Oci | Provider::Other => None,
        };
        let instance = by_name.unwrap_or_default();
        instance.with(fact::NAME, name).titled(name)
    }

    /// Any size of an EC2 family such as `m7i-flex`.
    pub(super) fn ec2_family(family: &str) -> Self {
        let (category, rest) = split_while(family, char::is_ascii_lowercase);
        // The memory comes first in `u-6tb1`.
        let terabytes = rest
            .strip_prefix('-')
            .and_then(|rest| rest.split_once("tb"));
        let rest = terabytes.map_or(rest, |(_, rest)| rest);
        let (generation, options) = split_while(rest, char::is_ascii_digit);
        let parsed = generation.parse().ok().filter(|_| !category.is_empty());
        let instance = parsed.map_or_else(Self::default, |generation| {
            let instance = Self::ec2_generation(category, Some(generation));
            instance.with_processor(category, generation, options)
        });
        instance
            .with(fact::FAMILY, family)
            .with("capability-flex", family.contains("-flex"))
            .titled(format!("family {family}"))
    }

    /// Any family of an EC2 category, or of one generation of it.
    pub(super) fn ec2_generation(category: &str, generation: Option<u32>) -> Self {
        let instance = Self::default().with(fact::CATEGORY, category);
        let Some(generation) = generation else {
            return instance.titled(format!("category {category}"));
        };
        let instance = (instance.with(fact::GENERATION, generation))
            .titled(format!("generation {generation} of category {category}"));
        let mut x86 = X86_ONLY_UNTIL.iter();
        if (category, generation) == ("a", 1) {
            instance.with(fact::ARCH, "arm64")
        } else if x86.any(|&(known, last)| known == category && generation <= last) {
            instance.with(fact::ARCH, "amd64")
        } else {
            instance
        }
    }

    /// The letter after the generation names the processor, where there is one. Without it a new
    /// family may be either: `p6-b200` is x86 and `p6e-gb200` is Arm.
    fn with_processor(self, category: &str, generation: u32, options: &str) -> Self {
        let (arch, maker) = match (category, generation, options.chars().next()) {
            // A Mac's architecture is its own.
            ("mac", ..) => return self,
            (.., Some('g')) => ("arm64", "aws"),
            (.., Some('a')) => ("amd64", "amd"),
            (.., Some('i')) => ("amd64", "intel"),
            ("g", ..=7, None | Some('e' | 'f')) => return self.with(fact::ARCH, "amd64"),
            _ => return self,
        };
        self.with(fact::ARCH, arch)
            .with(fact::CPU_MANUFACTURER, maker)
    }

    /// `Standard_D4pls_v6` is size 4 of series `Dpls_v6`.
    fn azure_size(name: &str) -> Option<Self> {
        let (family, rest) = split_while(name.strip_prefix("Standard_")?, char::is_ascii_uppercase);
        let (size, rest) = split_while(rest, |c| c.is_ascii_digit() || *c == '-');
        let mut instance = Self::azure_series(&format!("{family}{rest}"));
        // Azure's own parser decides what the series keeps of an accelerator or a suffix.
        let (_, after_options) = split_while(rest, char::is_ascii_lowercase);
        if !after_options.is_empty() && azure_version(after_options).is_none() {
            instance.facts.remove(fact::SERIES);
        }
        (!family.is_empty() && !size.is_empty()).then_some(instance)
    }

    /// Any size of an Azure series such as `Dpls_v6`.
    pub(super) fn azure_series(series: &str) -> Self {
        let (family, rest) = split_while(series, char::is_ascii_uppercase);
        let (options, suffix) = split_while(rest, char::is_ascii_lowercase);
        let mut instance = Self::default().with(fact::SERIES, series);
        if let Some(letter) = family.chars().next() {
            instance = instance.with(fact::FAMILY, letter);
            // A `p` marks Arm, except among the GPU sizes: `ND128isr_NDR_GB200_v6` is Arm too.
            if options.contains('p') {
                instance = instance.with(fact::ARCH, "arm64");
            } else if letter != 'N' || options.starts_with('a') {
                instance = instance.with(fact::ARCH, "amd64");
            }
            let last = suffix.rfind('_').map(|at| &suffix[at..]);
            if let Some(version) = last.map_or(suffix.is_empty().then_some(1), azure_version) {
                instance = instance.with(fact::VERSION, version);
            }
        }
        instance.titled(format!("series {series}"))
    }

    pub(super) fn with(mut self, fact: &str, value: impl ToString) -> Self {
        self.facts.insert(fact.into(), Some(value.to_string()));
        self
    }

    fn titled(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }
}

fn azure_version(suffix: &str) -> Option<u32> {
    suffix.strip_prefix("_v")?.parse().ok()
}

fn split_while(text: &str, belongs: impl Fn(&char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(&c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The facts' values, with `?` for an unknown one.
    fn facts(provider: Provider, name: &str, facts: &[&str]) -> String {
        let instance = Instance::named(provider, name);
        let value = |fact: &&str| instance.fact(fact).flatten().unwrap_or("?");
        facts.iter().map(value).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_ec2_name_settles_only_what_is_certain() {
        let asked = [fact::ARCH, fact::CATEGORY, fact::GENERATION, fact::SIZE];
        for (name, expected) in [
            ("m5.large", "amd64 m 5 large"),
            ("m7i-flex.large", "amd64 m 7 large"),
            ("a1.metal", "arm64 a 1 metal"),
            ("g5.xlarge", "amd64 g 5 xlarge"),
            ("g5g.xlarge", "arm64 g 5 xlarge"),
            ("is4gen.large", "arm64 is 4 large"),
            ("u-6tb1.112xlarge", "? u 1 112xlarge"),
            ("p6e-gb200.36xlarge", "? p 6 36xlarge"),
            ("mac2-m2.metal", "? mac 2 metal"),
            ("m12.large", "? m 12 large"),
            ("M5.large", "? ? ? large"),
            ("m5large", "? ? ? ?"),
        ] {
            assert_eq!(facts(Provider::Aws, name, &asked), expected, "{name}");
        }
    }

    #[test]
    fn an_azure_name_settles_only_what_is_certain() {
        let asked = [fact::ARCH, fact::FAMILY, fact::SERIES, fact::VERSION];
        for (name, expected) in [
            ("Standard_D4pls_v6", "arm64 D Dpls_v6 6"),
            ("Standard_E8-4ds_v5", "amd64 E Eds_v5 5"),
            ("Standard_B2ms", "amd64 B Bms 1"),
            ("Standard_PB6s", "amd64 P PBs 1"),
            ("Standard_NC24ads_A100_v4", "amd64 N ? 4"),
            ("Standard_ND128isr_NDR_GB200_v6", "? N ? 6"),
            ("Standard_D2_v2_Promo", "amd64 D ? ?"),
            ("m5.large", "? ? ? ?"),
        ] {
            assert_eq!(facts(Provider::Azure, name, &asked), expected, "{name}");
        }
    }

    #[test]
    #[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
    fn the_name_rules_contradict_no_row_of_the_instance_table() {
        let table = fleetwright_lab::reference().join("aws-instance-types.tsv");
        let table = std::fs::read_to_string(table).unwrap();
        let rows: Vec<Vec<_>> = table.lines().map(|row| row.split('\t').collect()).collect();
        let mut with_arch = 0;
        for row in &rows[1..] {
            let by_name = Instance::named(Provider::Aws, row[0]);
            let by_generation = Instance::ec2_generation(row[2], row[4].parse().ok());
            for (key, cell) in rows[0].iter().zip(row) {
                for instance in [&by_name, &by_generation] {
                    let said = Provider::Aws.fact(key).and_then(|fact| instance.fact(fact));
                    assert!(
                        said.is_none_or(|said| said == Some(cell)),
                        "{key} of {}",
                        row[0]
                    );
                }
            }
            with_arch += usize::from(by_name.fact(fact::ARCH).is_some());
        }
        assert!(with_arch * 100 > rows.len() * 99, "{with_arch}");
    }
}
