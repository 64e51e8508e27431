//! Every state that the objects of one kind pass through.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::Value;

use crate::{Api, Json, Kind, lock, try_wait_for};

/// Follows one kind from now on, so that a test can assert what never happened.
pub struct Recorder {
    api: Api,
    kind: Kind<'static>,
    stream: Arc<Mutex<Vec<u8>>>,
}

impl Recorder {
    /// Starts with the objects that exist now.
    pub fn start(api: &Api, kind: Kind<'static>) -> Result<Self> {
        let stream = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::downgrade(&stream);
        api.follow(kind, move |data| {
            sink.upgrade().is_some_and(|sink| {
                lock(&sink).extend(data);
                true
            })
        })?;
        let api = api.clone();
        Ok(Self { api, kind, stream })
    }

    /// The watch events, up to the present.
    pub fn events(&self) -> Result<Vec<Value>> {
        try_wait_for("the watch to catch up", || {
            let present = self.api.list(self.kind)?;
            let stream = lock(&self.stream).clone();
            let events = (stream.split_inclusive(|&byte| byte == b'\n'))
                .filter(|line| line.ends_with(b"\n"))
                .map(serde_json::from_slice)
                .collect::<Result<Vec<Value>, _>>()?;
            let last = states(&events).pop().unwrap_or_default();
            let is_current = (last.iter().map(|it| &it["metadata"]))
                .eq(present.iter().map(|it| &it["metadata"]));
            Ok(is_current.then_some(events))
        })
    }

    /// The most objects that met a condition at one time.
    pub fn most_at_once(&self, condition: impl Fn(&Value) -> bool) -> Result<usize> {
        let count = |objects: Vec<&Value>| objects.into_iter().filter(|it| condition(it)).count();
        Ok(states(&self.events()?)
            .into_iter()
            .map(count)
            .max()
            .unwrap_or(0))
    }
}

/// The objects that exist after each watch event, in order of name.
pub(crate) fn states<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<Vec<&'a Value>> {
    let mut live = BTreeMap::new();
    let after = |event: &'a Value| {
        let object = &event["object"];
        match event["type"].text() {
            "DELETED" => live.remove(object.name()),
            _ => live.insert(object.name(), object),
        };
        live.values().copied().collect()
    };
    events.into_iter().map(after).collect()
}
