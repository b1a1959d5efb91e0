//! The grammar that holds a tool call to its schema while it is written.

use llguidance::api::TopLevelGrammar;
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::types::message::ToolSpec;

/// Accepts what stands between the marks of a call to one of `tools`.
pub fn call(factory: &ParserFactory, tools: &[ToolSpec]) -> Matcher {
    let compile = |choices: &[String]| {
        let lark = format!("start: {}", choices.join("\n  | "));
        factory.create_parser(TopLevelGrammar::from_lark(lark))
    };
    let choice = |tool: &ToolSpec| {
        let strict = rule(&tool.name, &tool.schema);
        // One schema that has no grammar must not take the other tools with it. The tool itself
        // still checks its arguments.
        match compile(std::slice::from_ref(&strict)) {
            Ok(_) => strict,
            Err(_) => rule(&tool.name, &Value::Null),
        }
    };
    Matcher::new(compile(&tools.iter().map(choice).collect::<Vec<_>>()))
}

fn rule(name: &str, schema: &Value) -> String {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    let style = json!({
        "item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false, "lenient": true
    });
    schema.insert("x-guidance".into(), style);
    schema.insert("type".into(), "object".into());
    let opening = json!(format!("\n{{\"name\": {}, \"arguments\": ", json!(name)));
    format!(r#"{opening} %json {} "}}\n""#, Value::Object(schema))
}
