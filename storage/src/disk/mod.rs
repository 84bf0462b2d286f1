//! The disk seam. Every file operation of the engine goes through [`Disk`], behind which stands
//! io_uring, ordinary system calls or a simulation.

mod portable;
mod real;
mod simulated;
mod uring;

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, fs, io};

use bytes::{Buf, Bytes, BytesMut};
pub use real::{BackEndKind, DirectoryLock, UringRefused};
pub use simulated::{Faults, SimulatedDisk};

use crate::Position;
use crate::error::DiskError;
use crate::types::BLOCK_BYTES;

/// An operation that has begun. It takes effect whether or not this is awaited.
pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = io::Result<T>>>>;

/// What a file is opened for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Reading what the device holds. After a failed sync the page cache can hold more.
    ReadFromDevice,
    /// The same, for a tool that reads all of a large file: it fills no page cache either.
    Stream,
    /// Writes of whole, aligned blocks, each durable when it completes.
    Durable,
    /// Writes of any bytes, which a power cut may undo.
    Cached,
}

/// Whether opening may create the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Fail,
    Create,
}

/// An open file. Clones share one descriptor, and may go to other threads.
#[derive(Debug, Clone)]
pub struct File(Arc<OpenFile>);

#[derive(Debug)]
struct OpenFile {
    path: Arc<Path>,
    access: Access,
    handle: Handle,
}

#[derive(Debug)]
enum Handle {
    Os(portable::OsFile),
    Simulated(simulated::Inode),
}

impl File {
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The descriptor, for `sendfile`.
    ///
    /// # Panics
    /// If the file is on a simulated disk.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.os().as_fd()
    }

    pub(crate) fn access(&self) -> Access {
        self.0.access
    }

    pub(crate) fn os(&self) -> &fs::File {
        match &self.0.handle {
            Handle::Os(file) => file.get(),
            Handle::Simulated(_) => panic!("a simulated file has no descriptor"),
        }
    }

    /// Whether dropping this would leave the descriptor open.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// One name in a directory.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub length: Position,
}

/// A write to a file that is opened for it alone.
#[derive(Debug, Clone)]
pub(crate) struct OneWrite {
    pub path: Arc<Path>,
    pub access: Access,
    pub missing: IfMissing,
    pub position: Position,
    pub bytes: Bytes,
}

/// What a back end provides. Reads and writes may be short.
trait BackEnd {
    fn open(&self, path: &Path, access: Access, missing: IfMissing) -> Pending<Handle>;
    fn read(&self, file: &File, position: u64, bytes: usize) -> Pending<Bytes>;
    fn write(&self, file: &File, position: u64, bytes: Bytes) -> Pending<usize>;
    fn sync(&self, file: &File) -> Pending<()>;
    fn length(&self, file: &File) -> Pending<u64>;
    fn set_length(&self, file: &File, length: u64) -> Pending<()>;
    fn allocate(&self, file: &File, position: u64, bytes: u64) -> Pending<()>;
    fn rename(&self, from: &Path, to: &Path) -> Pending<()>;
    fn remove_file(&self, path: &Path) -> Pending<()>;
    fn list(&self, directory: &Path) -> Pending<Vec<Entry>>;
    fn create_directory(&self, directory: &Path) -> Pending<()>;
    fn sync_directory(&self, directory: &Path) -> Pending<()>;
    fn remove_directory(&self, directory: &Path) -> Pending<()>;
    fn free_bytes(&self, directory: &Path) -> Pending<u64>;

    /// Opens a file, writes all of `bytes` and closes it, if that can be done as one operation.
    fn write_once(&self, _: &OneWrite) -> Option<Pending<()>> {
        None
    }

    /// Whether work may go to other threads. A simulation has none, so that it can be replayed.
    fn has_helpers(&self) -> bool {
        true
    }
}

/// One thread's access to files. It finishes short transfers, and names the file in every error.
#[derive(Clone)]
pub struct Disk(Rc<dyn BackEnd>);

impl fmt::Debug for Disk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Disk")
    }
}

type Result<T> = std::result::Result<T, DiskError>;

fn failed<P>(action: &'static str, path: P) -> impl FnOnce(io::Error) -> DiskError
where
    P: AsRef<Path>,
{
    move |cause| DiskError::new(action, path.as_ref(), cause)
}

/// Counts the error `kind` as success: the operation's goal had been reached before.
fn unless<T: Default>(kind: io::ErrorKind, result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == kind => Ok(T::default()),
        other => other,
    }
}

