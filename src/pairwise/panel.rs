//! A panel of queries, packed into the vector lanes.

mod scores;

use scores::RUN;

use super::prototypes::{Prototypes, Rounded, largest_square};
use super::rounding::{Rounding, unit, worst_error};
use super::space::Metric;
use super::{MAX_PANEL, PerQuery};
use crate::error::{Error, Result};
use crate::kernels::simd::*;
use crate::kernels::tile::{self, ROWS, VECTORS};
use crate::matrix::{Aligned, Data, LARGEST};

/// The arithmetic behind a score, fastest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `x·w - ‖w‖²/2`: one multiply-add a feature, but it cancels far from the centre.
    Product,
    /// `-Σ (gain · (x - w))² / 2`, where a missing feature has no gain.
    Squares,
    /// `-Σ |gain · (x - w)|`.
    Absolutes,
    /// The cosine over the observed features, less one.
    Angle,
}

/// Which copy of the prototypes a panel meets, and how.
#[derive(Clone, Copy)]
pub(super) struct Tier<'a, T> {
    pub prototypes: &'a Prototypes,
    pub form: Form,
    values: &'a [T],
    bias: &'a [T],
    frame: Option<&'a [[T; 2]]>,
    largest: f64,
    /// Points are taken as given, in float64, and nothing is left to fall back on.
    pub is_exact: bool,
}

impl<'a, T: Real> Tier<'a, T> {
    pub fn rounded(prototypes: &'a Prototypes, rounded: &'a Rounded<T>, form: Form) -> Self {
        Self {
            prototypes,
            form,
            values: &rounded.values,
            bias: &rounded.bias,
            frame: rounded.frame.as_deref(),
            largest: rounded.largest,
            is_exact: false,
        }
    }
}

impl<'a> Tier<'a, f64> {
    pub fn exact(prototypes: &'a Prototypes) -> Self {
        let form = match prototypes.space.metric {
            Metric::Euclidean => Form::Squares,
            Metric::Manhattan => Form::Absolutes,
            Metric::Cosine => Form::Angle,
        };
        Self {
            prototypes,
            form,
            values: &prototypes.exact,
            bias: &[],
            frame: None,
            largest: 0.0,
            is_exact: true,
        }
    }
}

pub struct Panel<'a, T> {
    pub(super) tier: Tier<'a, T>,
    data: Data<'a>,
    /// Whether it meets all the prototypes, so that its outcome is not merged with another.
    pub(super) is_alone: bool,
    /// Lanes: `VECTORS` vectors. Those past `rows` repeat the last query.
    pub(super) width: usize,
    pub(super) rows: Vec<usize>,
    /// Scratch: the queries in float64, one after another.
    points: Vec<f64>,
    /// `[feature][lane]`, as are `gains` and `sketches`.
    values: Aligned<T>,
    gains: Aligned<T>,
    pub(super) sketches: Aligned<T>,
    /// Whether this tier can score the lane.
    pub(super) usable: PerQuery<bool>,
    pub(super) incomplete: PerQuery<bool>,
    /// The distance from the centre: squared, or Manhattan.
    sizes: PerQuery<T>,
    steps: PerQuery<T>,
    /// Separation is `offset - score`.
    pub(super) offset: PerQuery<T>,
    /// Two scores rank surely once they differ by `slack + relative_slack · separation`.
    pub(super) slack: PerQuery<T>,
    pub(super) relative_slack: T,
    row: Vec<T>,
    /// For [`Self::by_repeats`], and empty where that does not pay.
    repeats: Vec<T>,
}

