//! The fetch loop of one connection.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::{Connection, FetchLimits, Pending, Topic, check};
use corewood_wire::batch::Batch;
use corewood_wire::kafka::fetch::{FetchRequest, FetchResponse};

use super::cursor::{Cursor, Taken};
use crate::cli::Fetching;
use crate::error::Error;
use crate::limit::Limit;
use crate::report::Totals;
use crate::target::{self, PATIENCE};

/// The partitions that a connection has yet to finish.
pub type Cursors = BTreeMap<i32, Cursor>;

pub type Lane = (Connection, Cursors);

/// A batch whose offsets and CRC are right.
pub struct Arrival<'a> {
    pub partition: i32,
    pub batch: Batch<'a>,
    pub time: Instant,
}

type OnArrival = dyn Fn(Arrival<'_>) -> Result<(), Error>;

/// What the connections that read a topic share.
pub struct Reading {
    topic: Topic,
    partition_bytes_max: i32,
    response_bytes_max: i32,
    limit: Option<Rc<Limit>>,
    on_arrival: Box<OnArrival>,
    totals: RefCell<Totals>,
}

impl Reading {
    pub fn new(
        topic: &Topic,
        fetching: Fetching,
        limit: Option<Rc<Limit>>,
        on_arrival: impl Fn(Arrival<'_>) -> Result<(), Error> + 'static,
    ) -> Rc<Self> {
        Rc::new(Self {
            topic: topic.clone(),
            partition_bytes_max: i32::try_from(fetching.partition_fetch_size).unwrap_or(i32::MAX),
            response_bytes_max: i32::try_from(fetching.fetch_size).unwrap_or(i32::MAX),
            limit,
            on_arrival: Box::new(on_arrival),
            totals: RefCell::default(),
        })
    }

    pub fn totals(&self) -> Totals {
        *self.totals.borrow()
    }

    /// Reads until every cursor is done or the limit is reached.
    pub async fn drive_all(self: &Rc<Self>, lanes: Vec<Lane>) -> Result<(), Error> {
        let drive = |(connection, cursors)| Rc::clone(self).drive(connection, cursors);
        target::drive_all(lanes.into_iter().map(drive)).await
    }

    async fn drive(
        self: Rc<Self>,
        mut connection: Connection,
        mut cursors: Cursors,
    ) -> Result<(), Error> {
        let mut progressed = Instant::now();
        let mut next = self.ask(&mut connection, &cursors).await?;
        while let Some(pending) = next {
            let response = connection.receive(pending).await?;
            let time = Instant::now();
            let taken = self.take(response, &mut cursors)?;
            if taken.iter().any(|taken| !taken.bytes.is_empty()) {
                progressed = time;
            } else if time - progressed > PATIENCE && !cursors.values().all(Cursor::is_endless) {
                return Err(Error::Stalled {
                    address: connection.address().to_owned(),
                    waited: PATIENCE,
                });
            }
            // Asking first lets the broker work while we check, as a real consumer's prefetch does.
            next = self.ask(&mut connection, &cursors).await?;
            // This also lets go of the receive buffer, which the next response can then reuse.
            for taken in taken {
                let partition = taken.partition;
                taken.verify(|batch| {
                    (self.on_arrival)(Arrival {
                        partition,
                        batch,
                        time,
                    })
                })?;
            }
        }
        Ok(())
    }

    async fn ask(
        &self,
        connection: &mut Connection,
        cursors: &Cursors,
    ) -> Result<Option<Pending<FetchRequest>>, Error> {
        let limit = self.limit.as_deref();
        if cursors.is_empty() || limit.is_some_and(|limit| limit.is_reached(Instant::now())) {
            return Ok(None);
        }
        let offsets = cursors
            .iter()
            .map(|(&partition, cursor)| (partition, cursor.next_offset()));
        let limits = FetchLimits {
            bytes_max: self.partition_bytes_max,
            ..FetchLimits::default()
        };
        let request = FetchRequest {
            max_bytes: self.response_bytes_max,
            ..self.topic.fetch_request(offsets, limits)
        };
        Ok(Some(connection.send(&request).await?))
    }

    fn take(&self, response: FetchResponse, cursors: &mut Cursors) -> Result<Vec<Taken>, Error> {
        // Even a code that a client would retry ends the run, since a retry would blur the figures.
        check(response.error_code, None, format_args!("fetch"))?;
        let mut totals = self.totals.borrow_mut();
        totals.requests += 1;

        let mut all_taken = Vec::new();
        let topics = response.responses.into_iter();
        for answer in topics.flat_map(|topic| topic.partitions) {
            let partition = answer.partition_index;
            let action = format_args!("fetch from partition {partition}");
            check(answer.error_code, None, action)?;
            let cursor = cursors.get_mut(&partition);
            let cursor = cursor.ok_or(Error::StrayAnswer { partition })?;
            let taken = cursor.advance(&answer.records.into_bytes().unwrap_or_default())?;
            if cursor.is_done() {
                cursors.remove(&partition);
            }
            if let Some(limit) = &self.limit {
                limit.spend(taken.bytes.len() as u64);
            }
            totals.bytes += taken.bytes.len() as u64;
            totals.records += taken.records;
            all_taken.push(taken);
        }
        Ok(all_taken)
    }
}
