//! The Hamming network and MaxNet.
//!
//! [`Network`] is the first layer: it finds each query's nearest patterns, or its similarity to
//! all of them. [`answers`] reads the later layers' fixed point off a nearest list, and
//! [`Network::compete`] reaches it by running a [`MaxNet`].

mod answers;
mod codes;
mod counter;
mod direct;
mod maxnet;
mod planes;
mod radius;
mod search;
mod shortlist;
#[cfg(test)]
mod tests;

pub use answers::answers;
pub use codes::Codes;
pub use maxnet::{Inhibition, MaxNet, Outcome};
pub use radius::Ragged;
pub use shortlist::{Shard, merge_nearest};

use std::ops::Range;

use crate::error::{Result, require};
use crate::runtime::Runtime;
use counter::Probe;
use direct::Direct;
use planes::Planes;
use shortlist::Sink;

/// The most bits or symbols in a pattern.
pub const WIDEST: usize = 1 << 24;
/// The most values in a result whose size the caller cannot know beforehand.
pub const MOST_RESULTS: usize = 1_000_000_000;
/// Up to this many patterns are compared in less time than a query's planes are listed.
const FEW_PATTERNS: usize = 32;

/// Stored patterns, packed for one instruction set.
pub struct Network {
    layout: Layout,
    patterns: usize,
    width: usize,
    is_binary: bool,
}

enum Layout {
    Planes(Planes),
    Direct(Direct),
}

impl Network {
    pub fn new(runtime: &Runtime, codes: Codes) -> Result<Self> {
        Self::laid_out(runtime, codes, codes.rows() > FEW_PATTERNS)
    }

    fn laid_out(runtime: &Runtime, codes: Codes, prefer_planes: bool) -> Result<Self> {
        let (patterns, width) = (codes.rows(), codes.width());
        require!(patterns > 0, "a Hamming network needs at least one pattern");
        require!(patterns <= u32::MAX as usize, "a Hamming network holds under 2^32 patterns");
        require!(width <= WIDEST, "patterns are {width} wide, but the limit is {WIDEST}");
        let planes = if prefer_planes { Planes::new(runtime, codes)? } else { None };
        let layout = match planes {
            Some(planes) => Layout::Planes(planes),
            None => Layout::Direct(Direct::new(runtime.level, codes)?),
        };
        Ok(Self { layout, patterns, width, is_binary: codes.is_binary() })
    }

    pub fn patterns(&self) -> usize {
        self.patterns
    }

    pub fn width(&self) -> usize {
        self.width
    }

    fn require_comparable(&self, queries: Codes) -> Result<()> {
        let (given, width) = (queries.width(), self.width);
        require!(queries.is_binary() == self.is_binary, "bits and symbols cannot be compared");
        require!(given == width, "X is {given} wide, but the patterns are {width} wide");
        Ok(())
    }

    /// The time that one query takes against every pattern, in multiply-adds.
    fn cost(&self) -> usize {
        let per_pattern = match (&self.layout, self.is_binary) {
            (Layout::Planes(_), true) => 1 + self.width / 24,
            (Layout::Planes(_), false) => 2 + self.width / 12,
            (Layout::Direct(_), true) => 50 + self.width / 4,
            (Layout::Direct(_), false) => 50 + self.width * 4,
        };
        2000 + 16 * self.width + self.patterns * per_pattern
    }

    /// Offers each query's sink the `patterns` that lie under its limit, in index order.
    /// The range starts at a multiple of [`planes::LARGEST_BLOCK`].
    fn scan(
        &self,
        runtime: &Runtime,
        queries: Codes,
        patterns: Range<usize>,
        scratch: &mut Scratch,
        sinks: &mut [impl Sink],
    ) -> Result<()> {
        match &self.layout {
            Layout::Planes(planes) => planes.scan(runtime, queries, patterns, scratch, sinks),
            Layout::Direct(direct) => direct.scan(runtime, queries, patterns, scratch, sinks),
        }
    }
}

/// One thread's memory for scans.
#[derive(Default)]
struct Scratch {
    probes: Vec<Probe>,
    words: Vec<u64>,
}
