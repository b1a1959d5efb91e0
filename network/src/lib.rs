//! SmolLM3's forward pass on the CPU: tokens in, scores for the next token out.
//!
//! It is a crate of its own so that it can be optimised in a build where nothing else is.

mod attention;
mod lanes;
mod matrix;
mod shape;
mod simd;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::Mmap;
use rayon::prelude::*;

use attention::{Attend, GROUP, HEAD};
pub use attention::{PAGE, Page};
use lanes::{exp, from_bf16};
use matrix::{Inputs, Matrix};
pub use shape::{Shape, Tensor};
use simd::Simd;

const ROPE_BASE: f64 = 5_000_000.0;
/// Every fourth layer sees no positions.
const UNROTATED_EVERY: usize = 4;
const NORM_EPSILON: f32 = 1e-6;

/// The tokens that the network has read, and their keys and values.
pub struct Context {
    pub tokens: Vec<u32>,
    /// By layer, then head.
    pub heads: Vec<Vec<Page>>,
}

impl Context {
    pub fn new(shape: Shape) -> Self {
        Self { tokens: Vec::new(), heads: vec![Vec::new(); shape.layers * shape.shared_heads()] }
    }
}

pub struct Network {
    shape: Shape,
    simd: Simd,
    file: Mmap,
    /// Each tensor's bytes in the file, and its columns.
    tensors: Vec<(Range<usize>, usize)>,
}

impl Network {
    pub fn open(path: &Path, shape: Shape) -> io::Result<Self> {
        // SAFETY: the file gets its name only when it is whole, and is never written again.
        let file = unsafe { Mmap::map(&File::open(path)?)? };
        if file.len() as u64 != shape.stored_bytes() {
            return Err(io::Error::other("the file of weights has the wrong size"));
        }
        let mut end = 0;
        let place = |tensor: &Tensor| {
            let start = end;
            end += tensor.stored_bytes() as usize;
            (start..end, tensor.columns)
        };
        let tensors = shape.tensors().iter().map(place).collect();
        Ok(Self { shape, simd: Simd::best(), file, tensors })
    }

    /// Adds `tokens`, of which there is at least one, and returns their states.
    pub fn read(&self, context: &mut Context, tokens: &[u32]) -> Vec<f32> {
        let embedding = self.matrix(0);
        let mut state: Vec<f32> = tokens.iter().flat_map(|&t| embedding.row(t as usize)).collect();
        let start = context.tokens.len();
        let turns: Vec<_> = (start..start + tokens.len()).map(turns_at).collect();
        for (layer, heads) in context.heads.chunks_mut(self.shape.shared_heads()).enumerate() {
            let [norm, query, key, value, output, later_norm, gate, up, down] =
                std::array::from_fn(|n| 2 + layer * Shape::TENSORS_PER_LAYER + n);

            let normed = self.normalised(norm, &state);
            let [mut queries, mut keys, values] =
                [query, key, value].map(|matrix| self.times(matrix, &normed));
            if (layer + 1) % UNROTATED_EVERY != 0 {
                rotate(&mut queries, &turns);
                rotate(&mut keys, &turns);
            }
            self.attend(heads, start, &mut queries, &keys, &values);
            add(&mut state, &self.times(output, &Inputs::new(&queries, self.shape.width)));

            let normed = self.normalised(later_norm, &state);
            let [mut gates, ups] = [gate, up].map(|matrix| self.times(matrix, &normed));
            let hidden = self.shape.hidden;
            gates.par_chunks_mut(hidden).zip(ups.par_chunks(hidden)).for_each(|(gates, ups)| {
                gates.iter_mut().zip(ups).for_each(|(gate, up)| *gate *= up / (1.0 + exp(-*gate)));
            });
            add(&mut state, &self.times(down, &Inputs::new(&gates, hidden)));
        }
        context.tokens.extend(tokens);
        state
    }

    /// How well each token would follow the last of these states.
    pub fn scores(&self, states: &[f32]) -> Vec<f32> {
        self.times(0, &self.normalised(1, &states[states.len() - self.shape.width..]))
    }

    /// The logarithm of the chance that each of `states` is followed by its one of `tokens`.
    pub fn likelihood(&self, states: &[f32], tokens: &[u32]) -> f32 {
        let scores = self.times(0, &self.normalised(1, states));
        let of_one = |(scores, &token): (&[f32], &u32)| {
            let best = scores.iter().copied().fold(f32::MIN, f32::max);
            let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
            scores[token as usize] - best - total.ln()
        };
        scores.chunks(self.shape.vocabulary).zip(tokens).map(of_one).sum()
    }

    fn attend(
        &self,
        heads: &mut [Vec<Page>],
        start: usize,
        queries: &mut [f32],
        keys: &[f32],
        values: &[f32],
    ) {
        let count = heads.len();
        for (n, (key, value)) in keys.chunks(HEAD).zip(values.chunks(HEAD)).enumerate() {
            attention::store(&mut heads[n % count], start + n / count, key, value);
        }
        let groups = queries.as_chunks_mut::<HEAD>().0.as_chunks_mut::<GROUP>().0;
        groups.par_iter_mut().enumerate().for_each(|(n, queries)| {
            let (pages, positions) = (&heads[n % count], start + n / count + 1);
            self.simd.run(Attend { queries, pages, positions });
        });
    }

    fn matrix(&self, tensor: usize) -> Matrix<'_> {
        let (bytes, columns) = self.tensors[tensor].clone();
        Matrix { tiles: bytemuck::cast_slice(&self.file[bytes]), columns }
    }

    fn times(&self, tensor: usize, inputs: &Inputs) -> Vec<f32> {
        self.matrix(tensor).times(self.simd, inputs)
    }

    fn normalised(&self, tensor: usize, state: &[f32]) -> Inputs {
        let gains: &[u16] = bytemuck::cast_slice(&self.file[self.tensors[tensor].0.clone()]);
        let mut normed = Vec::with_capacity(state.len());
        for row in state.chunks(gains.len()) {
            let mean_square = row.iter().map(|x| x * x).sum::<f32>() / row.len() as f32;
            let scale = 1.0 / (mean_square + NORM_EPSILON).sqrt();
            normed.extend(row.iter().zip(gains).map(|(x, &gain)| x * scale * from_bf16(gain)));
        }
        Inputs::new(&normed, gains.len())
    }
}

/// The sine and cosine by which each pair of a head's numbers turns at one position.
type Turns = [(f32, f32); HEAD / 2];

fn turns_at(position: usize) -> Turns {
    std::array::from_fn(|pair| {
        let angle = position as f64 / ROPE_BASE.powf(2.0 * pair as f64 / HEAD as f64);
        (angle.sin() as f32, angle.cos() as f32)
    })
}

fn rotate(rows: &mut [f32], turns: &[Turns]) {
    for (row, turns) in rows.chunks_mut(rows.len() / turns.len()).zip(turns) {
        for head in row.chunks_mut(HEAD) {
            let (first, second) = head.split_at_mut(HEAD / 2);
            for ((x, y), (sin, cos)) in first.iter_mut().zip(second).zip(turns) {
                (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
            }
        }
    }
}

fn add(state: &mut [f32], change: &[f32]) {
    state.iter_mut().zip(change).for_each(|(x, change)| *x += change);
}
