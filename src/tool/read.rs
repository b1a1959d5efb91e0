//! The Read tool.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read as _};
use std::path::Path;

use base64::Engine;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Fault, Job, Order, Output, files};
use crate::permission::Action;
use crate::session::Context;
use crate::types::event::EventKind;
use crate::types::message::Image;
use crate::util::disk::blocking;
use crate::util::path::resolve;
use crate::util::secrets::{LONGEST_SECRET, Secrets};
use crate::util::text::{from_utf16, hash, head, is_binary};

const LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;
const LINE_CUT: &str = " [line cut]";
/// Its base64 form is then within the 5 MB that providers take.
const LARGEST_IMAGE: usize = 3_750_000;

pub struct Read;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines; default 2000. 1 shows more of a cut line
    limit: Option<usize>,
}

impl Builtin for Read {
    type Input = Input;
    const NAME: &str = "Read";
    const DESCRIPTION: &str = "Read a text file, with line numbers, or an image.";
    const ORDER: Order = Order::Reads;

    fn judged_as(&self, input: &Input, cx: &Context) -> Result<Action, Fault> {
        Ok(Action::Read(cx.locate(&input.file_path)))
    }

    async fn run(&self, input: Input, job: Job<'_>) -> Result<Output, Fault> {
        let cx = job.cx.clone();
        blocking(move || {
            let real = resolve(&cx.locate(&input.file_path));
            let view = View {
                first: input.offset.unwrap_or(1).max(1),
                count: input.limit.unwrap_or(LINES).max(1),
                room: cx.result_room(),
                takes_images: cx.model().facts.takes_images(),
                secrets: &cx.services.secrets,
            };
            let (mut output, seen) = read(&real, &view).map_err(|error| {
                format!("Cannot read {}: {error}.", cx.absolute(&input.file_path).display())
            })?;
            if let Some(hash) = seen {
                cx.emit(EventKind::FileRead(real.to_string_lossy().into(), hash));
            }
            add_instructions(&cx, &real, &mut output.text);
            Ok(output)
        })
        .await
    }
}

/// A file as Read would show it, to attach to a prompt.
pub fn read_for_prompt(
    path: &Path,
    room: usize,
    takes_images: bool,
    secrets: &Secrets,
) -> io::Result<Output> {
    secrets.learn_named(path);
    let view = View { first: 1, count: LINES, room, takes_images, secrets };
    Ok(read(path, &view)?.0)
}

/// Whether `after` has a long line of `before` only as far as Read showed it.
pub fn would_cut_line(before: &str, after: &str) -> bool {
    after.matches(LINE_CUT).count() > before.matches(LINE_CUT).count()
        && before.lines().any(|line| line.len() > LONGEST_LINE)
}

/// Which lines to show, and how.
struct View<'a> {
    first: usize,
    count: usize,
    /// In bytes.
    room: usize,
    takes_images: bool,
    secrets: &'a Secrets,
}

/// What to show of a file, and its hash if it is small enough to edit.
fn read(path: &Path, view: &View) -> io::Result<(Output, Option<String>)> {
    let about = std::fs::metadata(path)?;
    if about.is_dir() {
        return Err(io::Error::other("it is a folder; Glob lists its files"));
    }
    if about.is_file() && about.len() > files::LARGEST_FILE {
        return Ok((numbered(BufReader::new(File::open(path)?), view)?.into(), None));
    }
    let bytes = files::content(path)?.unwrap_or_default();
    let output = match image_type(&bytes) {
        None => {
            let decoded = from_utf16(&bytes);
            let text = decoded.as_ref().map_or(&bytes[..], String::as_bytes);
            numbered(text, view)?.into()
        }
        Some(_) if !view.takes_images => {
            return Err(io::Error::other("it is an image, and this model takes none"));
        }
        Some(_) if bytes.len() > LARGEST_IMAGE => {
            return Err(io::Error::other("the image is over 3.75 MB"));
        }
        Some(kind) => Output {
            images: vec![Image::new(kind, base64::prelude::BASE64_STANDARD.encode(&bytes))],
            ..format!("An image ({kind}).").into()
        },
    };
    Ok((output, Some(hash(&bytes))))
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn numbered(mut file: impl BufRead, view: &View) -> io::Result<String> {
    let View { first, count, room, secrets, .. } = *view;
    if is_binary(file.fill_buf()?) {
        return Err(io::Error::other("it is a binary file"));
    }
    let longest = if count == 1 { room.max(LONGEST_LINE) } else { LONGEST_LINE };
    let mut number = 1;
    while number < first && file.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let mut text = String::new();
    let mut line = Vec::new();
    while !file.fill_buf()?.is_empty() {
        if number - first >= count || text.len() >= room {
            text.push_str(&format!("[More follows. Read on with offset {number}.]\n"));
            break;
        }
        line.clear();
        file.by_ref().take((longest + LONGEST_SECRET) as u64).read_until(b'\n', &mut line)?;
        let rest = if line.ends_with(b"\n") { 0 } else { file.skip_until(b'\n')? };
        let shown = String::from_utf8_lossy(&line);
        let shown = shown.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let shown = secrets.mask(shown);
        let cut = if rest > 0 || shown.len() > longest { LINE_CUT } else { "" };
        text.push_str(&format!("{number}\t{}{cut}\n", head(&shown, longest)));
        number += 1;
    }
    Ok(match (text.is_empty(), number - 1) {
        (true, 0) => "The file is empty.".to_owned(),
        (true, lines) => format!("The file has only {lines} lines."),
        (false, _) => text,
    })
}

/// Instruction files deeper in the project apply once a file near them is read.
fn add_instructions(cx: &Context, real: &Path, text: &mut String) {
    let Ok(inside) = real.strip_prefix(&cx.bounds.checkout) else { return };
    if cx.definition.skips_instructions {
        return;
    }
    for (path, instructions) in cx.run.instructions.for_file(&cx.services.places.root.join(inside))
    {
        if cx.tool_state.lock().instructed.insert(path.clone()) {
            text.push_str(&format!(
                "\nInstructions for this part of the project, from {}:\n{instructions}\n",
                path.display()
            ));
        }
    }
}
