//! Which of a log's records have been kept for long enough.

use std::time::Duration;

use corewood_wire::{Offset, Timestamp};

use crate::segment::Segment;
use crate::types::after;

/// Records that are too old when they arrive stay for this fraction of the age limit, five minutes
/// of a week, so that a copy of old data can be read back before it goes.
const GRACE_DIVISOR: u32 = 2000;

/// The limits past which a log's oldest segments are deleted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    /// Of a segment's newest record.
    pub age: Option<Duration>,
    /// A segment goes if this much is left without it.
    pub bytes: Option<u64>,
    /// The records before this are no longer needed.
    pub spent_end: Offset,
}

impl Retention {
    /// The end of the last of `segments` that is past a limit, with all before it.
    pub(crate) fn cutoff(
        &self,
        segments: &[Segment],
        durable_end: Offset,
        now: Timestamp,
    ) -> Option<Offset> {
        let mut remaining = match self.bytes {
            Some(_) => segments.iter().map(|segment| segment.end.0).sum(),
            None => 0_u64,
        };
        let mut cutoff = None;
        for (index, segment) in segments.iter().enumerate() {
            remaining = remaining.saturating_sub(segment.end.0);
            let is_surplus = self.bytes.is_some_and(|bytes| remaining >= bytes);
            let is_spent = segment.end_offset <= self.spent_end;
            let expiry = self.expiry(segment, segments.get(index + 1));
            let is_expired = expiry.is_some_and(|expiry| expiry < now);
            if segment.end_offset > durable_end || !(is_surplus || is_expired || is_spent) {
                break;
            }
            cutoff = Some(segment.end_offset);
        }
        cutoff
    }

    fn expiry(&self, segment: &Segment, next: Option<&Segment>) -> Option<Timestamp> {
        let age = self.age?;
        let newest = match segment.max_timestamp {
            // Records without a time were all written before the next segment was begun.
            Timestamp(..0) => next?.created_at,
            newest => newest,
        };
        Some(after(newest, age).max(after(segment.created_at, age / GRACE_DIVISOR)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Position;

    /// Segments of 10 records and 100 bytes, each given as its creation and its newest record.
    fn segments(times: &[(i64, i64)]) -> Vec<Segment> {
        let segment = |(index, &(created_at, newest)): (i64, &(i64, i64))| {
            let mut segment = Segment::new(Offset(10 * index), Timestamp(created_at));
            segment.end_offset = Offset(10 * index + 10);
            (segment.end, segment.max_timestamp) = (Position(100), Timestamp(newest));
            segment
        };
        (0..).zip(times).map(segment).collect()
    }

    fn by_age(times: &[(i64, i64)], now: i64) -> Option<i64> {
        let retention = Retention {
            age: Some(Duration::from_secs(20)),
            ..Retention::default()
        };
        let cutoff = retention.cutoff(&segments(times), Offset(30), Timestamp(now));
        cutoff.map(|offset| offset.0)
    }

    #[test]
    fn a_segment_expires_with_its_newest_record_and_after_all_before_it() {
        let times = [(0, 1000), (0, 5000), (0, 2000)];
        assert_eq!(by_age(&times, 21_000), None);
        assert_eq!(by_age(&times, 21_001), Some(10));
        assert_eq!(by_age(&times, 25_000), Some(10));
        assert_eq!(by_age(&times, 25_001), Some(30));
    }

    #[test]
    fn what_is_not_durable_does_not_expire() {
        assert_eq!(by_age(&[(0, 0); 4], 99_000), Some(30));
    }

    #[test]
    fn records_that_arrive_expired_get_their_grace() {
        assert_eq!(by_age(&[(90_000, 1)], 90_010), None);
        assert_eq!(by_age(&[(90_000, 1)], 90_011), Some(10));
    }

    #[test]
    fn records_without_a_time_age_from_the_start_of_the_next_segment() {
        let times = [(0, -1), (7000, -1)];
        assert_eq!(by_age(&times, 27_000), None);
        assert_eq!(by_age(&times, 99_000), Some(10));
    }

    #[test]
    fn a_log_is_never_cut_to_less_than_its_size_limit() {
        for (bytes, cutoff) in [(201, None), (200, Some(10)), (1, Some(20)), (0, Some(30))] {
            let retention = Retention {
                bytes: Some(bytes),
                ..Retention::default()
            };
            let found = retention.cutoff(&segments(&[(0, 0); 3]), Offset(30), Timestamp(0));
            assert_eq!(found, cutoff.map(Offset));
        }
    }
}
