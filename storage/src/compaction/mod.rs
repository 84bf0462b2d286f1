//! Compaction: keeping only the last record of each key. This is what it decides; the store does
//! the reading and writing.
//!
//! ```text
//! start             cleaned.end                 until                      end
//!   |----- clean ------|--------- dirty ----------|---- not sealed, or young ----|
//! ```
//!
//! A pass notes where each key of the dirty part was last seen, and then rewrites the segments from
//! the start on, a group at a time, without the records that a later one has replaced.

mod cleaned;
mod fates;
mod sieve;

use std::time::Duration;

pub(crate) use cleaned::Cleaned;
use corewood_wire::{Offset, Timestamp};
pub(crate) use fates::Fates;
pub(crate) use sieve::Sieve;

use crate::segment::Segment;
use crate::types::after;

/// When and how a log is compacted.
#[derive(Debug, Clone, Copy)]
pub struct Compaction {
    /// A pass is due when this share of the bytes that it would rewrite is dirty.
    pub dirty_ratio_min: f64,
    /// A segment with a younger record is left alone, as are all after it.
    pub lag_min: Duration,
    /// A pass is due when a dirty segment is this old.
    pub lag_max: Duration,
    /// How long a tombstone stays after a pass has first reached it.
    pub tombstone_age: Duration,
    /// Neighbouring segments are merged up to this size.
    pub segment_bytes_max: u64,
    /// Nor are they merged if begun further apart than this, which would hold up retention.
    pub segment_span_max: Duration,
    /// The log may yet be truncated to this, so no record from here on may replace another.
    pub final_end: Offset,
}

/// One compaction of one log.
#[derive(Debug)]
pub(crate) struct Pass {
    /// Where the dirty part begins.
    pub from: Offset,
    /// The clean and dirty segments.
    pub segments: Vec<Segment>,
    /// The base offset of the segment after them.
    pub until: Offset,
}

impl Compaction {
    /// The pass that is due, if any, for a log with these segments. All but the last are sealed.
    pub(crate) fn plan(
        &self,
        segments: &[Segment],
        start: Offset,
        cleaned: &Cleaned,
        now: Timestamp,
    ) -> Option<Pass> {
        let segments = &segments[..segments.partition_point(|it| it.base_offset < self.final_end)];
        let (_, sealed) = segments.split_last()?;
        let from = cleaned.end.max(start);
        let (clean, rest) = sealed.split_at(sealed.partition_point(|it| it.end_offset <= from));
        let is_old = |segment: &&Segment| {
            self.lag_min.is_zero() || after(segment.max_timestamp, self.lag_min) <= now
        };
        let dirty = &rest[..rest.iter().take_while(is_old).count()];

        let is_worthwhile = dirty.first().is_some_and(|first| {
            let ratio = bytes(dirty) as f64 / (bytes(clean) + bytes(dirty)) as f64;
            ratio >= self.dirty_ratio_min || after(first.created_at, self.lag_max) <= now
        });
        let count = clean.len() + dirty.len();
        let until = segments[count].base_offset;
        let expired = cleaned.tombstones_expired_before(self.tombstone_age, now);
        let frees_tombstones = count > 0 && expired.is_some_and(|expired| expired <= until);
        (is_worthwhile || frees_tombstones).then(|| Pass {
            segments: sealed[..count].to_vec(),
            from,
            until,
        })
    }

    /// Takes from the front of `segments` those that are to become one.
    pub(crate) fn take_group<'a>(&self, segments: &mut &'a [Segment]) -> Option<&'a [Segment]> {
        let (first, rest) = segments.split_first()?;
        let mut total = first.end.0;
        let fits = |segment: &&Segment| {
            total += segment.end.0;
            total <= self.segment_bytes_max
                && segment.created_at <= after(first.created_at, self.segment_span_max)
        };
        let count = 1 + rest.iter().take_while(fits).count();
        segments.split_off(..count)
    }
}

fn bytes(segments: &[Segment]) -> u64 {
    segments.iter().map(|segment| segment.end.0).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Position;

    const POLICY: Compaction = Compaction {
        dirty_ratio_min: 0.5,
        lag_min: Duration::ZERO,
        lag_max: Duration::MAX,
        tombstone_age: Duration::from_secs(1),
        segment_bytes_max: 250,
        segment_span_max: Duration::MAX,
        final_end: Offset(i64::MAX),
    };

    /// Segment `n` has 10 records and 100 bytes, all from second `n`.
    fn segments(count: i64) -> Vec<Segment> {
        let segment = |index| {
            let mut segment = Segment::new(Offset(10 * index), Timestamp(1000 * index));
            segment.end_offset = Offset(10 * index + 10);
            (segment.end, segment.max_timestamp) = (Position(100), segment.created_at);
            segment
        };
        (0..count).map(segment).collect()
    }

    fn due(policy: Compaction, cleaned: &Cleaned, now: i64) -> Option<(i64, i64)> {
        let pass = policy.plan(&segments(5), Offset(0), cleaned, Timestamp(now))?;
        Some((pass.from.0, pass.until.0))
    }

    fn cleaned_to(end: i64, has_tombstones: bool) -> Cleaned {
        let mut cleaned = Cleaned::default();
        cleaned.advance(Offset(end), has_tombstones, Timestamp(5000));
        cleaned
    }

    #[test]
    fn a_pass_waits_for_the_dirty_ratio_and_spares_the_last_segment() {
        assert_eq!(due(POLICY, &cleaned_to(20, false), 5000), Some((20, 40)));
        assert_eq!(due(POLICY, &cleaned_to(30, false), 5000), None);
    }

    #[test]
    fn the_lags_hold_a_pass_back_and_force_one() {
        let patient = Compaction {
            lag_min: Duration::from_secs(4),
            ..POLICY
        };
        assert_eq!(due(patient, &Cleaned::default(), 3999), None);
        assert_eq!(due(patient, &Cleaned::default(), 5000), Some((0, 20)));
        let prompt = Compaction {
            lag_max: Duration::from_secs(4),
            ..POLICY
        };
        assert_eq!(due(prompt, &cleaned_to(30, false), 6999), None);
        assert_eq!(due(prompt, &cleaned_to(30, false), 7000), Some((30, 40)));
    }

    #[test]
    fn expired_tombstones_force_a_pass() {
        assert_eq!(due(POLICY, &cleaned_to(40, true), 5999), None);
        assert_eq!(due(POLICY, &cleaned_to(40, true), 6000), Some((40, 40)));
    }

    #[test]
    fn groups_keep_to_the_size_and_the_span() {
        let lengths = |policy: Compaction| {
            let all = segments(5);
            let mut rest = all.as_slice();
            Vec::from_iter(std::iter::from_fn(|| policy.take_group(&mut rest)).map(<[_]>::len))
        };
        assert_eq!(lengths(POLICY), [2, 2, 1]);
        let narrow = Compaction {
            segment_span_max: Duration::from_millis(999),
            ..POLICY
        };
        assert_eq!(lengths(narrow), [1; 5]);
    }
}
