//! A folder through which one user's processes share equal arrays.
//!
//! Each process packs a model for its own processor as usual, then trades each array for a mapping
//! of the file that holds the same bytes. The bytes are compared, so a file is never stale, and no
//! layout has to be stored or versioned. A file is locked by everyone who maps it, and goes with
//! the last of them. One that a killed process left goes when the folder is next written.

use std::cell::RefCell;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use memmap2::Mmap;
use rustc_hash::FxBuildHasher;

const ENDING: &str = "array";

thread_local! {
    static CURRENT: RefCell<Option<Arc<Folder>>> = const { RefCell::new(None) };
}

pub struct Folder {
    path: PathBuf,
    /// Why the first array that stayed private did.
    problem: OnceLock<io::Error>,
}

impl Folder {
    /// No other user may be able to write to `path`.
    pub fn new(path: PathBuf) -> Self {
        Self { path, problem: OnceLock::new() }
    }

    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Where the arrays that this thread freezes go from now on.
    pub fn set_current(folder: Option<Arc<Self>>) {
        CURRENT.set(folder);
    }

    pub fn problem(&self) -> Option<&io::Error> {
        self.problem.get()
    }

    pub fn lock(&self, name: &str) -> io::Result<Lock> {
        opened(&self.path.join(name).with_extension("lock")).map(Lock)
    }

    pub(super) fn mapping_of(&self, bytes: &[u8]) -> Option<Mapping> {
        self.map(bytes).map_err(|error| self.problem.set(error)).ok()
    }

    fn map(&self, bytes: &[u8]) -> io::Result<Mapping> {
        let turn = self.lock("writing")?;
        turn.0.lock()?;
        // A file that outlasts this was written to its end, by a process that still maps it.
        for entry in fs::read_dir(&self.path)? {
            remove_if_unused(&entry?.path());
        }
        let name = format!("{:016x}-{}.{ENDING}", FxBuildHasher.hash_one(bytes), bytes.len());
        let path = self.path.join(name);
        let mut file = opened(&path)?;
        if file.metadata()?.len() == 0 {
            file.write_all(bytes).inspect_err(|_| remove_if_unused(&path))?;
        }
        file.lock_shared()?;
        // SAFETY: the file must not change while it is mapped. Only this function writes to the
        // folder, and only to an empty file, which nobody maps.
        let map = unsafe { Mmap::map(&file) }?;
        if *map != *bytes {
            return Err(io::Error::other(format!("{} holds another array", path.display())));
        }
        Ok(Mapping { map, _claim: file, _tidy: RemovedIfUnused(path) })
    }
}

/// A file that one process holds at a time, until this is dropped.
pub struct Lock(File);

impl Lock {
    pub fn try_take(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Err(fs::TryLockError::WouldBlock) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: a child that was forked meanwhile has the file open too.
        let _ = self.0.unlock();
    }
}

/// Its fields are dropped in this order.
pub(super) struct Mapping {
    map: Mmap,
    _claim: File,
    _tidy: RemovedIfUnused,
}

impl Mapping {
    pub fn bytes(&self) -> &[u8] {
        &self.map
    }
}

struct RemovedIfUnused(PathBuf);

impl Drop for RemovedIfUnused {
    fn drop(&mut self) {
        remove_if_unused(&self.0);
    }
}

fn opened(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Removing a file harms nobody who maps it: at worst, the next process makes another.
fn remove_if_unused(path: &Path) {
    let is_array = path.extension().is_some_and(|ending| ending == ENDING);
    if is_array && File::open(path).is_ok_and(|file| file.try_lock().is_ok()) {
        let _ = fs::remove_file(path);
    }
}
