//! Noticing that an agent goes round in circles.

use std::collections::VecDeque;

/// The most turns that one circle may have.
const LONGEST_CYCLE: usize = 8;
const WARN_AT: usize = 3;
const STOP_AT: usize = 6;

/// The latest turns, each known by a hash of its calls and their results.
#[derive(Default)]
pub struct Repeats {
    /// The latest first.
    recent: VecDeque<u64>,
    /// At `n`, how many turns in a row have been the same as the one `n + 1` before.
    matches: [usize; LONGEST_CYCLE],
}

#[derive(Debug, PartialEq)]
pub enum Circling {
    No,
    Warn,
    Stop,
}

impl Repeats {
    pub fn add(&mut self, turn: u64) -> Circling {
        for (matches, earlier) in self.matches.iter_mut().zip(&self.recent) {
            *matches = if *earlier == turn { *matches + 1 } else { 0 };
        }
        self.recent.push_front(turn);
        self.recent.truncate(LONGEST_CYCLE);
        let has_gone_round = |times: usize| {
            (1..).zip(self.matches).any(|(length, matches)| matches == length * (times - 1))
        };
        if has_gone_round(STOP_AT) {
            Circling::Stop
        } else if has_gone_round(WARN_AT) {
            Circling::Warn
        } else {
            Circling::No
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_of_any_length_is_warned_of_once_and_then_stopped() {
        for length in 1..=LONGEST_CYCLE {
            let mut repeats = Repeats::default();
            for turn in 1..=length * STOP_AT {
                let expected = match turn {
                    _ if turn == length * WARN_AT => Circling::Warn,
                    _ if turn == length * STOP_AT => Circling::Stop,
                    _ => Circling::No,
                };
                assert_eq!(repeats.add((turn % length) as u64), expected, "{length} {turn}");
            }
        }
    }

    #[test]
    fn a_repeated_call_between_new_ones_is_no_cycle() {
        let mut repeats = Repeats::default();
        for edit in 1..100 {
            assert_eq!(repeats.add(edit), Circling::No);
            assert_eq!(repeats.add(0), Circling::No);
        }
    }
}
