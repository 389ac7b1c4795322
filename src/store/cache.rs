//! A cache by UID that drops what was used longest ago once it holds too many bytes.

use lru::LruCache;

/// A diff needs two records however large they are.
const ALWAYS_KEPT: usize = 2;

pub struct Cache<T> {
    entries: LruCache<String, (T, usize)>,
    bytes: usize,
    limit: usize,
}

impl<T> Cache<T> {
    pub fn new(limit: usize) -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0, limit }
    }

    pub fn get(&mut self, uid: &str) -> Option<&T> {
        self.entries.get(uid).map(|(value, _)| value)
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.entries.contains(uid)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, (value, _))| value)
    }

    pub fn put(&mut self, uid: &str, value: T, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.entries.put(uid.into(), (value, bytes)).map_or(0, |(_, replaced)| replaced);
        while self.bytes > self.limit && self.entries.len() > ALWAYS_KEPT {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, (_, dropped))| dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first_and_two_always_stay() {
        let mut cache = Cache::new(10);
        let held = |cache: &Cache<char>| cache.values().collect::<String>();
        "abca".chars().for_each(|name| cache.put(&name.to_string(), name, 3));
        assert_eq!(held(&cache), "acb");
        cache.get("b");
        cache.put("d", 'd', 3);
        assert_eq!(held(&cache), "dba");
        cache.put("e", 'e', 99);
        assert_eq!(held(&cache), "ed");
    }
}
