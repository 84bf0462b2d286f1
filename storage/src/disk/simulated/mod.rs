//! A disk in memory that keeps written and synced bytes apart, completes operations in an order
//! drawn from a seed, and can lose power.

mod content;
mod tree;

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use content::Content;
use fastrand::Rng;
use rustix::io::Errno;
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tree::{Node, Tree};

use super::{Access, BackEnd, Disk, Entry, File, Handle, IfMissing, Pending};
use crate::Position;
use crate::types::BLOCK_BYTES;

/// How a [`SimulatedDisk`] misbehaves. Operations are counted from when the faults are set.
#[derive(Debug, Clone, Default)]
pub struct Faults {
    /// The power fails as the operation with this number begins.
    pub power_cut_at: Option<u64>,
    /// The first write from the operation with this number on fails.
    pub write_error_at: Option<u64>,
    /// So does the first sync of a file or directory. A later sync does not make up for either.
    pub sync_error_at: Option<u64>,
    /// Those errors are ENOSPC, not EIO.
    pub out_of_space: bool,
    /// Reads that touch this position of this file fail with EIO.
    pub bad_sector: Option<(PathBuf, u64)>,
    /// Some reads and writes transfer only a part of their bytes.
    pub short_transfers: bool,
    /// Writes to files with this extension wait until the faults are next set.
    pub hung_extension: Option<&'static str>,
    /// Syncs succeed and do nothing. A test that passes with this proves nothing.
    pub ignore_syncs: bool,
    /// The free space to report. Plenty, if none is given.
    pub free_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Inode(usize);

/// See the module's description. Paths start at `/`, which exists.
#[derive(Debug, Clone)]
pub struct SimulatedDisk {
    state: Rc<RefCell<State>>,
    power_lost: Rc<Notify>,
}

#[derive(Debug, Default)]
struct State {
    random: Rng,
    faults: Faults,
    operations: u64,
    root_syncs: usize,
    largest_read: usize,
    tree: Tree,
    files: Vec<Content>,
    durable_writes_in_flight: Vec<(Inode, Range<usize>)>,
}

impl State {
    fn has_power(&self) -> bool {
        self.faults
            .power_cut_at
            .is_none_or(|at| self.operations <= at)
    }

    fn error(&self) -> io::Error {
        [Errno::IO, Errno::NOSPC][usize::from(self.faults.out_of_space)].into()
    }

    fn sync_fails(&mut self) -> bool {
        let is_due = |at: &mut u64| *at <= self.operations;
        self.faults.sync_error_at.take_if(is_due).is_some()
    }

    fn content(&mut self, file: &File) -> &mut Content {
        &mut self.files[inode(file).0]
    }

    fn transfer(&mut self, bytes: usize, unit: usize) -> usize {
        if self.faults.short_transfers && bytes > unit && self.random.u8(..4) == 0 {
            self.random.usize(1..bytes.div_ceil(unit)) * unit
        } else {
            bytes
        }
    }
}

fn inode(file: &File) -> Inode {
    match file.0.handle {
        Handle::Simulated(inode) => inode,
        Handle::Os(..) => unreachable!("the simulated back end opens simulated files"),
    }
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        let state = State {
            random: Rng::with_seed(seed),
            ..State::default()
        };
        Self {
            state: Rc::new(RefCell::new(state)),
            power_lost: Rc::default(),
        }
    }

    pub fn set_faults(&self, faults: Faults) {
        let mut state = self.state.borrow_mut();
        (state.faults, state.operations) = (faults, 0);
    }

    /// Changes [`Faults::free_bytes`] alone.
    pub fn set_free_bytes(&self, free_bytes: Option<u64>) {
        self.state.borrow_mut().faults.free_bytes = free_bytes;
    }