impl<'a, T: Real> Panel<'a, T> {
    pub(super) fn new(tier: Tier<'a, T>, data: Data<'a>, level: Level) -> Result<Self> {
        let (width, dims) = (VECTORS * level.lanes::<T>(), tier.prototypes.dims());
        let sketch = tier.prototypes.tree.as_ref().map_or(0, |tree| tree.axes.width());
        let gains = if tier.form == Form::Product { 0 } else { dims };
        Ok(Self {
            tier,
            data,
            is_alone: false,
            width,
            rows: Vec::with_capacity(width),
            points: vec![0.0; width * dims],
            values: Aligned::filled(&[dims, width], T::ZERO)?,
            gains: Aligned::filled(&[gains, width], T::ZERO)?,
            sketches: Aligned::filled(&[sketch, width], T::ZERO)?,
            usable: [false; MAX_PANEL],
            incomplete: [false; MAX_PANEL],
            sizes: [T::ZERO; MAX_PANEL],
            steps: [T::ZERO; MAX_PANEL],
            offset: [T::ZERO; MAX_PANEL],
            slack: [T::ZERO; MAX_PANEL],
            relative_slack: T::of(8.0 * worst_error::<T>(dims)),
            row: vec![T::ZERO; dims],
            repeats: Vec::new(),
        })
    }

    /// One query in float64, as the exact tier sees it.
    #[inline(always)]
    pub(super) fn read(&self, lane: usize, point: &mut [f64]) {
        self.tier.prototypes.space.read(self.data, self.rows[lane], point);
    }

    #[inline(always)]
    pub(super) fn rounding(&self, lane: usize) -> Rounding {
        let inexact = f64::from(!self.tier.is_exact);
        Rounding {
            square: self.sizes[lane].wide(),
            // A run's sum can reach twice the size of a score.
            steps: self.steps[lane].wide().min(if self.is_wide() {
                (2 * RUN + self.row.len() / RUN) as f64
            } else {
                f64::MAX
            }),
            largest: self.tier.largest,
            unit: inexact * unit::<T>(),
            tiny: inexact * T::TINY * self.row.len() as f64,
        }
    }

    /// The queries' distances from the centre, from lane `at` on.
    #[inline(always)]
    pub(super) fn lengths<S: Simd>(&self, simd: S, at: usize) -> Vector<T, S> {
        load(simd, &self.sizes, at).sqrt()
    }

    /// Loads up to `width` rows. Bad values surface as lanes that no tier but the exact one can
    /// use, and there as errors, so clean data is checked at no cost.
    #[inline(always)]
    pub(super) fn pack<S: Simd>(&mut self, simd: S, rows: &[usize], sketch: bool) -> Result<()> {
        self.rows.clear();
        self.rows.extend_from_slice(rows);
        self.incomplete.fill(false);
        match (T::matrix(self.data), self.tier.frame) {
            (Some(matrix), Some(frame)) if self.is_product() => {
                let start = |lane: usize| rows[lane.min(rows.len() - 1)] * frame.len();
                tile::turn_in(
                    simd,
                    matrix.values(),
                    start,
                    frame.len(),
                    &mut self.values,
                    #[inline(always)]
                    |k, column| (column - frame[k][0]) * frame[k][1],
                );
            }
            _ => self.convert()?,
        }
        self.measure(simd);
        self.repeats.clear();
        let (lanes, dims) = (lanes::<T, S>(), self.row.len());
        if self.is_product() && 2 * rows.len() <= lanes && dims >= 32 * rows.len() {
            for lane in 0..rows.len() {
                let features = self.values[lane..].iter().step_by(self.width).copied();
                let padded =
                    features.chain(std::iter::repeat(T::ZERO)).take(dims.next_multiple_of(lanes));
                self.repeats.extend(padded.flat_map(|value| [value; ROWS]));
            }
        }
        if sketch && let Some(tree) = &self.tier.prototypes.tree {
            tree.axes.sketch(simd, &self.values, &mut self.sketches);
        }
        if self.tier.is_exact {
            self.take_points_as_given();
        }
        Ok(())
    }

