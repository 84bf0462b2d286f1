//! The direction from the broker to the client.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use corewood_wire::kafka::{LENGTH_PREFIX_BYTES, Request};
use tokio::time::timeout;

use super::Pending;
use super::socket::Incoming;
use crate::{Error, Options};

/// Lets one read bring in many small responses.
const READ_BYTES_MIN: usize = 16 << 10;
/// How the record begins with which a server of TLS refuses what is not TLS.
pub(crate) const TLS_ALERT: [u8; 2] = [0x15, 0x03];

/// Reads responses. Fetched records are slices of the buffer that the socket filled.
#[derive(Debug)]
pub struct Receiver {
    socket: Incoming,
    address: String,
    timeout: Duration,
    frame_bytes_max: usize,
    /// Always starts at a length prefix, so a receive that is cancelled or times out loses nothing.
    buffer: BytesMut,
}

impl Receiver {
    pub(super) fn new(socket: Incoming, address: &str, options: &Options) -> Self {
        Self {
            socket,
            address: address.to_owned(),
            timeout: options.request_timeout,
            frame_bytes_max: options.frame_bytes_max,
            buffer: BytesMut::new(),
        }
    }

    /// Waits for the response to `pending`, which must be the oldest request still unanswered.
    pub async fn receive<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, Error> {
        self.wait_for(&pending, Duration::ZERO).await
    }

    /// As [`Self::receive`], but may be cancelled and called again, and waits `hold` longer.
    pub(crate) async fn wait_for<R: Request>(
        &mut self,
        pending: &Pending<R>,
        hold: Duration,
    ) -> Result<R::Response, Error> {
        let frame = self.frame_within(self.timeout + hold).await?;
        let response = pending.header.decode_response::<R>(frame);
        response.map_err(|cause| Error::Decode {
            address: self.address.clone(),
            api_key: R::KEY,
            cause,
        })
    }

    /// Waits for the next frame and gives it undecoded, without its length prefix. If the broker
    /// hangs up instead, that is [`Error::Closed`].
    pub async fn receive_frame(&mut self) -> Result<Bytes, Error> {
        self.frame_within(self.timeout).await
    }

    /// Whether the next frame has already been read whole.
    pub(crate) fn has_frame(&self) -> bool {
        let parts = self.buffer.split_first_chunk();
        parts.is_some_and(|(length, rest)| u32::from_be_bytes(*length) as usize <= rest.len())
    }

    async fn frame_within(&mut self, patience: Duration) -> Result<Bytes, Error> {
        let frame = timeout(patience, self.read_frame()).await;
        frame.map_err(|_| Error::Timeout {
            address: self.address.clone(),
            awaited: "answer",
            timeout: patience,
        })?
    }

    async fn read_frame(&mut self) -> Result<Bytes, Error> {
        self.fill(LENGTH_PREFIX_BYTES).await?;
        let length = (&self.buffer[..]).get_i32();
        let allowed = usize::try_from(length)
            .ok()
            .filter(|&length| length <= self.frame_bytes_max);
        let length = allowed.ok_or_else(|| {
            let address = self.address.clone();
            match self.buffer.starts_with(&TLS_ALERT) {
                true => Error::TlsRequired { address },
                false => Error::FrameSize {
                    address,
                    length,
                    limit: self.frame_bytes_max,
                },
            }
        })?;
        self.fill(LENGTH_PREFIX_BYTES + length).await?;
        self.buffer.advance(LENGTH_PREFIX_BYTES);
        Ok(self.buffer.split_to(length).freeze())
    }

    /// Reads until the buffer holds `wanted` bytes, making room for all of them in one step.
    async fn fill(&mut self, wanted: usize) -> Result<(), Error> {
        if self.buffer.capacity() < wanted {
            self.buffer
                .reserve(wanted.max(READ_BYTES_MIN) - self.buffer.len());
        }
        while self.buffer.len() < wanted {
            let cause = match self.socket.read_buf(&mut self.buffer).await {
                Ok(0) => io::ErrorKind::UnexpectedEof.into(),
                Ok(_) => continue,
                Err(cause) => cause,
            };
            return Err(Error::from_socket(&self.address, cause));
        }
        Ok(())
    }
}
