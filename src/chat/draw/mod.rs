//! Text in, styled rows of a given width out. Nothing here knows of agents or of the terminal.

mod block;
mod diff;
mod markdown;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use block::Block;
pub use markdown::finished_part;
use ratatui::style::Color;
pub use text::{Row, clean, fit, pad, rule, window, wrap};

// Middle tones and no backgrounds, so that light and dark terminals both work.
pub const RED: Color = Color::Indexed(167);
pub const GREEN: Color = Color::Indexed(34);
pub const YELLOW: Color = Color::Indexed(136);
pub const BLUE: Color = Color::Indexed(32);
pub const CYAN: Color = Color::Indexed(37);

/// The colour that a definition asks for, or else one that follows from the agent's name.
pub fn color_of(name: &str, asked: Option<&str>) -> Color {
    const PALETTE: [(&str, Color); 8] = [
        ("blue", BLUE),
        ("purple", Color::Indexed(134)),
        ("orange", Color::Indexed(166)),
        ("cyan", CYAN),
        ("pink", Color::Indexed(169)),
        // These mean something in the chat, so an agent gets them only by asking.
        ("green", GREEN),
        ("yellow", YELLOW),
        ("red", RED),
    ];
    let named = PALETTE.iter().find(|(color, _)| Some(*color) == asked);
    named.unwrap_or(&PALETTE[name.bytes().map(usize::from).sum::<usize>() % 5]).1
}

/// A row of spans.
macro_rules! row {
    ($($span:expr),* $(,)?) => {
        ratatui::text::Line::from(vec![$(ratatui::text::Span::from($span)),*])
    };
}
pub(super) use row;
