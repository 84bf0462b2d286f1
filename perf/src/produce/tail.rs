//! Consumers that read a run's batches as they are written.

use std::cell::RefCell;
use std::rc::Rc;

use corewood_tools::{Options, Topic};
use corewood_wire::Offset;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::journeys::Journeys;
use crate::cli::Produce;
use crate::consume::{self, Arrival, Lane, Reading};
use crate::error::Error;
use crate::report;
use crate::target::PATIENCE;

pub struct Tail {
    consumers: u8,
    reading: Rc<Reading>,
    pub journeys: Rc<RefCell<Journeys>>,
    progress: Rc<Notify>,
}

impl Tail {
    /// Each consumer has a connection to each leader, and reads on from `starts`.
    pub async fn connect(
        topic: &Topic,
        starts: &[Offset],
        arguments: &Produce,
        options: &Options,
    ) -> Result<(Self, Vec<Lane>), Error> {
        let consumers = arguments.consumers;
        let mut lanes = Vec::new();
        for _ in 0..consumers {
            let wanted = |partition: usize| starts[partition]..consume::NO_END;
            lanes.extend(consume::connect(topic, wanted, 1, options).await?);
        }
        let journeys = Rc::new(RefCell::new(Journeys::new(consumers.into())));
        let progress = Rc::new(Notify::new());
        let shared = (Rc::clone(&journeys), Rc::clone(&progress));
        let note = move |arrival: Arrival<'_>| {
            let (journeys, progress) = &shared;
            let place = (arrival.partition, arrival.batch.header().base_offset());
            journeys.borrow_mut().arrived(place, arrival.time);
            progress.notify_one();
            Ok(())
        };
        let tail = Self {
            consumers,
            reading: Reading::new(topic, arguments.fetching, None, note),
            journeys,
            progress,
        };
        Ok((tail, lanes))
    }

    /// Reads while `writing` runs, and then until every consumer has the records that it counted.
    pub async fn follow(
        &self,
        lanes: Vec<Lane>,
        writing: impl Future<Output = Result<u64, Error>>,
    ) -> Result<(), Error> {
        let catch_up = async {
            let expected = writing.await? * u64::from(self.consumers);
            while let found = self.reading.totals().records
                && found < expected
            {
                let progress = timeout(PATIENCE, self.progress.notified()).await;
                progress.map_err(|_| Error::ReadBack { expected, found })?;
            }
            Ok(())
        };
        tokio::select! {
            Err(error) = self.reading.drive_all(lanes) => Err(error),
            outcome = catch_up => outcome,
        }
    }

    pub fn report(&self) -> Option<report::Tail> {
        (self.consumers > 0).then(|| report::Tail {
            consumers: self.consumers,
            bytes: self.reading.totals().bytes,
            latency_ms: self.journeys.borrow().latencies.percentiles(),
        })
    }
}
