//! Runs a reduction over all queries, in waves. A wave goes through the tiers of precision, each
//! taking the rows that the one before could not certify.

use super::job::{Finish, Job, Query, Work};
use super::panel::Tier;
use super::prototypes::{Precision, Prototypes};
use super::{Merge, Reduction};
use crate::error::{Error, Result, require};
use crate::matrix::Data;
use crate::runtime::Runtime;

/// A wave's rows are sorted together. With this many for each prototype, a panel's queries fall
/// beside the same one or two, and more would only push the wave out of the cache.
const ROWS_A_PROTOTYPE: usize = 12;
const SMALLEST_WAVE: usize = 1 << 12;
/// About 3 MB of indices.
const LARGEST_WAVE: usize = 1 << 17;

impl Prototypes {
    /// Fills `out`, which has the same number of values for each row of `data`.
    pub fn reduce<R, Outcome: Merge + Send, Out: Send + Sync>(
        &self,
        runtime: &Runtime,
        reduction: &R,
        data: Data,
        out: &mut [Out],
        finish: impl Fn(&mut Outcome, &Query, &mut [Out]) -> bool + Sync,
    ) -> Result<()>
    where
        R: Reduction<f32, Outcome = Outcome> + Reduction<f64, Outcome = Outcome>,
    {
        self.in_waves(runtime, reduction, data, out, &finish, |job, this| match &this.rounded {
            Precision::Single(rounded) => job.rounded_tiers(this, rounded),
            Precision::Double(rounded) => job.rounded_tiers(this, rounded),
            Precision::TooLarge => Ok(()),
        })
    }

    /// [`Self::reduce`] on the exact tier alone.
    pub fn reduce_exactly<R: Reduction<f64>, Out: Send + Sync>(
        &self,
        runtime: &Runtime,
        reduction: &R,
        data: Data,
        out: &mut [Out],
        finish: impl Fn(&mut R::Outcome, &Query, &mut [Out]) -> bool + Sync,
    ) -> Result<()> {
        self.reduce_on(None, runtime, reduction, data, out, finish)
    }

    /// [`Self::reduce`] on a tier of the caller's own, if any, and then on the exact one.
    pub(super) fn reduce_on<R: Reduction<f64>, Out: Send + Sync>(
        &self,
        tier: Option<Tier<f64>>,
        runtime: &Runtime,
        reduction: &R,
        data: Data,
        out: &mut [Out],
        finish: impl Fn(&mut R::Outcome, &Query, &mut [Out]) -> bool + Sync,
    ) -> Result<()> {
        self.in_waves(runtime, reduction, data, out, &finish, |job, _| {
            tier.map_or(Ok(()), |tier| job.run(tier))
        })
    }

    pub(super) fn in_waves<R: Reduction<f64>, Out: Send + Sync>(
        &self,
        runtime: &Runtime,
        reduction: &R,
        data: Data,
        out: &mut [Out],
        finish: Finish<R::Outcome, Out>,
        first_try: impl for<'b> Fn(&mut Job<'b, R, R::Outcome, Out>, &'b Self) -> Result<()> + Sync,
    ) -> Result<()> {
        data.require_columns(self.dims())?;
        let out_width = (out.len() / data.rows().max(1)).max(1);
        require!(out_width * data.rows() == out.len(), "the output does not match the rows");
        let work = Work { runtime, reduction, data, out_width, finish };
        let run = |(first_row, out): (usize, &mut [Out]), sorts: bool, has_threads: bool| {
            let mut job = Job::new(&work, first_row, out, sorts, has_threads)?;
            first_try(&mut job, self)?;
            job.run(Tier::exact(self)).map(|()| job.has_paid())
        };
        let wanted = (ROWS_A_PROTOTYPE * self.count()).clamp(SMALLEST_WAVE, LARGEST_WAVE);
        let size = data.rows().div_ceil(data.rows().div_ceil(wanted).max(1)).max(1);
        let mut waves = (0..data.rows()).step_by(size).zip(out.chunks_mut(size * out_width));
        // The first wave shows whether sorting pays. Whole waves then go to single threads, which
        // share nothing, as long as there is one for each. Neither choice changes a result.
        let outcome = waves.next().map_or(Ok(()), |first| {
            let sorts = run(first, true, true)?;
            let solo =
                if waves.len() > 1 { waves.len() - waves.len() % runtime.threads() } else { 0 };
            runtime.map(usize::MAX, waves.by_ref().take(solo), |wave| run(wave, sorts, false))?;
            waves.try_for_each(|wave| run(wave, sorts, true).map(drop))
        });
        if let Err(Error::BadValue { .. }) = outcome {
            // Rows are not met in order, and the message should name the first.
            data.check(self.space.allows_missing)?;
        }
        outcome
    }
}
