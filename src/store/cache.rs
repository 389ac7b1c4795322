//! A cache that drops what was used longest ago once its entries weigh too much.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;

pub struct Cache<T> {
    entries: Mutex<Entries<T>>,
    limit: usize,
    always_kept: usize,
    /// A lock for each entry that is being made.
    making: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

struct Entries<T> {
    by_key: LruCache<String, (T, usize)>,
    weight: usize,
}

impl<T: Clone> Cache<T> {
    /// The newest `always_kept` entries stay, whatever they weigh.
    pub fn new(limit: usize, always_kept: usize) -> Self {
        Self {
            entries: Mutex::new(Entries { by_key: LruCache::unbounded(), weight: 0 }),
            limit,
            always_kept,
            making: Mutex::default(),
        }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.entries.lock().by_key.get(key).map(|(value, _)| value.clone())
    }

    /// `make` gives an entry with its weight. Of callers who ask at the same time, only one makes it.
    pub async fn get_or_make<E>(&self, key: &str, make: impl Future<Output = Result<(T, usize), E>>) -> Result<T, E> {
        let lock = self.lock_of(key);
        let _turn = lock.lock().await;
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let (value, weight) = make.await?;
        self.put(key, value.clone(), weight);
        Ok(value)
    }

    fn lock_of(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut making = self.making.lock();
        making.retain(|_, lock| lock.strong_count() > 0);
        let lock = making.get(key).and_then(Weak::upgrade).unwrap_or_default();
        making.insert(key.into(), Arc::downgrade(&lock));
        lock
    }

    /// The one that was used last comes first.
    pub fn values(&self) -> Vec<T> {
        self.entries.lock().by_key.iter().map(|(_, (value, _))| value.clone()).collect()
    }

    pub fn remove_where(&self, is_removed: impl Fn(&str) -> bool) {
        let Entries { by_key, weight } = &mut *self.entries.lock();
        for key in Vec::from_iter(by_key.iter().map(|(key, _)| key).filter(|key| is_removed(key)).cloned()) {
            *weight -= by_key.pop(&key).map_or(0, |(_, removed)| removed);
        }
    }

    pub fn put(&self, key: &str, value: T, weight: usize) {
        let Entries { by_key, weight: total } = &mut *self.entries.lock();
        *total += weight;
        *total -= by_key.put(key.into(), (value, weight)).map_or(0, |(_, replaced)| replaced);
        while *total > self.limit && by_key.len() > self.always_kept {
            *total -= by_key.pop_lru().map_or(0, |(_, (_, dropped))| dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_two_always_stay() {
        let cache = Cache::new(10, 2);
        let cached = |cache: &Cache<char>| String::from_iter(cache.values());
        "abca".chars().for_each(|name| cache.put(&name.to_string(), name, 3));
        assert_eq!(cached(&cache), "acb");
        cache.get("b");
        cache.put("d", 'd', 3);
        assert_eq!(cached(&cache), "dba");
        cache.put("e", 'e', 99);
        assert_eq!(cached(&cache), "ed");
    }
}
