//! Multi-index hashing (Norouzi, Punjani and Fleet, "Fast search in Hamming space with multi-index
//! hashing", 2012).
//!
//! `m` disjoint *parts* of the positions each have a table, whose buckets hold the patterns that
//! agree on that part. *Step* `s` reads table `s mod m`, at every value of the part that differs
//! from the query's in `⌊s / m⌋` positions. Each step that misses a pattern proves one more
//! difference, so steps 0 to `r` find every pattern within `r`. The parts need not cover the width.
//!
//! [`Ledger`] decides when a segment gets an index, [`Design`] chooses its parts, and [`Route`]
//! takes queries through the steps, or leaves them to the scan.

mod design;
mod fields;
mod ledger;
mod lookup;
mod route;
mod search;
#[cfg(test)]
mod tests;

pub use fields::Fields;
pub use ledger::Ledger;
pub use route::{BATCH, Lookup, Route};
pub use search::{Focus, Outcome};

use super::segment::Segment;
use crate::error::Result;
use crate::frozen::Frozen;
use crate::frozen::folder::Folder;
use crate::kernels::simd::prefetch;
use crate::matrix::Pages;
use crate::runtime::{Runtime, ranges};
use design::{BUILD_WORK, Design, Part};
use fields::fold;

/// A search takes at most this many steps, so no radius from here on is looked up.
const STEPS: usize = 64;
/// A bucket is read this many entries at a time, also past its end.
const STRIDE: usize = 4;

pub struct Index {
    fields: Fields,
    design: Design,
    tables: Vec<Table>,
    /// Every slot's words, unless its fold says it all.
    rows: Option<Frozen<u64>>,
}

/// A pattern's fold in two halves, then its slot: most candidates are ruled out where they lie.
type Entry = [u32; 3];

#[inline(always)]
fn fold_of(entry: &Entry) -> u64 {
    u64::from(entry[0]) | u64::from(entry[1]) << 32
}

struct Table {
    hash: Hash,
    /// Where each bucket starts, and then where the last one ends.
    starts: Frozen<u32>,
    /// By bucket, then by slot.
    entries: Frozen<Entry>,
}

/// A part's hash is a sum of letters times their units, so a changed letter is one addition.
struct Hash {
    pieces: Vec<Piece>,
    letters: Vec<Letter>,
    /// The bucket is the hash shifted right by this.
    shift: u32,
}

/// The fields of a part that lie in one word.
struct Piece {
    word: usize,
    shift: usize,
    mask: u64,
    unit: u64,
}

struct Letter {
    word: usize,
    shift: usize,
    unit: u64,
}

impl Index {
    fn new(
        runtime: &Runtime,
        segment: &Segment,
        design: Design,
        folder: Option<&Folder>,
    ) -> Result<Self> {
        const LANES_PER_TASK: usize = 512;
        let (fields, slots) = (segment.fields(), segment.slots);
        let (lanes, lane_len) = (slots.div_ceil(32), 32 * fields.words);
        let mut rows = Pages::zeroed(lanes * lane_len)?;
        let work = (slots as f64 * BUILD_WORK) as usize;
        runtime.for_each(
            work,
            ranges(lanes, LANES_PER_TASK).zip(rows.chunks_mut(LANES_PER_TASK * lane_len)),
            || Ok(()),
            |(), (lanes, rows)| {
                for (lane, rows) in lanes.zip(rows.chunks_mut(lane_len)) {
                    segment.unpack(&fields, lane, rows);
                }
                Ok(())
            },
        )?;
        let tables = runtime.map(work, design.parts.iter(), |part| {
            Table::new(runtime, &fields, part, &rows[..slots * fields.words], folder)
        })?;
        let rows = (fields.words > 1).then(|| Frozen::within(folder, rows));
        Ok(Self { rows, fields, design, tables })
    }

    pub fn bytes(&self) -> usize {
        self.design.bytes as usize
    }
}

