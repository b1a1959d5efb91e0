//! The text that the user is writing, with its history and its pastes.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};

use super::draw::{Row, fit, row};
use deputize::console::{count, harmless};
use deputize::message::Image;

/// A paste with more lines or bytes than this stands in the text as a label.
const LONG_PASTE: (usize, usize) = (12, 2000);

pub struct Input {
    area: TextArea<'static>,
    history: Vec<String>,
    /// While the history is shown: the place in it, and what was being written.
    recalled: Option<(usize, String)>,
    /// Each long paste's label and text.
    pastes: Vec<(String, String)>,
    /// The pasted pictures. The first stands in the text as `[image 1]`.
    images: Vec<Image>,
}

impl Default for Input {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        Self { area, history: Vec::new(), recalled: None, pastes: Vec::new(), images: Vec::new() }
    }
}

impl Input {
    /// One that shows a dot for each character.
    pub fn secret() -> Self {
        let mut input = Self::default();
        input.area.set_mask_char('•');
        input
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        self.area.insert_str(harmless(text));
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line break as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= LONG_PASTE.0 && text.len() <= LONG_PASTE.1 {
            return self.insert(&text);
        }
        let label = format!("[paste {}: {}]", self.pastes.len() + 1, count(lines, "line"));
        self.insert(&label);
        self.pastes.push((label, text));
    }

    pub fn paste_image(&mut self, image: Image) {
        self.images.push(image);
        self.insert_word(&format!("[image {}] ", self.images.len()));
    }

    /// Inserts `text`, with a space before it if it would join a word.
    pub fn insert_word(&mut self, text: &str) {
        self.insert(&format!("{}{text}", if self.word().is_empty() { "" } else { " " }));
    }

    /// The pictures that `text` has labels of.
    pub fn images_in(&self, text: &str) -> Vec<Image> {
        let used = (1..)
            .zip(&self.images)
            .filter(|(number, _)| text.contains(&format!("[image {number}]")));
        used.map(|(_, image)| image.clone()).collect()
    }

    /// The long pastes that `text` has labels of, each under its label.
    pub fn pastes_in(&self, text: &str) -> Vec<String> {
        let used = self.pastes.iter().filter(|(label, _)| text.contains(label));
        used.map(|(label, paste)| format!("{label}\n{paste}")).collect()
    }

    /// `text`, followed by its long pastes.
    pub fn with_pastes(&self, text: &str) -> String {
        [vec![text.to_owned()], self.pastes_in(text)].concat().join("\n\n")
    }

    /// `text`, with each long paste where its label stands.
    pub fn with_pastes_in_place(&self, text: &str) -> String {
        self.pastes.iter().fold(text.to_owned(), |text, (label, paste)| text.replace(label, paste))
    }

    /// The earlier prompts, the latest first.
    pub fn history(&self) -> impl Iterator<Item = &String> {
        self.history.iter().rev()
    }

    /// Empties it into the history.
    pub fn take(&mut self) -> String {
        let text = self.text().trim().to_owned();
        self.remember(&text);
        self.area.clear();
        text
    }

