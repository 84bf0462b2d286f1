//! Reading a few committed records, as a person would.

use std::rc::Rc;

use corewood_storage::{Isolation, LogError, LogId};
use corewood_wire::batch::{Batch, BatchError, Decompressor, Record, batches};
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::Survey;
use crate::partitions::{Fetch, PartitionError, Target};
use crate::runtime::Turn;
use crate::services::errands::Kind;

const READ_BYTES: usize = 256 << 10;
/// What one search looks through, and what it shows, before it leaves the rest to the next.
const SEARCH_BYTES_MAX: usize = 8 << 20;
const PAGE_BYTES_MAX: usize = 1 << 20;
const EXCERPT_BYTES_MAX: usize = 4 << 10;
const HEADERS_MAX: usize = 32;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pub log: LogId,
    /// Without it, a search for a key begins at the log's start, and any other `limit` before its end.
    pub from: Option<Offset>,
    pub key: Option<Vec<u8>>,
    pub limit: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Excerpt {
    /// The first of `size`.
    pub bytes: Vec<u8>,
    pub size: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shown {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Excerpt>,
    pub value: Option<Excerpt>,
    pub headers: Vec<(Excerpt, Option<Excerpt>)>,
    pub has_more_headers: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Page {
    pub start: Offset,
    /// As far as a reader of committed records can go.
    pub end: Offset,
    /// Where to go on.
    pub next: Offset,
    pub records: Vec<Shown>,
}

/// A search under way.
struct Hunt {
    search: Search,
    page: Page,
    searched_bytes: usize,
    shown_bytes: usize,
}

impl Hunt {
    fn is_over(&self) -> bool {
        self.page.next >= self.page.end || self.is_full() || self.searched_bytes >= SEARCH_BYTES_MAX
    }

    fn is_full(&self) -> bool {
        self.page.records.len() >= self.search.limit.into() || self.shown_bytes >= PAGE_BYTES_MAX
    }

    /// Gives whether it has come to the batch's end.
    fn look_through(
        &mut self,
        batch: Batch<'_>,
        decompressor: &mut Decompressor,
    ) -> Result<bool, BatchError> {
        batch.verify_crc()?;
        for record in batch.records(decompressor)? {
            let record = record?;
            if self.is_full() {
                return Ok(false);
            }
            if batch.header().compression()? != Default::default() {
                self.searched_bytes += record.size();
            }
            let is_wanted = self
                .search
                .key
                .as_deref()
                .is_none_or(|key| record.key == Some(key));
            if record.offset >= self.page.next && is_wanted {
                self.show(&record);
            }
        }
        Ok(true)
    }

    fn show(&mut self, record: &Record<'_>) {
        let mut excerpt = |whole: &[u8]| {
            let bytes = whole[..whole.len().min(EXCERPT_BYTES_MAX)].to_vec();
            self.shown_bytes += bytes.len();
            Excerpt {
                size: whole.len(),
                bytes,
            }
        };
        let headers = record.headers().take(HEADERS_MAX);
        self.page.records.push(Shown {
            offset: record.offset,
            timestamp: record.timestamp,
            headers: headers
                .map(|it| (excerpt(it.key), it.value.map(&mut excerpt)))
                .collect(),
            has_more_headers: record.headers().nth(HEADERS_MAX).is_some(),
            key: record.key.map(&mut excerpt),
            value: record.value.map(excerpt),
        });
        self.page.next = record.offset + 1;
    }
}

impl Survey {
    /// At the partition's leader, wherever that is. A failure comes in words.
    pub(crate) async fn browse(&self, search: Search) -> Result<Page, String> {
        match self
            .leader_of(search.log)
            .ok_or("the partition has no leader")?
        {
            node if node == self.me() => self.browse_here(search).await,
            node => self
                .couriers
                .send(node, Kind::Browse, search)
                .await
                .ok_or("the partition's leader has not answered")?,
        }
    }

    pub(in crate::services) async fn browse_here(&self, search: Search) -> Result<Page, String> {
        let found = async {
            let target = self.partitions.catalog().target(search.log)?;
            self.cores
                .call(target.core, async move |owner: Rc<Self>| {
                    owner.read(target, search).await
                })
                .await
        };
        found.await.map_err(|error| error.to_string())
    }

    async fn read(&self, target: Target, search: Search) -> Result<Page, PartitionError> {
        let (partitions, isolation) = (&self.partitions, Isolation::Committed);
        let (bounds, end) = partitions.readable(target.log, isolation)?;
        let (start, end) = (bounds.start, end.max(bounds.start));
        let next = search.from.unwrap_or(match search.key {
            Some(_) => start,
            None => end + -i64::from(search.limit),
        });
        let page = Page {
            next: next.clamp(start, end),
            records: Vec::new(),
            start,
            end,
        };
        let (mut hunt, mut turn) = (
            Hunt {
                search,
                page,
                searched_bytes: 0,
                shown_bytes: 0,
            },
            Turn::begin(),
        );
        while !hunt.is_over() {
            let offset = hunt.page.next;
            let loaded = partitions
                .load(Fetch {
                    target,
                    offset,
                    bytes_max: READ_BYTES,
                    isolation,
                })
                .await?;
            for batch in loaded.runs.iter().flat_map(|run| batches(run)) {
                let batch = batch.map_err(LogError::Unreadable)?;
                if hunt.is_over() {
                    break;
                }
                hunt.searched_bytes += batch.as_bytes().len();
                let is_passed = !loaded.shows(batch.header())
                    || partitions
                        .with_decompressor(|it| hunt.look_through(batch, it))
                        .map_err(LogError::Unreadable)?;
                if is_passed {
                    hunt.page.next = batch.header().end_offset();
                }
                turn.yield_if_over().await;
            }
            if hunt.page.next == offset {
                // Compaction has left nothing from here on.
                hunt.page.next = end;
            }
        }
        Ok(hunt.page)
    }
}
