//! How a tool call looks in an editor: its title, kind, place, diff and output.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    Diff, ToolCallContent, ToolCallLocation, ToolCallUpdateFields, ToolKind,
};
use deputize::message::ToolCall;

use deputize::console::harmless;

/// The most of a tool's output that an editor is sent.
const LONGEST_OUTPUT: usize = 8 << 10;

pub fn title(call: &ToolCall, folder: &Path) -> String {
    let summary = call.summary();
    let inside = Path::new(&summary).strip_prefix(folder).ok().and_then(Path::to_str);
    let shown = match inside {
        Some(path) if call.input.get("command").is_none() => path,
        _ => &summary,
    };
    harmless(format!("{} {shown}", call.name).trim_end()).into_owned()
}

/// `folder` is where the calling agent works.
pub fn describe(call: &ToolCall, folder: &Path) -> ToolCallUpdateFields {
    let kind = match &*call.name {
        "Read" => ToolKind::Read,
        "Edit" | "Write" | "apply_patch" | "MergeWorktree" => ToolKind::Edit,
        "Glob" | "Grep" | "AgentSearch" => ToolKind::Search,
        "Bash" => ToolKind::Execute,
        "WebFetch" | "WebSearch" => ToolKind::Fetch,
        "Agent" | "TodoWrite" => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let line = call.input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
    let location = call.input["file_path"]
        .as_str()
        .map(|path| vec![ToolCallLocation::new(folder.join(path)).line(line)]);
    ToolCallUpdateFields::new()
        .title(title(call, folder))
        .kind(kind)
        .locations(location)
        .raw_input(call.input.clone())
}

/// Markdown that shows `text` as it is, whatever it holds.
pub fn verbatim(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", harmless(text.trim_end()))
}

pub fn output(text: &str) -> ToolCallContent {
    let (shown, rest) = text.split_at(text.floor_char_boundary(LONGEST_OUTPUT));
    match rest.len() {
        0 => verbatim(shown).into(),
        more => format!("{}\n{more} more bytes are not shown.", verbatim(shown)).into(),
    }
}

/// A unified diff as the protocol's pairs of old and new text, one for each hunk.
pub fn change(path: &Path, unified: &str) -> (Vec<ToolCallContent>, Vec<ToolCallLocation>) {
    let is_new = unified.starts_with("--- /dev/null");
    let hunk = |hunk: &str| {
        let (header, body) = hunk.split_once('\n').unwrap_or((hunk, ""));
        let side = |sign: char| -> String {
            body.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', sign])).collect()
        };
        let line = header.split_once('+').and_then(|(_, range)| range.split([',', ' ']).next());
        let diff = Diff::new(path, side('+')).old_text((!is_new).then(|| side('-')));
        let location = ToolCallLocation::new(path).line(line.and_then(|line| line.parse().ok()));
        (ToolCallContent::from(diff), location)
    };
    unified
        .split("\n@@ ")
        .skip(1)
        .map(|text| hunk(&format!("{}\n", text.trim_end_matches('\n'))))
        .unzip()
}