impl Table {
    /// A counting sort. Both passes miss the cache at every row, so they take a run at a time.
    fn new(
        runtime: &Runtime,
        fields: &Fields,
        part: &Part,
        rows: &[u64],
        folder: Option<&Folder>,
    ) -> Result<Self> {
        const RUN: usize = 64;
        let (hash, slots) = (Hash::new(fields, part), rows.len() / fields.words);
        let mut starts = Pages::<u32>::zeroed((1 << part.bits) + 2)?;
        let mut entries = Pages::<Entry>::zeroed(slots + STRIDE)?;
        let (counts, sorted) = (&mut *starts, &mut *entries);
        let row = |slot: usize| &rows[slot * fields.words..][..fields.words];
        let mut cells = [0; RUN];
        for is_counting in [true, false] {
            for run in ranges(slots, RUN) {
                let cells = &mut cells[..run.len()];
                // Counted two cells ahead and filled one ahead, the starts end up in place.
                for (cell, slot) in cells.iter_mut().zip(run.clone()) {
                    *cell = hash.bucket(hash.of(row(slot))) as usize + 1 + usize::from(is_counting);
                    prefetch(counts.as_ptr().wrapping_add(*cell), 1);
                }
                for cell in cells.iter_mut() {
                    counts[*cell] += 1;
                    if !is_counting {
                        *cell = counts[*cell] as usize - 1;
                        prefetch(sorted.as_ptr().wrapping_add(*cell), 1);
                    }
                }
                if !is_counting {
                    for (&cell, slot) in cells.iter().zip(run.clone()) {
                        let fold = fold(row(slot));
                        sorted[cell] = [fold as u32, (fold >> 32) as u32, slot as u32];
                    }
                }
                if run.start % (RUN << 10) == 0 {
                    runtime.check()?;
                }
            }
            if is_counting {
                (1..counts.len()).for_each(|cell| counts[cell] += counts[cell - 1]);
            }
        }
        Ok(Self {
            hash,
            starts: Frozen::within(folder, starts),
            entries: Frozen::within(folder, entries),
        })
    }
}

impl Hash {
    /// A direct part's units are powers of two, which set its fields side by side. Those of
    /// another are random and odd: multiply-shift hashing.
    fn new(fields: &Fields, part: &Part) -> Self {
        let (mut pieces, mut letters) = (Vec::new(), Vec::new());
        let (mut random, shift) = (fastrand::Rng::with_seed(0), 64 - part.bits);
        for run in part.positions.chunk_by(|&a, &b| fields.locate(a).0 == fields.locate(b).0) {
            let (word, lowest) = fields.locate(run[0]);
            let unit: u64 = match part.is_direct {
                true => 1 << (shift as usize + (run[0] - part.positions[0]) * fields.bits),
                false => random.u64(..) | 1,
            };
            let mut mask = 0;
            for (_, shift) in run.iter().map(|&position| fields.locate(position)) {
                mask |= fields.mask() << (shift - lowest);
                letters.push(Letter { word, shift, unit: unit << (shift - lowest) });
            }
            pieces.push(Piece { word, shift: lowest, mask, unit });
        }
        Self { pieces, letters, shift }
    }

    #[inline(always)]
    fn of(&self, words: &[u64]) -> u64 {
        let term = |p: &Piece| (words[p.word] >> p.shift & p.mask).wrapping_mul(p.unit);
        self.pieces.iter().map(term).fold(0, u64::wrapping_add)
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> u32 {
        (hash >> self.shift) as u32
    }

    /// Adds the bucket of every value that differs from `words`, whose hash is `hash`, in
    /// `changes` of the letters from number `first` on.
    fn buckets(
        &self,
        (fields, words): (&Fields, &[u64]),
        (hash, first): (u64, usize),
        changes: usize,
        buckets: &mut Vec<u32>,
    ) {
        let (letters, mask) = (&self.letters[first..], fields.mask());
        for turn in 1..fields.letters {
            let changed = letters.iter().map(|letter| {
                let own = words[letter.word] >> letter.shift & mask;
                let wraps = own + turn >= fields.letters;
                let rise = if wraps { turn.wrapping_sub(fields.letters) } else { turn };
                hash.wrapping_add(rise.wrapping_mul(letter.unit))
            });
            if changes == 1 {
                buckets.extend(changed.map(|hash| self.bucket(hash)));
            } else {
                for rest in changed.zip(first + 1..) {
                    self.buckets((fields, words), rest, changes - 1, buckets);
                }
            }
        }
    }
}
