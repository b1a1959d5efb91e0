//! Text to tokens and back.

use deputize_network::Shape;
use std::path::Path;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use tiktoken_rs::CoreBPE;

/// How Llama 3's tokenizer, which SmolLM3 shares, cuts text before it merges bytes.
const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// The vocabulary ends with this many tokens that are not text.
const MARKS: usize = 256;

/// A token that frames the conversation, by its place among those. No text encodes to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Think = 2,
    ThinkEnd = 3,
    Turn = 11,
    TurnEnd = 12,
    Result = 13,
    ResultEnd = 14,
    Call = 15,
    CallEnd = 16,
}

/// A `tokenizer.json` as one line of base64 for each token of text, which is quicker to read.
pub fn convert(tokenizer: &serde_json::Value, shape: Shape) -> anyhow::Result<String> {
    let tokens = llguidance::token_bytes_from_tokenizer_json(tokenizer)?;
    let texts = tokens.iter().take(shape.vocabulary - MARKS);
    Ok(texts.map(|bytes| BASE64_STANDARD.encode(bytes) + "\n").collect())
}

pub struct Vocabulary {
    merger: CoreBPE,
    trie: TokTrie,
}

impl Vocabulary {
    pub fn open(path: &Path, shape: Shape) -> anyhow::Result<Self> {
        let lines = std::fs::read_to_string(path)?;
        let tokens = lines.lines().map(|line| BASE64_STANDARD.decode(line));
        let mut tokens = tokens.collect::<Result<Vec<_>, _>>()?;
        ensure!(tokens.len() + MARKS == shape.vocabulary, "the vocabulary has the wrong size");
        let ranks = tokens.iter().cloned().zip(0..).collect();
        let merger = CoreBPE::new(ranks, Default::default(), WORDS)?;
        let info =
            TokRxInfo::new(shape.vocabulary as u32, tokens.len() as u32 + Mark::TurnEnd as u32);
        let mark = |n| [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<|{n}|>").as_bytes()].concat();
        tokens.extend((0..MARKS).map(mark));
        Ok(Self { merger, trie: TokTrie::from(&info, &tokens) })
    }

    /// Tokens below this are text.
    pub fn texts(&self) -> u32 {
        (self.trie.vocab_size() - MARKS) as u32
    }

    pub fn mark(&self, mark: Mark) -> u32 {
        self.texts() + mark as u32
    }

    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.merger.encode_ordinary(text)
    }

    pub fn bytes(&self, token: u32) -> &[u8] {
        self.trie.token(token)
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| self.encode(text))
    }
}
