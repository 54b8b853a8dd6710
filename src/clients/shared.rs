//! State that the calls to one service share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

/// Keys hold credentials and specs, so each rotation or edit leaves an entry behind. Past this many, those that no
/// call is using are dropped.
const MOST_ENTRIES: usize = 256;

/// One value for each key, made when it is first asked for.
pub(super) struct Shared<K, V>(Arc<Mutex<HashMap<K, Arc<V>>>>);

impl<K: Eq + Hash, V> Shared<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> Arc<V> {
        let mut entries = self.0.lock();
        if entries.len() >= MOST_ENTRIES && !entries.contains_key(&key) {
            entries.retain(|_, value| Arc::strong_count(value) > 1);
        }
        entries.entry(key).or_insert_with(|| Arc::new(make())).clone()
    }
}

impl<K, V> Default for Shared<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, V> Clone for Shared<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_that_are_in_use_outlast_a_crowd() {
        let shared = Shared::default();
        let _in_use = shared.get(0, || "old");
        (1..=MOST_ENTRIES).for_each(|key| drop(shared.get(key, || "old")));
        assert_eq!((*shared.get(0, || "new"), *shared.get(1, || "new")), ("old", "new"));
    }
}
