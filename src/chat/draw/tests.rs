use proptest::prelude::*;

use super::*;

fn shown(block: Block, width: usize) -> Vec<String> {
    block.lead("").rows(width).iter().map(|row| row.to_string().trim_end().to_owned()).collect()
}

#[test]
fn wide_characters_are_wrapped_cut_and_aligned_by_their_width() {
    assert_eq!(shown(Block::text("日本語のテキスト"), 7), ["日本語", "のテキ", "スト"]);
    assert_eq!(fit(&row!["日本語のテキスト"], 6).to_string(), "日本…");
    let table = Block::markdown("| 名前 | n |\n|-|-|\n| a | 1 |");
    assert_eq!(shown(table, 40), ["名前 │ n", "─────┼──", "a    │ 1"]);
}

#[test]
fn lists_quotes_and_links_keep_their_shape() {
    let text = "1. one two three\n   - inner\n2. [site](http://a.b)\n\n> said so";
    let rows =
        ["1. one two", "   three", "   - inner", "2. site", "   (http://a.b)", "", "│ said so"];
    assert_eq!(shown(Block::markdown(text), 15), rows);
}

#[test]
fn a_block_is_finished_only_once_the_next_has_begun() {
    assert_eq!(finished_part("One.\n\n"), 0);
    assert_eq!(finished_part("One.\n\nTwo.\n"), 6);
    assert_eq!(finished_part("One.\n\n```\na\n\nb\n"), 6);
}

#[test]
fn a_changed_line_that_looks_like_a_header_is_still_shown_as_a_change() {
    let diff = "--- a/f\n+++ b/f\n@@ -7,2 +7,2 @@\n same\n--- old\n+++ new\n";
    assert_eq!(
        shown(Block::diff(diff), 40),
        ["f", "   7   same", "   8 - -- old", "   8 + ++ new"]
    );
}

proptest! {
    #[test]
    fn any_text_is_drawn_without_control_characters(
        text in r"(\PC|[\x00-\x1f\x9b]|\n|```|\| |\|-|> |- |1\. |@@ -1 \+1 @@\n|--- |\+\+\+ |宽){0,60}",
        width in 0..40_usize,
    ) {
        prop_assert!(text.is_char_boundary(finished_part(&text)));
        for block in [Block::markdown(&text), Block::diff(&text), Block::text(text.clone())] {
            for row in block.rows(width) {
                prop_assert!(!row.to_string().contains(char::is_control));
            }
        }
    }

    #[test]
    fn wrapping_loses_nothing_and_fits(text in "[a-z 宽é]{0,80}", width in 2..30_usize) {
        let rows = wrap(&row![text.clone()], width);
        prop_assert!(rows.iter().all(|row| row.width() <= width));
        prop_assert_eq!(rows.iter().map(Row::to_string).collect::<String>(), text);
    }
}
