//! How a class selects its node images, and what an image's name says of it.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde_json::Value;

use super::FieldPath;

const TERM_LISTS: [&str; 2] = ["amiSelectorTerms", "imageSelectorTerms"];

/// One entry of a class's image selector.
#[derive(Clone, Debug)]
pub struct ImageTerm<'a> {
    /// Of the field that decides what it selects.
    pub path: FieldPath,
    field: &'static str,
    value: &'a Value,
}

/// The release that an image's name or alias gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageRelease {
    pub version: String,
    pub date: Option<Date>,
}

/// What a selector fixes, in the form in which it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PinKind {
    /// `20260101`
    Date,
    /// `1.52.0`
    Release,
    /// `ami-0123456789abcdef0`
    Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pin<'a> {
    pub kind: PinKind,
    /// With no `v` in front.
    pub text: &'a str,
}

impl<'a> Pin<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let is_id = |hex: &str| !hex.is_empty() && hex.bytes().all(|it| it.is_ascii_hexdigit());
        let kind = match Vec::from_iter(bare.split('.'))[..] {
            [date] if is_number(date) && date.len() == 8 => PinKind::Date,
            [a, b, c] if [a, b, c].into_iter().all(is_number) => PinKind::Release,
            _ if bare.strip_prefix("ami-").is_some_and(is_id) => PinKind::Id,
            _ => return None,
        };
        Some(Self { kind, text: bare })
    }

    /// The last one in a name or a path. An earlier one may be Kubernetes' version.
    pub fn within(name: &'a str) -> Option<Self> {
        name.rsplit(['-', '/', '@', '*', '?', ' '])
            .find_map(Self::parse)
    }

    /// Eight digits may be a build's number or a commit's id.
    pub fn is_plausible(self) -> bool {
        self.kind != PinKind::Date || date_of_digits(self.text).is_some()
    }

    /// Orders two of one kind by age. Ids have no order.
    pub fn numbers(self) -> Vec<u64> {
        self.text.split('.').flat_map(str::parse).collect()
    }
}

impl<'a> ImageTerm<'a> {
    pub fn all(spec: &'a Value) -> impl Iterator<Item = Self> {
        TERM_LISTS.into_iter().flat_map(move |list| {
            let terms = spec[list].as_array().into_iter().flatten().enumerate();
            terms.filter_map(move |(index, term)| {
                // A term's fields must all match, so the most exact one decides.
                let fields = [
                    "alias",
                    "ssmParameter",
                    "id",
                    "name",
                    "tags",
                    "version",
                    "channel",
                ];
                let field = fields.into_iter().find(|field| !term[field].is_null())?;
                let path = FieldPath::of(&["spec", list]).index(index).key(field);
                Some(Self {
                    path,
                    field,
                    value: &term[field],
                })
            })
        })
    }

    pub fn is_within_selector(path: &FieldPath) -> bool {
        TERM_LISTS
            .iter()
            .any(|list| path.is_within(&format!("spec.{list}")))
    }

    fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    /// The family of an alias, as in `al2023`.
    pub fn alias_family(&self) -> Option<&'a str> {
        Some(
            self.text()
                .split_once('@')
                .filter(|_| self.field == "alias")?
                .0,
        )
    }

    /// Why it can select another image with no commit, if it can.
    pub fn floats(&self) -> Option<String> {
        let text = self.text();
        let pin = Pin::within(text).map(|it| it.kind);
        match self.field {
            "alias" if text.ends_with("@latest") => {
                Some(format!("`{text}` follows the newest release"))
            }
            "ssmParameter"
                if pin.is_none() && !text.rsplit_once(':').is_some_and(|(_, it)| is_number(it)) =>
            {
                Some(format!(
                    "the parameter `{text}` can be pointed at another image"
                ))
            }
            // Beside a wildcard, `1.30.2` may be only Kubernetes' version, with many builds.
            "name" if text.contains(['*', '?']) && pin != Some(PinKind::Date) => {
                Some(format!("`{text}` takes the newest image that matches"))
            }
            "tags" => Some("tags take the newest image that has them".into()),
            "version" if text == "latest" => Some("`latest` follows the newest release".into()),
            "channel" => Some(format!("the channel `{text}` moves on")),
            _ => None,
        }
    }

    /// `None` too for a term that does not float, but names no version.
    pub fn pin(&self) -> Option<Pin<'a>> {
        match self.field {
            _ if self.floats().is_some() => None,
            "id" => Pin::parse(self.text()),
            _ => Pin::within(self.text()),
        }
    }

    /// Its pin, if another version in that place would still name an image.
    pub fn replaceable_pin(&self) -> Option<Pin<'a>> {
        let pin = self.pin().filter(|it| it.is_plausible())?;
        let words = Vec::from_iter(self.text().split('-'));
        let is_release =
            |word: &str| Pin::parse(word).is_some_and(|it| it.kind == PinKind::Release);
        // Each Bottlerocket release has its own commit id, and a bare `1.30.2` may be Kubernetes' version.
        let has_commit = words.array_windows().any(|[before, word]| {
            is_release(before)
                && before.starts_with('v')
                && word.len() == 8
                && word.bytes().all(|it| it.is_ascii_hexdigit())
        });
        let is_bare = pin.kind == PinKind::Release && words.contains(&pin.text);
        (self.field != "name" || !(has_commit || is_bare)).then_some(pin)
    }

    /// Whether a term by name would select this image, if its pin were that one.
    pub fn would_select(&self, pin: Pin<'_>, image: &str) -> bool {
        let pattern = self
            .pin()
            .filter(|_| self.field == "name")
            .map(|old| self.text().replace(old.text, pin.text));
        pattern
            .and_then(|it| globset::Glob::new(&it).ok())
            .is_some_and(|it| it.compile_matcher().is_match(image))
    }

    /// Whether two specs surely select no image in common. An id may be that of any version.
    pub fn pins_differ(before: &'a Value, after: &'a Value) -> bool {
        let pins = |spec| {
            Self::all(spec)
                .map(|it| it.pin())
                .collect::<Option<BTreeSet<_>>>()
        };
        pins(before)
            .zip(pins(after))
            .is_some_and(|(before, after)| {
                let kinds = BTreeSet::from_iter(before.iter().chain(&after).map(|it| it.kind));
                kinds.len() == 1
                    && !before.is_empty()
                    && !after.is_empty()
                    && before.is_disjoint(&after)
            })
    }
}

