//! Showing a page in the user's browser.

use std::process::Stdio;

/// Callers print the address too, since there may be no browser.
pub fn open(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let script = format!(r#"exec ${{BROWSER:-{usual}}} "$1""#);
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", &script, "sh", url]).process_group(0);
    let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
