//! How the learning rate changes between epochs. All but the cosine are scikit-learn's.

/// The adaptive schedule gives up at a rate this low.
const LOWEST_RATE: f64 = 1e-6;

/// A schedule sets a factor on the initial rate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Schedule {
    Constant,
    /// The rate is divided by `(rows seen + 1)` to this power.
    InverseScaling(f64),
    /// The rate is divided by 5 whenever progress stalls.
    Adaptive,
    /// Half a cosine wave takes the rate to zero over this many rows (Loshchilov and Hutter 2017).
    Cosine(u64),
}

impl Schedule {
    /// The factor for the next epoch.
    pub(super) fn after_epoch(self, factor: f64, rows_seen: u64) -> f64 {
        match self {
            Self::InverseScaling(power) => (rows_seen as f64 + 1.0).powf(-power),
            Self::Cosine(rows) => {
                0.5 + 0.5 * (std::f64::consts::PI * (rows_seen as f64 / rows as f64).min(1.0)).cos()
            }
            Self::Constant | Self::Adaptive => factor,
        }
    }

    /// The factor to go on with once progress has stalled, or `None` to stop.
    pub(super) fn after_stall(self, factor: f64, initial_rate: f64) -> Option<f64> {
        (self == Self::Adaptive && initial_rate * factor > LOWEST_RATE).then_some(factor / 5.0)
    }
}
