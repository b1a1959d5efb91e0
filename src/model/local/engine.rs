//! The loaded model, and reading a prompt into it.

use std::sync::Arc;

use deputize_network::{Network, Shape};
use llguidance::ParserFactory;
use llguidance::toktrie::TokEnv;

use super::CONTEXT_WINDOW;
use super::cache::Cache;
use super::install::Files;
use super::prompt::{Part, Turn};
use super::vocabulary::Vocabulary;
use super::writer::{Listener, Writer};
use crate::model::{ModelError, Reply};
use crate::types::message::Usage;

/// A prompt must leave room for this many tokens of answer.
const LEAST_ROOM: usize = 512;
const LONGEST_ANSWER: usize = 2048;

pub struct Engine {
    pub network: Network,
    pub vocabulary: Arc<Vocabulary>,
    pub grammars: ParserFactory,
    cache: Cache,
}

impl Engine {
    pub fn open(files: &Files, shape: Shape) -> Result<Self, ModelError> {
        let open = || {
            let vocabulary = Arc::new(Vocabulary::open(&files.vocabulary, shape)?);
            let mut grammars = ParserFactory::new_simple(&(vocabulary.clone() as TokEnv))?;
            grammars.quiet();
            let network = Network::open(&files.weights, shape)?;
            let cache = Cache::new(files.folder.join("prompts"), shape);
            anyhow::Ok(Self { network, vocabulary, grammars, cache })
        };
        open().map_err(|error| {
            ModelError::Fatal(format!(
                "cannot load the embedded model: {error}. Delete {} to download it again",
                files.folder.display()
            ))
        })
    }

    /// Sends the text to `listener` as it comes, and gives up once nobody listens.
    pub fn answer(&mut self, turn: &Turn, listener: &Listener) -> Result<Reply, ModelError> {
        let ((answer, stop), usage) =
            self.after(&turn.system, &turn.history, listener, |writer| {
                writer.room = writer.room.min(turn.max_output_tokens as usize);
                writer.answer(turn)
            })?;
        Ok(Reply { stop, usage, cost_usd: Some(0.0), ..answer.into() })
    }

    /// Has `write` go on from a prompt, of which only what is not in the cache is read.
    pub fn after<T: Send>(
        &mut self,
        system: &[Part],
        history: &[Part],
        listener: &Listener,
        write: impl FnOnce(&mut Writer) -> Result<T, ModelError> + Send,
    ) -> Result<(T, Usage), ModelError> {
        let system = self.encode(system)?;
        let prompt = [system.as_slice(), &self.encode(history)?].concat();
        let room = (CONTEXT_WINDOW as usize).saturating_sub(prompt.len());
        if room < LEAST_ROOM {
            return Err(overflow());
        }
        // The last token is always read, because that gives the scores for the next.
        let context = self.cache.take(&prompt[..prompt.len() - 1]);
        let cached = context.tokens.len();
        let room = room.min(LONGEST_ANSWER);
        let mut writer = Writer {
            engine: self,
            listener,
            context,
            unread: Vec::new(),
            written: 0,
            weighed: 0,
            room,
        };
        // On one of the pool's own threads, handing out work needs no sleeping and waking.
        let outcome = rayon::scope(|_| {
            if cached < system.len() {
                writer.unread.extend(&system[cached..]);
                writer.read()?;
                writer.engine.cache.save(&writer.context, system.len() - cached);
            }
            writer.unread.extend(&prompt[writer.context.tokens.len()..]);
            write(&mut writer)
        });
        let usage = Usage {
            input_tokens: (prompt.len() - cached + writer.weighed) as u64,
            output_tokens: writer.written as u64,
            cache_read_input_tokens: cached as u64,
            ..Usage::default()
        };
        let context = writer.context;
        self.cache.put(context);
        Ok((outcome?, usage))
    }

    fn encode(&self, parts: &[Part]) -> Result<Vec<u32>, ModelError> {
        let mut tokens = Vec::new();
        for part in parts {
            match part {
                Part::Mark(mark) => tokens.push(self.vocabulary.mark(*mark)),
                // No real text of this size fits, and encoding it would be slow.
                Part::Text(text) if text.len() as u64 > 16 * CONTEXT_WINDOW => {
                    return Err(overflow());
                }
                Part::Text(text) => tokens.extend(self.vocabulary.encode(text)),
            }
        }
        Ok(tokens)
    }
}

fn overflow() -> ModelError {
    ModelError::Overflow(format!(
        "the prompt does not fit the embedded model's {CONTEXT_WINDOW} tokens"
    ))
}