    /// Packs by way of float64: for rows of the other precision, and for masks and directions.
    #[inline(always)]
    fn convert(&mut self) -> Result<()> {
        let (prototypes, dims, width) = (self.tier.prototypes, self.row.len(), self.width);
        let (centre, gain) = (&prototypes.centre[..dims], &prototypes.space.gain[..dims]);
        let (row, values) = (&mut self.row[..dims], &mut self.values[..]);
        for (lane, point) in self.points.chunks_exact_mut(dims).enumerate() {
            prototypes.space.read(self.data, self.rows[lane.min(self.rows.len() - 1)], point);
            for k in 0..dims {
                row[k] = T::of((point[k] - centre[k]) * gain[k]);
            }
            for (across, &value) in values.chunks_exact_mut(width).zip(&*row) {
                across[lane] = value;
            }
        }
        if self.tier.form == Form::Product { Ok(()) } else { self.mask_missing() }
    }

    fn mask_missing(&mut self) -> Result<()> {
        let (space, dims) = (&self.tier.prototypes.space, self.row.len());
        for (lane, point) in self.points.chunks_exact(dims).enumerate() {
            for (column, &value) in point.iter().enumerate() {
                let at = column * self.width + lane;
                let missing = value.is_nan() && space.allows_missing;
                let is_fine =
                    value.abs() <= LARGEST && self.values[at].wide().abs() <= 4.0 * LARGEST;
                if self.tier.is_exact && !missing && !is_fine {
                    let row = self.rows[lane.min(self.rows.len() - 1)];
                    return Err(Error::BadValue { row, column, value });
                }
                let gain = if self.tier.is_exact { space.gain[column] } else { 1.0 };
                self.gains[at] = T::of(if missing { 0.0 } else { gain });
                if missing {
                    (self.values[at], self.incomplete[lane]) = (T::ZERO, true);
                }
            }
        }
        Ok(())
    }

    fn take_points_as_given(&mut self) {
        for (lane, point) in self.points.chunks_exact(self.row.len()).enumerate() {
            for (k, &value) in point.iter().enumerate() {
                self.values[k * self.width + lane] =
                    T::of(if value.is_nan() { 0.0 } else { value });
            }
        }
    }

    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S) {
        let (dims, lanes, zero) = (self.row.len(), lanes::<T, S>(), splat(simd, T::ZERO));
        let (mut sizes, mut steps) = ([zero; VECTORS], [zero; VECTORS]);
        for run in self.values.chunks(RUN * VECTORS * lanes) {
            let mut sums = [zero; VECTORS];
            for across in run.chunks_exact(VECTORS * lanes) {
                for half in 0..VECTORS {
                    let value = load(simd, across, half * lanes);
                    sums[half] +=
                        if self.tier.form == Form::Absolutes { value.abs() } else { value * value };
                    steps[half] += value.simd_eq(zero).select(zero, splat(simd, T::ONE));
                }
            }
            sizes = [sizes[0] + sums[0], sizes[1] + sums[1]];
        }
        let is_cosine = self.tier.prototypes.space.metric == Metric::Cosine;
        // A cosine is only known to the last digits of 1.
        let least = T::TINY * dims as f64 + f64::from(is_cosine) * 2.0 * worst_error::<f64>(dims);
        let per_size = if self.tier.is_exact { 0.0 } else { 2.2 * worst_error::<T>(dims) };
        for half in 0..VECTORS {
            let at = half * lanes;
            store::<T, S>(sizes[half], &mut self.sizes, at);
            store::<T, S>(steps[half], &mut self.steps, at);
            let offset =
                if self.tier.form == Form::Product { sizes[half] * T::of(0.5) } else { zero };
            store::<T, S>(offset, &mut self.offset, at);
            store::<T, S>(sizes[half].mul_add(T::of(per_size), T::of(least)), &mut self.slack, at);
        }
        // Past this width the second-order terms of the error bounds are no longer small.
        let is_narrow = worst_error::<T>(dims) < 1e-3;
        for lane in 0..VECTORS * lanes {
            let fits = self.sizes[lane].wide() <= largest_square::<T>().min(LARGEST) && is_narrow;
            let has_direction =
                !is_cosine || self.points[lane * dims..][..dims].iter().any(|&value| value != 0.0);
            self.usable[lane] =
                lane < self.rows.len() && (self.tier.is_exact || fits && has_direction);
        }
    }
}
