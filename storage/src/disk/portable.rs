//! The back end that works anywhere: ordinary system calls on helper threads, through the page
//! cache, with `fdatasync` for durability.

use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::{fs, io};

use bytes::Bytes;
use rustix::fs::{Advice, FallocateFlags, OFlags, fcntl_setfl};

use super::{Access, BackEnd, Entry, File, Handle, IfMissing, OneWrite, Pending};
use crate::{BLOCK_BYTES, Position};

pub(super) struct Portable;

/// An open file of either real back end.
#[derive(Debug)]
pub(super) struct OsFile {
    /// Present until it is dropped.
    file: Option<fs::File>,
    /// Lets one thread at a time sync the file, and remembers a failure.
    ///
    /// Linux reports a write-back error to only one of the threads that sync a descriptor, and
    /// marks the pages clean. Without this, another thread would take its success for durability.
    sync_failed: Mutex<bool>,
}

impl OsFile {
    pub(super) fn get(&self) -> &fs::File {
        self.file.as_ref().expect("it has not been dropped")
    }
}

impl Drop for OsFile {
    /// Whoever closes a deleted file last waits for its blocks to be freed, so a core must not.
    fn drop(&mut self) {
        let is_deleted = |file: &mut fs::File| file.metadata().is_ok_and(|it| it.nlink() == 0);
        if let Some(file) = self.file.take_if(is_deleted)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(file));
        }
    }
}

fn sync(file: &File) -> io::Result<()> {
    let Handle::Os(os) = &file.0.handle else {
        unreachable!("a real back end opens real files");
    };
    let mut failed = os.sync_failed.lock().expect("syncing does not panic");
    if *failed {
        return Err(io::Error::other("an earlier sync of this file failed"));
    }
    os.get().sync_data().inspect_err(|_| *failed = true)
}

fn off_core<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Pending<T> {
    let task = tokio::task::spawn_blocking(work);
    Box::pin(async { task.await? })
}

fn with_file<T: Send + 'static>(
    file: &File,
    work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
) -> Pending<T> {
    let file = file.clone();
    off_core(move || work(&file))
}

fn with_path<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Pending<T> {
    let path = path.to_owned();
    off_core(move || work(&path))
}

fn options(access: Access, missing: IfMissing, flags: OFlags) -> fs::OpenOptions {
    let mut options = fs::File::options();
    options
        .read(true)
        .write(matches!(access, Access::Durable | Access::Cached))
        .create(missing == IfMissing::Create)
        .custom_flags(flags.bits() as i32);
    options
}

pub(super) fn write_once(write: &OneWrite, flags: OFlags) -> Pending<()> {
    let write = write.clone();
    off_core(move || {
        let file = options(write.access, write.missing, flags).open(&write.path)?;
        file.write_all_at(&write.bytes, write.position.0)?;
        match write.access {
            Access::Durable => file.sync_data(),
            _ => Ok(()),
        }
    })
}

pub(super) fn open(
    path: &Path,
    access: Access,
    missing: IfMissing,
    flags: OFlags,
) -> Pending<Handle> {
    with_path(path, move |path| {
        let file = options(access, missing, flags).open(path)?;
        // A filesystem that refuses direct I/O is read through the cache.
        let is_direct = access == Access::Stream && fcntl_setfl(&file, OFlags::DIRECT).is_ok();
        if matches!(access, Access::ReadFromDevice | Access::Stream) && !is_direct {
            rustix::fs::fadvise(&file, 0, None, Advice::DontNeed)?;
        }
        Ok(Handle::Os(OsFile {
            file: Some(file),
            sync_failed: Mutex::new(false),
        }))
    })
}

impl BackEnd for Portable {
    fn open(&self, path: &Path, access: Access, missing: IfMissing) -> Pending<Handle> {
        open(path, access, missing, OFlags::empty())
    }

    fn read(&self, file: &File, position: u64, bytes: usize) -> Pending<Bytes> {
        with_file(file, move |file| {
            let unit = match file.access() {
                Access::Stream => BLOCK_BYTES,
                _ => 1,
            };
            let lead = (position % unit as u64) as usize;
            let span = (lead + bytes).next_multiple_of(unit);
            let mut memory = vec![0; span + unit - 1];
            let start = memory.as_ptr().align_offset(unit);
            let target = &mut memory[start..start + span];
            let filled = file.os().read_at(target, position - lead as u64)?;
            let wanted = start + lead.min(filled)..start + filled.min(lead + bytes);
            Ok(Bytes::from(memory).slice(wanted))
        })
    }

    fn write(&self, file: &File, position: u64, bytes: Bytes) -> Pending<usize> {
        with_file(file, move |file| {
            file.os().write_all_at(&bytes, position)?;
            if file.access() == Access::Durable {
                sync(file)?;
            }
            Ok(bytes.len())
        })
    }

    fn write_once(&self, write: &OneWrite) -> Option<Pending<()>> {
        Some(write_once(write, OFlags::empty()))
    }

    fn sync(&self, file: &File) -> Pending<()> {
        with_file(file, sync)
    }

    fn length(&self, file: &File) -> Pending<u64> {
        with_file(file, |file| Ok(file.os().metadata()?.len()))
    }

    fn set_length(&self, file: &File, length: u64) -> Pending<()> {
        with_file(file, move |file| file.os().set_len(length))
    }

    fn allocate(&self, file: &File, position: u64, bytes: u64) -> Pending<()> {
        with_file(file, move |file| {
            let mode = FallocateFlags::empty();
            Ok(rustix::fs::fallocate(file.os(), mode, position, bytes)?)
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Pending<()> {
        let to = to.to_owned();
        with_path(from, |from| fs::rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> Pending<()> {
        with_path(path, |path| fs::remove_file(path))
    }

    fn list(&self, directory: &Path) -> Pending<Vec<Entry>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok(Entry {
                name: entry.file_name().to_string_lossy().into_owned(),
                length: Position(entry.metadata()?.len()),
            })
        };
        with_path(directory, move |directory| {
            fs::read_dir(directory)?.map(describe).collect()
        })
    }

    fn create_directory(&self, directory: &Path) -> Pending<()> {
        with_path(directory, |directory| fs::create_dir(directory))
    }

    fn sync_directory(&self, directory: &Path) -> Pending<()> {
        with_path(directory, |directory| fs::File::open(directory)?.sync_all())
    }

    fn remove_directory(&self, directory: &Path) -> Pending<()> {
        with_path(directory, |directory| fs::remove_dir_all(directory))
    }

    fn free_bytes(&self, directory: &Path) -> Pending<u64> {
        with_path(directory, |directory| {
            let status = rustix::fs::statvfs(directory)?;
            Ok(status.f_bavail.saturating_mul(status.f_frsize))
        })
    }
}
