//! One wave of queries on one tier: ordered in space, cut into tasks, swept and written out.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::panel::{Form, Panel, Tier};
use super::prototypes::{Prototypes, Rounded};
use super::space::Metric;
use super::walk::{Route, walk};
use super::{Batch, Merge, Reduction, Rounding};
use crate::error::Result;
use crate::kernels::simd::*;
use crate::kernels::tile::{ROWS, VECTORS};
use crate::matrix::Data;
use crate::runtime::{Disjoint, Runtime, ranges};

/// Panels to a task. A dense sweep shows them all each block of prototypes while it is in cache.
const PANELS: usize = 8;
/// Such a block: a quarter of a small L2 cache, which leaves room for the panels.
const BLOCK_BYTES: usize = 64 << 10;
/// With fewer tasks than this, the prototypes are split as well.
const FEWEST_TASKS: usize = 16;
/// The least multiply-adds that such a part is worth a task for.
const PART_WORK: usize = 1 << 21;

/// One query, as the finishing step sees it.
pub struct Query {
    pub row: usize,
    /// Its place in the outcome.
    pub lane: usize,
    pub rounding: Rounding,
}

/// Writes one query's result. Returning `false` asks for the query again on the exact tier.
pub(super) type Finish<'a, Outcome, Out> =
    &'a (dyn Fn(&Outcome, &Query, &mut [Out]) -> bool + Sync);

pub(super) struct Job<'a, R, Outcome, Out> {
    pub runtime: &'a Runtime<'a>,
    pub reduction: &'a R,
    pub data: Data<'a>,
    /// Shared with other waves, whose rows differ.
    pub out: &'a Disjoint<'a, Out>,
    pub out_width: usize,
    pub finish: Finish<'a, Outcome, Out>,
    pub sorts: bool,
    /// Whether its tasks may go to other threads.
    pub has_threads: bool,
    /// Tiles computed and tiles met, over the pruned walks so far.
    pub walked: [AtomicUsize; 2],
}

/// Whether skipping saved enough to cover the boxes' cost.
fn pays(computed: usize, met: usize) -> bool {
    8 * computed <= 7 * met
}

impl<'a, R: Sync, Outcome: Merge + Send, Out: Send + Sync> Job<'a, R, Outcome, Out> {
    pub fn has_paid(&self) -> bool {
        pays(self.walked[0].load(Relaxed), self.walked[1].load(Relaxed))
    }

    /// The work to declare to the runtime, which keeps small work on the current thread.
    fn declared(&self, work: usize) -> usize {
        if self.has_threads { work } else { 0 }
    }

    pub fn rounded_tiers<T: Real>(
        &self,
        prototypes: &'a Prototypes,
        rounded: &'a Rounded<T>,
        rows: Vec<usize>,
    ) -> Result<Vec<usize>>
    where
        R: Reduction<T, Outcome = Outcome>,
    {
        let forms: &[Form] = match prototypes.space.metric {
            Metric::Manhattan => &[Form::Absolutes],
            Metric::Euclidean if prototypes.space.allows_missing => &[Form::Product, Form::Squares],
            _ => &[Form::Product],
        };
        forms
            .iter()
            .try_fold(rows, |rows, &form| self.run(Tier::rounded(prototypes, rounded, form), rows))
    }