    /// Runs one life of a process: `work`, with any tasks that it spawns. The life ends with a
    /// power cut, when `work` is done or, giving `None`, when [`Faults::power_cut_at`] says so.
    pub fn run<T>(&self, work: impl AsyncFnOnce(Disk) -> T) -> Option<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.expect("a runtime without I/O needs nothing of the system");
        let outcome = LocalSet::new().block_on(&runtime, async {
            tokio::select! {
                biased;
                () = self.power_lost.notified() => None,
                outcome = work(Disk(Rc::new(self.clone()))) => Some(outcome),
            }
        });
        let state = &mut *self.state.borrow_mut();
        state.tree.cut_power(&mut state.random);
        for content in &mut state.files {
            content.cut_power(&mut state.random);
        }
        state.durable_writes_in_flight.clear();
        state.faults.power_cut_at = None;
        outcome
    }

    /// How often the directory `/` has been synced.
    pub fn root_syncs(&self) -> usize {
        self.state.borrow().root_syncs
    }

    /// The most bytes that one read has asked for since the last call.
    pub fn take_largest_read(&self) -> usize {
        std::mem::take(&mut self.state.borrow_mut().largest_read)
    }

    /// The files below `directory`, in order.
    pub fn files(&self, directory: impl AsRef<Path>) -> Vec<PathBuf> {
        let state = self.state.borrow();
        let names = state.tree.subtree(directory.as_ref());
        let files = names.filter(|(_, node)| *node != Node::Directory);
        files.map(|(name, _)| name.to_owned()).collect()
    }

    /// Looks at a file, or changes it behind the engine's back.
    ///
    /// # Panics
    /// If there is no such file.
    pub fn edit<T>(&self, path: impl AsRef<Path>, edit: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let mut state = self.state.borrow_mut();
        let Ok(Node::File(inode)) = state.tree.get(path.as_ref()) else {
            panic!("there is no file {:?}", path.as_ref());
        };
        let content = &mut state.files[inode.0];
        let outcome = edit(&mut content.written);
        content.sync();
        outcome
    }

    /// Makes or replaces a file behind the engine's back, with any directories that it needs.
    pub fn put(&self, path: impl AsRef<Path>, bytes: Vec<u8>) {
        let (path, mut state) = (path.as_ref(), self.state.borrow_mut());
        let mut content = Content::default();
        content.written = bytes;
        content.sync();
        let file = Node::File(Inode(state.files.len()));
        state.files.push(content);
        let tree = &mut state.tree;
        let _may_be_new = tree.remove(path);
        for name in Vec::from_iter(path.ancestors()).into_iter().rev() {
            if tree.get(name).is_err() {
                let node = if name == path { file } else { Node::Directory };
                tree.create(name, node).expect("its parent is a directory");
            }
        }
        tree.sync_all();
    }

    /// Removes a file or directory behind the engine's back.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let tree = &mut self.state.borrow_mut().tree;
        tree.remove(path.as_ref())?;
        tree.sync_all();
        Ok(())
    }

    /// Begins an operation, which has its `effect` once `ready`, after a random delay.
    fn operation_when<T: 'static>(
        &self,
        ready: impl Fn(&State) -> bool + 'static,
        effect: impl FnOnce(&mut State) -> io::Result<T> + 'static,
    ) -> Pending<T> {
        let mut state = self.state.borrow_mut();
        state.operations += 1;
        if !state.has_power() {
            self.power_lost.notify_waiters();
        }
        let slow = state.random.u8(..8) == 0;
        let mut delay = state.random.u8(..if slow { 40 } else { 4 });
        let state = self.state.clone();
        let task = spawn_local(async move {
            while delay > 0 || !ready(&state.borrow()) || !state.borrow().has_power() {
                delay = delay.saturating_sub(1);
                yield_now().await;
            }
            effect(&mut state.borrow_mut())
        });
        Box::pin(async { task.await? })
    }

    fn operation<T: 'static>(
        &self,
        effect: impl FnOnce(&mut State) -> io::Result<T> + 'static,
    ) -> Pending<T> {
        self.operation_when(|_| true, effect)
    }

    fn on_file<T: 'static>(
        &self,
        file: &File,
        effect: impl FnOnce(&mut Content) -> T + 'static,
    ) -> Pending<T> {
        let file = file.clone();
        self.operation(move |state| Ok(effect(state.content(&file))))
    }

    fn on_path<T: 'static>(
        &self,
        path: &Path,
        effect: impl FnOnce(&mut State, &Path) -> io::Result<T> + 'static,
    ) -> Pending<T> {
        let path = path.to_owned();
        self.operation(move |state| effect(state, &path))
    }
}

impl BackEnd for SimulatedDisk {
    fn open(&self, path: &Path, _: Access, missing: IfMissing) -> Pending<Handle> {
        self.on_path(path, move |state, path| match state.tree.get(path) {
            Ok(Node::File(inode)) => Ok(Handle::Simulated(inode)),
            Ok(Node::Directory) => Err(ErrorKind::IsADirectory.into()),
            Err(_) if missing == IfMissing::Create => {
                let inode = Inode(state.files.len());
                state.tree.create(path, Node::File(inode))?;
                state.files.push(Content::default());
                Ok(Handle::Simulated(inode))
            }
            Err(error) => Err(error),
        })
    }

