//! The number types that cells are stored in, and the two that sums run in.

use std::any::TypeId;
use std::ops::{Add, AddAssign, Mul, MulAssign, Sub};

/// A type that the cells of an array can have.
pub trait Element: Copy + Send + Sync + 'static {
    /// The nearest f64.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($type:ty),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}
elements!(f64, f32, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl Element for half::f16 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.to_f64_const()
    }
}

impl Element for bool {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
}

/// A type that kernels compute in: `f32` or `f64`.
pub trait Real:
    Element
    + bytemuck::Pod
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + AddAssign
    + MulAssign
{
    /// Zero.
    const ZERO: Self;

    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// `cells` as a slice of `T`, if that is what they are.
pub fn same_type<E: Element, T: Real>(cells: &[E]) -> Option<&[T]> {
    // SAFETY: the two types are one.
    let cast = || unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) };
    (TypeId::of::<E>() == TypeId::of::<T>()).then(cast)
}

/// Runs `loops` compiled for `arch`. The closure must be `#[inline(always)]`. The bound makes it an
/// `FnOnce` only: any other is called through a shim, which gets no wide vectors.
#[inline(always)]
pub fn vectorised<R>(arch: pulp::Arch, loops: impl FnOnce() -> R) -> R {
    arch.dispatch(loops)
}
