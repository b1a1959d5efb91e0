//! Attention over stored keys and values.

use bytemuck::{Pod, Zeroable};

use super::lanes::{LANES, Lanes, exp, larger, to_bf16};
use super::simd::{Dot, Kernel};

/// Numbers in one head.
pub const HEAD: usize = 128;
/// Query heads that share one head of keys and values.
pub const GROUP: usize = 4;
/// Positions in one page.
pub const PAGE: usize = LANES;

/// One head's keys and values for sixteen positions, as bf16.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Page {
    /// By dimension, then position.
    keys: [[u16; PAGE]; HEAD],
    /// By sixteen dimensions, then position, then dimension.
    values: [[[u16; LANES]; PAGE]; HEAD / LANES],
}

pub fn store(pages: &mut Vec<Page>, position: usize, key: &[f32], value: &[f32]) {
    pages.resize(position / PAGE + 1, Page::zeroed());
    let (page, slot) = (&mut pages[position / PAGE], position % PAGE);
    for d in 0..HEAD {
        page.keys[d][slot] = to_bf16(key[d]);
        page.values[d / LANES][slot][d % LANES] = to_bf16(value[d]);
    }
}

/// Replaces one token's group of queries with what they find in the first `positions`.
pub struct Attend<'a> {
    pub queries: &'a mut [[f32; HEAD]; GROUP],
    pub pages: &'a [Page],
    pub positions: usize,
}

impl Kernel for Attend<'_> {
    #[inline(always)]
    fn run(self, _: impl Dot) {
        let pages = &self.pages[..self.positions.div_ceil(PAGE)];
        let mut scores = vec![[Lanes::ZERO; GROUP]; pages.len()];
        for (scores, page) in scores.iter_mut().zip(pages) {
            *scores = mix([Lanes::ZERO; GROUP], &page.keys, |query, d| self.queries[query][d]);
        }
        for last in &mut scores[pages.len() - 1] {
            last.0[(self.positions - 1) % PAGE + 1..].fill(f32::NEG_INFINITY);
        }

        let mut totals = [0.0; GROUP];
        for (query, total) in totals.iter_mut().enumerate() {
            let mut top = Lanes::all(f32::NEG_INFINITY);
            for scores in &scores {
                top = top.zip(scores[query], larger);
            }
            let top = top.0.into_iter().fold(f32::NEG_INFINITY, larger);
            let mut sum = Lanes::ZERO;
            for scores in &mut scores {
                for score in &mut scores[query].0 {
                    let weight = exp((*score - top) * (1.0 / (HEAD as f32).sqrt()));
                    *score = if *score == f32::NEG_INFINITY { 0.0 } else { weight };
                }
                sum = sum + scores[query];
            }
            *total = sum.0.iter().sum();
        }

        let mut found = [[Lanes::ZERO; GROUP]; HEAD / LANES];
        for (weights, page) in scores.iter().zip(pages) {
            for (found, values) in found.iter_mut().zip(&page.values) {
                *found = mix(*found, values, |query, slot| weights[query].0[slot]);
            }
        }
        for (query, output) in self.queries.iter_mut().enumerate() {
            for (output, found) in output.as_chunks_mut().0.iter_mut().zip(&found) {
                *output = (found[query] / Lanes::all(totals[query])).0;
            }
        }
    }
}

/// Adds to each query's sum every row times that query's weight for it.
#[inline(always)]
fn mix<const ROWS: usize>(
    mut sums: [Lanes; GROUP],
    rows: &[[u16; LANES]; ROWS],
    weight: impl Fn(usize, usize) -> f32,
) -> [Lanes; GROUP] {
    for (r, row) in rows.iter().enumerate() {
        let row = Lanes::from_bf16(row);
        for (query, sum) in sums.iter_mut().enumerate() {
            *sum = *sum + row * Lanes::all(weight(query, r));
        }
    }
    sums
}
