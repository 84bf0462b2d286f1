//! Records that have been made into messages, ahead of the pulls that take them. No I/O.
//!
//! A pull takes some dozens, and one batch may have many thousands. Without this each would read and
//! decompress all of that again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::batch::{Batch, BatchError, Decompressor};

use super::filters::Filter;
use crate::protocols::rocketmq::records::{Stored, View};
use crate::runtime::{Budget, Lease};
use crate::services::relay::Page;

/// No message is added to a stock that has this much.
const STOCK_BYTES: usize = 512 << 10;
/// What one pull may spend on its filter. The client then pulls again, from where it has got to.
const EFFORT_MAX: usize = 1 << 20;
const SHELF_LIFE: Duration = Duration::from_secs(1);

struct Item {
    offset: Offset,
    bytes: Range<usize>,
    /// They are its last bytes.
    properties_bytes: usize,
}

pub(super) struct Stock {
    bytes: Vec<u8>,
    items: VecDeque<Item>,
    /// Where the partition goes on after the last.
    rest: Offset,
    /// The partition's, when it was read.
    pub bounds: Range<Offset>,
}

impl Stock {
    /// Of what `page` has from `offset` on.
    pub(super) fn new(
        view: &View,
        page: &Page,
        offset: Offset,
        decompressor: &mut Decompressor,
    ) -> Result<Self, BatchError> {
        let bytes = Vec::with_capacity(
            STOCK_BYTES.min(page.batches.iter().map(|it| it.len() * 5 / 4).sum()),
        );
        let mut stock = Self {
            items: VecDeque::new(),
            rest: page.next.max(offset),
            bounds: page.start..page.end,
            bytes,
        };
        let mut scratch = String::new();
        for batch in &page.batches {
            for record in Batch::parse(batch)?.records(decompressor)? {
                let (record, start) = (record?, stock.bytes.len());
                if start >= STOCK_BYTES {
                    return Ok(Self {
                        rest: record.offset,
                        ..stock
                    });
                } else if record.offset >= offset {
                    let pulled = view.show(Stored::from_record(&record), &mut scratch);
                    pulled.put(&mut stock.bytes);
                    stock.items.push_back(Item {
                        offset: record.offset,
                        bytes: start..stock.bytes.len(),
                        properties_bytes: pulled.content.properties.len(),
                    });
                }
            }
        }
        Ok(stock)
    }

    /// Where the next pull is to begin.
    pub(super) fn next(&self) -> Offset {
        self.items.front().map_or(self.rest, |it| it.offset)
    }

    /// Gives at most `count` messages that pass `filter`, and beyond the first at most `bytes`.
    pub(super) fn take(&mut self, filter: &Filter, mut count: usize, bytes: usize) -> Vec<u8> {
        let likely = self
            .items
            .iter()
            .take(count)
            .map(|it| it.bytes.len())
            .sum::<usize>();
        let mut body = Vec::with_capacity(likely.min(bytes));
        let mut effort = 0;
        while let Some(item) = self.items.front().filter(|_| effort < EFFORT_MAX) {
            let properties = &self.bytes[item.bytes.end - item.properties_bytes..item.bytes.end];
            effort += filter.effort() * properties.len();
            if filter.passes(properties) {
                if !body.is_empty() && (count == 0 || body.len() + item.bytes.len() > bytes) {
                    break;
                }
                body.extend_from_slice(&self.bytes[item.bytes.clone()]);
                count = count.saturating_sub(1);
            }
            self.items.pop_front();
        }
        body
    }
}

/// A partition, whether it is shown as a retry topic, and where a pull would begin.
type Key = (LogId, bool, Offset);

/// Those of one connection.
#[derive(Default)]
pub(in super::super) struct Stocks(BTreeMap<Key, (Stock, Instant, Lease)>);

impl Stocks {
    pub(super) fn take(&mut self, view: &View, offset: Offset) -> Option<Stock> {
        Some(self.0.remove(&(view.log, view.is_retry, offset))?.0)
    }

    /// If it has anything left, and there is memory to spare.
    pub(super) fn keep(&mut self, view: &View, stock: Stock, budget: &Budget, now: Instant) {
        let bytes = stock.bytes.capacity() + 2 * stock.items.capacity() * size_of::<Item>();
        if let Some(lease) = budget.spare(bytes).filter(|_| !stock.items.is_empty()) {
            self.0
                .insert((view.log, view.is_retry, stock.next()), (stock, now, lease));
        }
    }

    pub(in super::super) fn expire(&mut self, now: Instant) {
        self.0.retain(|_, it| now < it.1 + SHELF_LIFE);
    }
}
