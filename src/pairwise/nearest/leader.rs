//! One panel's winners, for two comparisons a score and without storing any.
//!
//! Think of the scores as a table with a line for each tile and a column for each of a tile's rows.
//! Only the best of each line and of each column is kept. A rival of the leader differs from it in
//! one or the other. So if just one line and one column reach the floor, the winner lies where they
//! cross. Otherwise direct float64 differences decide among the lines that reach it.

use std::ops::Range;

use super::{Neighbour, floor_under};
use crate::error::{Result, filled, reserve};
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::matrix::Aligned;
use crate::pairwise::{MAX_PANEL, Panel, lowest};

/// Float32's [`mark`].
pub const MOST_SLOTS: usize = 1 << 22;

/// A line or column that reaches the floor adds this and its share of the slot to one sum. Two
/// such terms leave the slot in the sum's fraction, and more make it larger than any slot.
#[inline(always)]
fn mark<T: Real>() -> f64 {
    (1u64 << (T::FRACTION_BITS - 1)) as f64
}

#[inline(always)]
fn slot_in<T: Real>(sum: T) -> usize {
    let bits = |value: T| match size_of::<T>() {
        4 => bytemuck::cast::<T, u32>(value).into(),
        _ => bytemuck::cast::<T, u64>(value),
    };
    usize::try_from(bits(sum).wrapping_sub(bits(T::of(2.0 * mark::<T>())))).unwrap_or(usize::MAX)
}

pub struct Leaders<T> {
    /// `[row][lane]`.
    columns: Aligned<T>,
    /// `[tile][lane]`, for the tiles in `met`.
    lines: Aligned<T>,
    met: Vec<Range<usize>>,
    point: Vec<f64>,
}

impl<T: Real> Leaders<T> {
    pub fn new(panel: &Panel<T>) -> Result<Self> {
        let (prototypes, mut met) = (panel.tier.prototypes, Vec::new());
        reserve(&mut met, prototypes.tiles())?;
        Ok(Self {
            columns: Aligned::filled(&[ROWS, panel.width], lowest())?,
            lines: Aligned::filled(&[prototypes.tiles(), panel.width], T::ZERO)?,
            met,
            point: filled(&[prototypes.dims()], 0.0)?,
        })
    }

    /// Scores more tiles, and returns the score below which a prototype cannot win.
    #[inline(always)]
    pub fn meet<S: Simd>(
        &mut self,
        simd: S,
        panel: &Panel<T>,
        tiles: Range<usize>,
    ) -> [Vector<T, S>; VECTORS] {
        score(simd, panel, tiles.clone(), &mut self.columns, &mut self.lines);
        self.met.push(tiles);
        self.floors(simd, panel)
    }

    #[inline(always)]
    fn floors<S: Simd>(&self, simd: S, panel: &Panel<T>) -> [Vector<T, S>; VECTORS] {
        let (lanes, mut floors) = (lanes::<T, S>(), [splat(simd, lowest::<T>()); VECTORS]);
        for half in 0..VECTORS {
            for r in 0..ROWS {
                let column = load(simd, &self.columns, (r * VECTORS + half) * lanes);
                floors[half] = floors[half].max(column);
            }
            floors[half] = floor_under(simd, panel, floors[half], half * lanes);
        }
        floors
    }

    /// Gives `found` each usable lane and its winner, and starts afresh. Unless it `measures`, a
    /// separation may be left out.
    #[inline(always)]
    pub fn close<S: Simd>(
        &mut self,
        simd: S,
        panel: &Panel<T>,
        measures: bool,
        mut found: impl FnMut(usize, Neighbour),
    ) {
        let (prototypes, lanes) = (panel.tier.prototypes, lanes::<T, S>());
        let floors = self.floors(simd, panel);
        let mut sums = [splat(simd, T::ZERO); VECTORS];
        add_marks(simd, &mut sums, floors, &self.columns, 0..ROWS, 1);
        for tiles in &self.met {
            add_marks(simd, &mut sums, floors, &self.lines, tiles.clone(), ROWS);
        }
        let (mut slots, mut bars) = ([T::ZERO; MAX_PANEL], [T::ZERO; MAX_PANEL]);
        for half in 0..VECTORS {
            store::<T, S>(sums[half], &mut slots, half * lanes);
            store::<T, S>(floors[half], &mut bars, half * lanes);
        }
        let order = prototypes.order();
        for lane in (0..VECTORS * lanes).filter(|&lane| panel.usable[lane]) {
            let slot = slot_in(slots[lane]);
            let winner = match order.get(slot) {
                Some(&index) if !measures => Neighbour { separation: f64::NAN, index },
                Some(&index) => {
                    panel.read(lane, &mut self.point);
                    let separation = prototypes.separations(&self.point, slot / ROWS)[slot % ROWS];
                    Neighbour { separation, index }
                }
                None => self.settle(panel, lane, bars[lane]),
            };
            found(lane, winner);
        }
        self.met.clear();
        self.columns.fill(lowest());
    }

    #[inline(never)]
    fn settle(&mut self, panel: &Panel<T>, lane: usize, floor: T) -> Neighbour {
        let (prototypes, mut winner) = (panel.tier.prototypes, Neighbour::NONE);
        panel.read(lane, &mut self.point);
        let met = self.met.iter().cloned().flatten();
        for tile in met.filter(|tile| self.lines[tile * panel.width + lane] >= floor) {
            let separations = prototypes.separations(&self.point, tile);
            for (&index, separation) in prototypes.order()[tile * ROWS..].iter().zip(separations) {
                let entrant = Neighbour { separation, index };
                winner = if entrant < winner { entrant } else { winner };
            }
        }
        winner
    }
}

/// A function of its own, so that the product has every register to itself.
#[inline(never)]
fn score<T: Real, S: Simd>(
    simd: S,
    panel: &Panel<T>,
    tiles: Range<usize>,
    columns: &mut [T],
    lines: &mut [T],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (lanes, width) = (lanes::<T, S>(), VECTORS * lanes::<T, S>());
            let columns = &mut columns[..ROWS * width];
            let lines = lines[tiles.start * width..tiles.end * width].chunks_exact_mut(width);
            panel.each_product(
                simd,
                tiles,
                lines,
                #[inline(always)]
                |scores, line| {
                    for half in 0..VECTORS {
                        let mut best = scores[0][half];
                        for r in 0..ROWS {
                            let (score, at) = (scores[r][half], (r * VECTORS + half) * lanes);
                            store::<T, S>(score.max(load(simd, columns, at)), columns, at);
                            best = if r == 0 { best } else { best.max(score) };
                        }
                        store::<T, S>(best, line, half * lanes);
                    }
                },
            );
        },
    );
}

/// Adds `mark + place · step` in each lane where the best at one of `places` reaches the floor.
#[inline(always)]
fn add_marks<T: Real, S: Simd>(
    simd: S,
    sums: &mut [Vector<T, S>; VECTORS],
    floors: [Vector<T, S>; VECTORS],
    bests: &[T],
    places: Range<usize>,
    step: usize,
) {
    let (lanes, width) = (lanes::<T, S>(), VECTORS * lanes::<T, S>());
    let mut term = splat(simd, T::of(mark::<T>() + (places.start * step) as u32 as f64));
    for bests in bests[places.start * width..places.end * width].chunks_exact(width) {
        for half in 0..VECTORS {
            let reaches = load(simd, bests, half * lanes).simd_ge(floors[half]);
            sums[half] += reaches.select(term, splat(simd, T::ZERO));
        }
        term += T::of(step as f64);
    }
}
