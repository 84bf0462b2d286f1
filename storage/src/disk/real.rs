//! Taking hold of a real directory: locking it, choosing a back end and running a thread on it.

use std::fs::{self, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;

use super::portable::Portable;
use super::uring::{self, Uring};
use super::{Disk, failed};
use crate::buffer::Blocks;
use crate::error::OpenError;
use crate::sys::Ring;

/// The lock of a killed process lasts until the kernel has finished that process's writes.
const LOCK_WAIT: Duration = Duration::from_secs(3);
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// The helper threads of one core, which do what would block it.
const HELPER_THREADS_MAX: usize = 64;

/// Sole use of a data directory.
#[derive(Debug)]
pub struct DirectoryLock {
    directory: fs::File,
    path: PathBuf,
}

impl DirectoryLock {
    /// Creates the directory if it is missing, locks it, and syncs what an earlier process may
    /// have left in memory, so that nothing read from it later can be lost to a power cut.
    pub fn acquire(path: &Path) -> Result<Self, OpenError> {
        // It will have secrets and other people's records.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(failed("create", path))?;
        let path = fs::canonicalize(path).map_err(failed("resolve", path))?;
        let directory = fs::File::open(&path).map_err(failed("open", &path))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match directory.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(failed("lock", &path)(cause).into()),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(OpenError::Locked { path });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
            }
        }
        rustix::fs::syncfs(&directory).map_err(|errno| failed("sync", &path)(errno.into()))?;
        Ok(Self { directory, path })
    }

    /// Whether some process has the lock of `path` at this moment.
    pub fn is_held(path: &Path) -> bool {
        let attempt = fs::File::open(path).map(|directory| directory.try_lock_shared());
        matches!(attempt, Ok(Err(TryLockError::WouldBlock)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lets a successor in at once. Call it only when no write is in flight: merely dropping the
    /// lock leaves it held until the kernel has torn down every ring.
    pub fn release(&self) -> io::Result<()> {
        self.directory.unlock()
    }
}

impl Disk {
    /// Ordinary system calls, on the helper threads of the caller's runtime. It is for tools: a
    /// store runs in [`BackEndKind::run`].
    pub fn portable() -> Self {
        Self(Rc::new(Portable))
    }
}

/// Why the io_uring back end cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum UringRefused {
    #[error(
        "io_uring is not available ({0}); it needs Linux 5.15 or later, the sysctl \
         kernel.io_uring_disabled at 0 and, in a container, a seccomp profile that allows \
         io_uring_setup, io_uring_enter and io_uring_register"
    )]
    Ring(io::Error),
    #[error(
        "the filesystem of {0:?} refuses direct I/O ({1}); put the data directory on one that \
         allows O_DIRECT, such as ext4 or XFS"
    )]
    DirectIo(PathBuf, io::Error),
}

/// The back ends for real disks. They keep the same promises and write the same files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackEndKind {
    Uring,
    Portable,
}

impl BackEndKind {
    /// Finds out whether [`Self::Uring`] works in the locked directory.
    ///
    /// Errors that have nothing to do with the back end, such as a read-only directory, are left
    /// for the first real write to report.
    pub fn probe_uring(lock: &DirectoryLock) -> Result<(), UringRefused> {
        Ring::new(lock.directory.as_fd()).map_err(UringRefused::Ring)?;
        let path = lock.path.join(".probe");
        let mut block = Blocks::on_heap(1);
        block.put(&[0]);
        let written = fs::File::options()
            .write(true)
            .create(true)
            .custom_flags(OFlags::DIRECT.bits() as i32)
            .open(&path)
            .and_then(|file| file.write_all_at(&block.finish(), 0));
        // A file left behind is harmless, and the next probe uses it again.
        let _ = fs::remove_file(&path);
        match written {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => {
                Err(UringRefused::DirectIo(lock.path.clone(), cause))
            }
            _ => Ok(()),
        }
    }

    /// Runs `work` to its end on this thread, in a runtime with local tasks, sockets and timers.
    pub fn run<T>(self, lock: &DirectoryLock, work: impl AsyncFnOnce(Disk) -> T) -> io::Result<T> {
        match self {
            Self::Uring => uring::runtime()?.block_on(async {
                let ring = Rc::new(Ring::new(lock.directory.as_fd())?);
                if let Err(error) = ring.confine_workers() {
                    tracing::debug!(%error, "io_uring's helper threads may run on any CPU");
                }
                tokio_uring::spawn(ring.clone().drive()?);
                Ok(work(Disk(Rc::new(Uring(ring)))).await)
            }),
            Self::Portable => {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .max_blocking_threads(HELPER_THREADS_MAX)
                    .enable_all()
                    .build()?;
                let tasks = tokio::task::LocalSet::new();
                Ok(tasks.block_on(&runtime, work(Disk::portable())))
            }
        }
    }
}
