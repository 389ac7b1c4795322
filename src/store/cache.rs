//! A cache that drops what was used longest ago once its entries weigh too much.

use lru::LruCache;
use parking_lot::Mutex;

pub struct Cache<T> {
    entries: Mutex<Entries<T>>,
    limit: usize,
    always_kept: usize,
}

struct Entries<T> {
    by_key: LruCache<String, (T, usize)>,
    weight: usize,
}

impl<T: Clone> Cache<T> {
    /// The newest `always_kept` entries stay, whatever they weigh.
    pub fn new(limit: usize, always_kept: usize) -> Self {
        Self { entries: Mutex::new(Entries { by_key: LruCache::unbounded(), weight: 0 }), limit, always_kept }
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.entries.lock().by_key.get(key).map(|(value, _)| value.clone())
    }

    /// The one that was used last comes first.
    pub fn values(&self) -> Vec<T> {
        self.entries.lock().by_key.iter().map(|(_, (value, _))| value.clone()).collect()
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