impl std::fmt::Display for ImageTerm<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.field, self.value) {
            ("alias" | "id", _) => f.write_str(self.text()),
            (field, Value::String(text)) => write!(f, "{field}={text}"),
            (field, other) => write!(f, "{field}={other}"),
        }
    }
}

/// Of `20260101`.
pub(super) fn date_of_digits(digits: &str) -> Option<Date> {
    digits.parse().ok().filter(|_| digits.len() == 8)
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::karpenter::Provider;

    #[test]
    fn pins_differ_only_where_no_image_can_be_in_both() {
        let differ = |before: Value, after: Value| {
            let [before, after] = [before, after].map(|it| json!({"amiSelectorTerms": it}));
            ImageTerm::pins_differ(&before, &after)
        };
        let alias = |text: &str| json!([{"alias": text}]);
        assert!(differ(alias("al2023@v20260101"), alias("al2023@v20260202")));
        assert!(differ(
            alias("bottlerocket@v1.50.0"),
            alias("bottlerocket@1.51.0")
        ));
        assert!(differ(json!([{"id": "ami-0a"}]), json!([{"id": "ami-0b"}])));
        assert!(!differ(
            alias("bottlerocket@v1.50.0"),
            alias("bottlerocket@1.50.0")
        ));
        assert!(!differ(alias("al2023@latest"), alias("al2023@v20260202")));
        assert!(!differ(
            alias("al2023@v20260101"),
            json!([{"id": "ami-0b"}])
        ));
        assert!(!differ(
            alias("al2023@v20260101"),
            json!([{"name": "amazon-eks-node-*-v20260101"}])
        ));
        assert!(!differ(
            json!([{"id": "ami-0a"}]),
            json!([{"id": "ami-0b"}, {"id": "ami-0a"}])
        ));
        assert!(!differ(
            json!([{"ssmParameter": "/image:3"}]),
            json!([{"ssmParameter": "/image:4"}])
        ));
    }

    #[test]
    fn each_clouds_image_names_give_a_version_and_most_a_date() {
        for (kind, name, expected) in [
            (
                "EC2NodeClass",
                "amazon-eks-node-al2023-x86_64-standard-1.34-v20260101",
                "v20260101 2026-01-01",
            ),
            (
                "EC2NodeClass",
                "bottlerocket-aws-k8s-1.34-x86_64-v1.52.0-12345678",
                "v1.52.0 none",
            ),
            (
                "EC2NodeClass",
                "Bottlerocket OS 1.52.0 (aws-k8s-1.34)",
                "1.52.0 none",
            ),
            (
                "EC2NodeClass",
                "Amazon Linux 2023.9.20251208",
                "2023.9.20251208 2025-12-08",
            ),
            (
                "EC2NodeClass",
                "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.01.15",
                "2026.01.15 2026-01-15",
            ),
            ("EC2NodeClass", "our-base-image", ""),
            (
                "NodeClass",
                "Bottlerocket (EKS Auto, Nvidia) 2026.4.23 (aws-k8s-1.34-nvidia)",
                "2026.4.23 2026-04-23",
            ),
            (
                "AKSNodeClass",
                "/CommunityGalleries/AKSUbuntu-38d8/images/2204gen2containerd/versions/202601.07.0",
                "202601.07.0 2026-01-07",
            ),
            (
                "AKSNodeClass",
                "AKSUbuntu-2204gen2containerd-202309.06.0",
                "202309.06.0 2023-09-06",
            ),
            ("AKSNodeClass", "Ubuntu 22.04.5 LTS", ""),
        ] {
            let release = (Provider::of_class_kind(kind).image_release)(name);
            let shown = release.map(|it| {
                format!(
                    "{} {}",
                    it.version,
                    it.date.map_or("none".into(), |it| it.to_string())
                )
            });
            assert_eq!(shown.unwrap_or_default(), expected, "{name}");
        }
    }
}
