//! Reads and parses the input on a thread of its own, since neither a file nor a terminal can be
//! read without blocking.

use std::fs::File;
use std::io::{self, Read};
use std::mem;
use std::path::Path;

use corewood_tools::NewRecord;
use corewood_wire::Timestamp;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::{JoinHandle, spawn_blocking};

use super::Fault;
use super::form::Form;
use super::lines::{LineError, Lines};
use crate::error::Error;
use crate::position::now;

/// A chunk is handed over once it has this much, or the next line has to be waited for.
const CHUNK_BYTES_TARGET: usize = 512 << 10;
const CHUNKS_WAITING_MAX: usize = 2;

pub type Source = Box<dyn Read + Send>;

/// Records, each with the number of its line.
type Chunk = Vec<(u64, NewRecord)>;

#[derive(Debug)]
pub struct Input {
    chunks: Receiver<Chunk>,
    reader: JoinHandle<Result<(), Error>>,
}

/// No path, or `-`, is standard input.
pub fn open(path: Option<&Path>) -> Result<Source, Error> {
    let Some(path) = path.filter(|&path| path != Path::new("-")) else {
        return Ok(Box::new(io::stdin()));
    };
    let opened = File::open(path).and_then(|file| match file.metadata()?.is_dir() {
        true => Err(io::ErrorKind::IsADirectory.into()),
        false => Ok(Box::new(file) as Source),
    });
    opened.map_err(|cause| Error::Input {
        path: path.to_owned(),
        cause,
    })
}

impl Input {
    pub fn start(source: Source, form: Form, line_bytes_max: usize) -> Self {
        let (sender, chunks) = mpsc::channel(CHUNKS_WAITING_MAX);
        let reader = spawn_blocking(move || {
            let mut lines = Lines::new(source, line_bytes_max).map_err(|cause| Error::Line {
                number: 1,
                fault: LineError::Io(cause).into(),
            })?;
            let mut chunk = Chunk::new();
            let outcome = read(&mut lines, &form, &mut chunk, &sender);
            // The lines before a bad one count too. If no one is listening, they are not missed.
            let _ = sender.blocking_send(chunk);
            let number = lines.number();
            outcome.map_err(|fault| Error::Line { number, fault })
        });
        Self { chunks, reader }
    }

    /// `None` at the end of the input, or at a bad line. May be cancelled and called again.
    pub async fn next(&mut self) -> Option<Chunk> {
        self.chunks.recv().await
    }

    /// Tells which of the two it was that [`Self::next`] stopped at.
    pub async fn finish(self) -> Result<(), Error> {
        self.reader.await.expect("the reader does not panic")
    }
}

/// Sends chunks until the input ends, and leaves the last in `chunk`.
fn read(
    lines: &mut Lines,
    form: &Form,
    chunk: &mut Chunk,
    sender: &Sender<Chunk>,
) -> Result<(), Fault> {
    let (mut bytes, mut time) = (0, None::<Timestamp>);
    while let Some(line) = lines.next()? {
        if let Some(record) = form.parse(line, *time.get_or_insert_with(now))? {
            bytes += record.size();
            chunk.push((lines.number(), record));
        }
        if bytes >= CHUNK_BYTES_TARGET || !lines.is_ready() {
            if sender.blocking_send(mem::take(chunk)).is_err() {
                break;
            }
            (bytes, time) = (0, None);
        }
    }
    Ok(())
}
