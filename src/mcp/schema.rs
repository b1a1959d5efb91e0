//! A server's schemas, in a form that providers accept. One that they refuse fails a whole request.

use serde_json::{Map, Value, json};

/// Where a schema holds other schemas, alone or in a list, and where it holds them by name.
const NESTED: [&str; 6] =
    ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"];
const NAMED: [&str; 3] = ["properties", "$defs", "definitions"];

/// One object at the top, with the properties of all its branches. The server checks the rest.
pub fn portable(written: &Map<String, Value>) -> Value {
    let mut top = written.clone();
    let shape = Shape::of(&written.clone().into(), written, 0);
    for key in ["anyOf", "oneOf", "allOf", "not", "enum", "$ref"] {
        top.shift_remove(key);
    }
    top.insert("type".into(), json!("object"));
    top.insert("properties".into(), shape.properties.into());
    if shape.required.is_empty() {
        top.shift_remove("required");
    } else {
        top.insert("required".into(), shape.required.into());
    }
    let mut top = top.into();
    give_arrays_items(&mut top);
    top
}

#[derive(Default)]
struct Shape {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl Shape {
    fn of(schema: &Value, root: &Map<String, Value>, depth: usize) -> Self {
        // A reference can lead back to itself.
        if depth > 4 {
            return Self::default();
        }
        let mut shape = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].as_array().cloned().unwrap_or_default(),
        };
        let branches = |key: &str| schema[key].as_array().into_iter().flatten();
        for part in branches("allOf").chain(referred(schema, root)) {
            let part = Self::of(part, root, depth + 1);
            shape.add(part.properties, part.required);
        }
        for key in ["anyOf", "oneOf"] {
            let choices: Vec<Self> =
                branches(key).map(|it| Self::of(it, root, depth + 1)).collect();
            let mut always = choices.first().map(|it| it.required.clone()).unwrap_or_default();
            always.retain(|name| choices.iter().all(|choice| choice.required.contains(name)));
            for choice in choices {
                shape.add(choice.properties, always.clone());
            }
        }
        shape
    }

    fn add(&mut self, properties: Map<String, Value>, required: Vec<Value>) {
        for (name, new) in properties {
            let known = self.properties.entry(name).or_insert_with(|| new.clone());
            if *known == new {
                continue;
            }
            // Such as the tag that tells the branches apart.
            match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) if choices.contains(&new) => {}
                Some(choices) => choices.push(new),
                None => *known = json!({"anyOf": [known, new]}),
            }
        }
        for name in required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }
}

fn referred<'a>(schema: &Value, root: &'a Map<String, Value>) -> Option<&'a Value> {
    let (table, name) = schema["$ref"].as_str()?.strip_prefix("#/")?.split_once('/')?;
    root.get(table)?.get(name)
}

fn give_arrays_items(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    let is_array = match fields.get("type") {
        Some(Value::Array(kinds)) => kinds.contains(&json!("array")),
        kind => kind == Some(&json!("array")),
    };
    if is_array {
        fields.entry("items").or_insert(json!({}));
    }
    for (key, value) in fields {
        match value {
            Value::Object(named) if NAMED.contains(&key.as_str()) => {
                named.values_mut().for_each(give_arrays_items);
            }
            _ if !NESTED.contains(&key.as_str()) => {}
            Value::Array(list) => list.iter_mut().for_each(give_arrays_items),
            one => give_arrays_items(one),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_at_the_top_become_one_object_and_arrays_get_items() {
        let written = json!({
            "oneOf": [
                {"$ref": "#/$defs/page"},
                {"properties": {"kind": {"const": "list"}, "ids": {"type": "array"}}, "required": ["kind", "ids"]},
            ],
            "$defs": {"page": {"properties": {"kind": {"const": "page"}}, "required": ["kind"]}},
        });
        let schema = portable(written.as_object().unwrap());
        assert_eq!(schema["type"], "object");
        assert_eq!(schema.get("oneOf"), None);
        assert_eq!(schema["required"], json!(["kind"]));
        let kinds = json!({"anyOf": [{"const": "page"}, {"const": "list"}]});
        assert_eq!(
            schema["properties"],
            json!({"kind": kinds, "ids": {"type": "array", "items": {}}})
        );
    }

    #[test]
    fn a_sound_schema_is_unchanged_and_a_circular_one_ends() {
        let sound =
            json!({"type": "object", "properties": {"type": {"default": {"type": "array"}}}});
        assert_eq!(portable(sound.as_object().unwrap()), sound);
        let circular = json!({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}});
        assert_eq!(portable(circular.as_object().unwrap())["properties"], json!({}));
    }
}
