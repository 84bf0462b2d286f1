//! Reading length-prefixed frames from a socket, within the memory budget.
//!
//! Nothing is read for a frame until it has its lease, so a full budget shows as a full socket.

use std::future::poll_fn;
use std::io;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::socket::ReadHalf;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::sync::oneshot;

use super::pace::{BRISK_TIME, Pace};
use super::{Budget, Hangup, Lease, Timeouts};

const LENGTH_BYTES: usize = 4;
/// One read may bring several small frames. It goes through the stack, so that a connection holds
/// only as much memory as it has unprocessed bytes. Without room for those, it reads no further
/// than the next frame's head.
pub(super) const READ_AHEAD_BYTES: usize = 16 << 10;
/// How much is read then of a frame that has no length.
const NIBBLE_BYTES: usize = 512;

/// What a protocol says about its frames.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Framing {
    pub bytes_max: usize,
    /// What comes before a frame's length, and after what that counts. With either, a frame is all of its
    /// bytes, and otherwise those after its length.
    pub margins: (usize, usize),
    /// How much of a frame `cost` wants to see.
    pub head_bytes: usize,
    /// The memory that handling a frame takes, from its size and its head.
    pub cost: fn(usize, &[u8]) -> usize,
}

impl Framing {
    /// The bytes up to the end of a frame's length, and how many of those are no part of the frame.
    fn prefix(self) -> (usize, usize) {
        (
            self.margins.0 + LENGTH_BYTES,
            if self.margins == (0, 0) {
                LENGTH_BYTES
            } else {
                0
            },
        )
    }
}

pub(crate) struct Inbound {
    pub(super) socket: ReadHalf,
    pub(super) budget: Rc<Budget>,
    pub(super) framing: Framing,
    pub(super) timeouts: Timeouts,
    /// Read, and not yet part of a frame.
    pub(super) ahead: BytesMut,
    pub(super) ahead_lease: Option<Lease>,
    stage: Stage,
    pace: Pace,
}

enum Stage {
    Prefix,
    InLine(usize, oneshot::Receiver<Lease>, Instant),
    Body(usize, BytesMut, Lease),
}

impl Inbound {
    pub(crate) fn new(
        socket: ReadHalf,
        budget: Rc<Budget>,
        framing: Framing,
        timeouts: Timeouts,
    ) -> Self {
        Self {
            socket,
            budget,
            framing,
            timeouts,
            ahead_lease: None,
            ahead: BytesMut::new(),
            stage: Stage::Prefix,
            pace: Pace::default(),
        }
    }

    /// For the frames after the one that was last given.
    pub(crate) fn reframe(&mut self, framing: Framing) {
        self.framing = framing;
    }

    pub(crate) fn set_idle_timeout(&mut self, idle: Duration) {
        self.timeouts.idle = idle;
    }

    /// What a client sends before its first frame.
    pub(crate) async fn greeting<const BYTES: usize>(&mut self) -> Result<[u8; BYTES], Hangup> {
        let mut greeting = [0; BYTES];
        let read = tokio::time::timeout(self.timeouts.stall, self.socket.read_exact(&mut greeting));
        read.await.or(Err(Hangup::Idle))??;
        Ok(greeting)
    }

    /// The next frame. Cancelling this loses nothing.
    pub(crate) async fn next(&mut self) -> Result<(Bytes, Lease), Hangup> {
        loop {
            match &mut self.stage {
                Stage::Prefix => match self.announced()? {
                    Some((size, cost)) => match self.budget.request(cost) {
                        Ok(lease) => self.begin_body(size, lease),
                        Err(place) => self.stage = Stage::InLine(size, place, Instant::now()),
                    },
                    None => self.read_ahead().await?,
                },
                Stage::InLine(size, place, since) => {
                    let (size, lease) = (*size, place.await.expect("the budget outlives us"));
                    let has_had_time = since.elapsed() >= BRISK_TIME;
                    let is_incomplete = self.ahead.len() < self.framing.prefix().1 + size;
                    // Or each of a line of silent clients would keep the rest waiting for a while.
                    if has_had_time && is_incomplete && lease.is_wanted() && self.socket.is_silent()
                    {
                        return Err(Hangup::Slow);
                    }
                    self.begin_body(size, lease);
                }
                Stage::Body(size, frame, lease) if frame.len() < *size => {
                    self.pace.judge(self.timeouts.stall, lease.is_wanted())?;
                    let missing = *size - frame.len();
                    let mut room = frame.limit(missing);
                    let read = self.pace.wait(self.socket.read_buf(&mut room)).await;
                    match read.transpose()? {
                        Some(0) => return Err(Hangup::Closed),
                        moved => self.pace.moved(moved.unwrap_or(0)),
                    }
                }
                Stage::Body(..) => {
                    if let Stage::Body(_, frame, lease) =
                        mem::replace(&mut self.stage, Stage::Prefix)
                    {
                        return Ok((frame.freeze(), lease));
                    }
                }
            }
        }
    }

