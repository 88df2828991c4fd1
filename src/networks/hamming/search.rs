//! Searches cut into tasks. Distances are whole numbers, so no cut can change a result.

use std::ops::Range;

use super::codes::Codes;
use super::index::Route;
use super::planes::LARGEST_BLOCK;
use super::shortlist::{Key, Shortlist, Sink, Wanted, distance_of, index_of, merge};
use super::{Network, Scratch};
use crate::error::{Result, collected, copied, filled, require, reserve};
use crate::runtime::{Disjoint, Runtime, ranges};

/// Queries that share one pass over the patterns: enough to hide the time that memory takes.
pub(super) const GROUP: usize = 32;
/// A group's lists hold about this many keys at most, which fits the second-level cache.
const GROUP_KEYS: usize = 1 << 14;
/// Work in multiply-adds: that of a worthwhile task (40 µs), and of listing one pattern.
const TASK_WORK: usize = 1 << 21;
const KEY_WORK: usize = 1000;
/// The most queries whose radii stand for those of a call.
const SAMPLE: usize = 32;
/// A call with this many queries for each of them first tries a sample, to learn if an index will pay.
const QUERIES_PER_TRIAL: usize = 128;
/// The distance and the index that fill a list which its reach has cut short.
const NOBODY: (i64, i64) = (1 << 31, -1);

/// Takes a row and its sorted list.
pub(super) type Found<'a> = &'a (dyn Fn(usize, &[Key]) -> Result<()> + Sync);

pub(super) struct Plan {
    work: usize,
    /// Queries in a group, and queries and patterns in a task.
    group: usize,
    queries: usize,
    pub patterns: usize,
}

#[derive(Default)]
struct Searcher {
    scratch: Scratch,
    lists: Vec<Shortlist>,
}

/// Which of a query's nearest patterns are listed.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// None beyond this distance.
    pub radius: Option<usize>,
    /// None that is this much further than the nearest.
    pub margin: Option<usize>,
}

impl Network {
    /// Many queries are split by query, and few by pattern. `listed` is a list's expected length.
    pub(super) fn plan(&self, runtime: &Runtime, queries: usize, listed: usize) -> Plan {
        let per_query = self.cost() + listed * KEY_WORK;
        // Fetching the patterns takes about as long as comparing one query with them.
        let work = per_query.saturating_mul(queries).saturating_add(self.cost());
        let threads = if work < 2 * TASK_WORK { 1 } else { runtime.threads() };
        let tasks = if threads == 1 { 1 } else { (4 * threads).min(work / TASK_WORK) };
        let group = (GROUP_KEYS / listed).clamp(1, GROUP);
        // Each shard fills a list of its own before its limit bites, so it must be much longer.
        let most_shards = self.cost() / (TASK_WORK + 4 * listed * KEY_WORK);
        let shards = tasks.div_ceil(queries.div_ceil(group).max(1)).min(most_shards).max(1);
        let share = queries.div_ceil(tasks.div_ceil(shards)).max(1);
        Plan {
            work,
            group,
            queries: (TASK_WORK / per_query + 1).next_multiple_of(group).min(share),
            patterns: self.patterns.div_ceil(shards).next_multiple_of(LARGEST_BLOCK),
        }
    }

    /// One task: calls `found` with each query's row and its sorted list.
    fn search(
        &self,
        runtime: &Runtime,
        (queries, patterns): (Codes, Range<usize>),
        (wanted, group): (Wanted, usize),
        searcher: &mut Searcher,
        mut found: impl FnMut(usize, &[Key]) -> Result<()>,
    ) -> Result<()> {
        let Searcher { scratch, lists } = searcher;
        lists.resize_with(lists.len().max(group.min(queries.rows())), Shortlist::default);
        for rows in ranges(queries.rows(), group) {
            let lists = &mut lists[..rows.len()];
            lists.iter_mut().for_each(|list| list.restart(wanted));
            self.scan(runtime, queries.slice(rows.clone()), patterns.clone(), scratch, lists)?;
            rows.zip(lists).try_for_each(|(row, list)| found(row, list.finish()?))?;
        }
        if patterns.start == wanted.from {
            runtime.advance(queries.rows());
        }
        Ok(())
    }

