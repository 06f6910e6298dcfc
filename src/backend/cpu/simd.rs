//! Instruction sets, and vector operations written once for f32 and f64.

use std::fmt;

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

use crate::data::{Real, vectorised};

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Arch);

impl InstructionSet {
    /// The one with the widest vectors.
    pub fn best() -> Self {
        Self(Arch::new())
    }

    /// All of them, widest first.
    pub fn available() -> Vec<Self> {
        let mut sets = vec![Self::best()];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(|simd| Self(Arch::V3(simd))));
        sets.push(Self(Arch::Scalar));
        sets.dedup_by_key(|set| set.vector_bytes());
        sets
    }

    /// Bytes per vector, or 0 without vectors.
    pub(super) fn vector_bytes(self) -> usize {
        struct Width;
        impl WithSimd for Width {
            type Output = usize;
            fn with_simd<S: Simd>(self, _: S) -> usize {
                if S::F32_LANES == 1 { 0 } else { size_of::<S::f32s>() }
            }
        }
        self.0.dispatch(Width)
    }

    /// Runs `operation` compiled for this set. It must be `#[inline(always)]` to gain from it.
    #[inline(always)]
    pub(super) fn run<Operation: WithSimd>(self, operation: Operation) -> Operation::Output {
        self.0.dispatch(operation)
    }

    /// Likewise for plain loops, which the compiler turns into vectors.
    #[inline(always)]
    pub(super) fn run_loops<R>(self, loops: impl FnOnce() -> R) -> R {
        vectorised(self.0, loops)
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.vector_bytes() {
            64 => "AVX-512",
            32 => "AVX2",
            16 => "NEON",
            _ => "scalar",
        })
    }
}

/// A real type with its vectors.
pub trait Lanes: Real {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn minus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn least<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// a·b + c.
    fn mul_add<S: Simd>(simd: S, abc: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    fn reduce_sum<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
    fn reduce_min<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;

    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        size_of::<Self::Vector<S>>() / size_of::<Self>()
    }

    /// The first vector of `cells`.
    #[inline(always)]
    fn load<S: Simd>(cells: &[Self]) -> Self::Vector<S> {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&cells[..Self::lanes::<S>()]))
    }

    /// Overwrites the first vector of `cells`.
    #[inline(always)]
    fn store<S: Simd>(cells: &mut [Self], vector: Self::Vector<S>) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut cells[..Self::lanes::<S>()]);
        bytes.copy_from_slice(bytemuck::bytes_of(&vector));
    }
}

macro_rules! lanes {
    ($real:ty, $vector:ident: $splat:ident, $mul_add:ident, $sum:ident, $least:ident,
     $($binary:ident = $method:ident),*) => {
        impl Lanes for $real {
            type Vector<S: Simd> = S::$vector;

            $(#[inline(always)]
            fn $binary<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$method(a, b)
            })*

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                simd.$mul_add(a, b, c)
            }

            #[inline(always)]
            fn reduce_sum<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$sum(vector)
            }

            #[inline(always)]
            fn reduce_min<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$least(vector)
            }
        }
    };
}
lanes!(f32, f32s: splat_f32s, mul_add_e_f32s, reduce_sum_f32s, reduce_min_f32s,
    plus = add_f32s, minus = sub_f32s, times = mul_f32s, least = min_f32s);
lanes!(f64, f64s: splat_f64s, mul_add_e_f64s, reduce_sum_f64s, reduce_min_f64s,
    plus = add_f64s, minus = sub_f64s, times = mul_f64s, least = min_f64s);
