//! Making a call's arguments what its tool's schema asks for, where their meaning is plain.

use serde_json::{Map, Value};

use super::schema::is_required;
use crate::permission::is_slip_of;
use crate::util::text::words;

/// A schema's references may go round in a circle.
const MOST_HOPS: usize = 8;

/// Words in a key that say where or how to act. To resume without it could do harm.
const WEIGHTY: &str = "cwd workdir dir directory folder path env environment shell stdin append \
    mode insert overwrite encoding line lines occurrence dry dryrun preview readonly only tools \
    sandbox isolation worktree";

/// Converts values that were sent as another type, such as `"5"` for a number.
pub fn coerce(input: &mut Value, schema: &Value) {
    coerce_part(input, schema, schema);
}

fn coerce_part(value: &mut Value, schema: &Value, root: &Value) {
    let shapes = shapes(schema, root, 0);
    if !accepts(&shapes, value)
        && let Some(meant) = readings(value).into_iter().find(|it| accepts(&shapes, it))
    {
        *value = meant;
    }
    let fitting: Vec<&Value> = shapes.into_iter().filter(|it| has_type(it, value)).collect();
    // With several, there is no telling which one its parts should follow.
    let [shape] = fitting[..] else { return };
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| coerce_part(item, &shape["items"], root));
        }
        Value::Object(fields) => fields.retain(|key, value| {
            let property = &shape["properties"][key];
            coerce_part(value, property, root);
            is_required(shape, key) || !is_filler(value, property, root)
        }),
        _ => {}
    }
}

/// The alternatives that a schema offers, with references followed.
fn shapes<'a>(schema: &'a Value, root: &'a Value, hops: usize) -> Vec<&'a Value> {
    if hops > MOST_HOPS {
        return vec![&Value::Null];
    }
    let pointer = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
    if let Some(target) = pointer.and_then(|pointer| root.pointer(pointer)) {
        return shapes(target, root, hops + 1);
    }
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(choices) if schema["type"].is_null() => {
            choices.iter().flat_map(|choice| shapes(choice, root, hops + 1)).collect()
        }
        _ => vec![schema],
    }
}

fn accepts(shapes: &[&Value], value: &Value) -> bool {
    let is_listed = |shape: &Value| shape["enum"].as_array().is_none_or(|it| it.contains(value));
    shapes.iter().any(|shape| has_type(shape, value) && is_listed(shape))
}

fn has_type(shape: &Value, value: &Value) -> bool {
    let is = |name: &Value| match name.as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    };
    match &shape["type"] {
        Value::Array(names) => names.iter().any(is),
        name => is(name),
    }
}

/// What else `value` could stand for, the likeliest first.
fn readings(value: &Value) -> Vec<Value> {
    let listed = Value::Array(vec![value.clone()]);
    match value {
        Value::String(text) if is_nothing(text) => Vec::new(),
        Value::String(text) => {
            let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
            let is_flag = ["True", "False", "TRUE", "FALSE"].contains(&text.trim());
            match if is_flag { parse(&text.to_lowercase()) } else { parse(text) } {
                // Arguments that were encoded twice.
                Some(Value::String(inner)) => {
                    parse(&inner).into_iter().filter(Value::is_object).collect()
                }
                Some(parsed @ Value::Object(_)) => vec![parsed.clone(), vec![parsed].into()],
                Some(parsed) => whole(&parsed).into_iter().chain([parsed, listed]).collect(),
                // A broken list, or one with commas, is not a list of one.
                None if text.trim_start().starts_with('[') || text.contains(',') => Vec::new(),
                None => vec![listed],
            }
        }
        // As text, 1.10 would come out as 1.1.
        Value::Number(number) if number.is_f64() => whole(value).into_iter().collect(),
        Value::Number(_) | Value::Bool(_) => vec![value.to_string().into(), listed],
        Value::Object(_) => vec![listed],
        Value::Array(_) | Value::Null => Vec::new(),
    }
}

/// `5.0` as `5`.
fn whole(value: &Value) -> Option<Value> {
    let number = value.as_f64()?;
    let is_exact = number.fract() == 0.0 && number.abs() < 1e15;
    is_exact.then(|| (number as i64).into())
}

