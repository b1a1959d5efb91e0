//! JSON as people write it, with comments and trailing commas.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::errors::ParseError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::types::error::Error;

/// A missing comma is refused: it is as likely to be a missing bracket.
pub(super) fn options() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

pub fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &options())
}

/// Reads a JSON file. One that is missing or holds no value holds the defaults.
pub(super) fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    let text = super::read_optional(path)?.unwrap_or_default();
    let value: Option<T> = parse_json(&text).map_err(|error| unreadable(path, error))?;
    Ok(value.unwrap_or_default())
}

pub(super) fn unreadable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::usage(format!("{}: {why}. Fix the file or move it away.", path.display()))
}

/// The value of a `flag` that takes JSON text or the name of a file that holds it.
pub fn json_or_file(flag: &str, given: &str, cwd: &Path) -> Result<Value, Error> {
    let text = if given.trim_start().starts_with(['{', '[']) {
        given.to_owned()
    } else {
        let missing = || Error::usage(format!("{flag}: `{given}` is neither JSON nor a file"));
        super::read_optional(&cwd.join(given))?.ok_or_else(missing)?
    };
    parse_json(&text).map_err(|error| Error::usage(format!("{flag} is not valid JSON: {error}")))
}
