//! The HTML export. Its data is JSON that a script puts into text nodes, so none of it is markup.

use base64::prelude::{BASE64_STANDARD, Engine};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};
use sha2::Digest;

use super::record::{Record, Step};
use crate::util::secrets::Secrets;
use crate::util::text::clip;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Of one call's output, or one agent's diff. The JSON export has all of it.
const LONGEST_OUTPUT: usize = 20_000;
const LONGEST_DIFF: usize = 500_000;
const DEEPEST_MARKDOWN: usize = 32;

pub fn render(mut record: Record, secrets: &Secrets) -> String {
    // Before it is cut or parsed, which could split a secret.
    let shorten = |text: &mut String, most| *text = clip(&secrets.mask(text), most).into_owned();
    let prose = |text: &str| nodes(&secrets.mask(text));
    for agent in &mut record.agents {
        shorten(&mut agent.diff, LONGEST_DIFF);
        for step in &mut agent.steps {
            if let Step::Call { output, .. } = step {
                shorten(output, LONGEST_OUTPUT);
            }
        }
    }
    let answers: Value = record.runs.iter().map(|run| prose(&run.answer)).collect();
    let reports: Value = record.agents.iter().map(|it| prose(&it.receipt.for_people())).collect();
    let record = serde_json::to_string(&record).unwrap_or_default();
    let data = format!(r#"{{"record":{record},"answers":{answers},"reports":{reports}}}"#);
    let data = secrets.mask(&data).replace('<', "\\u003c");

    let hash = |text| BASE64_STANDARD.encode(sha2::Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'",
        hash(SCRIPT),
        hash(STYLE)
    );
    // The data goes in last, so that nothing in it is taken for a placeholder.
    PAGE.replacen("{policy}", &policy, 1)
        .replacen("{style}", STYLE, 1)
        .replacen("{script}", SCRIPT, 1)
        .replacen("{data}", &data, 1)
}

/// Markdown as a tree: a node is text, or a list of a tag and its children.
fn nodes(markdown: &str) -> Value {
    let mut open = vec![vec![json!("div")]];
    let mut too_deep = 0;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        let node = match event {
            Event::Start(_) if open.len() >= DEEPEST_MARKDOWN => {
                too_deep += 1;
                continue;
            }
            Event::Start(tag) => {
                open.push(opening(&tag));
                continue;
            }
            Event::End(_) if too_deep > 0 => {
                too_deep -= 1;
                continue;
            }
            Event::End(_) => open.pop().into(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => json!(&*text),
            Event::Code(text) => json!(["code", &*text]),
            Event::SoftBreak | Event::HardBreak => json!(["br"]),
            Event::Rule => json!(["hr"]),
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            parent.push(node);
        }
    }
    open.pop().into()
}

fn opening(tag: &Tag) -> Vec<Value> {
    let name = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            return vec![json!("a"), json!(&**dest_url)];
        }
        Tag::Paragraph => "p",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    vec![json!(name)]
}
