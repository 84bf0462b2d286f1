//! A connection between two nodes.
//!
//! Each side first sends `CWPEER` and the lowest and highest version that it speaks, and both use
//! the highest that they have in common. They then come to [trust](super::trust) each other.
//! Then come frames: a length, and a message in `postcard`.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use rustix::net::sockopt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{End, Trust};
use crate::runtime::Socket;

const MAGIC: [u8; 6] = *b"CWPEER";
const VERSIONS: RangeInclusive<u16> = 1..=1;
const FRAME_BYTES_MAX: u32 = 64 << 20;
/// Bytes that stay unacknowledged for this long end the connection. A new one finds a healed
/// network sooner than TCP's retries would.
const DELIVERY_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(in crate::cluster) struct Connection(Socket);

pub(super) fn invalid(problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl Connection {
    pub(in crate::cluster) async fn open(
        mut socket: TcpStream,
        trust: &Trust,
        end: End,
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, DELIVERY_TIME_MAX)?;
        sockopt::set_tcp_keepintvl(&socket, DELIVERY_TIME_MAX)?;
        sockopt::set_tcp_user_timeout(&socket, DELIVERY_TIME_MAX.as_millis() as u32)?;
        let (lowest, highest) = VERSIONS.into_inner();
        let greeting = [&MAGIC[..], &lowest.to_be_bytes(), &highest.to_be_bytes()];
        socket.write_all(&greeting.concat()).await?;

        let mut magic = [0; MAGIC.len()];
        socket.read_exact(&mut magic).await?;
        if magic != MAGIC {
            let problem = "it is no cluster address of a Corewood node; see --cluster-listen";
            return Err(invalid(problem));
        }
        let (from, to) = (socket.read_u16().await?, socket.read_u16().await?);
        if from > highest || to < lowest {
            return Err(invalid(format!(
                "it speaks versions {from} to {to} of the cluster's protocol, and this node \
                 {lowest} to {highest}; upgrade the older one"
            )));
        }
        Ok(Self(trust.establish(socket, end).await?))
    }

    pub(in crate::cluster) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(invalid)?;
        let length = u32::try_from(frame.len() - 4).map_err(invalid)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.0.write_all(&frame).await?;
        self.0.flush().await
    }

    pub(in crate::cluster) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let length = self.0.read_u32().await?;
        if length > FRAME_BYTES_MAX {
            return Err(invalid(format!("a message of {length} bytes is too large")));
        }
        // It grows as the bytes come, so that announcing them costs nothing.
        let mut frame = Vec::new();
        let mut body = (&mut self.0).take(length.into());
        if body.read_to_end(&mut frame).await? < length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        postcard::from_bytes(&frame).map_err(invalid)
    }

    /// For another thread to go on with.
    pub(in crate::cluster) fn into_socket(self) -> Socket {
        self.0
    }
}
