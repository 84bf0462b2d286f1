//! The regular expressions that clients pick names by.

use regex_lite::{Regex, RegexBuilder};

/// Matching takes time in proportion to the compiled size, and to the length of the name.
const COMPILED_BYTES_MAX: usize = 32 << 10;
const TEXT_BYTES_MAX: usize = 4 << 10;
/// The memory for a match grows with the compiled size times this.
const GROUPS_MAX: usize = 32;

#[derive(Debug, Clone)]
pub(crate) struct Pattern(Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Pattern {
    /// On failure, says what is wrong.
    pub(crate) fn new(text: &str) -> Result<Self, String> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(format!("a pattern may have {TEXT_BYTES_MAX} bytes"));
        }
        let compile = |text: &str| {
            let compiled = RegexBuilder::new(text)
                .size_limit(COMPILED_BYTES_MAX)
                .build();
            compiled.map_err(|error| error.to_string())
        };
        // Alone first, or its own brackets could pair with those around it.
        if compile(text)?.captures_len() > 1 + GROUPS_MAX {
            return Err(format!(
                "a pattern may capture {GROUPS_MAX} groups; use (?:...)"
            ));
        }
        compile(&format!("^(?:{text})$")).map(Self)
    }

    /// Whether it matches all of `name`.
    pub(crate) fn matches(&self, name: &str) -> bool {
        // The original would keep the memory for the match.
        self.0.clone().is_match(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_and_is_bounded() {
        let pattern = Pattern::new("a|b.").unwrap();
        let verdicts = ["a", "bc", "ab", "cbc"].map(|name| pattern.matches(name));
        assert_eq!(verdicts, [true, true, false, false]);
        for text in [
            "a)|(b",
            "(a{1000}){1000}",
            &"()".repeat(GROUPS_MAX + 1),
            &"a".repeat(TEXT_BYTES_MAX + 1),
        ] {
            assert!(Pattern::new(text).is_err());
        }
    }
}
