//! A cache of bounded size.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

const MAX_KEY_BYTES: usize = 4 << 20;

/// Holds up to `MOST` entries, and starts afresh when it is full: what is in use soon comes back.
pub struct Memo<V, const MOST: usize>(RwLock<Entries<V>>);

struct Entries<V> {
    values: HashMap<Box<[u8]>, V>,
    key_bytes: usize,
}

impl<V, const MOST: usize> Default for Memo<V, MOST> {
    fn default() -> Self {
        Self(RwLock::new(Entries {
            values: HashMap::new(),
            key_bytes: 0,
        }))
    }
}

impl<V: Clone, const MOST: usize> Memo<V, MOST> {
    /// `make` runs without the lock, so two threads may both run it.
    pub fn get(&self, key: &[u8], make: impl FnOnce() -> V) -> V {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = entries.values.get(key) {
            return value.clone();
        }
        drop(entries);
        let value = make();
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if entries.values.len() >= MOST || entries.key_bytes >= MAX_KEY_BYTES {
            entries.values.clear();
            entries.key_bytes = 0;
        }
        entries.key_bytes += key.len();
        entries.values.insert(key.into(), value.clone());
        value
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.read().unwrap().values.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_remembers_but_never_outgrows_either_bound() {
        let memo = Memo::<u8, 10>::default();
        for number in 0..100 {
            assert_eq!(memo.get(&[number], || number), number);
            assert_eq!(memo.get(&[number], || panic!("made twice")), number);
            assert!(memo.len() <= 10);
        }
        for number in 0..3 {
            memo.get(&vec![number; MAX_KEY_BYTES], || number);
        }
        assert_eq!(memo.len(), 1);
    }
}
