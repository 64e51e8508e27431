//! A checkpoint's JSON, as it is kept in memory. A cluster's checkpoint lists every node.

use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size, decompress_size_prepended};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompressedJson(Arc<[u8]>);

impl CompressedJson {
    pub fn new(json: &str) -> Self {
        Self(compress_prepend_size(json.as_bytes()).into())
    }

    pub fn text(&self) -> String {
        let bytes = decompress_size_prepended(&self.0).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }
}
