//! Which instruction set runs.

use std::sync::OnceLock;

use crate::error::{Error, Result};

/// An instruction set, with the proof that this processor has it.
#[derive(Debug, Clone, Copy)]
pub enum Level {
    Scalar(fearless_simd::Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

/// Evaluates `$body` compiled for `$level`, with `$simd` bound to its token.
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            $crate::kernels::simd::Level::Scalar($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::simd::Level::Avx2($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::simd::Level::Avx512($simd) => dispatch!(@enter $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::kernels::simd::Level::Neon($simd) => dispatch!(@enter $simd, $body),
        }
    };
    (@enter $simd:ident, $body:expr) => {
        $crate::kernels::simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;

impl Level {
    /// Every level this processor has, slowest first.
    pub fn available() -> Vec<Self> {
        #[allow(unused_mut, reason = "other architectures have the scalar level alone")]
        let mut levels = vec![Self::Scalar(fearless_simd::Fallback::new())];
        #[cfg(target_arch = "x86_64")]
        {
            levels.extend(fearless_simd::Level::new().as_avx2().map(Self::Avx2));
            levels.extend(fearless_simd::Level::new().as_avx512().map(Self::Avx512));
        }
        #[cfg(target_arch = "aarch64")]
        levels.extend(fearless_simd::Level::new().as_neon().map(Self::Neon));
        levels
    }

    /// The level named by `CLASSICNETS_SIMD`, else the best one. Decided once per process.
    pub fn chosen() -> Result<Self> {
        static CHOSEN: OnceLock<Result<Level>> = OnceLock::new();
        CHOSEN
            .get_or_init(|| Self::named(&std::env::var("CLASSICNETS_SIMD").unwrap_or_default()))
            .clone()
    }

    fn named(name: &str) -> Result<Self> {
        let levels = Self::available();
        let wanted = |level: &&Self| name.is_empty() || level.name().eq_ignore_ascii_case(name);
        levels.iter().rfind(wanted).copied().ok_or_else(|| {
            let names: Vec<_> = levels.iter().map(|level| level.name()).collect();
            Error::Invalid(format!(
                "CLASSICNETS_SIMD is {name:?}, but this processor offers: {}",
                names.join(", ")
            ))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar(_) => "scalar",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }

    /// Whether `mul_add` rounds once, not twice.
    pub fn fuses(self) -> bool {
        !matches!(self, Self::Scalar(_))
    }

    /// How many values of `T` one vector holds.
    pub fn lanes<T>(self) -> usize {
        let bytes = match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => 32,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => 64,
            _ => 16,
        };
        bytes / size_of::<T>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::simd::{Simd, lanes};

    #[test]
    fn lane_counts_match_the_vector_types() {
        fn counts<S: Simd>(_: S) -> (usize, usize) {
            (lanes::<f32, S>(), lanes::<f64, S>())
        }
        for level in Level::available() {
            let expected = (level.lanes::<f32>(), level.lanes::<f64>());
            assert_eq!(dispatch!(level, simd => counts(simd)), expected);
        }
    }

    #[test]
    fn levels_are_found_by_name() {
        assert_eq!(Level::named("SCALAR").unwrap().name(), "scalar");
        assert_eq!(Level::named("").unwrap().name(), Level::available().last().unwrap().name());
        assert!(Level::named("mmx").unwrap_err().to_string().contains("offers: scalar"));
    }
}