    pub fn remember(&mut self, text: &str) {
        self.recalled = None;
        if !text.is_empty() && self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.to_owned());
        }
    }

    /// Puts stored prompts before its own history. Those with a paste's label have lost its text.
    pub fn inherit(&mut self, mut stored: Vec<String>) {
        let has_label = |prompt: &str| prompt.contains("[paste ") || prompt.contains("[image ");
        stored.retain(|prompt| !has_label(prompt) && !self.history.contains(prompt));
        stored.dedup();
        self.recalled.iter_mut().for_each(|(place, _)| *place += stored.len());
        self.history.splice(..0, stored);
    }

    /// Whether it shows an entry of the history, unchanged.
    pub fn is_recalling(&self) -> bool {
        self.recalled.is_some()
    }

    /// What stands between the cursor and the space before it.
    pub fn word(&self) -> String {
        let DataCursor(line, column) = self.area.cursor();
        let before: String = self.area.lines()[line].chars().take(column).collect();
        before.rsplit(char::is_whitespace).next().unwrap_or_default().to_owned()
    }

    pub fn replace_word(&mut self, text: &str) {
        self.word().chars().for_each(|_| _ = self.area.delete_char());
        self.insert(text);
    }

    /// Takes an editing key. True if it was the Enter that ends the text.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
        match (key.code, key.modifiers) {
            (KeyCode::Up, _) | (KeyCode::Char('p'), CONTROL) => self.step(CursorMove::Up),
            (KeyCode::Down, _) | (KeyCode::Char('n'), CONTROL) => self.step(CursorMove::Down),
            (KeyCode::Enter, KeyModifiers::NONE) if !self.word().ends_with('\\') => return true,
            (code, modifiers) => {
                self.recalled = None;
                match (code, modifiers) {
                    (KeyCode::Enter, KeyModifiers::NONE) => {
                        self.area.delete_char();
                        self.area.insert_newline();
                    }
                    (KeyCode::Char('j'), CONTROL) => self.area.insert_newline(),
                    (KeyCode::Char('u'), CONTROL) => _ = self.area.delete_line_by_head(),
                    (KeyCode::Char('_' | '7' | '/'), CONTROL) => _ = self.area.undo(),
                    (KeyCode::Left, KeyModifiers::ALT) => {
                        self.area.move_cursor(CursorMove::WordBack)
                    }
                    (KeyCode::Right, KeyModifiers::ALT) => {
                        self.area.move_cursor(CursorMove::WordForward)
                    }
                    (KeyCode::PageUp | KeyCode::PageDown | KeyCode::Tab, _) => {}
                    _ => _ = self.area.input(key),
                }
            }
        }
        false
    }

    /// Moves a row up or down, and past the text's edge into the history.
    fn step(&mut self, direction: CursorMove) {
        let before = self.area.cursor();
        self.area.move_cursor(direction);
        if self.area.cursor() != before {
            return;
        }
        let (place, draft) = self.recalled.take().unwrap_or((self.history.len(), self.text()));
        let place = if direction == CursorMove::Up { place.saturating_sub(1) } else { place + 1 };
        let entry = self.history.get(place).cloned();
        self.set(entry.as_ref().unwrap_or(&draft));
        self.recalled = entry.map(|_| (place, draft));
    }

    /// At most `height` rows. It shows a cursor only if it `has_keys`.
    pub fn rows(
        &mut self,
        (width, height): (usize, usize),
        hint: &str,
        has_keys: bool,
    ) -> Vec<Row> {
        let cursor = if has_keys { Style::new().reversed() } else { Style::new() };
        if self.is_empty() {
            let row = row!["› ".bold(), Span::styled(" ", cursor), hint.to_owned().dim()];
            return vec![fit(&row, width)];
        }
        self.area.set_cursor_style(cursor);
        let area = Rect::new(0, 0, width.saturating_sub(2).max(2) as u16, height.max(1) as u16);
        let mut buffer = Buffer::empty(area);
        // From the top again, or rows that scrolled away would stay away after a deletion.
        if self.area.screen_cursor().row < height && self.area.scroll_offset().0 > 0 {
            self.area.scroll((-(self.area.scroll_offset().0 as i16), 0));
        }
        (&self.area).render(area, &mut buffer);
        let mut rows = Vec::new();
        for cells in buffer.content.chunks(area.width.into()) {
            let mut row = row![if rows.is_empty() { "› " } else { "  " }.bold()];
            let mut at = 0;
            while let Some(cell) = cells.get(at) {
                let span = Span::styled(cell.symbol().to_owned(), cell.modifier);
                at += span.width().max(1);
                row.push_span(span);
            }
            rows.push(row);
        }
        let least = self.area.lines().len().max(self.area.screen_cursor().row + 1);
        let written = rows.iter().rposition(|row| !row.to_string().trim().is_empty());
        rows.truncate(least.max(written.map_or(0, |last| last + 1)));
        rows
    }
}
