//! Matrices of four-bit weights: making them, and multiplying by them.
//!
//! Each run of 32 weights is `scale * level + floor` with levels from 0 to 15, as in GGML's Q4_1.
//! They are stored in the order that the product reads them, so a file of them needs no loading.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::lanes::{LANES, Lanes, from_bf16, larger, round, round_to_byte, smaller, to_bf16};
use super::simd::{Dot, Kernel, Nibbles, Run, Simd};

const RUN: usize = 32;
/// Inputs that share one unpacking of a tile.
const TOGETHER: usize = 8;

/// Sixteen rows by 32 columns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Tile {
    levels: Nibbles,
    scales: [u16; LANES],
    floors: [u16; LANES],
}

impl Tile {
    pub const WEIGHTS: usize = LANES * RUN;

    /// The part, byte and shift of a weight's level.
    fn place(row: usize, column: usize) -> (usize, usize, usize) {
        (column / 8, 4 * row + column % 4, column & 4)
    }
}

/// Rows of little-endian bf16 weights as tiles.
pub fn quantise(simd: Simd, bf16: &[u8], columns: usize) -> Vec<Tile> {
    let mut tiles = vec![Tile::zeroed(); bf16.len() / 2 / Tile::WEIGHTS];
    tiles
        .par_chunks_mut(columns / RUN)
        .zip(bf16.as_chunks().0.par_chunks(LANES * columns))
        .for_each(|(tiles, rows)| simd.run(Quantise { tiles, rows }));
    tiles
}

struct Quantise<'a> {
    tiles: &'a mut [Tile],
    rows: &'a [[u8; 2]],
}

impl Kernel for Quantise<'_> {
    #[inline(always)]
    fn run(self, _: impl Dot) {
        let columns = self.rows.len() / LANES;
        for (t, tile) in self.tiles.iter_mut().enumerate() {
            let mut run = [Lanes::ZERO; RUN];
            for row in 0..LANES {
                for (weights, &bytes) in run.iter_mut().zip(&self.rows[row * columns + t * RUN..]) {
                    weights.0[row] = from_bf16(u16::from_le_bytes(bytes));
                }
            }
            let grid = Grid::fit(&run);
            (tile.scales, tile.floors) = (grid.scale.0.map(to_bf16), grid.floor.0.map(to_bf16));
            for (column, &weights) in run.iter().enumerate() {
                for (row, level) in grid.level(weights).0.into_iter().enumerate() {
                    let (part, byte, shift) = Tile::place(row, column);
                    tile.levels[part][byte] |= round_to_byte(level) << shift;
                }
            }
        }
    }
}

/// The sixteen values that a run's weights may take.
#[derive(Clone, Copy)]
struct Grid {
    scale: Lanes,
    floor: Lanes,
}

impl Grid {
    /// The best of a few grids that span about the weights' range.
    #[inline(always)]
    fn fit(run: &[Lanes; RUN]) -> Self {
        let (mut low, mut high) = (run[0], run[0]);
        for &weights in run {
            (low, high) = (low.zip(weights, smaller), high.zip(weights, larger));
        }
        let mut best = Self { scale: Lanes::ZERO, floor: low };
        let mut least = Lanes::all(f32::INFINITY);
        for steps in [14.0, 14.5, 15.0, 15.5, 16.0] {
            let scale = (high - low) / Lanes::all(steps);
            for floor in [low, high - scale * Lanes::all(15.0)] {
                let grid = Self { scale, floor }.refined(run);
                let mut error = Lanes::ZERO;
                for &weights in run {
                    let miss = grid.level(weights) * grid.scale + grid.floor - weights;
                    error = error + miss * miss;
                }
                // A run of equal weights gives NaN here, and keeps the flat grid.
                for row in 0..LANES {
                    if error.0[row] < least.0[row] {
                        least.0[row] = error.0[row];
                        best.scale.0[row] = grid.scale.0[row];
                        best.floor.0[row] = grid.floor.0[row];
                    }
                }
            }
        }
        best
    }

    /// The least-squares line through the weights against their levels, rounded as it is stored.
    #[inline(always)]
    fn refined(self, run: &[Lanes; RUN]) -> Self {
        let [mut l, mut ll, mut w, mut lw] = [Lanes::ZERO; 4];
        for &weights in run {
            let level = self.level(weights);
            (l, ll, w, lw) = (l + level, ll + level * level, w + weights, lw + level * weights);
        }
        let count = Lanes::all(RUN as f32);
        let stored = |value| from_bf16(to_bf16(value));
        let scale = ((count * lw - l * w) / (count * ll - l * l)).map(stored);
        Self { scale, floor: ((w - scale * l) / count).map(stored) }
    }

