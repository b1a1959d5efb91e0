//! The network's sizes, and the layout of its file of weights.

use super::attention::{GROUP, HEAD};
use super::matrix::{self, Tile};
use super::simd::Simd;

#[derive(Clone, Copy)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub vocabulary: usize,
}

/// One of the published tensors. A single row stays bf16; a matrix is stored as tiles.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    pub const SMOLLM3: Self = Self { layers: 36, width: 2048, hidden: 11008, vocabulary: 128_256 };
    pub(super) const TENSORS_PER_LAYER: usize = 9;

    /// Heads of keys and values in one layer.
    pub fn shared_heads(self) -> usize {
        self.width / HEAD / GROUP
    }

    /// The tensors in the file's order: the embedding, the last norm, then each layer's.
    pub fn tensors(self) -> Vec<Tensor> {
        let Self { layers, width, hidden, vocabulary } = self;
        let tensor = |name: &str, rows, columns| Tensor {
            name: format!("model.{name}.weight"),
            rows,
            columns,
        };
        let layer: [_; Self::TENSORS_PER_LAYER] = [
            ("input_layernorm", 1, width),
            ("self_attn.q_proj", width, width),
            ("self_attn.k_proj", width / GROUP, width),
            ("self_attn.v_proj", width / GROUP, width),
            ("self_attn.o_proj", width, width),
            ("post_attention_layernorm", 1, width),
            ("mlp.gate_proj", hidden, width),
            ("mlp.up_proj", hidden, width),
            ("mlp.down_proj", width, hidden),
        ];
        let mut all = vec![tensor("embed_tokens", vocabulary, width), tensor("norm", 1, width)];
        for n in 0..layers {
            all.extend(layer.map(|(name, r, c)| tensor(&format!("layers.{n}.{name}"), r, c)));
        }
        all
    }

    pub fn stored_bytes(self) -> u64 {
        self.tensors().iter().map(Tensor::stored_bytes).sum()
    }
}

impl Tensor {
    pub fn published_bytes(&self) -> u64 {
        2 * (self.rows * self.columns) as u64
    }

    pub fn stored_bytes(&self) -> u64 {
        match self.rows {
            1 => self.published_bytes(),
            rows => (rows * self.columns / Tile::WEIGHTS * size_of::<Tile>()) as u64,
        }
    }

    /// The published bytes in their stored form.
    pub fn convert(&self, published: Vec<u8>) -> Vec<u8> {
        if self.rows == 1 {
            return published;
        }
        bytemuck::cast_slice(&matrix::quantise(Simd::best(), &published, self.columns)).to_vec()
    }
}
