//! A line on stderr for each second of a run.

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
    let show = async {
        let start = Instant::now();
        let (mut then, mut before) = (start, totals());
        loop {
            tokio::time::sleep(PERIOD).await;
            let (now, after) = (Instant::now(), totals());
            let rates = Rates::new(after - before, (now - then).as_secs_f64());
            // The run is worth finishing even if nobody is watching.
            let _ = writeln!(io::stderr(), "{:>5} s  {rates}", (now - start).as_secs());
            (then, before) = (now, after);
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = show, if !is_quiet => never,
    }
}
