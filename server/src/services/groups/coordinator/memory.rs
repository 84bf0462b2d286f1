//! What a core's groups may keep in memory.

use bytesize::ByteSize;

use super::Step;
use crate::runtime::Seldom;

/// What each thing takes beside its own strings and bytes, its place in a table included.
pub(super) const GROUP_BYTES: usize = 1024;
pub(super) const MEMBER_BYTES: usize = 512;
pub(super) const PROTOCOL_BYTES: usize = 192;
pub(super) const PROMISE_BYTES: usize = 128;
pub(super) const TOPIC_BYTES: usize = 832;
pub(super) const OFFSET_BYTES: usize = 128;
pub(super) const STAGED_BYTES: usize = 640;
pub(super) const TEAM_BYTES: usize = 2048;
pub(super) const TEAMMATE_BYTES: usize = 1536;
pub(super) const NAME_BYTES: usize = 96;
pub(super) const PATTERN_BYTES: usize = 32 << 10;
pub(super) const PARTITION_BYTES: usize = 160;

/// The most that one batch may hold, and so the most that a group's members may take together.
/// The offsets log accepts batches of twice this size.
pub(super) const WRITE_BYTES_MAX: usize = 8 << 20;

/// Whose memory it would be.
#[derive(Debug, Clone, Copy)]
pub(super) enum Claimant {
    /// A group, member or offset that is not there yet. These leave a quarter to the others.
    Newcomer,
    Resident,
}

#[derive(Debug)]
pub(super) struct Memory {
    limit_bytes: usize,
    pub used_bytes: usize,
    /// In batches that the log has yet to store.
    pub unwritten_bytes: usize,
    warnings: Seldom,
}

impl Memory {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self {
            limit_bytes,
            used_bytes: 0,
            unwritten_bytes: 0,
            warnings: Seldom::default(),
        }
    }

    pub(super) fn has_room(&self, bytes: usize) -> bool {
        bytes == 0 || self.used_bytes + bytes <= self.limit_bytes
    }

    /// Whether the disk has to catch up before requests may add to its work.
    pub(super) fn is_congested(&self) -> bool {
        self.unwritten_bytes > self.limit_bytes
    }
}

impl Step<'_> {
    /// Takes `bytes`, if there is room for them.
    pub(super) fn claim(&mut self, claimant: Claimant, bytes: usize) -> bool {
        let limit_bytes = self.memory.limit_bytes;
        let allowed_bytes = match claimant {
            Claimant::Newcomer => limit_bytes / 4 * 3,
            Claimant::Resident => limit_bytes,
        };
        if bytes == 0 || self.memory.used_bytes + bytes <= allowed_bytes {
            self.memory.used_bytes += bytes;
            return true;
        }
        self.warn(format_args!(
            "consumer groups have used up their {} on this core, so new members and offsets are \
             refused; delete unused groups, or give the server more memory",
            ByteSize(limit_bytes as u64)
        ));
        false
    }

    /// For trouble that clients cannot be told the cause of, and run into again with each retry.
    pub(super) fn warn(&mut self, message: std::fmt::Arguments<'_>) {
        if self.memory.warnings.take(self.now.instant) {
            tracing::warn!("{message}");
        }
    }
}