    fn read(&self, file: &File, position: u64, bytes: usize) -> Pending<Bytes> {
        let bytes = {
            let mut state = self.state.borrow_mut();
            state.largest_read = state.largest_read.max(bytes);
            state.transfer(bytes, 1)
        };
        let is_touched = |(path, at): &(PathBuf, u64)| {
            path == file.path() && (position..position + bytes as u64).contains(at)
        };
        if self
            .state
            .borrow()
            .faults
            .bad_sector
            .as_ref()
            .is_some_and(is_touched)
        {
            return self.operation(|_| Err(Errno::IO.into()));
        }
        self.on_file(file, move |content| {
            let rest = content.written.get(position as usize..).unwrap_or_default();
            Bytes::copy_from_slice(&rest[..bytes.min(rest.len())])
        })
    }

    fn write(&self, file: &File, position: u64, bytes: Bytes) -> Pending<usize> {
        let (file, durable) = (file.clone(), file.access() == Access::Durable);
        let mut state = self.state.borrow_mut();
        let count = state.transfer(bytes.len(), if durable { BLOCK_BYTES } else { 1 });
        let write = (inode(&file), position as usize..position as usize + count);
        let operations = state.operations;
        let fails = state.faults.write_error_at.take_if(|at| *at <= operations);
        // From now until the write completes, a power cut may leave any part of it.
        if state.has_power() {
            state.content(&file).write(write.1.start, &bytes[..count]);
        }
        if durable {
            let overlaps = |(inode, range): &(Inode, Range<usize>)| {
                *inode == write.0 && range.start < write.1.end && write.1.start < range.end
            };
            assert!(
                !state.durable_writes_in_flight.iter().any(overlaps),
                "two writes to one block of {:?} are in flight",
                file.path()
            );
            state.durable_writes_in_flight.push(write.clone());
        }
        drop(state);

        let extension = file.path().extension().unwrap_or_default().to_owned();
        let ready = move |state: &State| {
            let hung = state.faults.hung_extension;
            hung.is_none_or(|hung| extension != hung)
        };
        self.operation_when(ready, move |state| {
            let in_flight = &mut state.durable_writes_in_flight;
            in_flight.retain(|other| *other != write);
            if fails.is_some() {
                state.content(&file).give_up(write.1);
                return Err(state.error());
            }
            if durable && !state.faults.ignore_syncs {
                state.content(&file).sync_range(write.1);
            }
            Ok(count)
        })
    }

    fn sync(&self, file: &File) -> Pending<()> {
        let file = file.clone();
        self.operation(move |state| {
            if state.sync_fails() {
                state.content(&file).give_up(0..usize::MAX / 2);
                return Err(state.error());
            }
            if !state.faults.ignore_syncs {
                state.content(&file).sync();
            }
            Ok(())
        })
    }

    fn length(&self, file: &File) -> Pending<u64> {
        self.on_file(file, |content| content.written.len() as u64)
    }

    fn set_length(&self, file: &File, length: u64) -> Pending<()> {
        self.on_file(file, move |content| content.set_length(length as usize))
    }

    fn allocate(&self, file: &File, position: u64, bytes: u64) -> Pending<()> {
        self.on_file(file, move |content| {
            content.set_length(content.written.len().max((position + bytes) as usize));
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Pending<()> {
        let to = to.to_owned();
        self.on_path(from, move |state, from| state.tree.rename(from, &to))
    }

    fn remove_file(&self, path: &Path) -> Pending<()> {
        self.on_path(path, |state, path| state.tree.remove(path))
    }

    fn list(&self, directory: &Path) -> Pending<Vec<Entry>> {
        self.on_path(directory, |state, directory| {
            state.tree.get(directory)?;
            let describe = |(path, node): (&Path, Node)| {
                let length = match node {
                    Node::File(inode) => state.files[inode.0].written.len(),
                    Node::Directory => 0,
                };
                (path.parent()? == directory).then_some(Entry {
                    name: path.file_name()?.to_str()?.to_owned(),
                    length: Position(length as u64),
                })
            };
            Ok(state.tree.subtree(directory).filter_map(describe).collect())
        })
    }

    fn create_directory(&self, directory: &Path) -> Pending<()> {
        self.on_path(directory, |state, directory| {
            state.tree.create(directory, Node::Directory)
        })
    }

    fn sync_directory(&self, directory: &Path) -> Pending<()> {
        self.on_path(directory, |state, directory| {
            state.tree.get(directory)?;
            if state.sync_fails() {
                return Err(state.error());
            }
            state.tree.sync(directory);
            state.root_syncs += usize::from(directory.parent().is_none());
            Ok(())
        })
    }

    fn remove_directory(&self, directory: &Path) -> Pending<()> {
        self.remove_file(directory)
    }

    fn free_bytes(&self, _: &Path) -> Pending<u64> {
        self.operation(|state| Ok(state.faults.free_bytes.unwrap_or(1 << 50)))
    }

    fn has_helpers(&self) -> bool {
        false
    }
}
