//! Thinking and tool calls that a model wrote as text, since its server did not take them apart.

use serde_json::{Map, Value};

use crate::types::message::{Answer, ToolCall, ToolSpec};

const THINK: &str = "<think>";
const THINK_END: &str = "</think>";
const CALL_STARTS: [&str; 3] = ["<tool_call>", "<function=", "[TOOL_CALLS]"];

/// Passes on a stream of text, less the thinking that it begins with.
#[derive(Default)]
pub struct Visible {
    held: String,
    is_past_thinking: bool,
}

impl Visible {
    pub fn push(&mut self, more: &str, show: impl Fn(&str)) {
        if self.is_past_thinking {
            return show(more);
        }
        let unsearched = self.held.len().saturating_sub(THINK_END.len());
        let unsearched = self.held.floor_char_boundary(unsearched);
        self.held.push_str(more);
        let start = self.held.trim_start();
        let rest = if start.starts_with(THINK) {
            let Some((_, rest)) = self.held[unsearched..].split_once(THINK_END) else { return };
            rest.trim_start()
        } else if THINK.starts_with(start) {
            return;
        } else {
            &self.held
        };
        self.is_past_thinking = true;
        if !rest.is_empty() {
            show(rest);
        }
    }
}

/// Takes the thinking out of an answer's text. True if it had any.
pub fn strip_thinking(text: &mut String) -> bool {
    let end = if text.trim_start().starts_with(THINK) {
        // Thinking that the output limit cut has no end.
        text.find(THINK_END).map_or(text.len(), |at| at + THINK_END.len())
    } else {
        // Some templates write the opening tag themselves.
        let closing = lines_of_prose(text).find(|(_, line)| line.trim_end() == THINK_END);
        match closing {
            Some((at, line)) if !text[..at].contains(THINK) => at + line.len(),
            _ => return false,
        }
    };
    *text = text[end..].trim_start().to_owned();
    true
}

/// Makes calls of the markup that ends an answer. What stands in a code block, inside a sentence
/// or before more prose is a quotation. True if there were any.
pub fn take_calls(answer: &mut Answer, tools: &[ToolSpec]) -> bool {
    if tools.is_empty() || !answer.calls.is_empty() {
        return false;
    }
    let text = &answer.text;
    let is_start =
        |line: &str| CALL_STARTS.iter().any(|start| line.trim_start().starts_with(start));
    let found = match lines_of_prose(text).find(|(_, line)| is_start(line)) {
        Some((at, _)) => tagged_calls(text[at..].trim()).map(|calls| (at, calls)),
        None => bare_call(text, tools).map(|call| (0, vec![call])),
    };
    let Some((at, calls)) = found else { return false };
    answer.text.truncate(text[..at].trim_end().len());
    answer.calls = calls;
    true
}

/// The lines outside code blocks, each with its offset.
fn lines_of_prose(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let mut is_code = false;
    text.split_inclusive('\n').filter_map(move |line| {
        end += line.len();
        is_code ^= line.trim_start().starts_with("```");
        (!is_code).then_some((end - line.len(), line))
    })
}

fn tagged_calls(mut rest: &str) -> Option<Vec<ToolCall>> {
    if let Some(list) = rest.strip_prefix("[TOOL_CALLS]") {
        let calls: Vec<Value> = serde_json::from_str(list).ok()?;
        return calls.iter().map(json_call).collect();
    }
    let mut calls = Vec::new();
    while !rest.is_empty() {
        let (inside, after) = match rest.strip_prefix("<tool_call>") {
            // A server that stops at the closing tag leaves it out.
            Some(open) => open.split_once("</tool_call>").unwrap_or((open, "")),
            None if rest.starts_with("<function=") => rest.split_once("</function>")?,
            None => return None,
        };
        calls.push(call_in(inside.trim())?);
        rest = after.trim_start().trim_start_matches("</tool_call>").trim_start();
    }
    Some(calls)
}

fn call_in(inside: &str) -> Option<ToolCall> {
    if let Some(function) = inside.strip_prefix("<function=") {
        return xml_call(function.trim_end_matches("</function>"));
    }
    if !inside.starts_with('{') {
        return None;
    }
    let parsed = serde_json::from_str(inside).ok();
    // Arguments that stay text are sent back with the reason, and the model tries again.
    parsed.as_ref().and_then(json_call).or_else(|| {
        let name = inside.split_once("\"name\"").and_then(|(_, rest)| rest.split('"').nth(1));
        Some(ToolCall::new(name.unwrap_or("unknown_tool"), inside.into()))
    })
}

