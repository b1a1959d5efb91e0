//! The steps from an empty file to each format of the store. Released steps never change.

use rusqlite::{Transaction, params};
use rusqlite_migration::{HookResult, M, Migrations};
use serde_json::Value;

/// The format that this version writes.
pub const FORMAT: usize = 3;

const TABLES: &str = "CREATE TABLE conversations (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        folder TEXT NOT NULL,
        title TEXT NOT NULL,
        updated_ms INTEGER NOT NULL
    );
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY,
        conversation INTEGER NOT NULL,
        agent TEXT NOT NULL,
        json TEXT NOT NULL
    );
    CREATE INDEX events_by_agent ON events (conversation, agent);
    CREATE TABLE blobs (
        conversation INTEGER NOT NULL,
        hash TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (conversation, hash)
    );";

pub fn all() -> Migrations<'static> {
    Migrations::new(vec![
        M::up(TABLES),
        M::up_with_hook("", give_prompts_kinds),
        M::up("ALTER TABLE events ADD COLUMN at_ms INTEGER"),
    ])
}

/// In format 1, the runtime knew its own notes by how their texts began.
const KINDS: [(&str, &str); 9] = [
    ("A message from the user", "from_user"),
    ("A message from the agent that briefed you", "from_parent"),
    ("Your answer was cut off by the output limit", "continue"),
    ("This is your last turn. Call no tools", "last_turn"),
    ("Plan mode is on: ", "plan_mode_on"),
    ("Plan mode is off: ", "plan_mode_off"),
    ("Your last message was empty.", "empty_report"),
    ("The words before your verdict may change its meaning.", "bare_verdict"),
    ("Your report was not accepted.", "bad_report"),
];
const CARRY_ON: &str = "Carry on with your task.";

fn give_prompts_kinds(transaction: &Transaction) -> HookResult {
    let mut select = transaction.prepare(
        r#"SELECT sequence, json FROM events
           WHERE json GLOB '{"message":{"user"*' OR json GLOB '{"mail"*' OR json GLOB '{"restarted"*'"#,
    )?;
    let mut update = transaction.prepare("UPDATE events SET json = ? WHERE sequence = ?")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        // A damaged row stays as it is, and spoils only its own conversation.
        let json = row.get_ref(1)?.as_bytes().unwrap_or_default();
        let Ok(mut event) = serde_json::from_slice::<Value>(json) else { continue };
        let mut is_changed = false;
        for prompt in prompts_in(&mut event) {
            if let Some(kind) = prompt["text"].as_str().and_then(kind_of) {
                prompt["kind"] = kind.into();
                is_changed = true;
            }
        }
        if is_changed {
            update.execute(params![event.to_string(), row.get::<_, i64>(0)?])?;
        }
    }
    Ok(())
}

fn prompts_in(event: &mut Value) -> Vec<&mut Value> {
    if event.get("restarted").is_none() {
        let place = if event.get("mail").is_some() { "/mail/prompt" } else { "/message/user" };
        return event.pointer_mut(place).into_iter().collect();
    }
    let messages = event.pointer_mut("/restarted/1").and_then(Value::as_array_mut);
    messages.into_iter().flatten().filter_map(|message| message.get_mut("user")).collect()
}

fn kind_of(text: &str) -> Option<&'static str> {
    if let Some((_, kind)) = KINDS.iter().find(|(start, _)| text.starts_with(start)) {
        return Some(kind);
    }
    // Reports that were waiting may stand before it.
    text.split("\n\n").any(|part| part.starts_with(CARRY_ON)).then_some("carry_on")
}
