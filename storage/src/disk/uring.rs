//! The io_uring back end.
//!
//! Reads, writes and syncs go on our own ring, and durable writes use direct I/O. Work on names
//! goes on tokio-uring's ring. What neither ring can do is left to the portable back end.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::join;
use rustix::fs::OFlags;

use super::portable::{self, Portable};
use super::{Access, BackEnd, Entry, File, Handle, IfMissing, OneWrite, Pending};
use crate::sys::Ring;

pub(super) struct Uring(pub Rc<Ring>);

/// Makes a runtime whose submission queue holds one entry, as [`promptly`] needs.
pub(super) fn runtime() -> io::Result<tokio_uring::Runtime> {
    let mut ring = tokio_uring::uring_builder();
    ring.setup_cqsize(1024);
    tokio_uring::Runtime::new(tokio_uring::builder().entries(1).uring_builder(&ring))
}

/// Runs one tokio-uring operation without waiting for the core to fall idle.
///
/// tokio-uring submits only when the thread parks, which a busy core never does, or when its
/// queue is full. Queueing a no-op behind the operation makes it full.
async fn promptly<T>(operation: impl Future<Output = T>) -> T {
    let mut operation = pin!(operation);
    tokio::select! {
        biased;
        result = &mut operation => result,
        never = join(tokio_uring::no_op(), std::future::pending()) => never.1,
    }
}

fn start<T: 'static>(work: impl Future<Output = io::Result<T>> + 'static) -> Pending<T> {
    let task = tokio_uring::spawn(work);
    Box::pin(async { task.await? })
}

fn flags(access: Access) -> OFlags {
    match access {
        Access::Durable => OFlags::DIRECT,
        _ => OFlags::empty(),
    }
}

impl BackEnd for Uring {
    fn open(&self, path: &Path, access: Access, missing: IfMissing) -> Pending<Handle> {
        portable::open(path, access, missing, flags(access))
    }

    fn read(&self, file: &File, position: u64, bytes: usize) -> Pending<Bytes> {
        self.0.read(file, position, bytes)
    }

    fn write(&self, file: &File, position: u64, bytes: Bytes) -> Pending<usize> {
        self.0.write(file, position, bytes)
    }

    /// The ring would hand a write that lengthens a file to a thread of its own anyway.
    fn write_once(&self, write: &OneWrite) -> Option<Pending<()>> {
        Some(portable::write_once(write, flags(write.access)))
    }

    fn sync(&self, file: &File) -> Pending<()> {
        self.0.sync(file)
    }

    fn length(&self, file: &File) -> Pending<u64> {
        Portable.length(file)
    }

    fn set_length(&self, file: &File, length: u64) -> Pending<()> {
        Portable.set_length(file, length)
    }

    fn allocate(&self, file: &File, position: u64, bytes: u64) -> Pending<()> {
        self.0.allocate(file, position, bytes)
    }

    fn rename(&self, from: &Path, to: &Path) -> Pending<()> {
        let rename = tokio_uring::fs::rename(from.to_owned(), to.to_owned());
        start(promptly(rename))
    }

    fn remove_file(&self, path: &Path) -> Pending<()> {
        let path = path.to_owned();
        start(promptly(tokio_uring::fs::remove_file(path)))
    }

    fn list(&self, directory: &Path) -> Pending<Vec<Entry>> {
        Portable.list(directory)
    }

    fn create_directory(&self, directory: &Path) -> Pending<()> {
        let directory = directory.to_owned();
        start(promptly(tokio_uring::fs::create_dir(directory)))
    }

    /// A ring of one entry gets one worker from the kernel, so these would not overlap on it.
    fn sync_directory(&self, directory: &Path) -> Pending<()> {
        Portable.sync_directory(directory)
    }

    fn remove_directory(&self, directory: &Path) -> Pending<()> {
        Portable.remove_directory(directory)
    }

    fn free_bytes(&self, directory: &Path) -> Pending<u64> {
        Portable.free_bytes(directory)
    }
}
