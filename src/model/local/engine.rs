//! Writing one answer: read the prompt, then take the likeliest allowed token until the end.

use std::sync::Arc;

use deputize_network::{Context, Network, Shape};
use llguidance::ParserFactory;
use llguidance::toktrie::TokEnv;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::cache::Cache;
use super::install::Files;
use super::prompt::{Part, Turn};
use super::routing::Question;
use super::steering::Calling;
use super::tools::offers;
use super::vocabulary::{Mark, Vocabulary};
use super::{CONTEXT_WINDOW, failed, grammar};
use crate::model::{ModelError, Reply, Stop};
use crate::types::message::{Answer, ToolCall, Usage};

/// Tokens read in one pass. Between passes the engine sees whether it is still wanted.
const BATCH: usize = 64;
/// A prompt must leave room for this many tokens of answer.
const LEAST_ROOM: usize = 512;
const LONGEST_ANSWER: usize = 2048;
/// Text that keeps coming to the same run of this many tokens will never end.
const RUT: usize = 24;
/// How often that is in prose, and in a call, where code may rightly repeat itself.
const PROSE_REPEATS: usize = 3;
const CALL_REPEATS: usize = 12;
/// Added to the score of the mark that opens a call, when one is [`Calling::Favoured`].
const FAVOUR: f32 = 3.0;
/// The share of a name's score for a neutral prompt that is taken off its score for the real one.
const CALIBRATION: f32 = 0.4;

pub struct Engine {
    network: Network,
    vocabulary: Arc<Vocabulary>,
    grammars: ParserFactory,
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
    pub fn answer(
        &mut self,
        turn: &Turn,
        listener: &UnboundedSender<String>,
    ) -> Result<Reply, ModelError> {
        let ((answer, stop), usage) =
            self.after(&turn.system, &turn.history, listener, |writer| {
                writer.room = writer.room.min(turn.max_output_tokens as usize);
                writer.answer(turn)
            })?;
        Ok(Reply { stop, usage, cost_usd: Some(0.0), ..answer.into() })
    }

    /// The one of the question's names that the model answers with.
    pub fn choose<'a>(
        &mut self,
        question: &'a Question,
        listener: &UnboundedSender<String>,
    ) -> Result<(&'a str, Usage), ModelError> {
        let Question { system, asked, neutral, names } = question;
        let (liking, mut usage) =
            self.after(system, neutral, listener, |writer| writer.scores())?;
        let (name, more) =
            self.after(system, asked, listener, |writer| writer.one_of(names, &liking))?;
        usage += more;
        Ok((name, usage))
    }

    /// Has `write` go on from a prompt, of which only what is not in the cache is read.
    fn after<T: Send>(
        &mut self,
        system: &[Part],
        history: &[Part],
        listener: &UnboundedSender<String>,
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
        let mut writer =
            Writer { engine: self, listener, context, unread: Vec::new(), written: 0, room };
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
            input_tokens: (prompt.len() - cached) as u64,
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

struct Writer<'a> {
    engine: &'a Engine,
    listener: &'a UnboundedSender<String>,
    context: Context,
    unread: Vec<u32>,
    written: usize,
    room: usize,
}

impl Writer<'_> {
    fn answer(&mut self, turn: &Turn) -> Result<(Answer, Stop), ModelError> {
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
                if let Some(call) = unmarked_call(&answer.text, turn) {
                    answer = Answer::new("", vec![call]);
                }
                return Ok((answer, Stop::Finished));
            }
            bytes.extend(vocabulary.bytes(token));
            // A token may end within a character.
            if !str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_none()) {
                let text = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
                answer.text.push_str(&text);
                let _ = self.listener.send(text);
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

    /// Writes until one name is left. The `liking` for each first token counts against it.
    fn one_of<'a>(&mut self, names: &'a [String], liking: &[f32]) -> Result<&'a str, ModelError> {
        let vocabulary = &self.engine.vocabulary;
        let spelled = |name: &'a String| {
            let mut tokens = vocabulary.encode(&format!(" {name}"));
            tokens.push(vocabulary.mark(Mark::TurnEnd));
            (name.as_str(), tokens)
        };
        let mut left: Vec<_> = names.iter().map(spelled).collect();
        while left.iter().any(|(name, _)| *name != left[0].0) {
            let at = self.written;
            let mut scores = self.scores()?;
            if at == 0 {
                scores.iter_mut().zip(liking).for_each(|(score, it)| *score -= CALIBRATION * it);
            }
            let token = likeliest(&scores, left.iter().map(|(_, tokens)| tokens[at]))?;
            left.retain(|(_, tokens)| tokens[at] == token);
            self.write(&[token]);
        }
        Ok(left[0].0)
    }

    fn write(&mut self, tokens: &[u32]) {
        self.unread.extend(tokens);
        self.written += tokens.len();
    }

    fn scores(&mut self) -> Result<Vec<f32>, ModelError> {
        Ok(self.engine.network.scores(&self.read()?))
    }

    /// Reads the unread tokens and returns the last one's state.
    fn read(&mut self) -> Result<Vec<f32>, ModelError> {
        let mut state = Vec::new();
        for batch in std::mem::take(&mut self.unread).chunks(BATCH) {
            if self.listener.is_closed() {
                return Err(failed("the request was dropped"));
            }
            state = self.engine.network.read(&mut self.context, batch);
        }
        Ok(state)
    }
}

/// The call that `text` is, if the model left out the marks around it.
pub fn unmarked_call(text: &str, turn: &Turn) -> Option<ToolCall> {
    let mut call: Value = serde_json::from_str(text).ok()?;
    let input = call.get_mut("arguments")?.take();
    let name = call["name"].as_str()?;
    let is_offered = turn.calling != Calling::Forbidden && offers(&turn.tools, name);
    is_offered.then(|| ToolCall::new(name, input))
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
