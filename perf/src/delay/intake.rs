//! Sends a run's messages.

use std::cell::Cell;
use std::io::Write;
use std::iter;

use corewood_tools::{Header, NewRecord, Producer};
use corewood_wire::headers::DELIVER_AT;

use super::plan::Plan;
use crate::error::Error;
use crate::target::now;

/// Sends the messages with the numbers in `order`, and keeps count of those acknowledged.
pub async fn send(
    producer: &mut Producer,
    plan: Plan,
    order: Vec<u32>,
    value_bytes: usize,
    written: &Cell<u64>,
) -> Result<(), Error> {
    // One record is changed in place, so that a message costs no allocation of ours.
    let filling = iter::repeat_with(|| fastrand::lowercase() as u8);
    let mut record = NewRecord {
        value: Some(filling.take(value_bytes).collect()),
        headers: vec![Header {
            key: DELIVER_AT.into(),
            value: None,
        }],
        ..Default::default()
    };
    let mut order = order.into_iter();
    while producer.written() < plan.messages.into() {
        record.timestamp = now();
        while producer.has_room()
            && let Some(number) = order.next()
        {
            plan.label(number, record.value.get_or_insert_default());
            let due = record.headers[0].value.get_or_insert_default();
            due.clear();
            write!(due, "{}", plan.due(number)).expect("a Vec takes every write");
            producer.push(&record, record.timestamp)?;
        }
        producer.send().await?;
        producer.receive().await;
        written.set(producer.written());
        check_in_time(plan, producer.written())?;
    }
    Ok(())
}

/// A message that is sent, or asked for, after it is due would be late through no fault of the
/// broker's.
pub fn check_in_time(plan: Plan, sent: u64) -> Result<(), Error> {
    match now() < plan.first_due {
        true => Ok(()),
        false => Err(Error::LeadTooShort {
            sent,
            messages: plan.messages,
        }),
    }
}
