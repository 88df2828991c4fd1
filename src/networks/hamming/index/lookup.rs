//! One step of a batch of searches in one index.
//!
//! Nearly every read misses the cache, so the step is a pipeline in which each stage prefetches
//! for the next: name the buckets, read their bounds, sift their entries by fold, measure the rest.
//! Between the second and the third a search knows its true cost, and may be left to the scan.

use super::design::{ENTRY_WORK, HIT_WORK, PROBE_WORK};
use super::fields::fold;
use super::search::{Focus, Outcome, Search};
use super::{Entry, Fields, Index, STEPS, STRIDE, Table, fold_of};
use crate::error::{Result, reserve};
use crate::kernels::simd::prefetch;
use crate::networks::hamming::codes::Codes;
use crate::networks::hamming::segment::Window;
use crate::networks::hamming::shortlist::{SHORT, Wanted, key};
use crate::runtime::Runtime;

/// The share of a scan that a search may spend in the hope of finding a near pattern.
pub const SPECULATION: f64 = 1.0 / 16.0;
/// A stage hands on about this many items at a time, whose cache lines the first two levels hold.
const IN_FLIGHT: usize = 512;
/// Bounds and buckets are fetched this far ahead: as many misses as a core can have under way.
const AHEAD: usize = 24;
const ENTRIES_PER_CHECK: usize = 1 << 18;

/// A batch of queries in one index's letters.
#[derive(Default)]
pub struct Packed {
    words: Vec<u64>,
    unknown: Vec<u64>,
}

impl Packed {
    #[inline(always)]
    pub fn fill(&mut self, fields: &Fields, queries: Codes) -> Result<()> {
        let len = queries.rows() * fields.words;
        for words in [&mut self.words, &mut self.unknown] {
            reserve(words, len.saturating_sub(words.len()))?;
            words.resize(len, 0);
        }
        let rows = self.words.chunks_mut(fields.words).zip(self.unknown.chunks_mut(fields.words));
        for (row, (words, unknown)) in rows.enumerate() {
            fields.pack(queries, row, words, unknown);
        }
        Ok(())
    }
}

/// What the stages hand on.
#[derive(Default)]
pub struct Workspace {
    buckets: Vec<u32>,
    /// Each query, and where its buckets end.
    askers: Vec<(usize, usize)>,
    /// Only grows, so that an empty bucket can be written over without a branch.
    spans: Vec<Span>,
    passed: Vec<(Entry, u32)>,
    unchecked: usize,
}

/// Entries for a query to read.
#[derive(Default, Clone, Copy)]
struct Span {
    query: u32,
    start: u32,
    end: u32,
}

pub struct Step<'a> {
    pub number: usize,
    pub index: &'a Index,
    pub window: &'a Window<'a>,
    pub queries: &'a Packed,
    pub wanted: Wanted,
    pub focus: Option<Focus<'a>>,
    /// These two are the route's.
    pub work: &'a [f64; STEPS],
    pub budget: f64,
}