    /// Every query's list, merged over the plan's shards. `admit` is told each part's length.
    fn merged_lists(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        plan: &Plan,
        admit: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<Vec<Vec<Key>>> {
        let shards = ranges(self.patterns - wanted.from, plan.patterns)
            .map(|shard| shard.start + wanted.from..shard.end + wanted.from);
        let mut parts = filled(&[shards.len(), queries.rows()], Vec::new())?;
        let tasks =
            (shards.zip(parts.chunks_mut(queries.rows().max(1)))).flat_map(|(patterns, lists)| {
                let rows = ranges(queries.rows(), plan.queries).zip(lists.chunks_mut(plan.queries));
                rows.map(move |(rows, lists)| ((queries.slice(rows), patterns.clone()), lists))
            });
        runtime.for_each(
            plan.work,
            collected(tasks)?.into_iter(),
            || Ok(Searcher::default()),
            |searcher, (task, lists)| {
                self.search(runtime, task, (wanted, plan.group), searcher, |row, keys| {
                    admit(keys.len())?;
                    lists[row] = copied(keys)?;
                    Ok(())
                })
            },
        )?;
        for (later, row) in (queries.rows()..parts.len()).zip((0..queries.rows()).cycle()) {
            let list = std::mem::take(&mut parts[later]);
            merge(&mut parts[row], list.into_iter(), wanted.most)?;
            runtime.check()?;
        }
        parts.truncate(queries.rows());
        Ok(parts)
    }

    /// Calls `found` once for each query, with its row and its sorted list. `admit` is told the
    /// length of each list, or of each part of it, before that is kept.
    pub(super) fn lists(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        admit: &(dyn Fn(usize) -> Result<()> + Sync),
        found: Found,
    ) -> Result<()> {
        let Some(route) = Route::of(self, wanted) else {
            return self.scanned_lists(runtime, queries, wanted, admit, found);
        };
        let left = route.lists(runtime, queries, &|row, keys| {
            admit(keys.len()).and_then(|()| found(row, keys))
        })?;
        if left.is_empty() {
            return Ok(());
        }
        let queries = queries.gathered(left.iter().copied())?;
        self.scanned_lists(runtime, queries.codes(), wanted, admit, &|at, keys| {
            found(left[at], keys)
        })
    }

    fn scanned_lists(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        admit: &(dyn Fn(usize) -> Result<()> + Sync),
        found: Found,
    ) -> Result<()> {
        let plan =
            self.plan(runtime, queries.rows(), if wanted.is_radius() { 1 } else { wanted.most });
        if plan.patterns < self.patterns {
            let lists = self.merged_lists(runtime, queries, wanted, &plan, admit)?;
            return lists.into_iter().enumerate().try_for_each(|(row, keys)| found(row, &keys));
        }
        runtime.for_each(
            plan.work,
            ranges(queries.rows(), plan.queries),
            || Ok(Searcher::default()),
            |searcher, rows| {
                let task = (queries.slice(rows.clone()), wanted.from..self.patterns);
                self.search(runtime, task, (wanted, plan.group), searcher, |at, keys| {
                    admit(keys.len()).and_then(|()| found(rows.start + at, keys))
                })
            },
        )
    }

    pub fn require_neighbours(&self, k: usize) -> Result<()> {
        let stored = self.patterns;
        require!((1..=stored).contains(&k), "k must be from 1 to the {stored} patterns, not {k}");
        Ok(())
    }

    /// Fills rows of `k` with each query's nearest patterns: nearest first, ties by lowest index.
    pub fn nearest(
        &self,
        runtime: &Runtime,
        queries: Codes,
        (k, reach): (usize, Reach),
        distances: &mut [i64],
        indices: &mut [i64],
    ) -> Result<()> {
        self.require_comparable(queries)?;
        self.require_neighbours(k)?;
        assert!(distances.len() == queries.rows() * k && indices.len() == distances.len());
        let margin = reach.margin.map_or(u32::MAX, |margin| margin.clamp(1, self.width + 1) as u32);
        let within = Wanted::within(reach.radius.unwrap_or(usize::MAX), self.width);
        let (wanted, rows) = (Wanted { most: k, margin, ..within }, queries.rows());
        let limit_of = |keys: &[Key]| {
            let distance = |rank: usize| keys.get(rank).map(|&key| distance_of(key));
            wanted.limit_after(distance(0), distance(k - 1))
        };
        // The radius that a query needs is known only from its answer.
        let trials = (rows / QUERIES_PER_TRIAL).min(SAMPLE);
        let is_tried = trials >= 4 && self.ledgers().next().is_some();
        if is_tried {
            let mut random = fastrand::Rng::with_seed(0);
            let sample = queries.gathered((0..trials).map(|_| random.usize(..rows)))?;
            let note = |_, keys: &[Key]| {
                self.note(limit_of(keys), rows / trials);
                Ok(())
            };
            runtime
                .uncounted(|| self.lists(runtime, sample.codes(), wanted, &|_| Ok(()), &note))?;
        }
        self.review(runtime)?;
        // It is odd, so that queries of two kinds in turn are both noted.
        let stride = (rows / SAMPLE) | 1;
        let (distances, indices) = (Disjoint::new(distances), Disjoint::new(indices));
        self.lists(runtime, queries, wanted, &|_| Ok(()), &|row, keys| {
            let (limit, cells) = (limit_of(keys), row * k..(row + 1) * k);
            if !is_tried && row % stride == 0 {
                self.note(limit, stride);
            }
            // SAFETY: each row is found once, so no other call has these cells.
            let (distances, indices) =
                unsafe { (distances.part(cells.clone()), indices.part(cells)) };
            let listed =
                keys.iter().rposition(|&key| distance_of(key) < limit).map_or(0, |at| at + 1);
            unpack(&keys[..listed], distances, indices);
            (listed..k).for_each(|rank| (distances[rank], indices[rank]) = NOBODY);
            Ok(())
        })
    }

    /// Fills a row for each query with its share of matching positions with every pattern.
    pub fn similarities(&self, runtime: &Runtime, queries: Codes, out: &mut [f64]) -> Result<()> {
        self.require_comparable(queries)?;
        assert_eq!(out.len(), queries.rows() * self.patterns);
        let per_query = self.cost() + 100 * self.patterns;
        // A task is some whole rows, or a span of one.
        let rows = TASK_WORK / per_query + 1;
        let span = self.patterns.div_ceil(per_query.div_ceil(8 * TASK_WORK));
        let span = span.next_multiple_of(LARGEST_BLOCK);
        let mut tasks = Vec::new();
        for (rows, out) in ranges(queries.rows(), rows).zip(out.chunks_mut(rows * self.patterns)) {
            let cells = out.chunks_mut(span * rows.len());
            reserve(&mut tasks, cells.len())?;
            tasks.extend(ranges(self.patterns, span).zip(cells).map(|t| (rows.clone(), t)));
        }
        runtime.for_each(
            per_query.saturating_mul(queries.rows()),
            tasks.into_iter(),
            || Ok(Scratch::default()),
            |scratch, (rows, (patterns, out))| {
                for (row, out) in rows.zip(out.chunks_mut(patterns.len())) {
                    self.matches(
                        runtime,
                        queries.slice(row..row + 1),
                        patterns.start,
                        scratch,
                        out,
                    )?;
                    out.iter_mut().for_each(|matches| *matches /= self.width as f64);
                    runtime.advance((patterns.start == 0).into());
                }
                Ok(())
            },
        )
    }

    /// Counts one query's matching positions with each pattern from number `first` on.
    pub(super) fn matches(
        &self,
        runtime: &Runtime,
        query: Codes,
        first: usize,
        scratch: &mut Scratch,
        out: &mut [f64],
    ) -> Result<()> {
        let patterns = first..first + out.len();
        let sink = Matches { out, first, width: self.width as u32 };
        self.scan(runtime, query, patterns, scratch, &mut [sink])
    }
}

pub(super) fn unpack(keys: &[Key], distances: &mut [i64], indices: &mut [i64]) {
    for ((&key, distance), index) in keys.iter().zip(distances).zip(indices) {
        (*distance, *index) = (distance_of(key).into(), index_of(key).into());
    }
}

struct Matches<'a> {
    out: &'a mut [f64],
    first: usize,
    width: u32,
}

impl Sink for Matches<'_> {
    fn limit(&self) -> u32 {
        self.width + 1
    }

    #[inline(always)]
    fn push(&mut self, distance: u32, index: usize) {
        self.out[index - self.first] = (self.width - distance).into();
    }
}
