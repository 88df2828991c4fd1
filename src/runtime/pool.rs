//! Helper threads that survive `fork` and concurrent callers.

use std::cell::Cell;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::headroom;

/// More threads than this only cost memory.
const MOST_THREADS: usize = 1024;
const STACK_BYTES: usize = 2 << 20;

struct Pool {
    process: u32,
    helpers: Option<ThreadPool>,
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A forked child inherits the pool without its threads, and perhaps with its locks held.
        if self.process != std::process::id() {
            std::mem::forget(self.helpers.take());
        }
    }
}

thread_local! {
    /// Each calling thread has its own helpers, so a short call never queues behind a long one,
    /// and there is no shared lock for a fork to inherit.
    static POOL: Cell<Option<Pool>> = const { Cell::new(None) };
}

/// Runs `member(0)` on the calling thread and `member(1..threads)` on helpers, and waits for all.
/// If the system refuses new threads, the caller runs alone.
pub fn run(threads: usize, member: &(dyn Fn(usize) + Sync)) {
    let process = std::process::id();
    let fits = |pool: &Pool| {
        pool.process == process
            && pool.helpers.as_ref().is_some_and(|h| h.current_num_threads() + 1 >= threads)
    };
    let pool =
        POOL.take().filter(fits).unwrap_or_else(|| Pool { process, helpers: start(threads - 1) });
    match &pool.helpers {
        Some(helpers) => helpers.in_place_scope(|scope| {
            (1..threads).for_each(|index| scope.spawn(move |_| member(index)));
            member(0);
        }),
        None => member(0),
    }
    POOL.set(Some(pool));
}

/// The C library aborts if a new thread finds no room for its thread-local data. So room is checked
/// first, and the work takes none of it until every helper is running.
fn start(helpers: usize) -> Option<ThreadPool> {
    if !headroom::has_room_for(helpers * STACK_BYTES) {
        return None;
    }
    let builder = ThreadPoolBuilder::new().thread_name(|n| format!("classicnets-{n}"));
    let pool = builder.num_threads(helpers).stack_size(STACK_BYTES).build().ok()?;
    pool.broadcast(|_| ());
    Some(pool)
}

/// `None` means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS` (joblib sets only that), else all cores.
pub fn thread_count(jobs: Option<isize>) -> usize {
    // Asking the system reads several files, which would dominate a short call.
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores =
        || *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, Into::into));
    let variable = |name| {
        // OpenMP allows a list, of which the first entry is the outermost level's count.
        std::env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
    };
    let count = match jobs {
        Some(count @ 1..) => count as usize,
        Some(below) => (cores() + 1).saturating_add_signed(below),
        None => variable("RAYON_NUM_THREADS")
            .or_else(|| variable("OMP_NUM_THREADS"))
            .unwrap_or_else(cores),
    };
    count.clamp(1, MOST_THREADS)
}