    /// Scores `rows`, which are distinct, on one tier. Returns those left for the next.
    pub fn run<T: Real>(&self, tier: Tier<'a, T>, mut rows: Vec<usize>) -> Result<Vec<usize>>
    where
        R: Reduction<T, Outcome = Outcome>,
    {
        if rows.is_empty() {
            return Ok(rows);
        }
        let (prototypes, width) = (tier.prototypes, VECTORS * self.runtime.level.lanes::<T>());
        let prunes = R::SKIPS && prototypes.tree.is_some();
        if prunes && rows.len() > width && self.sorts {
            rows = sorted(&rows, &self.places(tier, &rows)?, prototypes.count());
        }
        let panel_work = width * prototypes.count() * (prototypes.dims() + 8);
        let work = panel_work.saturating_mul(rows.len().div_ceil(width));
        let tasks = rows.chunks(width * PANELS);
        let parts = (FEWEST_TASKS / tasks.len()).min(work / tasks.len() / PART_WORK);
        let routes = routes(prototypes, prunes, parts);

        let mut left: Vec<Vec<usize>> = vec![Vec::new(); tasks.len()];
        if let [route] = &routes[..] {
            self.runtime.for_each(
                self.declared(work),
                tasks.zip(&mut left),
                || Ok((Vec::new(), Batch::new(self.runtime.level)?)),
                |(panels, batch), (rows, left)| {
                    if !self.has_threads {
                        self.runtime.check()?;
                    }
                    let outcomes = self.sweep(tier, panels, batch, rows, route)?;
                    *left = self.write(panels, outcomes);
                    Ok(())
                },
            )?;
        } else {
            let pieces: Vec<_> =
                tasks.flat_map(|rows| routes.iter().map(move |r| (rows, r))).collect();
            let swept =
                self.runtime.map(self.declared(work), pieces.into_iter(), |(rows, route)| {
                    let (mut panels, mut batch) = (Vec::new(), Batch::new(self.runtime.level)?);
                    self.sweep(tier, &mut panels, &mut batch, rows, route)
                        .map(|outcomes| (panels, outcomes))
                })?;
            let mut swept = swept.into_iter();
            for left in &mut left {
                let (panels, mut outcomes) = swept.next().expect("a result for each piece");
                for (_, more) in swept.by_ref().take(routes.len() - 1) {
                    let pairs = outcomes.iter_mut().flatten().zip(more.into_iter().flatten());
                    pairs.for_each(|(outcome, more)| outcome.merge(more));
                }
                *left = self.write(&panels, outcomes);
            }
        }
        Ok(left.concat())
    }

    /// For each row, the slot it falls beside in the tree.
    fn places<T: Real>(&self, tier: Tier<T>, rows: &[usize]) -> Result<Vec<u32>>
    where
        R: Reduction<T>,
    {
        if let Some((hints, slots)) = self.reduction.hints() {
            return Ok(rows
                .iter()
                .map(|&row| slots.get(hints[row] as usize).copied().unwrap_or(0))
                .collect());
        }
        let (prototypes, level) = (tier.prototypes, self.runtime.level);
        let tree = prototypes.tree.as_ref().expect("only called with a tree");
        let (mut keys, batch) = (vec![0u32; rows.len()], 512);
        self.runtime.for_each(
            self.declared(rows.len() * (prototypes.dims() + 8) * 64),
            rows.chunks(batch).zip(keys.chunks_mut(batch)),
            || Panel::new(tier, self.data, level),
            |panel, (rows, keys)| {
                for (rows, keys) in rows.chunks(panel.width).zip(keys.chunks_mut(panel.width)) {
                    self.pack(panel, rows, true)?;
                    tree.locate(&panel.sketches, panel.width, keys);
                    // Rows that this tier must pass on, or cannot skip for, gather at the front.
                    for (lane, key) in keys.iter_mut().enumerate() {
                        *key *= u32::from(panel.usable[lane] && !panel.incomplete[lane]);
                    }
                }
                Ok(())
            },
        )?;
        Ok(keys)
    }

    /// Sorted rows lie all over the input, where the processor cannot foresee them.
    fn prefetch(&self, rows: &[usize]) {
        let len = self.data.columns().min(64);
        for &row in rows {
            match self.data {
                Data::Single(matrix) => prefetch(matrix.row(row).as_ptr(), len + 15),
                Data::Double(matrix) => prefetch(matrix.row(row).as_ptr(), len + 7),
            }
        }
    }

    fn pack<T: Real>(&self, panel: &mut Panel<T>, rows: &[usize], sketch: bool) -> Result<()>
    where
        R: Reduction<T>,
    {
        pack(self.runtime.level, panel, rows, sketch)?;
        for lane in (0..rows.len()).filter(|_| !panel.tier.is_exact) {
            panel.usable[lane] &= self.reduction.accepts(&panel.rounding(lane));
        }
        Ok(())
    }

    /// One task. Its first panel tries skipping, and the rest follow only if that paid.
    fn sweep<T: Real>(
        &self,
        tier: Tier<'a, T>,
        panels: &mut Vec<Panel<'a, T>>,
        batch: &mut Batch<T>,
        rows: &[usize],
        route: &Route,
    ) -> Result<Vec<Option<Outcome>>>
    where
        R: Reduction<T, Outcome = Outcome>,
    {
        let (runtime, reduction, prototypes) = (self.runtime, self.reduction, tier.prototypes);
        let close = |panel: &Panel<T>, partial| {
            Some(dispatch!(runtime.level, simd => reduction.close(simd, panel, partial)))
        };
        let (tiles, mut prunes) = match (route, &prototypes.tree) {
            (Route::Pruned(node), Some(tree)) => (tree.nodes[*node].tiles.clone(), true),
            (Route::Dense(tiles), _) => (tiles.clone(), false),
            (Route::Pruned(_), None) => unreachable!("a pruned route needs a tree"),
        };
        let (mut outcomes, mut waiting) = (Vec::with_capacity(PANELS), Vec::new());
        let (mut computed, mut met) = (0, 0);
        let groups = rows.chunks(VECTORS * runtime.level.lanes::<T>());
        let mut upcoming = groups.clone().skip(1);
        for (index, rows) in groups.enumerate() {
            if index == panels.len() {
                panels.push(Panel::new(tier, self.data, runtime.level)?);
            }
            let panel = &mut panels[index];
            self.pack(panel, rows, prunes)?;
            panel.is_alone = tiles.len() == prototypes.tiles();
            self.prefetch(upcoming.next().unwrap_or_default());
            outcomes.push(None);
            if !panel.usable.contains(&true) {
                continue;
            }
            let mut partial = reduction.start(panel);
            if prunes {
                computed += walk(runtime, reduction, panel, &mut partial, batch, route.clone())?;
                met += tiles.len();
                prunes = pays(computed, met);
                outcomes[index] = close(panel, partial);
            } else {
                waiting.push((index, partial));
            }
        }
        self.walked[0].fetch_add(computed, Relaxed);
        self.walked[1].fetch_add(met, Relaxed);

        let block = BLOCK_BYTES.div_ceil(ROWS * prototypes.dims() * size_of::<T>());
        for block in
            ranges(tiles.len(), block).take_while(|_| !waiting.is_empty()).collect::<Vec<_>>()
        {
            let block = tiles.start + block.start..tiles.start + block.end;
            if block.start > tiles.start {
                runtime.check()?;
            }
            for (index, partial) in &mut waiting {
                walk(
                    runtime,
                    reduction,
                    &panels[*index],
                    partial,
                    batch,
                    Route::Dense(block.clone()),
                )?;
            }
        }
        for (index, partial) in waiting {
            outcomes[index] = close(&panels[index], partial);
        }
        Ok(outcomes)
    }

    fn write<T: Real>(&self, panels: &[Panel<T>], outcomes: Vec<Option<Outcome>>) -> Vec<usize>
    where
        R: Reduction<T>,
    {
        let (mut left, mut met) = (Vec::new(), 0);
        for (panel, outcome) in panels.iter().zip(outcomes) {
            met += panel.rows.len();
            for (lane, &row) in panel.rows.iter().enumerate() {
                // SAFETY: `run` is given distinct rows and puts each in one panel of one task.
                let out =
                    unsafe { self.out.part(row * self.out_width..(row + 1) * self.out_width) };
                let rounding =
                    if R::JUDGES_ROUNDING { panel.rounding(lane) } else { Rounding::default() };
                let query = Query { row, lane, rounding };
                let outcome = outcome.as_ref().filter(|_| panel.usable[lane]);
                let is_sure = outcome.is_some_and(|outcome| (self.finish)(outcome, &query, out));
                if !is_sure && !panel.tier.is_exact {
                    left.push(row);
                }
            }
        }
        self.runtime.advance(met - left.len());
        left
    }
}

/// Not generic over the reduction, so that it is compiled once.
#[inline(never)]
fn pack<T: Real>(level: Level, panel: &mut Panel<T>, rows: &[usize], sketch: bool) -> Result<()> {
    dispatch!(level, simd => panel.pack(simd, rows, sketch))
}

/// The prototypes cut into at most `parts` routes, and at least one.
fn routes(prototypes: &Prototypes, prunes: bool, parts: usize) -> Vec<Route> {
    let Some(tree) = prototypes.tree.as_ref().filter(|_| prunes) else {
        let tiles = prototypes.tiles();
        return ranges(tiles, tiles.div_ceil(parts.max(1))).map(Route::Dense).collect();
    };
    let mut nodes = vec![0];
    while 2 * nodes.len() <= parts && nodes.iter().all(|&n| tree.nodes[n].first_child != 0) {
        nodes = nodes
            .iter()
            .flat_map(|&n| [0, 1].map(|side| tree.nodes[n].first_child + side))
            .collect();
    }
    nodes.into_iter().map(Route::Pruned).collect()
}

/// Rows in the order of their places, so that a panel's queries want the same leaves.
fn sorted(rows: &[usize], keys: &[u32], slots: usize) -> Vec<usize> {
    // A counting sort, with about as many buckets as rows at the most.
    let shift = (slots / rows.len()).max(1).ilog2();
    let mut starts = vec![0u32; (slots >> shift) + 2];
    keys.iter().for_each(|&key| starts[(key >> shift) as usize + 1] += 1);
    (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
    let mut sorted = vec![0; rows.len()];
    for (&row, &key) in rows.iter().zip(keys) {
        let next = &mut starts[(key >> shift) as usize];
        sorted[*next as usize] = row;
        *next += 1;
    }
    sorted
}
