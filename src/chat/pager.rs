//! Something long to read on a screen of its own: a transcript, a diff, a definition.

use std::path::PathBuf;

use crossterm::event::KeyCode;
use ratatui::style::Stylize;

use super::draw::{Block, Row, fit, rule};

/// What is shown, which decides what further keys do.
#[derive(Clone, PartialEq)]
pub enum Topic {
    Plain,
    Agent(String),
    Worktree(String),
    Definition(PathBuf),
    /// The output of the background command with this id.
    Log(String),
}

pub struct Pager {
    pub topic: Topic,
    /// The agent has done more than is shown.
    pub is_stale: bool,
    pub is_loading: bool,
    title: Row,
    blocks: Vec<Block>,
    /// The blocks at the width that they were last drawn at.
    drawn: (usize, Vec<Row>),
    /// The first row in view. `None` follows the end.
    top: Option<usize>,
    page: usize,
}

impl Pager {
    pub fn new(topic: Topic, title: impl Into<Row>, blocks: Vec<Block>) -> Self {
        let is_agent = matches!(topic, Topic::Agent(_));
        let title = title.into();
        let top = (!is_agent && !matches!(topic, Topic::Log(_))).then_some(0);
        let drawn = (0, Vec::new());
        Self { topic, is_stale: is_agent, is_loading: false, title, blocks, drawn, top, page: 1 }
    }

    pub fn show(&mut self, blocks: Vec<Block>) {
        self.blocks = blocks.into_iter().map(Block::unfolded).collect();
        self.drawn.0 = 0;
    }

    pub fn scroll(&mut self, key: KeyCode) {
        let last = self.drawn.1.len().saturating_sub(self.page);
        let top = self.top.unwrap_or(last).min(last);
        let top = match key {
            KeyCode::Up | KeyCode::Char('k') => top.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => top + 1,
            KeyCode::PageUp | KeyCode::Char('b') => top.saturating_sub(self.page),
            KeyCode::PageDown | KeyCode::Char(' ') => top + self.page,
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => last,
            _ => return,
        };
        self.top = (top < last).then_some(top);
    }

    /// Exactly `height` rows. `state` stands beside the place in the text, and `keys` under it.
    pub fn rows(&mut self, (width, height): (usize, usize), state: Row, keys: &str) -> Vec<Row> {
        if self.drawn.0 != width {
            self.drawn = (width, self.blocks.iter().flat_map(|block| block.rows(width)).collect());
        }
        self.page = height.saturating_sub(3).max(1);
        let all = self.drawn.1.len();
        let top = self.top.unwrap_or(all).min(all.saturating_sub(self.page));
        let mut rows = vec![rule(&self.title, width)];
        rows.extend(self.drawn.1.iter().skip(top).take(self.page).cloned());
        rows.resize(self.page + 1, Row::default());
        let mut place = Row::from(vec![format!("{}/{all}", all.min(top + self.page)).dim()]);
        place.extend(state);
        rows.push(rule(&place, width));
        rows.push(fit(&format!("  ↑↓ PgUp PgDn scroll · {keys}Esc back").into(), width));
        rows
    }
}
