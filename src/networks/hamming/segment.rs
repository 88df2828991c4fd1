//! A run of patterns that was packed at once, less those removed since.
//!
//! A *slot* is a pattern's position in the packed run. Its *index* is its position in the network,
//! where removed patterns do not count. Only the patterns that a scan finds are renumbered.

use std::ops::Range;
use std::sync::Arc;

use super::Scratch;
use super::codes::Codes;
use super::direct::Direct;
use super::index::{Fields, Ledger};
use super::planes::Planes;
use super::shortlist::Sink;
use crate::error::{Result, collected, require};
use crate::runtime::Runtime;

#[derive(Clone)]
pub struct Segment {
    pub layout: Arc<Layout>,
    pub slots: usize,
    pub width: usize,
    is_binary: bool,
    /// Its index covers the removed slots too, so a removal keeps it.
    pub ledger: Option<Arc<Ledger>>,
    /// In rising order.
    removed: Arc<Vec<u32>>,
}

pub enum Layout {
    Planes(Planes),
    Direct(Direct),
}

impl Segment {
    pub fn new(runtime: &Runtime, codes: Codes, prefer_planes: bool) -> Result<Self> {
        let planes = if prefer_planes { Planes::new(runtime, codes)? } else { None };
        let layout = match planes {
            Some(planes) => Layout::Planes(planes),
            None => Layout::Direct(Direct::new(runtime.level, codes)?),
        };
        Ok(Self {
            layout: Arc::new(layout),
            slots: codes.rows(),
            width: codes.width(),
            is_binary: codes.is_binary(),
            ledger: (codes.rows() >= Ledger::FEWEST_SLOTS).then(|| Arc::new(Ledger::new())),
            removed: Arc::default(),
        })
    }

    /// The time that one query's scan takes, in multiply-adds.
    pub fn cost(&self) -> usize {
        let per_pattern = match (&*self.layout, self.is_binary) {
            (Layout::Planes(_), true) => 1 + self.width / 24,
            (Layout::Planes(_), false) => 2 + self.width / 12,
            (Layout::Direct(_), true) => 50 + self.width / 4,
            (Layout::Direct(_), false) => 50 + self.width * 4,
        };
        2000 + 16 * self.width + self.slots * per_pattern
    }

    pub fn scan(
        &self,
        runtime: &Runtime,
        queries: Codes,
        window: &Window,
        scratch: &mut Scratch,
        sinks: &mut [impl Sink],
    ) -> Result<()> {
        match &*self.layout {
            _ if window.slots.is_empty() => Ok(()),
            Layout::Planes(planes) => planes.scan(runtime, queries, window, scratch, sinks),
            Layout::Direct(direct) => direct.scan(runtime, queries, window, scratch, sinks),
        }
    }

    /// How an index holds its patterns.
    pub fn fields(&self) -> Fields {
        match &*self.layout {
            Layout::Planes(planes) => planes.fields(),
            Layout::Direct(_) if self.is_binary => Fields::new(self.width, 2, None),
            Layout::Direct(_) => Fields::new(self.width, 1 << 32, None),
        }
    }

    /// Writes the 32 rows from slot `32 · lane` on. Those past the last slot are zeros.
    pub fn unpack(&self, fields: &Fields, lane: usize, rows: &mut [u64]) {
        rows.fill(0);
        match &*self.layout {
            Layout::Planes(planes) => planes.unpack(fields, lane, rows),
            Layout::Direct(direct) => direct.unpack(fields, lane, rows),
        }
    }

    /// The same packed run, with these slots removed and no others.
    pub fn without(&self, removed: &[i64]) -> Result<Self> {
        require!(
            removed.is_sorted_by(|a, b| a < b)
                && removed.iter().all(|&slot| (0..self.slots as i64).contains(&slot)),
            "removed slots must rise, and lie within the segment"
        );
        let removed = Arc::new(collected(removed.iter().map(|&slot| slot as u32))?);
        Ok(Self { removed, ..self.clone() })
    }

    pub fn patterns(&self) -> usize {
        self.slots - self.removed.len()
    }

    /// Its share of the network's `indices`, if its own first pattern has the index `first`.
    pub fn window(&self, first: usize, indices: &Range<usize>) -> Window<'_> {
        let slot = |index: usize| self.slot_of(index.saturating_sub(first).min(self.patterns()));
        Window { slots: slot(indices.start)..slot(indices.end), removed: &self.removed, first }
    }

    /// The slot of the pattern with `rank` others before it. The `j`th removed slot has
    /// `removed[j] - j` patterns before it, which never falls, so bisection counts those passed.
    fn slot_of(&self, rank: usize) -> usize {
        let (mut low, mut high) = (0, self.removed.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = match self.removed[middle] as usize - middle <= rank {
                true => (middle + 1, high),
                false => (low, middle),
            };
        }
        rank + low
    }
}

/// The slots that a scan covers.
pub struct Window<'a> {
    pub slots: Range<usize>,
    /// At least the removed ones among them.
    pub removed: &'a [u32],
    /// The index of slot 0 if only `removed` were removed. It wraps below zero.
    first: usize,
}

impl Window<'_> {
    /// Its overlap with a block of slots, within which [`Self::index`] is quick.
    #[inline(always)]
    pub fn narrowed(&self, block: Range<usize>) -> Self {
        let slots = self.slots.start.max(block.start)..self.slots.end.min(block.end);
        let [before, through] = [slots.start, slots.end].map(|slot| self.removed_before(slot));
        Self {
            slots,
            removed: &self.removed[before..through],
            first: self.first.wrapping_sub(before),
        }
    }

    #[inline(always)]
    pub fn is_removed(&self, slot: usize) -> bool {
        self.removed.binary_search(&(slot as u32)).is_ok()
    }

    #[inline(always)]
    pub fn index(&self, slot: usize) -> usize {
        self.first.wrapping_add(slot - self.removed_before(slot))
    }

    #[inline(always)]
    fn removed_before(&self, slot: usize) -> usize {
        self.removed.partition_point(|&removed| (removed as usize) < slot)
    }
}
