//! The kernel: a binary counter for each pattern, with one pattern in each bit of a vector.
//!
//! A plane is a vector that holds one bit of every pattern in a block. Logic gates add up the
//! planes that a query names, at 4.5 operations a plane for 256 patterns on AVX2, and compare the
//! totals with the query's limit. Only a block with a pattern under the limit leaves the registers.
//!
//! This is bit slicing, with the planes added through a tree of carry-save adders as in the
//! Harley-Seal population count (Muła, Kurz and Lemire, "Faster population counts using AVX2
//! instructions", 2018). There the bits of one long vector are counted; here each has its own total.

use crate::kernels::simd::*;

/// Planes are added this many at a time.
pub const BATCH: usize = 16;
/// The counter sizes in bits for which the kernel is compiled.
pub const DEPTHS: [usize; 8] = [6, 7, 8, 9, 10, 11, 14, DEEPEST];
const DEEPEST: usize = 26;

/// A query, as the planes to add and the test that a total must pass.
#[derive(Default)]
pub struct Probe {
    /// Where each plane starts in a block, in words. The length is a multiple of [`BATCH`].
    pub offsets: Vec<u32>,
    /// All ones if a low total means a near pattern. A total XOR this is its *closeness*.
    pub flip: u32,
    /// The closeness of an exact match.
    pub origin: u32,
    /// No pattern can pass any more.
    pub is_done: bool,
    masks: [[u32; 2]; DEEPEST],
    last_mask: u32,
}

impl Probe {
    /// Lets a pattern pass if its closeness is at least `least`.
    ///
    /// From the lowest bit up, the verdict is ANDed with the closeness where `least` has a one and
    /// ORed where it has a zero. An OR is an AND of complements, which the masks bring about.
    #[inline(always)]
    pub fn demand(&mut self, least: u32, depth: usize) {
        let mut previous = 0;
        for (bit, masks) in self.masks[..depth].iter_mut().enumerate() {
            let complement = (least >> bit & 1).wrapping_sub(1);
            *masks = [previous ^ complement, self.flip ^ complement];
            previous = complement;
        }
        self.last_mask = previous;
    }
}

/// A block in which some pattern passed a probe. Each plane is one vector of words.
pub struct Hit<'a> {
    pub query: usize,
    /// Counted from the start of the tile.
    pub block: usize,
    pub passed: &'a [u32],
    /// The planes of every pattern's closeness, lowest bit first.
    pub closeness: &'a [u32],
}

pub type OnHit<'a> = &'a mut dyn FnMut(&mut Probe, Hit);

/// Runs every probe over the blocks in `tile`. A block's first `depth` planes are the totals to
/// start from, and each plane that a probe names adds two.
///
/// # Safety
/// For every offset of every probe, a whole vector from there must lie within `block_len`.
/// `on_hit` must keep that so.
pub unsafe fn sweep(
    level: Level,
    depth: usize,
    tile: &[u32],
    block_len: usize,
    probes: &mut [Probe],
    on_hit: OnHit,
) {
    macro_rules! at_depth {
        ($($index:literal)+) => {$(
            if depth == DEPTHS[$index] {
                // SAFETY: the caller's promise is the one that this needs.
                return dispatch!(level, simd => unsafe {
                    sweep_at::<_, { DEPTHS[$index] }>(simd, tile, block_len, probes, on_hit)
                });
            }
        )+};
    }
    at_depth!(0 1 2 3 4 5 6 7);
    unreachable!("the depth is one of DEPTHS");
}

/// # Safety
/// As for [`sweep`].
#[inline(always)]
unsafe fn sweep_at<S: Simd, const DEPTH: usize>(
    simd: S,
    tile: &[u32],
    block_len: usize,
    probes: &mut [Probe],
    on_hit: OnHit,
) {
    let words = S::u32s::LEN;
    assert!(block_len >= DEPTH * words && words <= MAX_LANES);
    let mut spilled = [[0; MAX_LANES]; DEPTH];
    let spilled = &mut spilled.as_flattened_mut()[..DEPTH * words];
    for (query, probe) in probes.iter_mut().enumerate() {
        let (mut rest, mut block) = (tile, 0);
        while let (Some((planes, after)), false) = (rest.split_at_checked(block_len), probe.is_done)
        {
            let mut total = [S::u32s::splat(simd, 0); DEPTH];
            for bit in 0..DEPTH {
                total[bit] = S::u32s::from_slice(simd, &planes[bit * words..][..words]);
            }
            for batch in probe.offsets.as_chunks().0 {
                // SAFETY: the caller promises that the offsets' vectors lie within a block.
                unsafe { add_batch(simd, planes, batch, &mut total) };
            }
            let mut passed = S::u32s::splat(simd, !0);
            for bit in 0..DEPTH {
                passed = (passed ^ probe.masks[bit][0]) & (total[bit] ^ probe.masks[bit][1]);
            }
            if !passed.simd_eq(probe.last_mask).all_true() {
                for bit in 0..DEPTH {
                    (total[bit] ^ probe.flip).store_slice(&mut spilled[bit * words..][..words]);
                }
                let passed = passed ^ probe.last_mask;
                on_hit(probe, Hit { query, block, passed: passed.as_slice(), closeness: spilled });
            }
            (rest, block) = (after, block + 1);
        }
    }
}

/// Two bits of equal weight, held as one of them and whether they differ.
#[derive(Clone, Copy)]
struct Pair<S: Simd> {
    either: S::u32s,
    differ: S::u32s,
}

/// Adds two pairs to `sum` and returns the two carries. In this form that takes eight gates,
/// where two full adders take ten.
#[inline(always)]
fn add_pairs<S: Simd>(sum: &mut S::u32s, first: Pair<S>, second: Pair<S>) -> Pair<S> {
    let between = *sum ^ first.differ;
    // Each carry XOR `between`.
    let first_carry = first.differ | (first.either ^ *sum);
    let second_carry = !second.differ & (second.either ^ between);
    *sum = between ^ second.differ;
    Pair { either: first_carry ^ between, differ: first_carry ^ second_carry }
}

/// # Safety
/// A whole vector from each offset must lie within `planes`.
#[inline(always)]
unsafe fn add_batch<S: Simd, const DEPTH: usize>(
    simd: S,
    planes: &[u32],
    offsets: &[u32; BATCH],
    total: &mut [S::u32s; DEPTH],
) {
    macro_rules! plane {
        ($at:expr) => {{
            let start = offsets[$at] as usize;
            // SAFETY: the caller promises that this range is in bounds.
            S::u32s::from_slice(simd, unsafe { planes.get_unchecked(start..start + S::u32s::LEN) })
        }};
    }
    macro_rules! add_eight {
        ($at:expr) => {{
            let (low, high) = (add_four!($at), add_four!($at + 4));
            add_pairs::<S>(&mut total[2], low, high)
        }};
    }
    macro_rules! add_four {
        ($at:expr) => {{
            let (a, c) = (plane!($at), plane!($at + 2));
            let first = Pair { either: a, differ: a ^ plane!($at + 1) };
            add_pairs::<S>(&mut total[1], first, Pair { either: c, differ: c ^ plane!($at + 3) })
        }};
    }
    let (low, high) = (add_eight!(0), add_eight!(8));
    let last = add_pairs::<S>(&mut total[3], low, high);
    let mut carry = last.either ^ (last.differ & (last.either ^ total[4]));
    total[4] ^= last.differ;
    for bit in 5..DEPTH {
        (total[bit], carry) = (total[bit] ^ carry, total[bit] & carry);
    }
}
