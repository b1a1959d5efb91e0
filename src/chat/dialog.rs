//! A question to the user: a title, something to read, and a way to answer.

use std::collections::BTreeSet;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;

use super::draw::{Block, Row, YELLOW, fit, pad, row, rule, window, wrap};
use super::input::Input;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Key(char),
    /// Places in the list. There is at least one.
    Chosen(Vec<usize>),
    Typed(String),
    Cancelled,
}

enum Form {
    /// Each key, and what it does.
    Keys(Vec<(char, String)>),
    List(List),
    Text,
}

#[derive(Default)]
struct List {
    /// Each entry's label and detail.
    entries: Vec<(Row, Row)>,
    /// Counts among the entries that the filter lets through.
    selected: usize,
    /// The ticked entries, if several may be chosen.
    ticked: Option<BTreeSet<usize>>,
    /// What is typed is an answer of its own, and not a filter.
    is_open_ended: bool,
}

impl List {
    fn places(&self, typed: &str) -> Vec<usize> {
        let typed = typed.to_lowercase();
        let passes = |(label, detail): &(Row, Row)| {
            self.is_open_ended || format!("{label} {detail}").to_lowercase().contains(&typed)
        };
        (0..self.entries.len()).filter(|at| passes(&self.entries[*at])).collect()
    }
}

pub struct Dialog {
    title: Row,
    body: Vec<Block>,
    /// The body at the width that it was last drawn at.
    drawn: (usize, Vec<Row>),
    scroll: usize,
    form: Form,
    field: Input,
    /// What the empty field says.
    hint: &'static str,
}

impl Dialog {
    fn new(title: impl Into<Row>, form: Form, hint: &'static str) -> Self {
        let title = title.into();
        let field = Input::default();
        Self { title, body: Vec::new(), drawn: (0, Vec::new()), scroll: 0, form, field, hint }
    }

    pub fn keys(title: impl Into<Row>, keys: &[(char, &str)]) -> Self {
        let keys = keys.iter().map(|(key, what)| (*key, (*what).to_owned())).collect();
        Self::new(title, Form::Keys(keys), "")
    }

    pub fn list(title: impl Into<Row>, entries: Vec<(Row, Row)>) -> Self {
        Self::new(title, Form::List(List { entries, ..List::default() }), "")
    }

    /// A list of which several can be chosen.
    pub fn ticks(title: impl Into<Row>, entries: Vec<(Row, Row)>) -> Self {
        let ticked = Some(BTreeSet::new());
        Self::new(title, Form::List(List { entries, ticked, ..List::default() }), "")
    }

    /// A list that also takes a typed answer.
    pub fn choice(title: impl Into<Row>, entries: Vec<(Row, Row)>, multiple: bool) -> Self {
        let ticked = multiple.then(BTreeSet::new);
        let list = List { entries, selected: 0, ticked, is_open_ended: true };
        Self::new(title, Form::List(list), "or type another")
    }

    pub fn text(title: impl Into<Row>, hint: &'static str) -> Self {
        Self::new(title, Form::Text, hint)
    }

    pub fn secret(self) -> Self {
        Self { field: Input::secret(), ..self }
    }

    pub fn about(self, body: Vec<Block>) -> Self {
        Self { body, ..self }
    }

    /// Turns it into a question for text, about the same thing.
    pub fn ask_for_text(&mut self, hint: &'static str) {
        self.form = Form::Text;
        self.hint = hint;
    }

    pub fn takes_text(&self) -> bool {
        !matches!(self.form, Form::Keys(_))
    }

    /// Whether it has any use for `key`.
    pub fn wants(&self, key: KeyEvent) -> bool {
        match (&self.form, key.code) {
            (Form::Keys(keys), KeyCode::Char(typed)) => {
                key.modifiers.is_empty() && keys.iter().any(|(key, _)| *key == typed)
            }
            _ => true,
        }
    }

