//! Every pattern within a radius: the one search whose size is not known beforehand.
//!
//! Counting is far cheaper than listing, since a block's hits are one population count. So a
//! search that a sample of its queries shows to be huge is counted first, and refused if need be.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::codes::Codes;
use super::search::{GROUP, Wanted, unpack};
use super::shortlist::Sink;
use super::{MOST_RESULTS, Network, Scratch};
use crate::error::{Result, collected, filled, require};
use crate::runtime::{Runtime, ranges};

/// Lists of different lengths, end to end.
#[derive(Debug, PartialEq)]
pub struct Ragged {
    pub distances: Vec<i64>,
    pub indices: Vec<i64>,
    /// Where each list starts, and then where the last one ends.
    pub bounds: Vec<i64>,
}

impl Network {
    /// Each query's patterns at `radius` or nearer, in the order of [`Self::nearest`]. It is an
    /// error if they are more than `most` in all.
    pub fn within(
        &self,
        runtime: &Runtime,
        queries: Codes,
        radius: usize,
        most: usize,
    ) -> Result<Ragged> {
        self.require_comparable(queries)?;
        let (rows, limit) = (queries.rows(), radius.min(self.width) as u32 + 1);
        if rows.saturating_mul(self.patterns) > most {
            let step = rows.div_ceil(64).max(64);
            let sample = collected((0..rows).step_by(step).map(|row| queries.slice(row..row + 1)))?;
            if self.count(runtime, sample, limit, most)?.saturating_mul(step.min(rows)) > most / 4 {
                let groups = collected(ranges(rows, GROUP).map(|rows| queries.slice(rows)))?;
                self.count(runtime, groups, limit, most)?;
            }
        }
        let (wanted, total) = (Wanted { most: usize::MAX, limit }, Total::up_to(most));
        let plan = self.plan(runtime, rows, 1);
        let lists = self.lists(runtime, queries, wanted, &plan, |found| total.add(found))?;
        let total = total.sum.into_inner();
        let (mut distances, mut indices) = (filled(&[total], 0)?, filled(&[total], 0)?);
        let (mut bounds, mut end) = (filled(&[lists.len() + 1], 0)?, 0);
        for (row, keys) in lists.into_iter().enumerate() {
            unpack(&keys, &mut distances[end..], &mut indices[end..]);
            end += keys.len();
            bounds[row + 1] = end as i64;
            if !keys.is_empty() {
                runtime.check()?;
            }
        }
        Ok(Ragged { distances, indices, bounds })
    }

    /// How many pairs of a query and a pattern are at a distance under `limit`.
    fn count(
        &self,
        runtime: &Runtime,
        groups: Vec<Codes>,
        limit: u32,
        most: usize,
    ) -> Result<usize> {
        let total = Total::up_to(most);
        runtime.for_each(
            self.cost().saturating_mul(groups.iter().map(Codes::rows).sum()),
            groups.into_iter(),
            || Ok(Scratch::default()),
            |scratch, queries| {
                let counters = &mut [Counter { limit, count: 0 }; GROUP][..queries.rows()];
                self.scan(runtime, queries, 0..self.patterns, scratch, counters)?;
                total.add(counters.iter().map(|counter| counter.count).sum())
            },
        )?;
        Ok(total.sum.into_inner())
    }
}

/// The results that all threads have found.
struct Total {
    sum: AtomicUsize,
    most: usize,
}

impl Total {
    fn up_to(most: usize) -> Self {
        Self { sum: AtomicUsize::new(0), most }
    }

    fn add(&self, found: usize) -> Result<()> {
        require!(
            found == 0 || self.sum.fetch_add(found, Relaxed) + found <= self.most,
            "over {} patterns are within the radius, but one call returns at most {MOST_RESULTS}, \
             or what memory holds: lower the radius, or give fewer rows at a time",
            self.most
        );
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Counter {
    limit: u32,
    count: usize,
}

impl Sink for Counter {
    fn limit(&self) -> u32 {
        self.limit
    }

    #[inline(always)]
    fn takes_count(&mut self, count: usize) -> bool {
        self.count += count;
        true
    }

    fn push(&mut self, _: u32, _: usize) {
        self.count += 1;
    }
}
