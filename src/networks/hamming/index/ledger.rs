//! When to build a segment's index: once the queries so far, with those at hand, would have repaid
//! it. As with renting skis until the rent equals their price, that at most doubles the best cost.
//!
//! No search waits for a build. A caller that finds another building scans meanwhile, and a forked
//! child that inherits a held lock can lose speed but not hang.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use super::design::{BUILD_WORK, Design, MOST_TABLES, Statistics};
use super::lookup::SPECULATION;
use super::{Index, STEPS};
use crate::error::{Error, Result};
use crate::frozen::folder::Folder;
use crate::networks::hamming::segment::Segment;
use crate::runtime::Runtime;

/// Comparing designs takes about 200 µs, and more for each position. It waits for 20 times that.
const REVIEW_WORK: f64 = 2e8;
const REVIEW_WORK_PER_POSITION: f64 = 5e5;
/// A further table takes memory, so it must save this share of the time.
const TABLE_TOLL: f64 = 0.05;
/// A trimmed part suffers more from positions that go together, which the costs do not foresee.
const TRIMMING_TOLL: f64 = 0.25;

pub struct Ledger {
    /// The queries that needed each radius. The last counts all the wider ones.
    queries: [AtomicU64; STEPS + 1],
    /// Their work since the last review.
    unreviewed: AtomicU64,
    /// The process in which a thread is reviewing, or zero.
    reviewer: AtomicU32,
    index: RwLock<Option<Arc<Index>>>,
    /// Where the segment's arrays are shared, if they are.
    folder: Option<Arc<Folder>>,
}

impl Ledger {
    /// Under this many patterns, a scan takes little longer than a lookup.
    pub const FEWEST_SLOTS: usize = 4096;

    pub fn new() -> Self {
        Self {
            queries: std::array::from_fn(|_| AtomicU64::new(0)),
            unreviewed: AtomicU64::new(0),
            reviewer: AtomicU32::new(0),
            index: RwLock::new(None),
            folder: Folder::current(),
        }
    }

    pub fn index(&self) -> Option<Arc<Index>> {
        self.index.try_read().ok()?.clone()
    }

    /// Records `count` queries that are answered once every pattern within `radius` is known.
    pub fn note(&self, segment: &Segment, radius: usize, count: usize) {
        let index = self.index();
        let work = work(index.as_ref().map(|index| &index.design), 0.0, segment, radius);
        self.queries[radius.min(STEPS)].fetch_add(count as u64, Relaxed);
        self.unreviewed.fetch_add((work * count as f64) as u64, Relaxed);
    }

    /// Builds an index, or a better one, if it is due and there is memory for it.
    pub fn review(&self, runtime: &Runtime, segment: &Segment) -> Result<()> {
        let due = REVIEW_WORK
            + REVIEW_WORK_PER_POSITION * segment.width as f64
            + BUILD_WORK * segment.slots as f64;
        if (self.unreviewed.load(Relaxed) as f64) < due
            || self.reviewer.swap(std::process::id(), Relaxed) == std::process::id()
        {
            return Ok(());
        }
        self.unreviewed.store(0, Relaxed);
        let outcome = self.improve(runtime, segment);
        self.reviewer.store(0, Relaxed);
        match outcome {
            Err(Error::OutOfMemory { .. }) => Ok(()),
            other => other,
        }
    }

    fn improve(&self, runtime: &Runtime, segment: &Segment) -> Result<()> {
        let queries = self.queries.each_ref().map(|count| count.load(Relaxed) as f64);
        if queries[..STEPS].iter().all(|&count| count == 0.0) {
            return Ok(());
        }
        let (present, statistics) = (self.index(), Statistics::of(segment)?);
        let present = present.as_ref().map(|index| &index.design);
        let mut designs = Vec::new();
        for (tables, is_trimmed) in (1..=MOST_TABLES).flat_map(|m| [(m, false), (m, true)]) {
            let Some(design) = statistics.design(tables, is_trimmed) else { continue };
            let toll = TABLE_TOLL * tables as f64 + if is_trimmed { TRIMMING_TOLL } else { 0.0 };
            let saved = queries.iter().zip(0..).map(|(count, radius)| {
                let before = work(present, 0.0, segment, radius);
                count * (before - work(Some(&design), toll, segment, radius))
            });
            designs.push((saved.sum::<f64>(), design));
        }
        let is_repaid = |(saved, design): &(f64, Design)| {
            *saved > BUILD_WORK * (segment.slots * (design.parts.len() + 1)) as f64
        };
        if designs.iter().any(is_repaid) {
            // The other half is for the rows while they are sorted, and for the caller's results.
            let room = runtime.room()? / 2.0;
            // A cheaper design would be repaid sooner, but slow every query for long after.
            let fitting = designs.into_iter().filter(|(_, design)| design.bytes <= room);
            if let Some((_, design)) = fitting.max_by(|a, b| a.0.total_cmp(&b.0)).filter(is_repaid)
            {
                self.adopt(Index::new(runtime, segment, design, self.folder.as_deref())?);
            }
        }
        Ok(())
    }

    pub(super) fn adopt(&self, index: Index) {
        // A reader holds the lock only to copy a pointer.
        let attempt = |_| self.index.try_write().map_err(|_| std::thread::yield_now()).ok();
        let replaced = (0..10_000).find_map(attempt).map(|mut held| held.replace(Arc::new(index)));
        drop(replaced);
    }
}

/// A query's work. One that the index cannot serve may try it in vain before it is scanned.
fn work(design: Option<&Design>, toll: f64, segment: &Segment, radius: usize) -> f64 {
    let scan = segment.cost() as f64;
    match design.map(|design| design.work.get(radius)) {
        None => scan,
        Some(Some(&work)) if work * (1.0 + toll) < scan / 2.0 => work * (1.0 + toll),
        Some(_) => scan * (1.0 + SPECULATION),
    }
}
