//! Every pattern within a radius: the one search whose size is not known beforehand.
//!
//! Counting is far cheaper than listing, since a block's hits are one population count. So a
//! search that a sample of its queries shows to be huge is counted first, and refused if need be.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::codes::Codes;
use super::index::Route;
use super::search::{GROUP, unpack};
use super::shortlist::{Key, Sink, Wanted, distance_of, index_of};
use super::{MOST_RESULTS, Network, Scratch};
use crate::error::{Result, collected, copied, filled, require, reserve};
use crate::runtime::{Disjoint, Runtime, ranges};

/// Copying a shorter list takes less time than looking for Ctrl-C.
const LONG: usize = 16;

/// Lists of different lengths, end to end.
#[derive(Debug, PartialEq)]
pub struct Ragged {
    pub distances: Vec<i64>,
    pub indices: Vec<i64>,
    /// Where each list starts, and then where the last one ends.
    pub bounds: Vec<i64>,
}

/// Pairs of stored patterns, by `first` and then by `second`, which is the later of the two.
#[derive(Debug, Default, PartialEq)]
pub struct Pairs {
    pub first: Vec<i64>,
    pub second: Vec<i64>,
    pub distances: Vec<i64>,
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
        let wanted = Wanted::within(radius, self.width);
        self.expect(runtime, wanted, queries.rows())?;
        let refusal = Refusal { most, what: "patterns", remedy: ", or give fewer rows at a time" };
        self.require_few(runtime, queries, wanted, most, refusal)?;
        let total = Total::up_to(most, refusal);
        let lists =
            self.kept_lists(runtime, queries, wanted, &|len| total.add(len), |_, keys| {
                copied(keys)
            })?;
        let total = total.sum.into_inner();
        let (mut distances, mut indices) = (filled(&[total], 0)?, filled(&[total], 0)?);
        let (mut bounds, mut end) = (filled(&[lists.len() + 1], 0)?, 0);
        for (row, keys) in lists.into_iter().enumerate() {
            unpack(&keys, &mut distances[end..], &mut indices[end..]);
            end += keys.len();
            bounds[row + 1] = end as i64;
            if keys.len() > LONG {
                runtime.check()?;
            }
        }
        Ok(Ragged { distances, indices, bounds })
    }

    /// The pairs at `radius` or nearer among its own `patterns`. It is an error if they are more
    /// than `most`.
    pub fn pairs(
        &self,
        runtime: &Runtime,
        patterns: Codes,
        radius: usize,
        most: usize,
    ) -> Result<Pairs> {
        self.require_comparable(patterns)?;
        let (count, wanted) = (self.patterns, Wanted::within(radius, self.width));
        require!(patterns.rows() == count, "pairs need the network's own {count} patterns");
        self.expect(runtime, wanted, count / 2)?;
        let refusal = Refusal { most, what: "pairs", remedy: ", or ask for groups" };
        // Counting meets each pair twice, and each pattern with itself.
        self.require_few(runtime, patterns, wanted, 2 * most + count, refusal)?;
        let (total, mut kept) = (Total::up_to(most, refusal), Vec::new());
        // A scan starts at its wave's first pattern, and so does little over half the work.
        for wave in ranges(count, (count / 32).clamp(128 * GROUP, 1 << 18)) {
            let wanted = Wanted { from: wave.start, ..wanted };
            let later = |at: usize, keys: &[Key]| {
                let is_later = |&key: &Key| index_of(key) as usize > wave.start + at;
                let mut later = collected(keys.iter().copied().filter(is_later))?;
                later.sort_unstable_by_key(|&key| index_of(key));
                total.add(later.len()).map(|()| later)
            };
            let lists =
                self.kept_lists(runtime, patterns.slice(wave.clone()), wanted, &|_| Ok(()), later)?;
            reserve(&mut kept, wave.len())?;
            kept.extend(wave.zip(lists).filter(|(_, keys)| !keys.is_empty()));
        }
        let (total, mut pairs) = (total.sum.into_inner(), Pairs::default());
        let Pairs { first, second, distances } = &mut pairs;
        [&mut *first, second, distances]
            .into_iter()
            .try_for_each(|column| reserve(column, total))?;
        for (row, keys) in kept {
            first.extend(keys.iter().map(|_| row as i64));
            second.extend(keys.iter().map(|&key| i64::from(index_of(key))));
            distances.extend(keys.iter().map(|&key| i64::from(distance_of(key))));
            if keys.len() > LONG {
                runtime.check()?;
            }
        }
        Ok(pairs)
    }

    /// What `keep` makes of each query's row and list.
    fn kept_lists(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        admit: &(dyn Fn(usize) -> Result<()> + Sync),
        keep: impl Fn(usize, &[Key]) -> Result<Vec<Key>> + Sync,
    ) -> Result<Vec<Vec<Key>>> {
        let mut lists = filled(&[queries.rows()], Vec::new())?;
        let cells = Disjoint::new(&mut lists);
        self.lists(runtime, queries, wanted, admit, &|row, keys| {
            // SAFETY: each row is found once, so no other call has this cell.
            let cell = unsafe { cells.part(row..row + 1) };
            cell[0] = keep(row, keys)?;
            Ok(())
        })?;
        Ok(lists)
    }

    /// Refuses a search with over `most` results, if a sample of its queries hints at that.
    fn require_few(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        most: usize,
        refusal: Refusal,
    ) -> Result<()> {
        let rows = queries.rows();
        if rows.saturating_mul(self.patterns) > most {
            let count = |queries| {
                runtime
                    .uncounted(|| self.count(runtime, queries, wanted, Total::up_to(most, refusal)))
            };
            let step = rows.div_ceil(1024).max(64);
            let sample = queries.gathered((0..rows).step_by(step))?;
            if count(sample.codes())?.saturating_mul(step.min(rows)) > most / 4 {
                count(queries)?;
            }
        }
        Ok(())
    }

    /// How many patterns these queries would list.
    fn count(
        &self,
        runtime: &Runtime,
        queries: Codes,
        wanted: Wanted,
        total: Total,
    ) -> Result<usize> {
        let left = match Route::of(self, wanted) {
            Some(route) => route.lists(runtime, queries, &|_, keys| total.add(keys.len()))?,
            None => collected(0..queries.rows())?,
        };
        runtime.for_each(
            self.cost().saturating_mul(left.len()),
            left.chunks(GROUP),
            || Ok(Scratch::default()),
            |scratch, rows| {
                let queries = queries.gathered(rows.iter().copied())?;
                let counters =
                    &mut [Counter { limit: wanted.limit, count: 0 }; GROUP][..rows.len()];
                self.scan(runtime, queries.codes(), 0..self.patterns, scratch, counters)?;
                total.add(counters.iter().map(|counter| counter.count).sum())
            },
        )?;
        Ok(total.sum.into_inner())
    }
}

/// What to say of too many results.
#[derive(Clone, Copy)]
struct Refusal {
    most: usize,
    what: &'static str,
    remedy: &'static str,
}

/// The results that all threads have found.
struct Total {
    sum: AtomicUsize,
    most: usize,
    refusal: Refusal,
}

impl Total {
    fn up_to(most: usize, refusal: Refusal) -> Self {
        Self { sum: AtomicUsize::new(0), most, refusal }
    }

    fn add(&self, found: usize) -> Result<()> {
        let Refusal { most, what, remedy } = self.refusal;
        require!(
            found == 0 || self.sum.fetch_add(found, Relaxed) + found <= self.most,
            "over {most} {what} are within the radius, but one call returns at most \
             {MOST_RESULTS}, or what memory holds: lower the radius{remedy}"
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
