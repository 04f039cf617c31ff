//! Claude Code's settings as a tree of JSON objects: reading them, writing them, and reaching one
//! value by its key.
//!
//! A key is the list of names that lead to a value, such as `["permissions", "allow"]`. The order
//! of an object's members is kept, which relies on serde_json's `preserve_order`.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::core::base::{Context, Result};

pub type JsonObject = Map<String, Value>;

/// The limit on the size of a settings file.
pub const MAX_SIZE: u64 = 16 << 20;

/// Takes a byte order mark and a blank file too, as Claude Code does.
pub fn parse(content: &[u8]) -> Result<JsonObject> {
    let content = content
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(content);
    if content.trim_ascii().is_empty() {
        return Ok(JsonObject::new());
    }
    serde_json::from_slice(content).context(|| "it is not a valid JSON object")
}

/// The content of a settings file, laid out as Claude Code does it.
pub fn to_file_content(settings: &JsonObject) -> serde_json::Result<Vec<u8>> {
    let mut content = serde_json::to_vec_pretty(settings)?;
    content.push(b'\n');
    Ok(content)
}

/// Each value that is not an object, by its key. An empty list says nothing, and is left out.
pub fn leaves(top: &JsonObject) -> BTreeMap<Vec<&str>, &Value> {
    let mut found = BTreeMap::new();
    let mut pending = vec![(Vec::new(), top)];

    while let Some((parent_key, object)) = pending.pop() {
        for (name, value) in object {
            let mut key = parent_key.clone();
            key.push(name.as_str());
            match value {
                Value::Object(inner) => pending.push((key, inner)),
                Value::Array(list) if list.is_empty() => {}
                _ => {
                    found.insert(key, value);
                }
            }
        }
    }
    found
}

/// Sets the value at `key`, and makes the objects on the way. It does nothing if something other
/// than an object is in the way.
pub fn set(object: &mut JsonObject, key: &[&str], value: Value) {
    match key {
        [] => {}
        [name] => {
            object.insert((*name).into(), value);
        }
        [name, rest @ ..] => {
            if let Value::Object(inner) = object.entry(*name).or_insert_with(|| json!({})) {
                set(inner, rest, value);
            }
        }
    }
}

/// Removes the value at `key`, if there is one.
pub fn remove(object: &mut JsonObject, key: &[&str]) {
    match key {
        [] => {}
        [name] => {
            object.shift_remove(*name);
        }
        [name, rest @ ..] => {
            if let Some(Value::Object(inner)) = object.get_mut(*name) {
                remove(inner, rest);
            }
        }
    }
}

/// Adds the `items` that it lacks to the list at `key`. A value that is not a list is replaced.
pub fn extend_list(object: &mut JsonObject, key: &[&str], items: Vec<&Value>) {
    let mut list = match leaves(object).get(key) {
        Some(Value::Array(list)) => list.clone(),
        _ => Vec::new(),
    };
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
    set(object, key, Value::Array(list));
}
