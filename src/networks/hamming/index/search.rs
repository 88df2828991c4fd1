//! What one query has found so far, and how many steps it still needs.

use std::ops::Range;

use super::STEPS;
use crate::error::{Result, reserve};
use crate::networks::hamming::shortlist::{Key, SHORT, Wanted, distance_of};

#[derive(Default, Clone, Copy, PartialEq)]
pub enum Outcome {
    #[default]
    Whole,
    /// A [`Focus`] cut it short.
    Partial,
    /// A scan would be quicker.
    Abandoned,
}

/// For searches that want only some patterns, outside their own group. The network must be a
/// single segment with no removals.
#[derive(Clone, Copy)]
pub struct Focus<'a> {
    /// The slots that each query passes over.
    pub skipped: &'a [Range<usize>],
    /// The most entries to read in a bucket.
    pub glance: usize,
}

impl Focus<'_> {
    /// A search stops when it has found this many.
    pub const ENOUGH: usize = 16;
}

/// One query's progress. Patterns come in any order, and some of them twice.
#[derive(Default)]
pub struct Search {
    pub found: Vec<Key>,
    pub outcome: Outcome,
    /// Only distances under this matter, so it is also the number of steps that are needed.
    pub(super) limit: u32,
    pub(super) spent: f64,
}

impl Search {
    #[inline(always)]
    pub fn restart(&mut self, wanted: Wanted) {
        self.found.clear();
        (self.outcome, self.limit, self.spent) = (Outcome::Whole, wanted.limit, 0.0);
    }

    #[inline(always)]
    pub fn offer(&mut self, key: Key, wanted: Wanted) -> Result<()> {
        reserve(&mut self.found, 1)?;
        if wanted.most > SHORT {
            self.found.push(key);
        } else if !self.found.contains(&key) {
            let mut carried = key;
            for held in &mut self.found {
                (*held, carried) = (carried.min(*held), carried.max(*held));
            }
            if self.found.len() < wanted.most {
                self.found.push(carried);
            }
            self.tighten(wanted);
        }
        Ok(())
    }

    /// Needs a sorted list. A pattern that ties with the last may have a lower index.
    #[inline(always)]
    fn tighten(&mut self, wanted: Wanted) {
        let distance = |rank: usize| self.found.get(rank).map(|&key| distance_of(key));
        self.limit = wanted.limit_after(distance(0), distance(wanted.most - 1));
    }

    /// Closes a step. `taken` is the number of steps so far.
    #[inline(always)]
    pub fn goes_on(&mut self, taken: usize, wanted: Wanted) -> bool {
        if self.limit == 0 {
            return false;
        }
        if wanted.most > SHORT && (self.found.len() >= wanted.most || taken >= self.limit as usize)
        {
            self.found.sort_unstable();
            self.found.dedup();
            self.found.truncate(wanted.most);
            self.tighten(wanted);
        }
        if taken == STEPS && taken < self.limit as usize {
            self.stop(Outcome::Abandoned);
        }
        taken < self.limit as usize
    }

    #[inline(always)]
    pub(super) fn stop(&mut self, outcome: Outcome) {
        (self.outcome, self.limit) = (outcome, 0);
    }
}
