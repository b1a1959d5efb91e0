//! Tools as a small model can use them: few words, and few arguments to get wrong.

use serde_json::{Map, Value, json};

use crate::types::message::ToolSpec;

/// The optional arguments that are offered for built-in tools. Other tools keep all of theirs.
const OPTIONAL: [(&str, &[&str]); 7] = [
    ("Agent", &[]),
    ("Bash", &[]),
    ("Edit", &[]),
    ("Glob", &[]),
    ("Grep", &[]),
    ("Read", &["offset"]),
    ("WebSearch", &[]),
];
/// Always written, and first: the choice of agent should shape the brief.
const LEADING: &str = "subagent_type";
/// A small model can go on adding alternatives to a search pattern for ever.
const LONGEST_PATTERN: usize = 120;
const LONGEST_DESCRIPTION: usize = 200;

pub fn offers(tools: &[ToolSpec], name: &str) -> bool {
    tools.iter().any(|tool| tool.name == name)
}

/// The tool with a short description and a narrower schema. What fits this fits the original.
pub fn simplified(tool: &ToolSpec) -> ToolSpec {
    let mut schema = tool.schema.clone();
    if let Some(all) = tool.schema["properties"].as_object() {
        let mut required = tool.schema["required"].as_array().cloned().unwrap_or_default();
        let mut kept = Map::new();
        if let Some(leading) = all.get(LEADING) {
            kept.insert(LEADING.into(), without_null(leading));
            required.retain(|name| name != LEADING);
            required.insert(0, LEADING.into());
        }
        let offered = OPTIONAL.iter().find(|(name, _)| *name == tool.name);
        for (name, property) in all {
            if required.contains(&json!(name)) {
                kept.entry(name).or_insert_with(|| property.clone());
            } else if offered.is_none_or(|(_, offered)| offered.contains(&name.as_str())) {
                kept.insert(name.clone(), without_null(property));
            }
        }
        if let Some(Value::Object(pattern)) = kept.get_mut("pattern").filter(|_| offered.is_some())
        {
            pattern.insert("maxLength".into(), LONGEST_PATTERN.into());
        }
        let listed = |name: &Value| name.as_str().is_some_and(|name| kept.contains_key(name));
        if required.iter().all(listed) && !schema["additionalProperties"].is_object() {
            schema["additionalProperties"] = false.into();
        }
        schema["properties"] = kept.into();
        schema["required"] = required.into();
    }
    ToolSpec::new(&tool.name, first_sentence(&tool.description), schema)
}

fn without_null(property: &Value) -> Value {
    let mut property = property.clone();
    if let Some([kind, null]) = property["type"].as_array().map(Vec::as_slice)
        && null == "null"
    {
        property["type"] = kind.clone();
    }
    property
}

fn first_sentence(text: &str) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    let sentence = line.split_inclusive(". ").next().unwrap_or_default();
    sentence.trim_end().chars().take(LONGEST_DESCRIPTION).collect()
}

/// One line of the prompt's list of tools.
pub fn signature(tool: &ToolSpec) -> String {
    let parameters = outline(&tool.schema);
    spaced(&json!({"name": tool.name, "description": tool.description, "parameters": parameters}))
}

/// A schema's structure without its fine print, which the grammar enforces anyway.
fn outline(schema: &Value) -> Value {
    let entries = schema.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let value = match (key.as_str(), value) {
            ("type" | "enum" | "const" | "required" | "$ref", _) => value.clone(),
            ("description", Value::String(text)) => first_sentence(text).into(),
            ("items", _) => outline(value),
            ("anyOf" | "oneOf", Value::Array(all)) => all.iter().map(outline).collect(),
            ("properties" | "$defs", Value::Object(all)) => {
                all.iter().map(|(name, schema)| (name.clone(), outline(schema))).collect()
            }
            _ => return None,
        };
        Some((key.clone(), value))
    });
    entries.collect()
}

/// JSON with a space after each comma and colon, as the model learnt it.
pub fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(spaced).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            let entry = |(key, value)| format!("{}: {}", json!(key), spaced(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        plain => plain.to_string(),
    }
}