    pub fn paste(&mut self, text: &str) {
        if self.takes_text() {
            self.field.paste(text);
        }
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Answer> {
        let typed = self.field.text();
        let is_wanted = self.wants(key);
        match (&mut self.form, key.code) {
            (_, KeyCode::Esc) => return Some(Answer::Cancelled),
            (_, KeyCode::PageUp) => self.scroll = self.scroll.saturating_sub(8),
            (_, KeyCode::PageDown) => self.scroll += 8,
            (Form::Keys(_), KeyCode::Up) => self.scroll = self.scroll.saturating_sub(1),
            (Form::Keys(_), KeyCode::Down) => self.scroll += 1,
            (Form::Keys(_), KeyCode::Char(key)) if is_wanted => return Some(Answer::Key(key)),
            (Form::Keys(_), _) => {}
            (Form::List(list), KeyCode::Up | KeyCode::Down) => {
                let length = list.places(&typed).len().max(1);
                let by = if key.code == KeyCode::Up { length - 1 } else { 1 };
                list.selected = (list.selected + by) % length;
            }
            (Form::List(list), KeyCode::Char(' '))
                if list.ticked.is_some() && (typed.is_empty() || !list.is_open_ended) =>
            {
                let place = *list.places(&typed).get(list.selected)?;
                let ticked = list.ticked.as_mut()?;
                if !ticked.remove(&place) {
                    ticked.insert(place);
                }
            }
            (Form::List(list), KeyCode::Enter) if typed.is_empty() || !list.is_open_ended => {
                let ticked = Vec::from_iter(list.ticked.iter().flatten().copied());
                let selected = *list.places(&typed).get(list.selected)?;
                return Some(Answer::Chosen(if ticked.is_empty() {
                    vec![selected]
                } else {
                    ticked
                }));
            }
            (form, _) => {
                if self.field.key(key) {
                    return Some(Answer::Typed(self.field.with_pastes(typed.trim())));
                }
                if let (Form::List(list), KeyModifiers::NONE | KeyModifiers::SHIFT) =
                    (form, key.modifiers)
                {
                    list.selected = 0;
                }
            }
        }
        None
    }

    /// At most `height` rows. With a `pause`, it cannot be answered yet, and that says why.
    pub fn rows(&mut self, (width, height): (usize, usize), pause: Option<&str>) -> Vec<Row> {
        let form = self.form_rows((width, height), pause);
        if self.drawn.0 != width {
            self.drawn = (width, self.body.iter().flat_map(|block| block.rows(width)).collect());
        }
        let body = &self.drawn.1;
        let mut rows = vec![rule(&self.title, width)];
        let room = height.saturating_sub(form.len() + 2).max(1);
        self.scroll = self.scroll.min(body.len().saturating_sub(room));
        rows.extend(body.iter().skip(self.scroll).take(room).cloned());
        if body.len() > room {
            let first = self.scroll + 1;
            let last = self.scroll + room;
            let all = body.len();
            let place = format!("  Lines {first}-{last} of {all}: PgDn and PgUp show the rest");
            rows.push(row![place.fg(YELLOW).bold()]);
        } else if !body.is_empty() {
            rows.push(Row::default());
        }
        rows.extend(form);
        rows
    }

    fn form_rows(&mut self, (width, height): (usize, usize), pause: Option<&str>) -> Vec<Row> {
        let typed = self.field.text();
        let mut rows = Vec::new();
        let help = match &self.form {
            Form::Keys(keys) => {
                let mut row = Row::default();
                for (key, what) in keys {
                    row.extend([key.to_string().bold(), format!(" {what}   ").into()]);
                }
                row
            }
            Form::Text => row!["Enter confirms · Esc cancels".dim()],
            Form::List(list) => {
                let places = list.places(&typed);
                let labels = list.entries.iter().map(|(label, _)| label.width());
                let column = labels.max().unwrap_or(0).min(width / 2);
                for at in window(list.selected, places.len(), (height / 2).max(3)) {
                    let (label, detail) = &list.entries[places[at]];
                    let is_selected =
                        at == list.selected && (typed.is_empty() || !list.is_open_ended);
                    let mut row = row![if is_selected { "❯ " } else { "  " }.bold()];
                    let tick = |ticked: &BTreeSet<_>| {
                        ["[ ] ", "[x] "][ticked.contains(&places[at]) as usize]
                    };
                    row.extend(list.ticked.as_ref().map(tick).map(Into::into));
                    row.extend(pad(label, column));
                    row.push_span("  ");
                    row.extend(fit(detail, width));
                    rows.push(fit(&row, width));
                }
                row![
                    match (&list.ticked, list.is_open_ended) {
                        (Some(_), _) => "↑↓ select · Space ticks · Enter confirms · Esc cancels",
                        (None, true) => "↑↓ select · Enter confirms · Esc cancels",
                        (None, false) =>
                            "↑↓ select · type to filter · Enter confirms · Esc cancels",
                    }
                    .dim()
                ]
            }
        };
        if !self.hint.is_empty() || !typed.is_empty() {
            rows.extend(self.field.rows((width, 4), self.hint, pause.is_none()));
        }
        let help = pause.map_or(help, |why| row![why.to_owned().dim()]);
        let help = wrap(&help, width.saturating_sub(2)).into_iter().filter(|row| row.width() > 2);
        rows.extend(help.map(|row| ["  ".into()].into_iter().chain(row).collect()));
        rows
    }
}
