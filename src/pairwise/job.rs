//! One wave of queries on one tier: ordered in space, cut into tasks, swept and written out.

mod winners;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::metric::Metric;
use super::panel::{Form, Panel, Tier};
use super::prototypes::{Prototypes, Rounded};
use super::walk::{Route, walk};
use super::{Batch, Merge, Reduction, Rounding};
use crate::error::{Result, collected, filled, reserve};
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
    /// Its index in the outcome.
    pub lane: usize,
    pub rounding: Rounding,
}

/// Writes one query's result. Returning `false` asks for the query again on the exact tier.
pub(super) type Finish<'a, Outcome, Out> =
    &'a (dyn Fn(&mut Outcome, &Query, &mut [Out]) -> bool + Sync);

/// What all the waves of one call share.
pub(super) struct Work<'a, R, Outcome, Out> {
    pub runtime: &'a Runtime<'a>,
    pub reduction: &'a R,
    pub data: Data<'a>,
    pub out_width: usize,
    pub finish: Finish<'a, Outcome, Out>,
}

pub(super) struct Job<'a, R, Outcome, Out> {
    work: &'a Work<'a, R, Outcome, Out>,
    /// The wave's own part of the output, from `first_row` on.
    out: Disjoint<'a, Out>,
    first_row: usize,
    /// The rows that still lack a certified result. They start distinct, and this module only
    /// permutes them and drops some. The writes to `out` rest on that.
    pending: Vec<usize>,
    sorts: bool,
    /// Whether its tasks may go to other threads.
    has_threads: bool,
    /// Tiles computed and tiles met, over the pruned walks so far.
    walked: [AtomicUsize; 2],
}

/// Whether skipping saved enough to cover the boxes' cost.
fn pays(computed: usize, met: usize) -> bool {
    8 * computed <= 7 * met
}

impl<'a, R: Sync, Outcome: Merge + Send, Out: Send + Sync> Job<'a, R, Outcome, Out> {
    /// A job for as many rows, from `first_row` on, as `out` has room for.
    pub fn new(
        work: &'a Work<'a, R, Outcome, Out>,
        first_row: usize,
        out: &'a mut [Out],
        sorts: bool,
        has_threads: bool,
    ) -> Result<Self> {
        let pending = collected(first_row..first_row + out.len() / work.out_width)?;
        let (out, walked) = (Disjoint::new(out), Default::default());
        Ok(Self { work, out, first_row, pending, sorts, has_threads, walked })
    }

    pub fn has_paid(&self) -> bool {
        pays(self.walked[0].load(Relaxed), self.walked[1].load(Relaxed))
    }

    /// The work to declare to the runtime, which keeps small work on the current thread.
    fn declared(&self, work: usize) -> usize {
        if self.has_threads { work } else { 0 }
    }

    pub fn rounded_tiers<T: Real>(
        &mut self,
        prototypes: &'a Prototypes,
        rounded: &'a Rounded<T>,
    ) -> Result<()>
    where
        R: Reduction<T, Outcome = Outcome>,
    {
        forms(prototypes, rounded)
            .iter()
            .try_for_each(|&form| self.run(Tier::rounded(prototypes, rounded, form)))
    }

