//! Writing to a socket without copying: memory by vectored write, files by `sendfile`. Under TLS,
//! files pass through memory a little at a time.

use std::io;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_storage::Batches;
use tokio::net::tcp::OwnedWriteHalf;

use super::pace::Pace;
use super::pieces::{Piece, Pieces};
use super::socket::{Encrypter, WriteHalf};
use super::{Budget, FileSenders, Hangup, Lease, Turn};

/// How long a response may keep the store's buffers from being reused.
const SHARE_TIME_MAX: Duration = Duration::from_millis(250);
/// How long it may do so if there is no room for a copy.
const UNCOPIED_TIME_MAX: Duration = Duration::from_secs(3);
/// How much of a file is read at once, to be encrypted.
const LOAD_BYTES_MAX: usize = 256 << 10;

enum Writer {
    /// A helper thread shares it while it sends files.
    Plain(Arc<OwnedWriteHalf>),
    Tls(Encrypter),
}

pub(crate) struct Outbound {
    writer: Writer,
    pieces: Pieces,
    budget: Rc<Budget>,
    file_senders: Rc<FileSenders>,
    stall_timeout: Duration,
    own_bytes: usize,
    shared_bytes: usize,
    file_bytes: usize,
}

impl Outbound {
    pub(crate) fn new(
        socket: WriteHalf,
        budget: Rc<Budget>,
        file_senders: Rc<FileSenders>,
        stall_timeout: Duration,
    ) -> Self {
        Self {
            writer: match socket {
                WriteHalf::Plain(tcp) => Writer::Plain(tcp.into()),
                WriteHalf::Tls(encrypter) => Writer::Tls(encrypter),
            },
            pieces: Pieces::default(),
            budget,
            file_senders,
            stall_timeout,
            own_bytes: 0,
            shared_bytes: 0,
            file_bytes: 0,
        }
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        matches!(self.writer, Writer::Tls(_))
    }

    pub(crate) fn push(&mut self, bytes: Bytes) {
        self.own_bytes += bytes.len() + size_of::<Piece>();
        self.pieces.0.push_back(Piece::Own(bytes));
    }

    pub(crate) fn push_batches(&mut self, batches: Batches) {
        match batches {
            Batches::Memory(batches) => {
                self.shared_bytes += batches.iter().map(Bytes::len).sum::<usize>();
                self.own_bytes += batches.len() * size_of::<Piece>();
                self.pieces.0.extend(batches.into_iter().map(Piece::Shared));
            }
            Batches::File(range) => {
                self.file_bytes += range.bytes;
                self.pieces.0.push_back(Piece::File(range));
            }
        }
    }

    /// Sends all that has been pushed. If it is cancelled, the connection has to end.
    ///
    /// `memory_wanted` says whether others are waiting for memory that the connection holds
    /// elsewhere, and cannot give up until this is done.
    pub(crate) async fn flush(&mut self, memory_wanted: impl Fn() -> bool) -> Result<(), Hangup> {
        let mut lease = self
            .budget
            .charge_response(mem::take(&mut self.own_bytes) + self.load_bytes());
        let (mut pace, mut blocked_since) = (Pace::default(), None);
        loop {
            pace.moved(self.send().await?);
            if self.is_done() {
                self.pieces.0.shrink_to(16);
                (self.shared_bytes, self.file_bytes) = (0, 0);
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
            pace.wait(self.room()).await.transpose()?;
        }
    }

    fn load_bytes(&self) -> usize {
        usize::from(self.is_encrypted()) * self.file_bytes.min(LOAD_BYTES_MAX)
    }

    fn is_done(&self) -> bool {
        match &self.writer {
            Writer::Plain(_) => self.pieces.0.is_empty(),
            Writer::Tls(encrypter) => self.pieces.0.is_empty() && encrypter.is_drained(),
        }
    }

    async fn room(&self) -> io::Result<()> {
        match &self.writer {
            Writer::Plain(tcp) => tcp.writable().await,
            Writer::Tls(encrypter) => encrypter.drain().await,
        }
    }

    /// Sends until all is sent, the socket is full or the turn is over.
    async fn send(&mut self) -> io::Result<usize> {
        let (pieces, helpers) = (&mut self.pieces, &self.file_senders);
        match &self.writer {
            Writer::Plain(tcp) if self.file_bytes == 0 => pieces.send((**tcp).as_ref()),
            Writer::Plain(tcp) => {
                let tcp = tcp.clone();
                on_helper(helpers, pieces, move |it| it.send((*tcp).as_ref())).await
            }
            Writer::Tls(encrypter) => {
                let (mut total, mut turn) = (0, Turn::begin());
                while let Some(first) = pieces.0.front() {
                    if let Piece::File(_) = first {
                        let bytes = self.file_bytes.min(LOAD_BYTES_MAX);
                        on_helper(helpers, pieces, move |it| it.load(bytes)).await?;
                    }
                    let taken = encrypter.try_write(&pieces.slices())?;
                    pieces.advance(taken);
                    total += taken;
                    if taken == 0 {
                        break;
                    }
                    turn.yield_if_over().await;
                }
                Ok(total)
            }
        }
    }

    /// Makes a slow client's response a copy of its own, if the budget has room for one.
    fn stop_sharing(&mut self, lease: &mut Lease) -> bool {
        if !lease.try_grow(self.shared_bytes) {
            return false;
        }
        self.pieces.stop_sharing();
        self.shared_bytes = 0;
        true
    }
}

async fn on_helper(
    helpers: &FileSenders,
    pieces: &mut Pieces,
    work: impl FnOnce(&mut Pieces) -> io::Result<usize> + Send + 'static,
) -> io::Result<usize> {
    let _turn = helpers.turn().await;
    let mut lent = mem::take(pieces);
    let (outcome, lent) = tokio::task::spawn_blocking(|| (work(&mut lent), lent)).await?;
    *pieces = lent;
    outcome
}
