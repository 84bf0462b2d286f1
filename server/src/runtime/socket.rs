//! A connection, with or without TLS.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_rustls::TlsStream;

type Tls = Box<TlsStream<TcpStream>>;

#[derive(Debug)]
pub(crate) enum Socket {
    Plain(TcpStream),
    Tls(Tls),
}

pub(crate) enum ReadHalf {
    Plain(OwnedReadHalf),
    Tls(Rc<RefCell<Tls>>),
}

/// Dropping it ends that direction.
pub(crate) enum WriteHalf {
    Plain(OwnedWriteHalf),
    Tls(Encrypter),
}

pub(crate) struct Encrypter(Rc<RefCell<Tls>>);

/// For an attempt that nobody is to be woken for.
fn at_once<T>(attempt: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    attempt(&mut Context::from_waker(Waker::noop()))
}

impl Socket {
    /// Has the present thread hear of its events, in the place of the one that opened it.
    pub(crate) fn adopted(mut self) -> io::Result<Self> {
        let tcp = match &mut self {
            Self::Plain(tcp) => tcp,
            Self::Tls(tls) => tls.get_mut().0,
        };
        *tcp = TcpStream::from_std(tcp.as_fd().try_clone_to_owned()?.into())?;
        Ok(self)
    }

    /// One task has to drive both, since TLS may write in order to read.
    pub(crate) fn split(self) -> (ReadHalf, WriteHalf) {
        match self {
            Self::Plain(tcp) => {
                let (reader, writer) = tcp.into_split();
                (ReadHalf::Plain(reader), WriteHalf::Plain(writer))
            }
            Self::Tls(tls) => {
                let tls = Rc::new(RefCell::new(tls));
                (ReadHalf::Tls(tls.clone()), WriteHalf::Tls(Encrypter(tls)))
            }
        }
    }
}

macro_rules! either {
    ($socket:expr, $method:ident($($argument:expr),*)) => {
        match $socket.get_mut() {
            Socket::Plain(tcp) => Pin::new(tcp).$method($($argument),*),
            Socket::Tls(tls) => Pin::new(tls).$method($($argument),*),
        }
    };
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        either!(self, poll_read(context, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        either!(self, poll_write(context, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self, poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self, poll_shutdown(context))
    }
}

impl AsyncRead for ReadHalf {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(tcp) => Pin::new(tcp).poll_read(context, buffer),
            Self::Tls(tls) => match Pin::new(&mut *tls.borrow_mut()).poll_read(context, buffer) {
                // Frames have lengths, so an end that TLS has not announced can cut none short unnoticed.
                Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Poll::Ready(Ok(()))
                }
                outcome => outcome,
            },
        }
    }
}

fn poll_has_more(tls: &RefCell<Tls>, context: &mut Context<'_>) -> Poll<bool> {
    let tls = &mut *tls.borrow_mut();
    Pin::new(tls)
        .poll_fill_buf(context)
        .map(|it| it.is_ok_and(|bytes| !bytes.is_empty()))
}

impl ReadHalf {
    /// Whether there is nothing to read now.
    pub(super) fn is_silent(&self) -> bool {
        match self {
            Self::Plain(tcp) => rustix::io::ioctl_fionread(tcp.as_ref()) == Ok(0),
            Self::Tls(tls) => at_once(|context| poll_has_more(tls, context)) != Poll::Ready(true),
        }
    }

    /// Waits for a byte, which it leaves to be read, or for the end.
    pub(super) async fn has_more(&mut self) -> bool {
        match self {
            Self::Plain(tcp) => matches!(tcp.peek(&mut [0]).await, Ok(1..)),
            Self::Tls(tls) => poll_fn(|context| poll_has_more(tls, context)).await,
        }
    }
}

impl Encrypter {
    /// Takes as much as the socket and a small buffer have room for.
    pub(super) fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let tls = &mut *self.0.borrow_mut();
        match at_once(|context| Pin::new(tls).poll_write_vectored(context, slices)) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Ok(0),
        }
    }

    /// Whether all that it has taken has gone to the socket.
    pub(super) fn is_drained(&self) -> bool {
        !self.0.borrow().get_ref().1.wants_write()
    }

    pub(super) async fn drain(&self) -> io::Result<()> {
        poll_fn(|context| Pin::new(&mut *self.0.borrow_mut()).poll_flush(context)).await
    }
}

impl Drop for Encrypter {
    fn drop(&mut self) {
        drop(at_once(|context| {
            Pin::new(&mut *self.0.borrow_mut()).poll_shutdown(context)
        }));
    }
}