impl Step<'_> {
    #[inline(always)]
    pub fn take(
        &self,
        runtime: &Runtime,
        open: &[usize],
        searches: &mut [Search],
        space: &mut Workspace,
    ) -> Result<()> {
        let Index { fields, design, tables, .. } = self.index;
        let (table, changes) = (&tables[self.number % tables.len()], self.number / tables.len());
        let probes = design.probes[self.number];
        let expected =
            design.work[self.number] - self.number.checked_sub(1).map_or(0.0, |s| design.work[s]);
        let mut open = open.iter();
        while open.len() > 0 && probes > 0.0 {
            space.buckets.clear();
            space.askers.clear();
            while space.buckets.len() < IN_FLIGHT
                && let Some(&query) = open.next()
            {
                if !self.affords(&mut searches[query], expected) {
                    continue;
                }
                let words = self.words(query);
                let hash = table.hash.of(words);
                reserve(&mut space.buckets, probes.ceil() as usize)?;
                match changes {
                    0 => space.buckets.push(table.hash.bucket(hash)),
                    _ => {
                        table.hash.buckets((fields, words), (hash, 0), changes, &mut space.buckets)
                    }
                }
                space.askers.push((query, space.buckets.len()));
            }
            let spans = self.bound(table, searches, space)?;
            self.sift(runtime, table, spans, searches, space)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn words(&self, query: usize) -> &[u64] {
        &self.queries.words[query * self.index.fields.words..][..self.index.fields.words]
    }

    /// Abandons the search unless this step's `work` is a small stake, or the steps that it still
    /// needs look cheaper than a scan. Those are taken to cost no less than this one.
    #[inline(always)]
    fn affords(&self, search: &mut Search, work: f64) -> bool {
        let last = (search.limit as usize).max(self.number + 1) - 1;
        let later = self.work.get(last).map_or(f64::INFINITY, |all| all - self.work[self.number]);
        let spent = search.spent + work;
        let rest = later.max(work * (last - self.number) as f64);
        if spent > SPECULATION * self.budget && spent + rest > self.budget {
            search.stop(Outcome::Abandoned);
        }
        search.limit > 0
    }

    /// Lists the buckets that are not empty, for the searches that can afford them, and counts them.
    #[inline(always)]
    fn bound(
        &self,
        table: &Table,
        searches: &mut [Search],
        space: &mut Workspace,
    ) -> Result<usize> {
        let Workspace { buckets, askers, spans, unchecked, .. } = space;
        if let Some(more) = (2 * buckets.len() + 1).checked_sub(spans.len()) {
            reserve(spans, more)?;
            spans.resize(spans.len() + more, Span::default());
        }
        let (starts, mut count, mut first) = (&*table.starts, 0, 0);
        let fetch = |&bucket: &u32| prefetch(starts.as_ptr().wrapping_add(bucket as usize), 1);
        buckets.iter().take(AHEAD).for_each(fetch);
        for &(query, end) in askers.iter() {
            let (search, before, mut entries) = (&mut searches[query], count, 0);
            let mut list = |span: Span| {
                spans[count] = span;
                count += usize::from(span.start < span.end);
                entries += (span.end - span.start) as usize;
            };
            for (at, &bucket) in (first..).zip(&buckets[first..end]) {
                buckets.get(at + AHEAD).map(fetch);
                let (start, end) = (starts[bucket as usize], starts[bucket as usize + 1]);
                let span = Span { query: query as u32, start, end };
                match self.focus {
                    Some(focus) if (end - start) as usize > Focus::ENOUGH => {
                        focused(table, span, focus, search).into_iter().for_each(&mut list);
                    }
                    _ => list(span),
                }
            }
            let work = (end - first) as f64 * PROBE_WORK + entries as f64 * ENTRY_WORK;
            match self.affords(search, work) {
                true => search.spent += work,
                false => count = before,
            }
            *unchecked += (PROBE_WORK / ENTRY_WORK) as usize * (end - first);
            first = end;
        }
        Ok(count)
    }

    #[inline(always)]
    fn sift(
        &self,
        runtime: &Runtime,
        table: &Table,
        count: usize,
        searches: &mut [Search],
        space: &mut Workspace,
    ) -> Result<()> {
        let Workspace { spans, passed, unchecked, .. } = space;
        let (fields, entries, spans) = (&self.index.fields, &*table.entries, &spans[..count]);
        let fetch = |span: &Span| {
            // Four cache lines at most: the processor follows a longer run by itself.
            let bytes = (span.end - span.start).next_multiple_of(STRIDE as u32) as usize
                * size_of::<Entry>();
            let start = entries.as_ptr().wrapping_add(span.start as usize).cast::<u8>();
            prefetch(start, 1);
            prefetch(start.wrapping_add(63.min(bytes - 1)), 1);
            if bytes > 64 {
                prefetch(start.wrapping_add(127), bytes.min(192) - 64);
            }
        };
        spans.iter().take(AHEAD).for_each(fetch);
        for (at, span) in spans.iter().enumerate() {
            spans.get(at + AHEAD).map(fetch);
            let (query, end) = (span.query as usize, span.end as usize);
            let (own, mut limit) = (fold(self.words(query)), searches[query].limit);
            for first in (span.start as usize..end).step_by(STRIDE) {
                let run: &[Entry; STRIDE] =
                    entries[first..].first_chunk().expect("tables are padded");
                let mut bounds = [0; STRIDE];
                for lane in 0..STRIDE {
                    bounds[lane] = fields.count(fold_of(&run[lane]) ^ own);
                }
                if bounds.into_iter().fold(u32::MAX, u32::min) >= limit {
                    continue;
                }
                for lane in 0..STRIDE.min(end - first) {
                    if bounds[lane] < limit {
                        self.row(&run[lane]).inspect(|row| prefetch(row.as_ptr(), row.len()));
                        passed.push((run[lane], span.query));
                    }
                }
                if passed.len() >= IN_FLIGHT {
                    self.measure(passed, searches)?;
                    limit = searches[query].limit;
                }
            }
            *unchecked += end - span.start as usize;
            check_now_and_then(runtime, unchecked)?;
        }
        check_now_and_then(runtime, unchecked)?;
        self.measure(passed, searches)
    }

    #[inline(always)]
    fn row(&self, entry: &Entry) -> Option<&[u64]> {
        let len = self.index.fields.words;
        self.index.rows.as_ref().map(|rows| &rows[entry[2] as usize * len..][..len])
    }

    #[inline(always)]
    fn measure(&self, passed: &mut Vec<(Entry, u32)>, searches: &mut [Search]) -> Result<()> {
        let fields = &self.index.fields;
        for (entry, query) in passed.drain(..) {
            let (query, slot, fold) = (query as usize, entry[2] as usize, [fold_of(&entry)]);
            let (row, own) = (self.row(&entry).unwrap_or(&fold), self.words(query));
            let (search, mut distance) = (&mut searches[query], 0);
            let unknown = &self.queries.unknown[query * fields.words..];
            for word in 0..row.len() {
                distance += fields.count(row[word] ^ own[word] | unknown[word]);
            }
            search.spent += HIT_WORK / 2.0;
            let is_needless = distance >= search.limit
                || self.focus.is_some_and(|focus| focus.skipped[query].contains(&slot))
                || (self.wanted.most > SHORT && self.has_met(row, own))
                || self.window.is_removed(slot);
            if !is_needless {
                search.offer(key(distance, self.window.index(slot) as u32), self.wanted)?;
                if self.focus.is_some() && search.found.len() >= Focus::ENOUGH {
                    search.stop(Outcome::Partial);
                }
            }
        }
        Ok(())
    }

    /// Whether an earlier step came upon this pattern, which is quicker to tell than to sort it out.
    #[inline(always)]
    fn has_met(&self, row: &[u64], own: &[u64]) -> bool {
        let Index { fields, tables, .. } = self.index;
        for (first, table) in tables.iter().enumerate().take(self.number) {
            let mut changes = 0;
            for piece in &table.hash.pieces {
                changes +=
                    fields.count((row[piece.word] ^ own[piece.word]) >> piece.shift & piece.mask);
            }
            if first + changes as usize * tables.len() < self.number {
                return true;
            }
        }
        false
    }
}

#[inline(always)]
fn check_now_and_then(runtime: &Runtime, unchecked: &mut usize) -> Result<()> {
    if *unchecked < ENTRIES_PER_CHECK {
        return Ok(());
    }
    *unchecked = 0;
    runtime.check()
}

/// The starts of what lies before and after the skipped slots in a long bucket.
fn focused(table: &Table, span: Span, focus: Focus, search: &mut Search) -> [Span; 2] {
    let skipped = &focus.skipped[span.query as usize];
    let bucket = &table.entries[span.start as usize..span.end as usize];
    let [low, high] = match skipped.len() > 1 {
        true => [skipped.start, skipped.end]
            .map(|slot| bucket.partition_point(|e| (e[2] as usize) < slot)),
        false => [0, 0],
    };
    [0..low, high..bucket.len()].map(|part| {
        if part.len() > focus.glance {
            search.outcome = Outcome::Partial;
        }
        let start = span.start + part.start as u32;
        Span { start, end: start + part.len().min(focus.glance) as u32, ..span }
    })
}
