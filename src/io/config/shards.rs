//! The `shards:` section.

use serde::Deserialize;

use crate::io::outbound::parse_url;
use crate::repo::fleet::{Selector, Shard};
use crate::repo::yaml::{Diagnostic, Located};

/// It is part of the names of a schema and a Lease.
const MAX_NAME: usize = 30;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    name: Located<String>,
    selector: Selector,
    url: Option<Located<String>>,
}

pub fn read(entries: Vec<Entry>) -> Result<Vec<Shard>, Diagnostic> {
    let mut shards = Vec::<Shard>::new();
    for Entry {
        name,
        selector,
        url,
    } in entries
    {
        let is_plain = name
            .bytes()
            .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if !is_plain || !(1..=MAX_NAME).contains(&name.len()) {
            return Err(name.error(format!(
                "a shard's name has 1 to {MAX_NAME} lower-case letters, digits and hyphens"
            )));
        }
        if shards.iter().any(|it| it.name == *name) {
            return Err(name.error("an earlier shard has this name"));
        }
        let url = url
            .map(|it| parse_url(&it).map_err(|why| it.error(why)))
            .transpose()?;
        shards.push(Shard {
            name: name.into_inner(),
            selector,
            url,
        });
    }
    Ok(shards)
}
