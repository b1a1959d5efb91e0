//! Sixteen floats side by side, which the compiler keeps in vector registers.
//!
//! Nothing here fuses a multiplication with an addition, so every CPU rounds alike.

use std::ops::{Add, Div, Mul, Sub};

pub const LANES: usize = 16;

#[derive(Clone, Copy)]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self::all(0.0);

    #[inline(always)]
    pub const fn all(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn from_fn(value: impl Fn(usize) -> f32) -> Self {
        let mut lanes = Self::ZERO;
        for lane in 0..LANES {
            lanes.0[lane] = value(lane);
        }
        lanes
    }

    #[inline(always)]
    pub fn from_bf16(values: &[u16; LANES]) -> Self {
        Self::from_fn(|lane| from_bf16(values[lane]))
    }

    #[inline(always)]
    pub fn map(self, change: impl Fn(f32) -> f32) -> Self {
        Self::from_fn(|lane| change(self.0[lane]))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, join: impl Fn(f32, f32) -> f32) -> Self {
        Self::from_fn(|lane| join(self.0[lane], other.0[lane]))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, f32::$method)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
pub fn to_bf16(value: f32) -> u16 {
    (value.to_bits().wrapping_add(0x8000) >> 16) as u16
}

/// `f32::max` without its care for NaN, which gives `other` here. It is one instruction.
#[inline(always)]
pub fn larger(one: f32, other: f32) -> f32 {
    if one > other { one } else { other }
}

#[inline(always)]
pub fn smaller(one: f32, other: f32) -> f32 {
    if one < other { one } else { other }
}

/// Adding this to a small float leaves the nearest integer in the sum's low bits.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub fn round(value: f32) -> f32 {
    (value + ROUNDER) - ROUNDER
}

/// The nearest integer, modulo 256. Unlike an `as` cast, it becomes vector code.
#[inline(always)]
pub fn round_to_byte(value: f32) -> u8 {
    (value + ROUNDER).to_bits() as u8
}

/// `e` to the power `x`, to five digits. Unlike `f32::exp`, it becomes vector code.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // The floor keeps later products clear of subnormal numbers, which are slow.
    let x = x.clamp(-50.0, 80.0);
    let twos = x * std::f32::consts::LOG2_E;
    let r = x - round(twos) * std::f32::consts::LN_2;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add((twos + ROUNDER).to_bits() << 23))
}
