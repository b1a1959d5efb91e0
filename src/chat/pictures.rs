//! Pictures that are dropped on the terminal, pasted from the clipboard, or named with `@`.

use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deputize::Error;
use deputize::message::Image;
use regex::Regex;

use super::draw::Block;
use super::paths::full_path;
use super::state::Chat;

/// What providers take.
const LARGEST: usize = 3_750_000;
const PATIENCE: Duration = Duration::from_secs(5);
/// Prints the clipboard as a PNG. A terminal passes on only text.
const READ_CLIPBOARD: &str = if cfg!(target_os = "macos") {
    "osascript -e 'the clipboard as «class PNGf»' | sed 's/.*PNGf//; s/».*//' | xxd -r -p"
} else {
    "wl-paste --type image/png || exec xclip -selection clipboard -target image/png -out"
};
/// `@word` or `@"some words"`.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[\s(,])@(?:"([^"]+)"|([^\s,]+))"#).expect("the pattern is fixed")
});

impl Chat {
    pub fn paste_picture(&mut self) {
        self.attempt(async |_| from_clipboard().await, |chat, image| chat.input.paste_image(image));
    }

    /// A mention of no file is plain text, as `@types/node` must be. One of a picture is a typo.
    pub fn warn_of_missing_pictures(&mut self, prompt: &str) {
        for found in MENTION.captures_iter(prompt) {
            let (_, [word]) = found.extract();
            let name = word.trim_end_matches(|c: char| !c.is_alphanumeric());
            let path = self.conversation.folder().join(full_path(name));
            // With a colon, it may be a resource of an MCP server.
            if is_picture(&path) && !path.exists() && !name.contains(':') {
                let text = format!("@{name} is not attached: there is no such file");
                self.transcript.push(Block::warning(text));
            }
        }
    }
}

async fn from_clipboard() -> Result<Image, Error> {
    let mut reader = tokio::process::Command::new("sh");
    reader.args(["-c", READ_CLIPBOARD]).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, reader.output()).await.ok().and_then(Result::ok);
    let why = match output {
        Some(output) if output.stdout.len() > LARGEST => "the picture is over 3.75 MB",
        Some(output) if output.stdout.starts_with(b"\x89PNG") => {
            return Ok(Image::new("image/png", BASE64_STANDARD.encode(output.stdout)));
        }
        _ if cfg!(target_os = "macos") => "the clipboard holds no picture",
        _ => {
            "the clipboard holds no picture, or wl-paste or xclip cannot read it here; name a file with @"
        }
    };
    Err(Error::Failed(why.into()))
}

/// Pictures that are dropped on a terminal arrive as their paths. As mentions, they are attached.
pub fn as_mentions(pasted: &str) -> Option<String> {
    let mention = |word: &str| {
        let url = url::Url::parse(word).ok().filter(|url| url.scheme() == "file");
        let path = url.map_or(Ok(full_path(word)), |url| url.to_file_path()).ok()?;
        let text = path.to_str().filter(|text| !text.contains('"'))?;
        (is_picture(&path) && path.is_absolute() && path.is_file()).then(|| format!("@\"{text}\" "))
    };
    let quoted = || {
        shell_words::split(&pasted.replace('\r', "\n"))
            .ok()?
            .iter()
            .map(|word| mention(word))
            .collect()
    };
    mention(pasted.trim()).or_else(quoted).filter(|mentions: &String| !mentions.is_empty())
}

fn is_picture(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ["png", "jpg", "jpeg", "gif", "webp"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}
