//! Seeded choices for the tests that invent their cases.

pub fn first_seed() -> u64 {
    let seed = std::env::var("HRTOP_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("HRTOP_TEST_SEED={seed}");
    seed
}

/// SplitMix64: a seed means the same cases whatever the versions of our dependencies.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// At least `least` of `choices`, shuffled.
    pub fn some<T: Copy>(&mut self, least: usize, choices: &[T]) -> Vec<T> {
        let mut left = choices.to_vec();
        let count = least + self.below(choices.len() + 1 - least);
        (0..count).map(|_| left.remove(self.below(left.len()))).collect()
    }
}