    /// Scores the pending rows on one tier. Those that it cannot certify stay pending.
    pub fn run<T: Real>(&mut self, tier: Tier<T>) -> Result<()>
    where
        R: Reduction<T, Outcome = Outcome>,
    {
        let mut rows = std::mem::take(&mut self.pending);
        if rows.is_empty() {
            return Ok(());
        }
        let (prototypes, width) = (tier.prototypes, VECTORS * self.work.runtime.level.lanes::<T>());
        let prunes = R::SKIPS && prototypes.tree.is_some();
        if prunes && rows.len() > width && self.sorts {
            rows = sorted(&rows, &self.locate(tier, &rows)?, prototypes.count())?;
        }
        let panel_work = width * prototypes.count() * (prototypes.dims() + 8);
        let work = panel_work.saturating_mul(rows.len().div_ceil(width));
        let tasks = rows.chunks(width * PANELS);
        let parts = (FEWEST_TASKS / tasks.len()).min(work / tasks.len() / PART_WORK);
        let routes = routes(prototypes, prunes, parts);

        let mut left: Vec<Vec<usize>> = vec![Vec::new(); tasks.len()];
        if let [route] = &routes[..] {
            self.work.runtime.for_each(
                self.declared(work),
                tasks.zip(&mut left),
                || Ok((Vec::new(), Batch::new(self.work.runtime.level)?)),
                |(panels, batch), (rows, left)| {
                    if !self.has_threads {
                        self.work.runtime.check()?;
                    }
                    let outcomes = self.sweep(tier, panels, batch, rows, route)?;
                    *left = self.write(rows, panels, outcomes);
                    Ok(())
                },
            )?;
        } else {
            let pieces: Vec<_> =
                tasks.clone().flat_map(|rows| routes.iter().map(move |r| (rows, r))).collect();
            let swept = self.work.runtime.map(
                self.declared(work),
                pieces.into_iter(),
                |(rows, route)| {
                    let (mut panels, mut batch) =
                        (Vec::new(), Batch::new(self.work.runtime.level)?);
                    self.sweep(tier, &mut panels, &mut batch, rows, route)
                        .map(|outcomes| (panels, outcomes))
                },
            )?;
            let mut swept = swept.into_iter();
            for (rows, left) in tasks.zip(&mut left) {
                let (panels, mut outcomes) = swept.next().expect("a result for each piece");
                for (_, more) in swept.by_ref().take(routes.len() - 1) {
                    let pairs = outcomes.iter_mut().flatten().zip(more.into_iter().flatten());
                    pairs.for_each(|(outcome, more)| outcome.merge(more));
                }
                *left = self.write(rows, &panels, outcomes);
            }
        }
        reserve(&mut self.pending, left.iter().map(Vec::len).sum())?;
        self.pending.extend(left.into_iter().flatten());
        Ok(())
    }