fn is_nothing(text: &str) -> bool {
    matches!(text.trim(), "" | "null" | "None")
}

/// Some models fill every optional argument, with a nothing that the schema does not allow.
fn is_filler(value: &Value, schema: &Value, root: &Value) -> bool {
    let is_empty = value.is_null() || value.as_str().is_some_and(is_nothing);
    is_empty && !accepts(&shapes(schema, root, 0), value)
}

/// Renames each unknown key that plainly means a known one, and takes out and names those that
/// the call can do without. Any other stays, and so fails the call.
pub fn settle_keys(fields: &mut Map<String, Value>, schema: &Value, acts: bool) -> Vec<String> {
    let known: Vec<&str> = match schema["properties"].as_object() {
        Some(properties) => properties.keys().map(String::as_str).collect(),
        None => Vec::new(),
    };
    let unknown: Vec<String> =
        fields.keys().filter(|key| !known.contains(&key.as_str())).cloned().collect();
    let mut dropped = Vec::new();
    for key in &unknown {
        let absent = || known.iter().copied().filter(|name| !fields.contains_key(*name));
        let is_the_only_one = known.len() == 1 && fields.len() == 1;
        let meant: Vec<&str> =
            absent().filter(|name| is_the_only_one || means(key, name, schema)).collect();
        let is_slip = absent().any(|name| name.len() > 3 && is_slip_of(key, name));
        if let [name] = meant[..] {
            let value = fields.shift_remove(key).unwrap_or_default();
            fields.insert(name.to_owned(), value);
        } else if is_unset(&fields[key]) || !(is_slip || (acts && is_weighty(key))) {
            fields.shift_remove(key);
            dropped.push(key.clone());
        }
    }
    dropped
}

/// `replaceAll` means `replace_all`, and `path` means a `file_path` that is missing.
fn means(key: &str, name: &str, schema: &Value) -> bool {
    let key: String = words(key).collect();
    let letters: String = words(name).collect();
    key == letters || (key.len() > 3 && letters.contains(&key) && is_required(schema, name))
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || *value == ""
}

fn is_weighty(key: &str) -> bool {
    let mut spaced = String::new();
    for c in key.chars() {
        if c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    let mut parts = words(&spaced).chain(words(key));
    parts.any(|part| WEIGHTY.split_whitespace().any(|word| word == part))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_changes_only_if_the_schema_refuses_it_and_it_has_one_meaning() {
        let numbers = json!({"type": "array", "items": {"type": "integer"}});
        let texts = json!({"type": "array", "items": {"type": "string"}});
        let optional = json!({"anyOf": [{"$ref": "#/$defs/flag"}, {"type": "null"}]});
        for (property, sent, meant) in [
            (json!({"type": "integer"}), json!(" 5.0"), json!(5)),
            (json!({"type": "integer"}), json!("5.5"), json!("5.5")),
            (json!({"type": "number"}), json!("-5.5"), json!(-5.5)),
            (json!({"type": "string"}), json!(404), json!("404")),
            (json!({"type": "string"}), json!(1.1), json!(1.1)),
            (json!({"type": "string"}), json!("[1]"), json!("[1]")),
            (json!({"type": ["integer", "string"]}), json!("5"), json!("5")),
            (json!({}), json!("true"), json!("true")),
            (json!({"$ref": "#/$defs/circle"}), json!("5"), json!("5")),
            (optional, json!("False"), json!(false)),
            (numbers, json!("[1, \"2\"]"), json!([1, 2])),
            (texts.clone(), json!("a b"), json!(["a b"])),
            (texts.clone(), json!("a, b"), json!("a, b")),
            (texts, json!("['a']"), json!("['a']")),
        ] {
            let definitions =
                json!({"flag": {"type": "boolean"}, "circle": {"$ref": "#/$defs/circle"}});
            let schema =
                json!({"type": "object", "properties": {"x": property}, "$defs": definitions});
            let mut input = json!({"x": sent});
            coerce(&mut input, &schema);
            assert_eq!(input["x"], meant, "{sent} for {property}");
        }
    }
}
