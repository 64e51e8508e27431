//! Finds the text that sets each image pin, and rewrites it.
//!
//! A pin can reach a class through values, patches, anchors and Helm templates. So nothing is
//! traced: each mention of the old version gets a version of its own, and one render shows which
//! of them ends up in which class.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::render::Desired;
use super::yaml::Diagnostic;
use crate::model::karpenter::{FieldPath, ImageTerm, ObjectId, Pin, PinKind, Role};
use crate::model::snapshot::{RepoPath, Snapshot};

/// One term of one class, in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PinPlace {
    pub cluster: String,
    pub class: ObjectId,
    pub path: FieldPath,
}

/// The bare old and new versions of each pin that is to change.
pub type PinChanges = BTreeMap<PinPlace, (String, String)>;

/// Renders every cluster of a fleet.
pub type Render<'a> = &'a dyn Fn(&Snapshot) -> Result<Vec<Desired>, Diagnostic>;

pub struct Rewrite {
    pub snapshot: Snapshot,
    pub files: Vec<(RepoPath, Vec<u8>)>,
    /// As in `values.yaml:7: 20260101 → 20260202`.
    pub edits: Vec<String>,
}

/// A file as it is saved. Its text keeps any byte order mark, and its line endings.
struct TextFile {
    /// More than one if symlinks lead to it.
    paths: Vec<RepoPath>,
    text: String,
    encoding: &'static Encoding,
}

/// A file's position among all, and a version's place in it.
type Mention = (usize, Range<usize>);

struct Repository<'a> {
    snapshot: &'a Snapshot,
    files: Vec<TextFile>,
    render: Render<'a>,
}

