//! A metric with the scaling of its features.

use super::metric::{Metric, Plain};
use crate::error::{Result, copied, filled, require};
use crate::matrix::Data;

/// A metric on features scaled as `(x - offset) * gain`.
///
/// Rows stay in the data's units and each *difference* is multiplied by its gain, because
/// scaling first would round away small differences between large values.
#[derive(Debug, Clone)]
pub struct Space {
    pub(super) metric: Metric,
    /// Whether NaN in a query means "not observed".
    pub(super) allows_missing: bool,
    /// Applied to differences of points.
    pub(super) gain: Vec<f64>,
    /// Cosine only: the offset and gain that apply before a row is brought to unit length.
    pub(super) before_length: Option<(Vec<f64>, Vec<f64>)>,
}

impl Space {
    pub fn new(metric: Metric, offset: &[f64], gain: &[f64], allows_missing: bool) -> Result<Self> {
        require!(!gain.is_empty() && offset.len() == gain.len(), "one scale a feature is needed");
        require!(
            offset.iter().chain(gain).all(|value| value.is_finite())
                && gain.iter().all(|&gain| gain >= 0.0),
            "feature scales must be finite and not negative"
        );
        let (gain, before_length) = match metric {
            Metric::Cosine => (filled(&[gain.len()], 1.0)?, Some((copied(offset)?, copied(gain)?))),
            _ => (copied(gain)?, None),
        };
        Ok(Self { metric, allows_missing, gain, before_length })
    }

    pub fn euclidean(gain: &[f64]) -> Result<Self> {
        Self::new(Metric::Euclidean, &filled(&[gain.len()], 0.0)?, gain, false)
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    pub fn dims(&self) -> usize {
        self.gain.len()
    }

    /// The point that stands for a row: the row itself, or its direction under the cosine metric.
    #[inline(always)]
    pub(super) fn read(&self, data: Data, row: usize, point: &mut [f64]) {
        data.read(row, point);
        if let Some((offset, gain)) = &self.before_length {
            direction(point, offset, gain);
        }
    }

    /// Fills `out` with the point of each row.
    pub fn points(&self, data: Data, out: &mut [f64]) -> Result<()> {
        data.require_columns(self.dims())?;
        data.check(self.allows_missing)?;
        let points = out.chunks_exact_mut(self.dims()).zip(0..data.rows());
        points.for_each(|(point, row)| self.read(data, row, point));
        Ok(())
    }

    /// Turns `row` into its scaled differences from `other`, which it may overwrite. Under the
    /// cosine metric they are those of the two directions, over the features that `row` has.
    #[inline]
    pub fn subtract(&self, row: &mut [f64], other: &mut [f64]) {
        if let Some((offset, gain)) = &self.before_length {
            other.iter_mut().zip(&*row).filter(|(_, x)| x.is_nan()).for_each(|(w, x)| *w = *x);
            direction(row, offset, gain);
            direction(other, offset, gain);
        }
        row.iter_mut().zip(other).zip(&self.gain).for_each(|((x, w), gain)| *x = (*x - *w) * gain);
    }

    /// The distance that users see, from the engine's separation.
    pub fn distance(&self, separation: f64) -> f64 {
        self.metric.distance(Plain, separation)
    }
}

fn direction(point: &mut [f64], offset: &[f64], gain: &[f64]) {
    if point.iter().any(|value| value.abs() > crate::matrix::LARGEST) {
        return; // Left as it is, to be refused.
    }
    let mut largest = 0f64;
    for k in 0..point.len() {
        point[k] = (point[k] - offset[k]) * gain[k];
        largest = largest.max(point[k].abs());
    }
    if largest >= f64::MIN_POSITIVE {
        // Dividing by the largest first keeps the squares from overflowing or vanishing.
        let shrink = 1.0 / largest;
        let squares = point.iter().map(|value| (value * shrink).powi(2).max(0.0));
        let factor = shrink / squares.sum::<f64>().sqrt();
        point.iter_mut().for_each(|value| *value *= factor);
    }
}
