//! Argument schemas made from Rust types, kept small since every request carries them.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Fault;
use crate::util::json;

/// Marks an argument that works, but is not worth its bytes in every request.
const UNLISTED: &str = "unlisted";

/// The schema that a model sees.
pub fn of<T: JsonSchema>() -> Value {
    let mut schema = with_unlisted::<T>();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|_, property| property.get(UNLISTED).is_none());
    }
    schema
}

pub fn with_unlisted<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with_transform(RecursiveTransform(trim)).with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Leaves out what a model does not need, and nullable types, which some providers refuse.
fn trim(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    let is_object = fields.contains_key("properties");
    fields.retain(|key, value| match (key.as_str(), value) {
        ("title" | "format" | "minimum" | "default" | "additionalProperties", _) => false,
        ("description", _) => !is_object,
        ("type", kinds @ Value::Array(_)) => {
            *kinds = kinds[0].take();
            true
        }
        ("enum", Value::Array(choices)) => {
            choices.retain(|choice| !choice.is_null());
            true
        }
        _ => true,
    });
}

pub fn is_required(schema: &Value, key: &str) -> bool {
    json::list(&schema["required"]).iter().any(|name| name == key)
}

/// A call's arguments, or an error that names the right ones.
pub fn parse<T: DeserializeOwned + JsonSchema>(input: &Value) -> Result<T, Fault> {
    T::deserialize(input).map_err(|error| {
        let schema = of::<T>();
        let describe = |(name, property): (&String, &Value)| {
            let optional = if is_required(&schema, name) { "" } else { "?" };
            format!("{name}{optional}: {}", property["type"].as_str().unwrap_or("any"))
        };
        let arguments: Vec<String> =
            schema["properties"].as_object().into_iter().flatten().map(describe).collect();
        format!("Wrong arguments: {error}. This tool takes {{{}}}.", arguments.join(", ")).into()
    })
}
