//! What records are filled with.

use std::iter;

use fastrand::Rng;

const VOCABULARY_WORDS: usize = 1024;

/// Made-up words, the same on every run. Zeros would compress to nothing, and noise not at all.
#[derive(Debug)]
pub struct Text {
    random: Rng,
    vocabulary: Vec<String>,
}

impl Text {
    pub fn new() -> Self {
        let mut random = Rng::with_seed(0);
        let word = || {
            let letters = random.usize(2..=10);
            (0..letters).map(|_| random.lowercase()).collect()
        };
        let vocabulary = iter::repeat_with(word).take(VOCABULARY_WORDS).collect();
        Self { random, vocabulary }
    }

    pub fn take(&mut self, bytes: usize) -> Vec<u8> {
        iter::repeat_with(|| &self.vocabulary[self.random.usize(..VOCABULARY_WORDS)])
            .flat_map(|word| word.bytes().chain([b' ']))
            .take(bytes)
            .collect()
    }
}
