//! A line on stderr for each second of a run.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::report::{Rates, Totals};

const PERIOD: Duration = Duration::from_secs(1);

/// Runs `work`, and meanwhile shows how fast `totals` grow.
pub async fn shown<T>(
    is_quiet: bool,
    totals: impl Fn() -> Totals,
    work: impl Future<Output = T>,
) -> T {
    let line = |before, after, seconds| Rates::new(after - before, seconds).to_string();
    sampled(is_quiet, totals, line, work).await
}

/// As [`shown`], for a `count` of the records that have been, say, "held".
pub async fn counted<T>(
    is_quiet: bool,
    participle: &str,
    count: impl Fn() -> u64,
    work: impl Future<Output = T>,
) -> T {
    let line = |before: u64, after: u64, seconds: f64| {
        let rate = (after - before) as f64 / seconds;
        format!("{after} {participle}, {rate:.0} records/s")
    };
    sampled(is_quiet, count, line, work).await
}

pub fn say(is_quiet: bool, line: impl Display) {
    if !is_quiet {
        // The run is worth finishing even if nobody is watching.
        let _ = writeln!(io::stderr(), "{line}");
    }
}

/// `line` gets two samples, and the seconds between them.
pub async fn sampled<S: Copy, T>(
    is_quiet: bool,
    sample: impl Fn() -> S,
    line: impl Fn(S, S, f64) -> String,
    work: impl Future<Output = T>,
) -> T {
    let show = async {
        let start = Instant::now();
        let (mut then, mut before) = (start, sample());
        loop {
            tokio::time::sleep(PERIOD).await;
            let (now, after) = (Instant::now(), sample());
            let line = line(before, after, (now - then).as_secs_f64());
            say(
                is_quiet,
                format_args!("{:>5} s  {line}", (now - start).as_secs()),
            );
            (then, before) = (now, after);
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = show, if !is_quiet => never,
    }
}
