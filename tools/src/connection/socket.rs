//! The two directions of a socket, with or without TLS. All calls may be cancelled.

use std::io::{self, IoSlice};

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use crate::security::TlsStream;
use crate::{Error, Options};

#[derive(Debug)]
pub(crate) enum Incoming {
    Plain(OwnedReadHalf),
    Tls(ReadHalf<TlsStream>),
}

#[derive(Debug)]
pub(crate) enum Outgoing {
    Plain(OwnedWriteHalf),
    Tls(WriteHalf<TlsStream>),
}

pub(crate) async fn open(address: &str, options: &Options) -> Result<(Incoming, Outgoing), Error> {
    let failed = |cause| Error::Connect {
        address: address.to_owned(),
        cause,
    };
    let stream = timeout(options.connect_timeout, TcpStream::connect(address))
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(failed)?;
    stream.set_nodelay(true).map_err(failed)?;
    let Some(tls) = &options.tls else {
        let (read, write) = stream.into_split();
        return Ok((Incoming::Plain(read), Outgoing::Plain(write)));
    };
    // The kernel opens a socket by itself, but this waits for the broker, as a request does.
    let stream = timeout(options.request_timeout, tls.open(address, stream))
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(|cause| Error::from_handshake(address, cause))?;
    let (read, write) = split(stream);
    Ok((Incoming::Tls(read), Outgoing::Tls(write)))
}

impl Incoming {
    pub(crate) async fn read_buf(&mut self, buffer: &mut BytesMut) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read_buf(buffer).await,
            Self::Tls(socket) => socket.read_buf(buffer).await,
        }
    }
}

impl Outgoing {
    pub(crate) async fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write_vectored(slices).await,
            Self::Tls(socket) => socket.write_vectored(slices).await,
        }
    }

    /// TLS holds back what it has taken and the socket has not.
    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Tls(socket) => socket.flush().await,
        }
    }
}
