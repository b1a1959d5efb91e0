//! Going on from a prompt: taking the likeliest allowed token until the end.

use deputize_network::Context;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::engine::Engine;
use super::prompt::Turn;
use super::steering::Calling;
use super::vocabulary::{Mark, Vocabulary};
use super::{failed, grammar};
use crate::model::wire::markup::take_calls;
use crate::model::{ModelError, Stop};
use crate::types::message::{Answer, ToolCall};

/// Tokens read in one pass. Between passes the engine sees whether it is still wanted.
const BATCH: usize = 64;
/// Text that keeps coming to the same run of this many tokens will never end.
const RUT: usize = 24;
/// How often that is in prose, and in a call, where code may rightly repeat itself.
const PROSE_REPEATS: usize = 3;
const CALL_REPEATS: usize = 12;
/// Added to the score of the mark that opens a call, when one is [`Calling::Favoured`].
const FAVOUR: f32 = 3.0;
/// Reading this many tokens takes long enough to show how far it is.
const LONG_READ: usize = 512;

pub type Listener = UnboundedSender<News>;

pub enum News {
    Text(String),
    /// Bytes of a long prompt.
    Read {
        done: u64,
        total: u64,
    },
}

pub struct Writer<'a> {
    pub engine: &'a Engine,
    pub listener: &'a Listener,
    pub context: Context,
    pub unread: Vec<u32>,
    pub written: usize,
    /// Tokens that it read only for their likelihood.
    pub weighed: usize,
    pub room: usize,
}

impl<'a> Writer<'a> {
    pub fn answer(&mut self, turn: &Turn) -> Result<(Answer, Stop), ModelError> {
        let vocabulary = &self.engine.vocabulary;
        let [call, end] = [Mark::Call, Mark::TurnEnd].map(|mark| vocabulary.mark(mark));
        let (mut answer, mut tokens, mut bytes) = (Answer::default(), Vec::new(), Vec::new());
        while self.written < self.room {
            let token = if turn.calling == Calling::Required {
                call
            } else {
                let mut scores = self.scores()?;
                if turn.calling == Calling::Favoured && tokens.is_empty() {
                    scores[call as usize] += FAVOUR;
                }
                let call = (turn.calling != Calling::Forbidden).then_some(call);
                let end = (!answer.text.is_empty()).then_some(end);
                likeliest(&scores, (0..vocabulary.texts()).chain(call).chain(end))?
            };
            self.write(&[token]);
            if token == call {
                answer.calls.extend(self.call(turn)?);
                let stop = if answer.calls.is_empty() { Stop::OutputLimit } else { Stop::Finished };
                return Ok((answer, stop));
            }
            tokens.push(token);
            if token == end || in_a_rut(&tokens, PROSE_REPEATS) {
                if turn.calling != Calling::Forbidden {
                    // It may have left out the marks around a call.
                    take_calls(&mut answer, &turn.tools);
                }
                return Ok((answer, Stop::Finished));
            }
            bytes.extend(vocabulary.bytes(token));
            // A token may end within a character.
            if !str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_none()) {
                let text = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
                answer.text.push_str(&text);
                let _ = self.listener.send(News::Text(text));
            }
        }
        Ok((answer, Stop::OutputLimit))
    }

    /// The call that follows its opening mark, unless the room runs out or it would never end.
    fn call(&mut self, turn: &Turn) -> Result<Option<ToolCall>, ModelError> {
        let mut grammar = grammar::call(&self.engine.grammars, &turn.tools);
        let mut call = Vec::new();
        while !grammar.is_accepting().map_err(failed)? {
            // What the grammar dictates is read in one pass instead of being chosen piece by piece.
            let mut tokens = grammar.compute_ff_tokens();
            if tokens.is_empty() {
                let allowed = grammar.compute_mask().map_err(failed)?;
                tokens.push(likeliest(&self.scores()?, allowed.iter())?);
            }
            if self.written + tokens.len() > self.room || in_a_rut(&call, CALL_REPEATS) {
                return Ok(None);
            }
            grammar.consume_tokens(&tokens).map_err(failed)?;
            call.extend(&tokens);
            self.write(&tokens);
        }
        let json: Vec<u8> =
            call.iter().flat_map(|&token| self.engine.vocabulary.bytes(token)).copied().collect();
        let mut call: Value = serde_json::from_slice(&json).map_err(failed)?;
        let input = call["arguments"].take();
        Ok(call["name"].as_str().map(|name| ToolCall::new(name, input)))
    }

    /// The logarithm of the chance that `text` starts as it does, if `before` is written first.
    pub fn likelihood(&mut self, before: &str, text: &str) -> Result<f32, ModelError> {
        let start = self.place();
        let [mut before, mut text] = [before, text].map(|it| self.vocabulary().encode(it));
        text.truncate(BATCH);
        // Each token's state predicts the one after it.
        let leading = Vec::from_iter(before.pop().iter().chain(&text).take(text.len()).copied());
        self.unread.extend(before);
        self.read()?;
        self.unread.extend(leading);
        let states = self.read()?;
        self.weighed += self.place() - start;
        self.go_back(start);
        Ok(self.engine.network.likelihood(&states, &text))
    }

    pub fn vocabulary(&self) -> &'a Vocabulary {
        &self.engine.vocabulary
    }

    /// How many tokens it has read.
    pub fn place(&self) -> usize {
        self.context.tokens.len()
    }

    /// Forgets all that came after `place`.
    pub fn go_back(&mut self, place: usize) {
        self.unread.clear();
        self.context.tokens.truncate(place);
    }

    pub fn write(&mut self, tokens: &[u32]) {
        self.unread.extend(tokens);
        self.written += tokens.len();
    }

    pub fn scores(&mut self) -> Result<Vec<f32>, ModelError> {
        Ok(self.engine.network.scores(&self.read()?))
    }

    /// Reads the unread tokens and returns the states of the last pass.
    pub fn read(&mut self) -> Result<Vec<f32>, ModelError> {
        let mut states = Vec::new();
        let unread = std::mem::take(&mut self.unread);
        let vocabulary = self.vocabulary();
        let size = |tokens: &[u32]| -> u64 {
            tokens.iter().map(|&token| vocabulary.bytes(token).len() as u64).sum()
        };
        let (mut done, total) = (0, size(&unread));
        for batch in unread.chunks(BATCH) {
            if self.listener.is_closed() {
                return Err(failed("the request was dropped"));
            }
            states = self.engine.network.read(&mut self.context, batch);
            done += size(batch);
            if unread.len() >= LONG_READ {
                let _ = self.listener.send(News::Read { done, total });
            }
        }
        Ok(states)
    }
}

fn likeliest(scores: &[f32], allowed: impl Iterator<Item = u32>) -> Result<u32, ModelError> {
    allowed
        .max_by(|&one, &other| scores[one as usize].total_cmp(&scores[other as usize]))
        .ok_or_else(|| failed("no token is allowed"))
}

fn in_a_rut(tokens: &[u32], repeats: usize) -> bool {
    let last = tokens.last_chunk::<RUT>();
    last.is_some_and(|last| tokens.windows(RUT).filter(|run| run == last).count() >= repeats)
}
