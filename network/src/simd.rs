//! Vector instructions, chosen when the program runs, so that one build suits every CPU.

use super::lanes::LANES;

/// Four-bit weights for 16 rows and 32 columns. Byte `4 * row + i` of part `p` holds column
/// `8 * p + i` in its low half and column `8 * p + 4 + i` in its high half.
pub type Nibbles = [[u8; 64]; 4];

/// Thirty-two inputs at eight bits.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Run {
    pub levels: [i8; 32],
    pub scale: f32,
    /// Of the inputs as rounded.
    pub sum: f32,
}

impl Run {
    /// Levels `4 * n` to `4 * n + 3` as one number.
    #[inline(always)]
    fn four(&self, n: usize) -> i32 {
        bytemuck::cast(self.levels.as_chunks::<4>().0[n])
    }
}

/// The one step that the compiler cannot turn into good vector code by itself.
pub trait Dot: Copy {
    /// Each row's dot product with each run's levels.
    fn dot<const N: usize>(self, weights: &Nibbles, runs: &[Run; N]) -> [[i32; LANES]; N];
}

/// Work that is compiled once for each instruction set. `run` must be `#[inline(always)]`.
pub trait Kernel {
    fn run(self, isa: impl Dot);
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub enum Simd {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(arm::Neon),
    Portable,
}

impl Simd {
    /// All that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            arm::Neon::detect().map(Self::Neon),
            Some(Self::Portable),
        ]
        .into_iter()
        .flatten()
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    pub fn run(self, kernel: impl Kernel) {
        // SAFETY: only `detect` makes these values, and only on a CPU that has the instructions.
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) => unsafe { isa.run(kernel) },
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => unsafe { isa.run(kernel) },
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => unsafe { isa.run(kernel) },
            Self::Portable => kernel.run(Portable),
        }
    }
}

#[derive(Clone, Copy)]
struct Portable;

