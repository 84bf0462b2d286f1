//! The direction from the client to the broker.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::marker::PhantomData;
use std::time::Duration;

use bytes::{Buf, Bytes};
use corewood_wire::kafka::api_versions::ApiVersion;
use corewood_wire::kafka::{ApiKey, Records, Request, RequestHeader, Str};
use tokio::time::timeout;

use super::Pending;
use super::socket::Outgoing;
use crate::{Error, Options};

/// Linux's `IOV_MAX`. A request has two pieces for each partition that it writes to.
const PIECES_PER_WRITE_MAX: usize = 1024;

/// Writes requests. Unless TLS is on, records go from the caller's `Bytes` to the socket
/// without a copy.
#[derive(Debug)]
pub struct Sender {
    socket: Outgoing,
    address: String,
    client_id: Str,
    timeout: Duration,
    broker_versions: Vec<ApiVersion>,
    next_correlation_id: i32,
    /// Non-empty pieces not yet written. They live here and not in a future, so a send that is
    /// cancelled half-way is finished by the next and never tears a frame.
    unsent: VecDeque<Bytes>,
}

impl Sender {
    pub(super) fn new(socket: Outgoing, address: &str, options: &Options) -> Self {
        Self {
            socket,
            address: address.to_owned(),
            client_id: options.client_id.clone(),
            timeout: options.request_timeout,
            broker_versions: ApiKey::ALL.map(ApiVersion::from).into(),
            next_correlation_id: 0,
            unsent: VecDeque::new(),
        }
    }

    pub(super) fn set_broker_versions(&mut self, versions: Vec<ApiVersion>) {
        self.broker_versions = versions;
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// All that the broker advertised, including APIs that we do not speak.
    pub fn broker_versions(&self) -> &[ApiVersion] {
        &self.broker_versions
    }

    /// The newest version of `api_key` that both sides have.
    pub fn version(&self, api_key: ApiKey) -> Result<i16, Error> {
        let mut offers = self.broker_versions.iter();
        let offer = offers.find(|offer| offer.api_key == api_key.code());
        let shared = offer.and_then(|offer| {
            let offered = offer.min_version..=offer.max_version;
            api_key
                .versions()
                .rfind(|version| offered.contains(version))
        });
        shared.ok_or_else(|| Error::Unsupported {
            address: self.address.clone(),
            api_key,
        })
    }

    /// Sends `request` in the newest version that both sides have, without awaiting its response.
    pub async fn send<R: Request>(&mut self, request: &R) -> Result<Pending<R>, Error> {
        self.send_version(self.version(R::KEY)?, request).await
    }

    /// As [`Self::send`], in `version`, whether or not the broker offers it.
    pub async fn send_version<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<Pending<R>, Error> {
        let pending = self.enqueue_version(version, request)?;
        self.flush().await?;
        Ok(pending)
    }

    /// Holds `request` until the next send or [`Self::flush`], so that several share a system call.
    pub fn enqueue<R: Request>(&mut self, request: &R) -> Result<Pending<R>, Error> {
        self.enqueue_version(self.version(R::KEY)?, request)
    }

    /// As [`Self::enqueue`], in `version`.
    pub fn enqueue_version<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<Pending<R>, Error> {
        let header = RequestHeader {
            api_key: R::KEY,
            version,
            correlation_id: self.next_correlation_id,
            client_id: Some(self.client_id.clone()),
        };
        let frame = header.encode_request(request);
        let mut records = frame.splices.iter().map(|splice| &splice.records);
        if records.any(|records| matches!(records, Records::External(_))) {
            return Err(Error::ExternalRecords);
        }
        self.unsent
            .extend(frame.into_pieces().filter_map(Records::into_bytes));
        self.next_correlation_id = self.next_correlation_id.checked_add(1).unwrap_or(0);
        Ok(Pending {
            header,
            request: PhantomData,
        })
    }

    /// Sends `contents`, whatever they are, after a correct length prefix.
    ///
    /// # Panics
    ///
    /// If they reach 2 GiB, for which there is no correct prefix.
    pub async fn send_frame(&mut self, contents: &[u8]) -> Result<(), Error> {
        let length = i32::try_from(contents.len()).expect("a frame is smaller than 2 GiB");
        self.unsent
            .push_back(Bytes::copy_from_slice(&length.to_be_bytes()));
        self.send_raw(contents).await
    }

    /// Sends exactly `bytes`, such as a false length or half a frame.
    pub async fn send_raw(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if !bytes.is_empty() {
            self.unsent.push_back(Bytes::copy_from_slice(bytes));
        }
        self.flush().await
    }

    /// Holds a whole frame of another protocol, as [`Self::enqueue`] does a request.
    pub(crate) fn enqueue_raw(&mut self, frame: Bytes) {
        self.unsent.push_back(frame);
    }

    /// Writes all that is enqueued.
    pub async fn flush(&mut self) -> Result<(), Error> {
        match timeout(self.timeout, self.write_unsent()).await {
            Ok(written) => written.map_err(|cause| Error::from_socket(&self.address, cause)),
            Err(_) => Err(Error::Timeout {
                address: self.address.clone(),
                awaited: "take the request",
                timeout: self.timeout,
            }),
        }
    }

    async fn write_unsent(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let pieces = self.unsent.iter().take(PIECES_PER_WRITE_MAX);
            let slices: Vec<_> = pieces.map(|piece| IoSlice::new(piece)).collect();
            match self.socket.write_vectored(&slices).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.forget(written),
            }
        }
        self.socket.flush().await
    }

    fn forget(&mut self, mut written: usize) {
        while let Some(piece) = self.unsent.front_mut() {
            if written < piece.len() {
                return piece.advance(written);
            }
            written -= piece.len();
            self.unsent.pop_front();
        }
    }
}