impl Disk {
    /// Runs `work`, which would hold up the core, on a helper thread.
    pub(crate) async fn off_core<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if !self.0.has_helpers() {
            return work();
        }
        let outcome = tokio::task::spawn_blocking(work).await;
        outcome.expect("the work does not panic, and the runtime outlives its tasks")
    }

    pub(crate) async fn open(
        &self,
        path: &Path,
        access: Access,
        missing: IfMissing,
    ) -> Result<File> {
        let handle = self.0.open(path, access, missing).await;
        Ok(File(Arc::new(OpenFile {
            handle: handle.map_err(failed("open", path))?,
            path: path.into(),
            access,
        })))
    }

    /// Reads `bytes`, or fewer if the file ends first.
    pub async fn read(&self, file: &File, position: Position, bytes: usize) -> Result<Bytes> {
        self.start_read(file, position, bytes).await
    }

    /// As [`Self::read`], but it starts reading before it returns.
    pub(crate) fn start_read(
        &self,
        file: &File,
        position: Position,
        bytes: usize,
    ) -> impl Future<Output = Result<Bytes>> + use<> {
        let first = self.0.read(file, position.0, bytes);
        let (disk, file) = (self.clone(), file.clone());
        async move {
            let first = first.await.map_err(failed("read", file.path()))?;
            if first.len() == bytes || first.is_empty() {
                return Ok(first);
            }
            let mut whole = BytesMut::from(first);
            while whole.len() < bytes {
                let rest = disk
                    .0
                    .read(&file, (position + whole.len()).0, bytes - whole.len());
                let part = rest.await.map_err(failed("read", file.path()))?;
                if part.is_empty() {
                    break;
                }
                whole.extend_from_slice(&part);
            }
            Ok(whole.freeze())
        }
    }

    /// Starts writing before it returns. The future must be awaited to finish a short write.
    pub(crate) fn write(
        &self,
        file: &File,
        mut position: Position,
        mut bytes: Bytes,
    ) -> impl Future<Output = Result<()>> + use<> {
        let unit = match file.access() {
            Access::Durable => BLOCK_BYTES,
            _ => 1,
        };
        let aligned = [position.0 as usize, bytes.len(), bytes.as_ptr().addr()];
        assert!(aligned.iter().all(|value| value.is_multiple_of(unit)));

        let mut pending = self.0.write(file, position.0, bytes.clone());
        let (disk, file) = (self.clone(), file.clone());
        async move {
            loop {
                let written = pending.await.map_err(failed("write", file.path()))?;
                let written = written - written % unit;
                if written == bytes.len() {
                    return Ok(());
                } else if written == 0 {
                    return Err(failed("write", file.path())(
                        io::ErrorKind::WriteZero.into(),
                    ));
                }
                bytes.advance(written);
                position = position + written;
                pending = disk.0.write(&file, position.0, bytes.clone());
            }
        }
    }

    /// Cheaper than [`Self::open`] and [`Self::write`], each of which takes a trip to a thread.
    pub(crate) async fn write_once(&self, write: &OneWrite) -> Result<()> {
        if let Some(written) = self.0.write_once(write) {
            return written.await.map_err(failed("write", &write.path));
        }
        let file = self.open(&write.path, write.access, write.missing).await?;
        self.write(&file, write.position, write.bytes.clone()).await
    }

    /// Makes the file's length, and writes that completed before this call, durable.
    pub(crate) async fn sync(&self, file: &File) -> Result<()> {
        self.0.sync(file).await.map_err(failed("sync", file.path()))
    }

    pub(crate) async fn length(&self, file: &File) -> Result<Position> {
        let length = self.0.length(file).await;
        length.map(Position).map_err(failed("stat", file.path()))
    }

    /// Cutting inside a block rewrites that block, with all that this means for a power cut.
    pub(crate) async fn set_length(&self, file: &File, length: Position) -> Result<()> {
        let outcome = self.0.set_length(file, length.0).await;
        outcome.map_err(failed("resize", file.path()))
    }

    /// Reserves space from `start` to `end`, and lengthens the file to match.
    pub(crate) async fn allocate(&self, file: &File, start: Position, end: Position) -> Result<()> {
        let outcome = self.0.allocate(file, start.0, (end - start) as u64).await;
        outcome.map_err(failed("reserve space for", file.path()))
    }

    pub(crate) async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let outcome = self.0.rename(from, to).await;
        outcome.map_err(failed("rename", from))
    }

    /// Succeeds if there is no such file.
    pub(crate) async fn remove_file(&self, path: &Path) -> Result<()> {
        unless(io::ErrorKind::NotFound, self.0.remove_file(path).await)
            .map_err(failed("remove", path))
    }

    /// In no particular order. Empty if there is no such directory.
    pub(crate) async fn list(&self, directory: &Path) -> Result<Vec<Entry>> {
        unless(io::ErrorKind::NotFound, self.0.list(directory).await)
            .map_err(failed("list", directory))
    }

    /// Creates `directory` if it is missing, and makes its name durable.
    pub(crate) async fn create_directory(&self, directory: &Path) -> Result<()> {
        self.create_directory_unsynced(directory).await?;
        self.sync_parent(directory).await
    }

    /// A power cut may undo this until the parent has been synced.
    pub(crate) async fn create_directory_unsynced(&self, directory: &Path) -> Result<()> {
        let outcome = self.0.create_directory(directory).await;
        unless(io::ErrorKind::AlreadyExists, outcome).map_err(failed("create", directory))
    }

    /// Makes creations, renames and removals in `directory` durable.
    pub(crate) async fn sync_directory(&self, directory: &Path) -> Result<()> {
        let outcome = self.0.sync_directory(directory).await;
        outcome.map_err(failed("sync", directory))
    }

    pub(crate) async fn sync_parent(&self, path: &Path) -> Result<()> {
        let parent = path.parent();
        self.sync_directory(parent.expect("our files are inside the data directory"))
            .await
    }

    /// Removes `directory` with all in it. Succeeds if there is no such directory.
    pub(crate) async fn remove_directory(&self, directory: &Path) -> Result<()> {
        let outcome = self.0.remove_directory(directory).await;
        unless(io::ErrorKind::NotFound, outcome).map_err(failed("remove", directory))
    }

    pub(crate) async fn free_bytes(&self, directory: &Path) -> Result<u64> {
        let outcome = self.0.free_bytes(directory).await;
        outcome.map_err(failed("measure the free space of", directory))
    }
}
