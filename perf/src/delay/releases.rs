//! Reads a run's messages as they are released.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_tools::Topic;
use corewood_wire::batch::Decompressor;
use tokio::time::sleep;

use super::plan::Plan;
use super::register::Register;
use crate::cli::Delay;
use crate::consume::{Arrival, Lane, Reading};
use crate::error::Error;
use crate::meter::{Cost, Meter};
use crate::progress;
use crate::target::{PATIENCE, since_epoch};

const DECOMPRESSED_BYTES_MAX: usize = 1 << 30;
/// Only the end of the run is found by looking. Releases are timed as they arrive.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// How long after the last release a second one of it is still watched for.
const AFTERMATH: Duration = Duration::from_millis(500);

/// Reads until the first `window` messages have come. The cost counts from when the first is due.
pub async fn follow(
    topic: &Topic,
    lanes: Vec<Lane>,
    arguments: &Delay,
    plan: Plan,
    window: u32,
) -> Result<(Register, Cost), Error> {
    let common = &arguments.common;
    let register = Rc::new(RefCell::new(Register::new(plan, window)));
    let shared = Rc::clone(&register);
    let note = move |arrival: Arrival<'_>| note(&mut shared.borrow_mut(), &arrival);
    let reading = Reading::new(topic, arguments.fetching, None, note);
    let arrived = || u64::from(register.borrow().arrived);
    let watch = async {
        let first_due = Duration::from_millis(plan.first_due.0 as u64);
        sleep(first_due.saturating_sub(since_epoch())).await;
        let meter = Meter::start(&common.broker_pids)?;
        let waiting = await_count(arrived, window.into());
        progress::counted(common.quiet, "released", arrived, waiting).await;
        let cost = meter.stop()?;
        sleep(AFTERMATH).await;
        Ok(cost)
    };
    let cost = tokio::select! {
        Err(error) = reading.drive_all(lanes) => Err(error),
        cost = watch => cost,
    }?;
    let register = register.replace(Register::new(plan, 0));
    register.check_complete()?;
    Ok((register, cost))
}

/// Gives up if the count stands still. At least one message is due each second.
async fn await_count(count: impl Fn() -> u64, expected: u64) {
    let (mut known, mut progressed) = (count(), Instant::now());
    while known < expected && progressed.elapsed() < PATIENCE {
        sleep(LOOK_INTERVAL).await;
        if count() > known {
            (known, progressed) = (count(), Instant::now());
        }
    }
}

fn note(register: &mut Register, arrival: &Arrival<'_>) -> Result<(), Error> {
    let header = arrival.batch.header();
    // Each batch that was sent has left one without records.
    if header.record_count() == 0 || header.is_control() {
        return Ok(());
    }
    // In this order, a pause between the two clocks cannot make a release look early.
    let waited = arrival.time.elapsed();
    let received = since_epoch().saturating_sub(waited);
    let damaged = |cause| Error::Damaged {
        partition: arrival.partition,
        offset: header.base_offset(),
        cause,
    };
    let mut decompressor = Decompressor::new(DECOMPRESSED_BYTES_MAX);
    for record in arrival.batch.records(&mut decompressor).map_err(damaged)? {
        let record = record.map_err(damaged)?;
        register.note(record.value.unwrap_or_default(), record.timestamp, received)?;
    }
    Ok(())
}