    /// For each row, the slot it falls beside in the tree.
    fn locate<T: Real>(&self, tier: Tier<T>, rows: &[usize]) -> Result<Vec<u32>>
    where
        R: Reduction<T>,
    {
        if let Some((hints, slots)) = self.work.reduction.hints() {
            let slot = |&row: &usize| slots.get(hints[row] as usize).copied().unwrap_or(0);
            return collected(rows.iter().map(slot));
        }
        let (prototypes, level) = (tier.prototypes, self.work.runtime.level);
        let tree = prototypes.tree.as_ref().expect("only called with a tree");
        let (mut keys, batch) = (filled(&[rows.len()], 0u32)?, 512);
        self.work.runtime.for_each(
            self.declared(rows.len() * (prototypes.dims() + 8) * 64),
            rows.chunks(batch).zip(keys.chunks_mut(batch)),
            || Panel::new(tier, self.work.data, level, R::CERTIFIES),
            |panel, (rows, keys)| {
                for (rows, keys) in rows.chunks(panel.width).zip(keys.chunks_mut(panel.width)) {
                    self.pack(panel, rows, true)?;
                    tree.locate(&panel.projections, panel.width, keys);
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
        let len = self.work.data.columns().min(64);
        for &row in rows {
            match self.work.data {
                Data::Single(matrix) => prefetch(matrix.row(row).as_ptr(), len + 15),
                Data::Double(matrix) => prefetch(matrix.row(row).as_ptr(), len + 7),
            }
        }
    }

    fn pack<T: Real>(&self, panel: &mut Panel<T>, rows: &[usize], projects: bool) -> Result<()>
    where
        R: Reduction<T>,
    {
        pack(self.work.runtime.level, panel, rows, projects)?;
        for lane in (0..rows.len()).filter(|_| R::CERTIFIES && !panel.tier.is_exact) {
            panel.usable[lane] &= self.work.reduction.accepts(&panel.rounding(lane));
        }
        Ok(())
    }

    /// One task. Its first panel tries skipping, and the rest follow only if that paid.
    fn sweep<'t, T: Real>(
        &self,
        tier: Tier<'t, T>,
        panels: &mut Vec<Panel<'t, T>>,
        batch: &mut Batch<T>,
        rows: &[usize],
        route: &Route,
    ) -> Result<Vec<Option<Outcome>>>
    where
        'a: 't,
        R: Reduction<T, Outcome = Outcome>,
    {
        let (runtime, reduction, prototypes) =
            (self.work.runtime, self.work.reduction, tier.prototypes);
        let close = |panel: &Panel<T>, partial| {
            dispatch!(runtime.level, simd => reduction.close(simd, panel, partial)).map(Some)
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
                panels.push(Panel::new(tier, self.work.data, runtime.level, R::CERTIFIES)?);
            }
            let panel = &mut panels[index];
            self.pack(panel, rows, prunes)?;
            panel.is_alone = tiles.len() == prototypes.tiles();
            self.prefetch(upcoming.next().unwrap_or_default());
            outcomes.push(None);
            if !panel.usable.contains(&true) {
                continue;
            }
            let mut partial = reduction.start(panel)?;
            if prunes {
                computed += walk(runtime, reduction, panel, &mut partial, batch, route.clone())?;
                met += tiles.len();
                prunes = pays(computed, met);
                outcomes[index] = close(panel, partial)?;
            } else {
                waiting.push((index, partial));
            }
        }
        self.walked[0].fetch_add(computed, Relaxed);
        self.walked[1].fetch_add(met, Relaxed);

        let block = BLOCK_BYTES.div_ceil(ROWS * prototypes.dims() * size_of::<T>());
        for block in ranges(if waiting.is_empty() { 0 } else { tiles.len() }, block) {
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
            outcomes[index] = close(&panels[index], partial)?;
        }
        Ok(outcomes)
    }

    /// Finishes one task, whose `rows` are a part of the pending ones that no other task has.
    fn write<T: Real>(
        &self,
        rows: &[usize],
        panels: &[Panel<T>],
        outcomes: Vec<Option<Outcome>>,
    ) -> Vec<usize>
    where
        R: Reduction<T>,
    {
        let (mut left, out_width) = (Vec::new(), self.work.out_width);
        let groups = rows.chunks(VECTORS * self.work.runtime.level.lanes::<T>());
        for ((rows, panel), mut outcome) in groups.zip(panels).zip(outcomes) {
            for (lane, &row) in rows.iter().enumerate() {
                let start = (row - self.first_row) * out_width;
                // SAFETY: pending rows are distinct, and `run` gives each to one task.
                let out = unsafe { self.out.part(start..start + out_width) };
                let rounding =
                    if R::CERTIFIES { panel.rounding(lane) } else { Rounding::default() };
                let query = Query { row, lane, rounding };
                let outcome = outcome.as_mut().filter(|_| panel.usable[lane]);
                let is_certain =
                    outcome.is_some_and(|outcome| (self.work.finish)(outcome, &query, out));
                if !is_certain && !panel.tier.is_exact {
                    left.push(row);
                }
            }
        }
        self.work.runtime.advance(rows.len() - left.len());
        left
    }
}

/// The rounded tiers, in the order in which a row tries them.
fn forms<T>(prototypes: &Prototypes, rounded: &Rounded<T>) -> &'static [Form] {
    match prototypes.space.metric {
        Metric::Manhattan => &[Form::Differences],
        Metric::Euclidean if prototypes.space.allows_missing => &[Form::Product, Form::Differences],
        Metric::Cosine if rounded.directions.is_some() => &[Form::Product, Form::Differences],
        _ => &[Form::Product],
    }
}

/// Not generic over the reduction, so that it is compiled once.
#[inline(never)]
fn pack<T: Real>(level: Level, panel: &mut Panel<T>, rows: &[usize], projects: bool) -> Result<()> {
    dispatch!(level, simd => panel.pack(simd, rows, projects))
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

/// Rows in the order of their slots, so that a panel's queries want the same leaves.
fn sorted(rows: &[usize], keys: &[u32], slots: usize) -> Result<Vec<usize>> {
    // A counting sort, with about as many buckets as rows at the most.
    assert_eq!(keys.len(), rows.len(), "only then is the result a permutation");
    let shift = (slots / rows.len()).max(1).ilog2();
    let mut starts = filled(&[(slots >> shift) + 2], 0u32)?;
    keys.iter().for_each(|&key| starts[(key >> shift) as usize + 1] += 1);
    (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
    let mut sorted = filled(&[rows.len()], 0)?;
    for (&row, &key) in rows.iter().zip(keys) {
        let next = &mut starts[(key >> shift) as usize];
        sorted[*next as usize] = row;
        *next += 1;
    }
    Ok(sorted)
}