    #[inline(always)]
    fn level(self, weights: Lanes) -> Lanes {
        let exact = (weights - self.floor) * (Lanes::all(1.0) / self.scale);
        exact.map(|level| round(smaller(larger(level, 0.0), 15.0)))
    }
}

/// Rows of inputs, ready to be multiplied.
pub struct Inputs {
    /// Rows taken eight at a time, run by run.
    groups: Vec<[Run; TOGETHER]>,
    /// The rows left over.
    singles: Vec<[Run; 1]>,
}

impl Inputs {
    pub fn new(values: &[f32], columns: usize) -> Self {
        let (grouped, rest) = values.split_at(values.len() - values.len() % (TOGETHER * columns));
        let (grouped, across) = (grouped.as_chunks().0, columns / RUN);
        let group = |n: usize| {
            let first = n / across * TOGETHER * across + n % across;
            std::array::from_fn(|row| eight_bit(&grouped[first + row * across]))
        };
        Self {
            groups: (0..grouped.len() / TOGETHER).into_par_iter().map(group).collect(),
            singles: rest.as_chunks().0.iter().map(|run| [eight_bit(run)]).collect(),
        }
    }
}

fn eight_bit(values: &[f32; RUN]) -> Run {
    let largest = values.iter().fold(0, |bits, value| value.abs().to_bits().max(bits));
    let scale = f32::from_bits(largest).max(1e-20) / 127.0;
    let levels = values.map(|value| round_to_byte(value * (1.0 / scale)) as i8);
    let sum: i32 = levels.iter().map(|&level| i32::from(level)).sum();
    Run { levels, scale, sum: scale * sum as f32 }
}

#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub tiles: &'a [Tile],
    pub columns: usize,
}

impl Matrix<'_> {
    pub fn row(self, row: usize) -> impl Iterator<Item = f32> {
        let (across, lane) = (self.columns / RUN, row % LANES);
        self.tiles[row / LANES * across..][..across].iter().flat_map(move |tile| {
            (0..RUN).map(move |column| {
                let (part, byte, shift) = Tile::place(lane, column);
                let level = f32::from(tile.levels[part][byte] >> shift & 15);
                from_bf16(tile.scales[lane]) * level + from_bf16(tile.floors[lane])
            })
        })
    }

    /// One row of outputs for each row of inputs.
    pub fn times(self, simd: Simd, inputs: &Inputs) -> Vec<f32> {
        let across = self.columns / RUN;
        let count = (inputs.groups.len() * TOGETHER + inputs.singles.len()) / across;
        let mut by_strip = vec![Lanes::ZERO; self.tiles.len() / across * count];
        by_strip
            .par_chunks_mut(count)
            .zip(self.tiles.par_chunks(across))
            .for_each(|(outputs, tiles)| simd.run(Strip { tiles, inputs, outputs }));
        let by_input = (0..count).flat_map(|input| by_strip[input..].iter().step_by(count));
        let mut outputs = Vec::with_capacity(by_strip.len() * LANES);
        by_input.for_each(|lanes| outputs.extend_from_slice(&lanes.0));
        outputs
    }
}

/// Sixteen rows of a matrix, times every input.
struct Strip<'a> {
    tiles: &'a [Tile],
    inputs: &'a Inputs,
    outputs: &'a mut [Lanes],
}

impl Kernel for Strip<'_> {
    #[inline(always)]
    fn run(self, isa: impl Dot) {
        let (groups, singles) = self.outputs.as_chunks_mut();
        for (outputs, runs) in groups.iter_mut().zip(self.inputs.groups.chunks(self.tiles.len())) {
            *outputs = multiply(isa, self.tiles, runs);
        }
        for (output, runs) in singles.iter_mut().zip(self.inputs.singles.chunks(self.tiles.len())) {
            [*output] = multiply(isa, self.tiles, runs);
        }
    }
}

#[inline(always)]
fn multiply<const N: usize>(isa: impl Dot, tiles: &[Tile], runs: &[[Run; N]]) -> [Lanes; N] {
    let mut sums = [Lanes::ZERO; N];
    for (tile, runs) in tiles.iter().zip(runs) {
        let dots = isa.dot(&tile.levels, runs);
        let (scales, floors) = (Lanes::from_bf16(&tile.scales), Lanes::from_bf16(&tile.floors));
        for n in 0..N {
            // Without this the compiler vectorises across inputs, not rows: ten times slower.
            std::hint::black_box(());
            let dots = Lanes::from_fn(|row| dots[n][row] as f32);
            let scaled = dots * scales * Lanes::all(runs[n].scale);
            sums[n] = sums[n] + (scaled + floors * Lanes::all(runs[n].sum));
        }
    }
    sums
}
