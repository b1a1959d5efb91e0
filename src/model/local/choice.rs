//! Answering a routing question, from both ends.
//!
//! The model is asked for a name. Among the names that come close, it is then asked how well each
//! agent's profile predicts the prompt, since it knows more of a field's terms than its answer shows.

use std::collections::BTreeMap;

use super::engine::Engine;
use super::routing::Question;
use super::vocabulary::Mark;
use super::writer::{Listener, Writer};
use crate::model::ModelError;
use crate::types::message::Usage;

/// The share of a name's score for a neutral prompt that is taken off its score for the real one.
const CALIBRATION: f32 = 0.3;
/// A name whose score is within this of the best one's comes close.
const MARGIN: f32 = 4.0;
const MOST_COMPARED: usize = 5;
/// What the prompt's likelihood under a profile weighs, beside the name's score.
const FIT: f32 = 0.5;

/// An option's place in the question, and its score. The best name has 0.
type Scored = (usize, f32);

/// The one of the question's names that should get its prompt.
pub fn choose<'a>(
    engine: &mut Engine,
    question: &'a Question,
    listener: &Listener,
) -> Result<(&'a str, Usage), ModelError> {
    let Question { system, asked, neutral, samples, prompt, options } = question;
    let (liking, mut usage) = engine.after(system, neutral, listener, |writer| writer.scores())?;
    let (mut close, more) = engine.after(system, asked, listener, |writer| {
        let vocabulary = writer.vocabulary();
        let spell = |name: &str| {
            [vocabulary.encode(&format!(" {name}")), vec![vocabulary.mark(Mark::TurnEnd)]].concat()
        };
        let names = Vec::from_iter(options.iter().map(|option| spell(&option.name)));
        let names = Vec::from_iter(names.iter().map(Vec::as_slice).enumerate());
        close_names(writer, &names, &liking, MARGIN)
    })?;
    usage += more;
    sort(&mut close);
    close.truncate(MOST_COMPARED);
    if close.len() > 1 {
        let ((), more) = engine.after(samples, &[], listener, |writer| {
            for (option, score) in &mut close {
                *score += FIT * writer.likelihood(&options[*option].profile, prompt)?;
            }
            Ok(())
        })?;
        usage += more;
        sort(&mut close);
    }
    // Scores that are no numbers leave no name close. The last option is nobody.
    let chosen = close.first().map_or(options.len() - 1, |(option, _)| *option);
    Ok((&options[chosen].name, usage))
}

/// The names within `margin` of the best. Those that start alike are told apart by their next token.
fn close_names(
    writer: &mut Writer,
    names: &[(usize, &[u32])],
    liking: &[f32],
    margin: f32,
) -> Result<Vec<Scored>, ModelError> {
    if names.iter().all(|(_, tokens)| *tokens == names[0].1) {
        return Ok(vec![(names[0].0, 0.0)]);
    }
    let mut by_token = BTreeMap::<_, Vec<_>>::new();
    for (option, tokens) in names {
        by_token.entry(tokens[0]).or_default().push((*option, &tokens[1..]));
    }
    let scores = writer.scores()?;
    let score = |token: u32| {
        scores[token as usize] - CALIBRATION * liking.get(token as usize).unwrap_or(&0.0)
    };
    let best = by_token.keys().map(|&token| score(token)).fold(f32::MIN, f32::max);
    let fork = writer.place();
    let mut close = Vec::new();
    for (token, rests) in by_token {
        let behind = best - score(token);
        if behind < margin {
            writer.write(&[token]);
            let found = close_names(writer, &rests, &[], margin - behind)?;
            close.extend(found.into_iter().map(|(option, score)| (option, score - behind)));
            writer.go_back(fork);
        }
    }
    Ok(close)
}

fn sort(scored: &mut [Scored]) {
    scored.sort_by(|one, other| other.1.total_cmp(&one.1));
}