/// `NAME><parameter=KEY>VALUE</parameter>…`, or `NAME>{…}`.
fn xml_call(function: &str) -> Option<ToolCall> {
    let (name, inside) = function.split_once('>')?;
    if inside.trim_start().starts_with('{') {
        return Some(ToolCall::new(name, super::parse_arguments(inside)));
    }
    let mut input = Map::new();
    for parameter in inside.split("<parameter=").skip(1) {
        let (key, value) = parameter.split_once('>')?;
        let value = value.rsplit_once("</parameter>").map_or(value, |(value, _)| value);
        let value = value.strip_prefix('\n').unwrap_or(value);
        input.insert(key.to_owned(), value.strip_suffix('\n').unwrap_or(value).into());
    }
    Some(ToolCall::new(name, input.into()))
}

fn json_call(written: &Value) -> Option<ToolCall> {
    let input = match written.get("arguments").or(written.get("parameters"))? {
        Value::String(text) => super::parse_arguments(text),
        other => super::parse_arguments(&other.to_string()),
    };
    Some(ToolCall::new(written["name"].as_str()?, input))
}

/// An answer that is nothing but the JSON of a call of one of `tools`.
fn bare_call(text: &str, tools: &[ToolSpec]) -> Option<ToolCall> {
    let text = text.trim();
    let fenced = text.strip_prefix("```json").and_then(|text| text.strip_suffix("```"));
    let call = json_call(&serde_json::from_str(fenced.unwrap_or(text)).ok()?)?;
    tools.iter().any(|tool| tool.name == call.name).then_some(call)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::json;

    use super::*;

    fn calls_in(text: &str) -> (String, Vec<(String, Value)>) {
        let mut answer = Answer::new(text, Vec::new());
        take_calls(&mut answer, &[ToolSpec::new("Read", "", json!({}))]);
        (answer.text, answer.calls.into_iter().map(|call| (call.name, call.input)).collect())
    }

    #[test]
    fn each_familys_markup_becomes_a_call() {
        let json = r#"{"name": "Read", "arguments": {"path": "a"}}"#;
        for text in [
            format!("<tool_call>\n{json}\n</tool_call>"),
            format!("<tool_call>{json}"),
            format!("[TOOL_CALLS][{json}]"),
            format!("```json\n{json}\n```"),
            json.replace("arguments", "parameters"),
            "<tool_call>\n<function=Read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>".into(),
            r#"<function=Read>{"path": "a"}</function>"#.into(),
        ] {
            let expected = (String::new(), vec![("Read".to_owned(), json!({"path": "a"}))]);
            assert_eq!(calls_in(&text), expected, "{text}");
        }
        let call = format!("<tool_call>{json}</tool_call>");
        let (text, calls) = calls_in(&format!("First a look.\n\n{call}\n{call}\n"));
        assert_eq!((&*text, calls.len()), ("First a look.", 2));
    }

    #[test]
    fn a_quoted_call_stays_text() {
        let call = r#"<tool_call>{"name": "Read", "arguments": {}}</tool_call>"#;
        for text in [
            format!("The file holds {call}"),
            format!("```\n{call}\n```"),
            format!("{call}\nis how it looks."),
            "<tool_call> is a tag.".into(),
            r#"{"name": "Ada", "arguments": {}}"#.into(),
        ] {
            assert_eq!(calls_in(&text), (text.clone(), Vec::new()));
        }
    }

    #[test]
    fn thinking_is_neither_shown_nor_kept_however_it_is_cut() {
        for (whole, visible) in [
            ("\n<think>é <b></think>Yes", "Yes"),
            ("<thing> and <think>", "<thing> and <think>"),
            ("<think>never ends", ""),
        ] {
            for (at, _) in whole.char_indices() {
                let shown = RefCell::new(String::new());
                let mut stream = Visible::default();
                for piece in [&whole[..at], &whole[at..]] {
                    stream.push(piece, |more| shown.borrow_mut().push_str(more));
                }
                assert_eq!(*shown.borrow(), visible);
            }
            let mut text = whole.to_owned();
            strip_thinking(&mut text);
            assert_eq!(text, visible);
        }
        let mut text = "Let me see.\n</think>\n\nYes".to_owned();
        assert!(strip_thinking(&mut text) && text == "Yes");
    }
}
