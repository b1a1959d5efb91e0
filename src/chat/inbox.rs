//! The one inbox for whatever any agent of the tree asks of the user.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use deputize::event::{Ask, Decision, Question};
use deputize::message::ToolCall;
use ratatui::style::Stylize;
use serde_json::Value;

use super::dialog::{Answer, Dialog};
use super::draw::{Block, Row, row};
use super::plan::Plan;

/// How long a request must have been in view, with no key pressed, before a key can answer it.
const QUIET: Duration = Duration::from_millis(500);

pub enum Subject {
    Question(Arc<Question>),
    /// Whether to start on the plan that the main agent has made.
    Plan(Plan),
    /// Whether to trust the folder.
    Trust,
}

pub struct Request {
    pub subject: Subject,
    pub dialog: Dialog,
}

#[derive(Default)]
pub struct Inbox {
    requests: VecDeque<Request>,
    /// When the first request came into view, or a key last went elsewhere.
    disturbed: Option<Instant>,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn first(&mut self) -> Option<&mut Dialog> {
        self.requests.front_mut().map(|request| &mut request.dialog)
    }

    pub fn add(&mut self, request: Request, now: Instant) {
        if self.requests.is_empty() {
            self.disturb(now);
        }
        self.requests.push_back(request);
    }

    /// Takes out the requests that `is_settled`.
    pub fn withdraw(&mut self, is_settled: impl Fn(&Subject) -> bool, now: Instant) {
        if self.requests.front().is_some_and(|first| is_settled(&first.subject)) {
            self.disturb(now);
        }
        self.requests.retain(|request| !is_settled(&request.subject));
    }

    pub fn disturb(&mut self, now: Instant) {
        self.disturbed = Some(now);
    }

    /// When the first request begins to take keys.
    pub fn opens_at(&self) -> Option<Instant> {
        self.requests.front().and(self.disturbed).map(|disturbed| disturbed + QUIET)
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.opens_at().is_some_and(|opening| opening <= now)
    }

    /// Gives a key to the first request, and takes that out if the key answers it.
    pub fn key(&mut self, key: KeyEvent, now: Instant) -> Option<(Subject, Answer)> {
        let Request { subject, dialog } = self.requests.front_mut()?;
        let answer = dialog.key(key)?;
        if matches!((subject, &answer), (Subject::Question(_), Answer::Key('n'))) {
            dialog.ask_for_text("Why not, or what to do instead (optional)");
            return None;
        }
        self.disturb(now);
        self.requests.pop_front().map(|request| (request.subject, answer))
    }

    /// The waiting questions whose "always" would save the very rules that `answered`'s did.
    pub fn covered_by(&self, answered: &Question) -> Vec<u64> {
        let rules = |question: &Question| match &question.ask {
            Ask::Approval { rules, .. } if !rules.is_empty() => Some(rules.clone()),
            _ => None,
        };
        let covered = |request: &Request| match &request.subject {
            Subject::Question(other) if rules(other)? == rules(answered)? => Some(other.id),
            _ => None,
        };
        self.requests.iter().filter_map(covered).collect()
    }
}

impl Request {
    /// `asker` names the agent, and `task` is its task if it is a subagent.
    pub fn of(question: Arc<Question>, mut asker: Row, task: Option<&str>) -> Self {
        let task = task.map(|task| format!(" · {task}").dim());
        let dialog = match &question.ask {
            Ask::Approval { call, reason, diff, rules, .. } => {
                asker.extend([" asks to use ".into(), call.name.clone().bold()]);
                asker.extend(task);
                let mut body =
                    diff.as_ref().map_or_else(|| arguments(call), |it| vec![Block::diff(it)]);
                body.push(Block::text(format!("Asked because {reason}.").dim()).spaced());
                let mut keys = vec![('y', "allow once"), ('n', "refuse")];
                let always = format!("always allow {}", rules.join(", "));
                if !rules.is_empty() {
                    keys.push(('a', &always));
                }
                Dialog::keys(asker, &keys).about(body)
            }
            Ask::Choice { question, options, multiple, .. } => {
                asker.push_span(" asks");
                let entry = |(label, about): &(String, String)| {
                    (row![label.clone()], row![about.clone().dim()])
                };
                match options.is_empty() {
                    true => Dialog::text(asker, "Your answer"),
                    false => Dialog::choice(asker, options.iter().map(entry).collect(), *multiple),
                }
                .about(vec![Block::markdown(question)])
            }
            other => {
                Dialog::text(asker, "Your answer").about(vec![Block::text(format!("{other:?}"))])
            }
        };
        Self { subject: Subject::Question(question), dialog }
    }
}

/// Every argument of a call, whole.
fn arguments(call: &ToolCall) -> Vec<Block> {
    let argument = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match (&*call.name, &**name) {
            ("Bash", "command") => Block::text(text.bold()).lead("  $ ".dim()),
            _ => Block::wrapped(row![format!("{name}: ").dim(), text]),
        }
    };
    let mut arguments: Vec<_> = call.input.as_object().into_iter().flatten().collect();
    // A long description must not push the command out of view.
    arguments.sort_by_key(|(name, _)| *name != "command");
    arguments.into_iter().map(argument).collect()
}

pub fn decision(question: &Question, answer: Answer) -> Decision {
    match (&question.ask, answer) {
        (_, Answer::Key('y')) => Decision::Once,
        (_, Answer::Key('a')) => Decision::Always,
        (Ask::Choice { options, .. }, Answer::Chosen(places)) => {
            let labels: Vec<_> = places.iter().map(|at| &*options[*at].0).collect();
            Decision::Reply(labels.join(", "))
        }
        (_, Answer::Typed(text)) if text.is_empty() => Decision::Refuse(None),
        (Ask::Choice { .. }, Answer::Typed(text)) => Decision::Reply(text),
        (_, Answer::Typed(why)) => Decision::Refuse(Some(why)),
        _ => Decision::Refuse(None),
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyCode;

    use super::*;

    #[test]
    fn a_request_takes_keys_only_after_a_quiet_moment_in_view() {
        let mut inbox = Inbox::default();
        let start = Instant::now();
        for _ in 0..2 {
            let dialog = Dialog::keys("Start?", &[('y', "yes")]);
            inbox.add(Request { subject: Subject::Trust, dialog }, start);
        }
        assert!(!inbox.is_open(start + QUIET / 2));
        inbox.disturb(start + QUIET / 2);
        assert!(!inbox.is_open(start + QUIET));

        let later = start + QUIET * 2;
        assert!(inbox.is_open(later));
        assert!(inbox.key(KeyCode::Char('y').into(), later).is_some());
        assert!(!inbox.is_open(later), "a repeated key must not answer the next one");
        assert!(inbox.is_open(later + QUIET));
    }
}
