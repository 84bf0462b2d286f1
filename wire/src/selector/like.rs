//! The patterns of `LIKE`, matched in one pass over the text.
//!
//! The `%`s cut a pattern into parts of fixed lengths. The first and the last have their places. Each
//! other is best taken where it first occurs, so nothing is ever tried again.

/// `None` is `_`, which any character matches.
type Letter = Option<char>;

pub struct Pattern {
    first: Box<[Letter]>,
    middle: Box<[Part]>,
    /// There is none without a `%`.
    last: Option<Box<[Letter]>>,
}

enum Part {
    Plain(Box<str>),
    /// For the shift-and search, which follows 64 partial matches with each step. It has the length.
    Gapped(Box<[Block]>, usize),
}

/// Up to 64 letters of a part, with a bit for each.
struct Block {
    gaps: u64,
    /// Sorted, each with its places.
    letters: Box<[(char, u64)]>,
}

impl Pattern {
    /// As in ActiveMQ, `escape` is an ordinary character unless `%`, `_` or itself follows.
    pub fn like(pattern: &str, escape: Option<char>) -> Self {
        let (mut parts, mut part) = (Vec::new(), Vec::new());
        let mut letters = pattern.chars().peekable();
        while let Some(letter) = letters.next() {
            let is_escaped =
                |next: &char| Some(letter) == escape && ['%', '_', letter].contains(next);
            match (letters.next_if(is_escaped), letter) {
                (None, '%') => parts.push(std::mem::take(&mut part)),
                (None, '_') => part.push(None),
                (Some(letter), _) | (None, letter) => part.push(Some(letter)),
            }
        }
        parts.push(part);
        Self::of(parts)
    }

    /// `text` as it is, with a `%` before it, after it or both.
    pub fn search(before: bool, text: &str, after: bool) -> Self {
        let parts = [
            before.then(Vec::new),
            Some(text.chars().map(Some).collect()),
            after.then(Vec::new),
        ];
        Self::of(parts.into_iter().flatten().collect())
    }

    fn of(parts: Vec<Vec<Letter>>) -> Self {
        let mut parts = parts.into_iter();
        Self {
            first: parts.next().unwrap_or_default().into(),
            last: parts.next_back().map(Into::into),
            middle: parts.filter(|it| !it.is_empty()).map(Part::of).collect(),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        let mut rest = text.chars();
        let fits = |letter: &Letter, found: Option<char>| {
            found.is_some() && (letter.is_none() || *letter == found)
        };
        if !self.first.iter().all(|it| fits(it, rest.next())) {
            return false;
        }
        let Some(last) = &self.last else {
            return rest.next().is_none();
        };
        last.iter().rev().all(|it| fits(it, rest.next_back()))
            && (self.middle.iter())
                .try_fold(rest.as_str(), |rest, part| part.after(rest))
                .is_some()
    }

    pub fn bytes(&self) -> usize {
        let ends = size_of_val(&*self.first) + self.last.as_deref().map_or(0, size_of_val);
        size_of::<Self>() + ends + self.middle.iter().map(Part::bytes).sum::<usize>()
    }
}

impl Part {
    fn of(letters: Vec<Letter>) -> Self {
        match letters.iter().copied().collect::<Option<String>>() {
            Some(text) => Self::Plain(text.into()),
            None => Self::Gapped(letters.chunks(64).map(Block::of).collect(), letters.len()),
        }
    }

    /// What follows its first occurrence.
    fn after<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (blocks, length) = match self {
            Self::Plain(plain) => return Some(text.split_once(&**plain)?.1),
            Self::Gapped(blocks, length) => (blocks, length),
        };
        // A bit is set if the text so far ends with the letters up to that one.
        let mut matched = vec![0u64; blocks.len()];
        let mut rest = text.chars();
        while matched[blocks.len() - 1] >> ((length - 1) % 64) == 0 {
            let (letter, mut carry) = (rest.next()?, 1);
            for (bits, block) in matched.iter_mut().zip(blocks) {
                (*bits, carry) = ((*bits << 1 | carry) & block.places_of(letter), *bits >> 63);
            }
        }
        Some(rest.as_str())
    }

    fn bytes(&self) -> usize {
        let block_bytes = |block: &Block| size_of::<Block>() + size_of_val(&*block.letters);
        size_of::<Self>()
            + match self {
                Self::Plain(text) => text.len(),
                Self::Gapped(blocks, _) => blocks.iter().map(block_bytes).sum(),
            }
    }
}

impl Block {
    fn of(letters: &[Letter]) -> Self {
        let mut places = std::collections::BTreeMap::new();
        let mut gaps = 0;
        for (place, letter) in letters.iter().enumerate() {
            *letter.map_or(&mut gaps, |it| places.entry(it).or_default()) |= 1 << place;
        }
        Self {
            gaps,
            letters: places.into_iter().collect(),
        }
    }

    fn places_of(&self, letter: char) -> u64 {
        let found = self.letters.binary_search_by_key(&letter, |it| it.0);
        self.gaps | found.map_or(0, |index| self.letters[index].1)
    }
}
