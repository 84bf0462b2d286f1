//! Deciding, record by record, what a pass keeps.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use corewood_wire::Offset;
use corewood_wire::batch::{Batch, BatchError, Decompressor, Record};

use super::{Fates, Pass};
use crate::StoreConfig;

/// Stands for a key. The hashes have secret keys, so nobody can make two collide.
type Fingerprint = [u64; 2];

/// What the table takes for each of its slots, of which it fills seven in eight.
const SLOT_BYTES: usize = size_of::<(Fingerprint, Offset)>() + 1;

/// First learns the keys of the dirty part, then sifts all batches of the pass in order.
#[derive(Debug)]
pub(crate) struct Sieve {
    decompressor: Decompressor,
    judge: Judge,
    fates: Fates,
    /// The base offset of each idempotent producer's last batch. It stays, if only as a header, so
    /// that the log alone shows where each producer's sequence stands.
    last_batches: BTreeSet<Offset>,
}

#[derive(Debug)]
struct Judge {
    hashers: [RandomState; 2],
    latest: HashMap<Fingerprint, Offset>,
    keys_max: usize,
    /// The dirty part. It ends early if there is no room for more keys.
    from: Offset,
    until: Offset,
    start: Offset,
    tombstones_expired_before: Offset,
    kept_new_tombstone: bool,
}

impl Judge {
    fn fingerprint(&self, key: &[u8]) -> Fingerprint {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }

    fn learn(&mut self, record: &Record<'_>) {
        let is_dirty = (self.from..self.until).contains(&record.offset);
        let Some(key) = record.key.filter(|_| is_dirty) else {
            return;
        };
        let fingerprint = self.fingerprint(key);
        if let Some(latest) = self.latest.get_mut(&fingerprint) {
            *latest = record.offset;
        } else if self.latest.len() < self.keys_max {
            self.latest.insert(fingerprint, record.offset);
        } else {
            self.until = record.offset;
        }
    }

    fn keeps(&mut self, record: &Record<'_>) -> bool {
        if record.offset < self.start {
            return false;
        }
        // A record without a key is from before the topic was compacted, and nothing replaces it.
        let Some(key) = record.key.filter(|_| record.offset < self.until) else {
            return true;
        };
        let latest = self.latest.get(&self.fingerprint(key));
        if latest.is_some_and(|&latest| latest > record.offset) {
            return false;
        }
        record.value.is_some() || self.keeps_tombstone(record.offset)
    }

    fn keeps_tombstone(&mut self, offset: Offset) -> bool {
        self.kept_new_tombstone |= offset >= self.from;
        offset >= self.tombstones_expired_before
    }
}

impl Sieve {
    pub(crate) fn new(
        pass: &Pass,
        start: Offset,
        tombstones_expired_before: Offset,
        last_batches: BTreeSet<Offset>,
        fates: Fates,
        config: &StoreConfig,
    ) -> Self {
        let slots = 1 << (config.compaction_bytes / SLOT_BYTES).max(8).ilog2();
        let records = usize::try_from(pass.until - pass.from).unwrap_or(0);
        let keys_max = records.min(slots / 8 * 7);
        Self {
            decompressor: Decompressor::new(config.decompressed_bytes_max),
            judge: Judge {
                hashers: Default::default(),
                latest: HashMap::with_capacity(keys_max),
                keys_max,
                from: pass.from,
                until: pass.until,
                start,
                tombstones_expired_before,
                kept_new_tombstone: false,
            },
            fates,
            last_batches,
        }
    }

    /// Where the part that this pass cleans ends.
    pub(crate) fn until(&self) -> Offset {
        self.judge.until
    }

    pub(crate) fn learn(&mut self, batch: Batch<'_>) -> Result<(), BatchError> {
        let header = batch.header();
        let is_dirty =
            header.end_offset() > self.judge.from && header.base_offset() < self.judge.until;
        if is_dirty && !header.is_control() && !self.fates.aborted.covers(header) {
            for record in batch.records(&mut self.decompressor)? {
                self.judge.learn(&record?);
            }
        }
        Ok(())
    }

    /// Appends what is left of `batch` to `output`.
    pub(crate) fn sift(
        &mut self,
        batch: Batch<'_>,
        output: &mut Vec<u8>,
    ) -> Result<(), BatchError> {
        let (length, header) = (output.len(), batch.header());
        if header.is_control() {
            // It waits as a tombstone does, for a replica that has its records and has yet to see it.
            if self.fates.end(header) | self.judge.keeps_tombstone(header.base_offset()) {
                output.extend_from_slice(batch.as_bytes());
            }
            return Ok(());
        }
        self.fates.meet(header);
        let is_aborted = self.fates.aborted.covers(header);
        let keeps = |record: &Record<'_>| !is_aborted && self.judge.keeps(record);
        let kept = batch.retain(&mut self.decompressor, keeps, output)?;
        if kept == 0 && !self.last_batches.contains(&batch.header().base_offset()) {
            output.truncate(length);
        }
        Ok(())
    }

    /// Whether a tombstone of the dirty part has been kept since the last call.
    pub(crate) fn take_new_tombstones(&mut self) -> bool {
        std::mem::take(&mut self.judge.kept_new_tombstone)
    }
}
