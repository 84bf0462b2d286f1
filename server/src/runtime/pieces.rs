//! What is still to be sent on a socket: parts of memory, and parts of files.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes};
use corewood_storage::FileRange;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// The kernel's limit for one vectored write.
const SLICES_MAX: usize = 1024;
/// A client that reads as fast as the disk would otherwise keep its turn for a whole response.
const TURN_BYTES_MAX: usize = 4 << 20;

pub(super) enum Piece {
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

#[derive(Default)]
pub(super) struct Pieces(pub VecDeque<Piece>);

/// `bytes` have been had of a range that is not empty.
fn check_length(range: &FileRange, bytes: usize) -> io::Result<usize> {
    if bytes == 0 {
        let (path, position) = (range.file.path(), range.position);
        tracing::error!("{path:?} has been shortened to position {position} or less");
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

impl Pieces {
    /// Those in memory, up to the first that is not.
    pub(super) fn slices(&self) -> Vec<IoSlice<'_>> {
        let memory = self.0.iter().map_while(Piece::memory).take(SLICES_MAX);
        memory.map(|bytes| IoSlice::new(bytes)).collect()
    }

    /// Sends until all is sent, the socket is full or the turn is over. It blocks to read a file.
    pub(super) fn send(&mut self, socket: &TcpStream) -> io::Result<usize> {
        let mut total = 0;
        while let Some(first) = self.0.front() {
            let sent = match first {
                Piece::File(_) if total >= TURN_BYTES_MAX => break,
                Piece::File(range) => send_file(socket, range),
                _ => socket.try_write_vectored(&self.slices()),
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

    /// Brings the first `bytes` into memory, or all if there are fewer. It blocks.
    pub(super) fn load(&mut self, bytes: usize) -> io::Result<usize> {
        let (mut buffer, mut filled) = (vec![0; bytes], 0);
        while let Some(first) = self.0.front().filter(|_| filled < bytes) {
            let room = &mut buffer[filled..];
            let taken = match first {
                Piece::File(range) => {
                    let wanted = range.bytes.min(room.len());
                    let read = rustix::io::pread(
                        range.file.descriptor(),
                        &mut room[..wanted],
                        range.position.0,
                    );
                    check_length(range, read?)?
                }
                Piece::Own(memory) | Piece::Shared(memory) => {
                    io::Read::read(&mut &memory[..], room)?
                }
            };
            filled += taken;
            self.advance(taken);
        }
        buffer.truncate(filled);
        self.0.push_front(Piece::Own(buffer.into()));
        Ok(filled)
    }

    pub(super) fn stop_sharing(&mut self) {
        for piece in &mut self.0 {
            if let Piece::Shared(bytes) = piece {
                *piece = Piece::Own(Bytes::copy_from_slice(bytes));
            }
        }
    }

    pub(super) fn advance(&mut self, mut sent: usize) {
        while let Some(piece) = self.0.front_mut() {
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
            self.0.pop_front();
        }
    }
}

fn send_file(socket: &TcpStream, range: &FileRange) -> io::Result<usize> {
    let send = || {
        let position = Some(&mut { range.position.0 });
        Ok(rustix::fs::sendfile(
            socket,
            range.file.descriptor(),
            position,
            range.bytes,
        )?)
    };
    check_length(range, socket.try_io(Interest::WRITABLE, send)?)
}