    /// The size and cost of the next frame, if enough of it has been read to tell.
    fn announced(&self) -> Result<Option<(usize, usize)>, Hangup> {
        let (
            Framing {
                margins: (lead, trail),
                bytes_max: limit,
                ..
            },
            (prefix, dropped),
        ) = (self.framing, self.framing.prefix());
        let Some(length) = self.ahead.get(lead..).and_then(<[u8]>::first_chunk) else {
            return Ok(None);
        };
        let size = u32::from_be_bytes(*length).saturating_add((prefix - dropped + trail) as u32);
        if size as usize > limit {
            return Err(Hangup::Oversized { size, limit });
        }
        let head = self.ahead[dropped..].get(..self.framing.head_bytes.min(size as usize));
        Ok(head.map(|head| (size as usize, (self.framing.cost)(size as usize, head))))
    }

    fn begin_body(&mut self, size: usize, lease: Lease) {
        self.ahead.advance(self.framing.prefix().1);
        let frame = if self.ahead.len() >= size {
            self.ahead.split_to(size)
        } else {
            let mut frame = BytesMut::with_capacity(size);
            frame.put(&mut self.ahead);
            frame
        };
        if self.ahead.is_empty() {
            (self.ahead, self.ahead_lease) = (BytesMut::new(), None);
        }
        self.pace = Pace::default();
        self.stage = Stage::Body(size, frame, lease);
    }

    pub(super) async fn read_ahead(&mut self) -> Result<(), Hangup> {
        let (patience, expired) = match self.ahead.is_empty() {
            true => (self.timeouts.idle, Hangup::Idle),
            false => (self.timeouts.stall, Hangup::Stalled),
        };
        let read = poll_fn(|context| self.poll_read_ahead(context));
        match tokio::time::timeout(patience, read).await {
            Err(_) => Err(expired),
            Ok(Ok(0)) => Err(Hangup::Closed),
            Ok(read) => Ok(read.map(drop)?),
        }
    }

    fn poll_read_ahead(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut stack = [MaybeUninit::uninit(); READ_AHEAD_BYTES];
        let wanted = match self.budget.has_room_ahead(READ_AHEAD_BYTES) {
            true => READ_AHEAD_BYTES,
            false => match (self.framing.prefix().0 + self.framing.head_bytes)
                .saturating_sub(self.ahead.len())
            {
                0 => NIBBLE_BYTES,
                missing => missing,
            },
        };
        let mut buffer = ReadBuf::uninit(&mut stack[..wanted]);
        ready!(Pin::new(&mut self.socket).poll_read(context, &mut buffer))?;
        // A new buffer, or a few bytes could keep one that has grown with each read.
        let mut ahead = BytesMut::with_capacity(self.ahead.len() + buffer.filled().len());
        ahead.put(Buf::chain(&self.ahead[..], buffer.filled()));
        self.ahead_lease = Some(self.budget.charge_ahead(ahead.len()));
        self.ahead = ahead;
        Poll::Ready(Ok(buffer.filled().len()))
    }

    /// Whether a frame that is partly read holds memory which others are waiting for.
    pub(crate) fn holds_wanted_memory(&self) -> bool {
        match &self.stage {
            Stage::Prefix => false,
            // Its lease may have been granted, and nobody is there to use it.
            Stage::InLine(_, place, _) => !place.is_empty(),
            Stage::Body(.., lease) => lease.is_wanted(),
        }
    }

    /// Returns if the client goes away without sending anything more.
    pub(crate) async fn closed(&mut self) {
        if self.socket.has_more().await {
            std::future::pending().await
        }
    }

    /// Gives up the memory of a frame that is partly read. No other can be read after this.
    pub(crate) fn abandon_frame(&mut self) {
        self.stage = Stage::Prefix;
    }

    /// Throws away all that the client sends, until it closes its side.
    pub(crate) async fn discard(mut self) {
        self.abandon_frame();
        drop(tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await);
    }
}
