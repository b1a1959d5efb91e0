//! Pictures that are dropped on the terminal, or pasted from the clipboard.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use deputize::Error;
use deputize::message::Image;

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

impl Chat {
    pub fn paste_picture(&mut self) {
        self.attempt(async |_| from_clipboard().await, |chat, image| chat.input.paste_image(image));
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
