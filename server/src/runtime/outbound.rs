//! Writing to a socket without copying: memory by vectored write, files by `sendfile`.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use corewood_storage::{Batches, FileRange};
use tokio::io::Interest;
use tokio::net::tcp::OwnedWriteHalf;

use super::pace::Pace;
use super::{Budget, FileSenders, Hangup, Lease};

/// The kernel's limit for one vectored write.
const SLICES_MAX: usize = 1024;
/// A client that reads as fast as the disk would otherwise keep its turn for a whole response.
const TURN_BYTES_MAX: usize = 4 << 20;
/// How long a response may keep the store's buffers from being reused.
const SHARE_TIME_MAX: Duration = Duration::from_millis(250);
/// How long it may do so if there is no room for a copy.
const UNCOPIED_TIME_MAX: Duration = Duration::from_secs(3);

enum Piece {
    Own(Bytes),
    /// A slice of the store's memory.
    Shared(Bytes),
    File(FileRange),
}

impl Piece {
    fn memory(&self) -> Option<&Bytes> {
        match self {
            Self::Own(bytes) | Self::Shared(bytes) => Some(bytes),
            Self::File(_) => None,
        }
    }
}

/// A socket and what is to be sent on it. It moves to a helper thread to send files.
struct Transfer {
    socket: OwnedWriteHalf,
    pieces: VecDeque<Piece>,
}

pub(crate) struct Outbound {
    /// `None` only while it is on a helper thread.
    transfer: Option<Transfer>,
    budget: Rc<Budget>,
    file_senders: Rc<FileSenders>,
    stall_timeout: Duration,
    own_bytes: usize,
    shared_bytes: usize,
    has_files: bool,
}

impl Outbound {
    pub(crate) fn new(
        socket: OwnedWriteHalf,
        budget: Rc<Budget>,
        file_senders: Rc<FileSenders>,
        stall_timeout: Duration,
    ) -> Self {
        let pieces = VecDeque::new();
        Self {
            transfer: Some(Transfer { socket, pieces }),
            budget,
            file_senders,
            stall_timeout,
            own_bytes: 0,
            shared_bytes: 0,
            has_files: false,
        }
    }

    fn transfer(&mut self) -> &mut Transfer {
        self.transfer.as_mut().expect("a flush is never cancelled")
    }

    pub(crate) fn push(&mut self, bytes: Bytes) {
        self.own_bytes += bytes.len() + size_of::<Piece>();
        self.transfer().pieces.push_back(Piece::Own(bytes));
    }

    pub(crate) fn push_batches(&mut self, batches: Batches) {
        match batches {
            Batches::Memory(batches) => {
                self.shared_bytes += batches.iter().map(Bytes::len).sum::<usize>();
                self.own_bytes += batches.len() * size_of::<Piece>();
                let pieces = batches.into_iter().map(Piece::Shared);
                self.transfer().pieces.extend(pieces);
            }
            Batches::File(range) => {
                self.has_files = true;
                self.transfer().pieces.push_back(Piece::File(range));
            }
        }
    }

    /// Sends all that has been pushed. It must not be cancelled.
    ///
    /// `memory_wanted` says whether others are waiting for memory that the connection holds
    /// elsewhere, and cannot give up until this is done.
    pub(crate) async fn flush(&mut self, memory_wanted: impl Fn() -> bool) -> Result<(), Hangup> {
        let mut lease = self.budget.charge_response(mem::take(&mut self.own_bytes));
        let (mut pace, mut blocked_since) = (Pace::default(), None);
        loop {
            pace.moved(self.send().await?);
            if self.transfer().pieces.is_empty() {
                self.transfer().pieces.shrink_to(16);
                (self.shared_bytes, self.has_files) = (0, false);
                return Ok(());
            }
            let blocked_since = *blocked_since.get_or_insert_with(Instant::now);
            let overstays = self.shared_bytes > 0
                && blocked_since.elapsed() >= SHARE_TIME_MAX
                && !self.stop_sharing(&mut lease);
            if overstays && blocked_since.elapsed() >= UNCOPIED_TIME_MAX {
                return Err(Hangup::Slow);
            }
            let wanted = overstays || lease.is_wanted() || memory_wanted();
            pace.judge(self.stall_timeout, wanted)?;
            pace.wait(self.transfer().socket.writable()).await;
        }
    }

    /// Sends until all is sent, the socket is full or the turn is over.
    async fn send(&mut self) -> io::Result<usize> {
        if !self.has_files {
            return self.transfer().send();
        }
        let _turn = self.file_senders.turn().await;
        let mut transfer = self.transfer.take().expect("a flush is never cancelled");
        let sending = tokio::task::spawn_blocking(|| (transfer.send(), transfer));
        let (outcome, transfer) = sending.await?;
        self.transfer = Some(transfer);
        outcome
    }

    /// Makes a slow client's response a copy of its own, if the budget has room for one.
    fn stop_sharing(&mut self, lease: &mut Lease) -> bool {
        if !lease.try_grow(self.shared_bytes) {
            return false;
        }
        for piece in &mut self.transfer().pieces {
            if let Piece::Shared(bytes) = piece {
                *piece = Piece::Own(Bytes::copy_from_slice(bytes));
            }
        }
        self.shared_bytes = 0;
        true
    }
}

impl Transfer {
    fn send(&mut self) -> io::Result<usize> {
        let mut total = 0;
        while let Some(first) = self.pieces.front() {
            let sent = match first {
                Piece::File(_) if total >= TURN_BYTES_MAX => break,
                Piece::File(range) => self.send_file(range),
                _ => {
                    let memory = self.pieces.iter().map_while(Piece::memory).take(SLICES_MAX);
                    let slices: Vec<_> = memory.map(|bytes| IoSlice::new(bytes)).collect();
                    self.socket.try_write_vectored(&slices)
                }
            };
            match sent {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
                Ok(sent) => {
                    total += sent;
                    self.advance(sent);
                }
            }
        }
        Ok(total)
    }

    fn send_file(&self, range: &FileRange) -> io::Result<usize> {
        let (socket, file) = (self.socket.as_ref(), range.file.descriptor());
        let send = || {
            let position = Some(&mut { range.position.0 });
            Ok(rustix::fs::sendfile(socket, file, position, range.bytes)?)
        };
        let sent = socket.try_io(Interest::WRITABLE, send)?;
        if sent == 0 {
            let (path, position) = (range.file.path(), range.position);
            tracing::error!("{path:?} has been shortened to position {position} or less");
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(sent)
    }

    fn advance(&mut self, mut sent: usize) {
        while let Some(piece) = self.pieces.front_mut() {
            match piece {
                Piece::Own(bytes) | Piece::Shared(bytes) if sent < bytes.len() => {
                    return bytes.advance(sent);
                }
                Piece::File(range) if sent < range.bytes => {
                    (range.position, range.bytes) = (range.position + sent, range.bytes - sent);
                    return;
                }
                Piece::Own(bytes) | Piece::Shared(bytes) => sent -= bytes.len(),
                Piece::File(range) => sent -= range.bytes,
            }
            self.pieces.pop_front();
        }
    }
}