/// Calls `visit` with each image term of each class.
pub fn for_each_term(renders: &[Desired], mut visit: impl FnMut(PinPlace, &ImageTerm<'_>)) {
    for desired in renders {
        let objects = desired.rendered.objects.iter();
        for (class, manifest) in objects.filter(|(id, _)| id.role() == Some(Role::Class)) {
            for term in ImageTerm::all(&manifest.spec()) {
                let (cluster, class, path) = (
                    desired.cluster.name.clone(),
                    class.clone(),
                    term.path.clone(),
                );
                visit(
                    PinPlace {
                        cluster,
                        class,
                        path,
                    },
                    &term,
                );
            }
        }
    }
}

/// `snapshot` must have been rendered, which reads the files. `identity` is the same for paths to one file.
pub fn rewrite<K: Ord>(
    snapshot: &Snapshot,
    changes: &PinChanges,
    identity: impl Fn(&RepoPath) -> K,
    render: Render<'_>,
) -> Result<Rewrite, String> {
    let repository = Repository {
        files: text_files(snapshot, identity),
        snapshot,
        render,
    };
    let before = repository.pins(&[]).map_err(|fault| fault.to_string())?;
    let old = BTreeSet::from_iter(changes.values().map(|(old, _)| old.as_str()));
    let mentions = Vec::from_iter(old.into_iter().flat_map(|it| repository.mentions(it)));
    let sources = repository.sources(&mentions, changes);
    let mut edits = BTreeMap::new();
    for (place, (old, new)) in changes {
        let mention = sources.get(place).ok_or_else(|| {
            format!("cannot tell which line gives {place} the version {old}: it is computed, is inside a chart's archive, or also names something else")
        })?;
        edits.insert((mention.0, mention.1.start), (mention.clone(), new.clone()));
    }
    let edits = Vec::from_iter(edits.into_values());
    let after = repository
        .pins(&edits)
        .map_err(|fault| format!("the new version does not render: {fault}"))?;
    for (place, old) in &before {
        let expected = changes.get(place).map_or(old, |(_, new)| new);
        if after.get(place) != Some(expected) {
            let shared = edits.iter().find(|(mention, _)| {
                repository
                    .sources(
                        std::slice::from_ref(mention),
                        &[(place.clone(), Default::default())].into(),
                    )
                    .contains_key(place)
            });
            let line = shared.map_or("the same text".into(), |(mention, _)| {
                repository.line_of(mention)
            });
            return Err(format!(
                "{line} also sets the image of {place}, which is not to change so: give it a pin of its own, or choose it too"
            ));
        }
    }
    let describe = |(mention, new): &(Mention, String)| {
        format!(
            "{}: {} → {new}",
            repository.line_of(mention),
            &repository.files[mention.0].text[mention.1.clone()]
        )
    };
    Ok(Rewrite {
        snapshot: repository.with(&edits),
        files: repository
            .edited(&edits)
            .map(|(file, bytes)| (file.paths[0].clone(), bytes))
            .collect(),
        edits: edits.iter().map(describe).collect(),
    })
}

fn text_files<K: Ord>(snapshot: &Snapshot, identity: impl Fn(&RepoPath) -> K) -> Vec<TextFile> {
    let mut files = BTreeMap::new();
    for (path, bytes) in &snapshot.answers().files {
        let Ok(bytes) = bytes else { continue };
        let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
        if let Some(text) = encoding.decode_without_bom_handling_and_without_replacement(bytes) {
            let new = || TextFile {
                paths: Vec::new(),
                text: text.into(),
                encoding,
            };
            files
                .entry(identity(path))
                .or_insert_with(new)
                .paths
                .push(path.clone());
        }
    }
    files.into_values().collect()
}

impl Repository<'_> {
    /// Wherever the version stands whole: `1.5.0` is not in `11.5.0` or `1.5.0.1`.
    fn mentions(&self, version: &str) -> Vec<Mention> {
        let continues = |mut rest: Box<dyn Iterator<Item = char> + '_>| match rest.next() {
            Some('.') => rest.next().is_some_and(|it| it.is_ascii_digit()),
            next => next.is_some_and(|it| it.is_ascii_digit()),
        };
        let in_file = self
            .files
            .iter()
            .enumerate()
            .flat_map(|(file, TextFile { text, .. })| {
                let places = text
                    .match_indices(version)
                    .map(|(start, _)| start..start + version.len());
                let whole = places.filter(|at| {
                    !continues(Box::new(text[..at.start].chars().rev()))
                        && !continues(Box::new(text[at.end..].chars()))
                });
                whole.map(move |at| (file, at))
            });
        in_file.collect()
    }

    /// The mention that each pin comes from. One that cannot change alone, as in a path, is left out.
    fn sources(&self, mentions: &[Mention], changes: &PinChanges) -> BTreeMap<PinPlace, Mention> {
        let mark = |(number, mention): (usize, &Mention)| {
            let marker = match Pin::parse(&self.files[mention.0].text[mention.1.clone()])
                .map(|it| it.kind)
            {
                Some(PinKind::Release) => format!("999.{number}.0"),
                Some(PinKind::Id) => format!("ami-9{number:016}"),
                _ => format!("9{number:07}"),
            };
            (mention.clone(), marker)
        };
        let marked = Vec::from_iter(mentions.iter().enumerate().map(mark));
        match self.pins(&marked) {
            Ok(pins) if changes.keys().all(|place| pins.contains_key(place)) => {
                let by_marker =
                    BTreeMap::from_iter(marked.iter().map(|(mention, marker)| (marker, mention)));
                let source = |(place, pin): (PinPlace, String)| {
                    Some((place, (*by_marker.get(&pin)?).clone()))
                };
                pins.into_iter().filter_map(source).collect()
            }
            _ if mentions.len() < 2 => BTreeMap::new(),
            _ => (mentions
                .chunks(mentions.len().div_ceil(2))
                .flat_map(|half| self.sources(half, changes)))
            .collect(),
        }
    }

    /// Each term's pin after these edits; or all of the term, if it has none.
    fn pins(&self, edits: &[(Mention, String)]) -> Result<BTreeMap<PinPlace, String>, Diagnostic> {
        let mut pins = BTreeMap::new();
        for_each_term(&(self.render)(&self.with(edits))?, |place, term| {
            pins.insert(
                place,
                term.pin()
                    .map_or_else(|| term.to_string(), |it| it.text.into()),
            );
        });
        Ok(pins)
    }

    fn with(&self, edits: &[(Mention, String)]) -> Snapshot {
        let files = self.edited(edits).flat_map(|(file, bytes)| {
            file.paths
                .iter()
                .map(move |path| (path.clone(), bytes.as_slice().into()))
        });
        self.snapshot.with_files(files)
    }

    fn edited(&self, edits: &[(Mention, String)]) -> impl Iterator<Item = (&TextFile, Vec<u8>)> {
        let mut last_first = Vec::from_iter(edits);
        last_first.sort_by_key(|((_, at), _)| std::cmp::Reverse(at.start));
        let mut texts = BTreeMap::new();
        for ((file, at), new) in last_first {
            texts
                .entry(*file)
                .or_insert_with(|| self.files[*file].text.clone())
                .replace_range(at.clone(), new);
        }
        texts.into_iter().map(|(file, text)| {
            let file = &self.files[file];
            let bytes = match file.encoding {
                encoding if encoding == UTF_8 => text.into_bytes(),
                encoding if encoding == UTF_16BE => {
                    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
                }
                _ => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            };
            (file, bytes)
        })
    }

    fn line_of(&self, (file, at): &Mention) -> String {
        let TextFile { paths, text, .. } = &self.files[*file];
        let breaks = text[..at.start]
            .replace("\r\n", "\n")
            .matches(['\n', '\r'])
            .count();
        format!("{}:{}", paths[0], breaks + 1)
    }
}

impl std::fmt::Display for PinPlace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {}", self.class, self.cluster)
    }
}