impl Dot for Portable {
    #[inline(always)]
    fn dot<const N: usize>(self, weights: &Nibbles, runs: &[Run; N]) -> [[i32; LANES]; N] {
        runs.each_ref().map(|run| {
            let mut products = [0i16; 64];
            for (p, part) in weights.iter().enumerate() {
                let low: [i8; 64] = bytemuck::cast([run.four(2 * p); LANES]);
                let high: [i8; 64] = bytemuck::cast([run.four(2 * p + 1); LANES]);
                for i in 0..64 {
                    products[i] += i16::from(part[i] & 15) * i16::from(low[i])
                        + i16::from(part[i] >> 4) * i16::from(high[i]);
                }
            }
            std::array::from_fn(|row| products[4 * row..][..4].iter().map(|&p| i32::from(p)).sum())
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute_copy;

    use super::{Dot, Kernel, LANES, Nibbles, Run};

    /// Asks for the tile a page ahead, since the CPU's own prefetching stops at each page's end.
    #[inline(always)]
    fn prefetch(weights: &Nibbles) {
        for line in 0..5 {
            let ahead = weights.as_ptr().cast::<i8>().wrapping_add(4096 + 64 * line);
            // SAFETY: a prefetch may name any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(ahead) };
        }
    }

    #[derive(Clone, Copy, Debug)]
    pub struct Avx512(());

    impl Avx512 {
        pub fn detect() -> Option<Self> {
            (is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni"))
                .then_some(Self(()))
        }

        #[target_feature(enable = "avx512bw,avx512vnni")]
        pub fn run(self, kernel: impl Kernel) {
            kernel.run(self);
        }
    }

    impl Dot for Avx512 {
        #[inline(always)]
        fn dot<const N: usize>(self, weights: &Nibbles, runs: &[Run; N]) -> [[i32; LANES]; N] {
            // SAFETY: `self` proves the instructions, and both results have the same size.
            unsafe {
                prefetch(weights);
                let mask = _mm512_set1_epi8(15);
                let mut sums = [_mm512_setzero_si512(); N];
                for (p, part) in weights.iter().enumerate() {
                    let both = _mm512_loadu_si512(part.as_ptr().cast());
                    let low = _mm512_and_si512(both, mask);
                    let high = _mm512_and_si512(_mm512_srli_epi16::<4>(both), mask);
                    for n in 0..N {
                        let (first, second) = (runs[n].four(2 * p), runs[n].four(2 * p + 1));
                        sums[n] = _mm512_dpbusd_epi32(sums[n], low, _mm512_set1_epi32(first));
                        sums[n] = _mm512_dpbusd_epi32(sums[n], high, _mm512_set1_epi32(second));
                    }
                }
                transmute_copy(&sums)
            }
        }
    }

    #[derive(Clone, Copy, Debug)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            is_x86_feature_detected!("avx2").then_some(Self(()))
        }

        #[target_feature(enable = "avx2")]
        pub fn run(self, kernel: impl Kernel) {
            kernel.run(self);
        }
    }

    impl Dot for Avx2 {
        #[inline(always)]
        fn dot<const N: usize>(self, weights: &Nibbles, runs: &[Run; N]) -> [[i32; LANES]; N] {
            // SAFETY: `self` proves the instructions, and both results have the same size.
            unsafe {
                prefetch(weights);
                let mask = _mm256_set1_epi8(15);
                let mut halves = [[_mm256_setzero_si256(); 2]; N];
                for half in 0..2 {
                    // Sixteen products of at most 15 * 127 fit in 16 bits.
                    let mut sums = [_mm256_setzero_si256(); N];
                    for (p, part) in weights.iter().enumerate() {
                        let both = _mm256_loadu_si256(part[32 * half..].as_ptr().cast());
                        let low = _mm256_and_si256(both, mask);
                        let high = _mm256_and_si256(_mm256_srli_epi16::<4>(both), mask);
                        for n in 0..N {
                            let (first, second) = (runs[n].four(2 * p), runs[n].four(2 * p + 1));
                            let first = _mm256_maddubs_epi16(low, _mm256_set1_epi32(first));
                            let second = _mm256_maddubs_epi16(high, _mm256_set1_epi32(second));
                            sums[n] = _mm256_add_epi16(sums[n], _mm256_add_epi16(first, second));
                        }
                    }
                    for n in 0..N {
                        halves[n][half] = _mm256_madd_epi16(sums[n], _mm256_set1_epi16(1));
                    }
                }
                transmute_copy(&halves)
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;
    use std::mem::transmute_copy;

    use super::{Dot, Kernel, LANES, Nibbles, Run};

    #[derive(Clone, Copy, Debug)]
    pub struct Neon(());

    impl Neon {
        pub fn detect() -> Option<Self> {
            std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
        }

        #[target_feature(enable = "dotprod")]
        pub fn run(self, kernel: impl Kernel) {
            kernel.run(self);
        }
    }

    /// `vdotq_s32`, which stable Rust lacks.
    #[inline]
    #[target_feature(enable = "dotprod")]
    fn sdot(mut sums: int32x4_t, weights: uint8x16_t, four: int32x4_t) -> int32x4_t {
        // SAFETY: the instruction touches only these registers.
        unsafe {
            std::arch::asm!(
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums, in(vreg) weights, in(vreg) four,
                options(pure, nomem, nostack),
            );
        }
        sums
    }

    impl Dot for Neon {
        #[inline(always)]
        fn dot<const N: usize>(self, weights: &Nibbles, runs: &[Run; N]) -> [[i32; LANES]; N] {
            // SAFETY: `self` proves the instructions, and both results have the same size.
            unsafe {
                let mut quarters = [[vdupq_n_s32(0); 4]; N];
                for (sums, run) in quarters.iter_mut().zip(runs) {
                    for (p, part) in weights.iter().enumerate() {
                        let first = vdupq_n_s32(run.four(2 * p));
                        let second = vdupq_n_s32(run.four(2 * p + 1));
                        for (quarter, sum) in sums.iter_mut().enumerate() {
                            let both = vld1q_u8(part[16 * quarter..].as_ptr());
                            *sum = sdot(*sum, vandq_u8(both, vdupq_n_u8(15)), first);
                            *sum = sdot(*sum, vshrq_n_u8::<4>(both), second);
                        }
                    }
                }
                transmute_copy(&quarters)
            }
        }
    }
}
