//! Showing a page in the user's browser.

use std::process::Stdio;

use deputize::console::say;

/// Callers print the address too, since there may be no browser.
pub fn open(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let script = format!(r#"exec ${{BROWSER:-{usual}}} "$1""#);
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", &script, "sh", url]).process_group(0);
    let _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// Sends the user to a page of consent. The future gives the address that they paste, if they do.
pub fn consent(what: &str, url: &str, opens: bool) -> impl Future<Output = String> + use<> {
    say(&format!("{what} on this page:\n{url}"));
    say("If your browser is on another machine, paste here the address that it ends on.");
    if opens {
        open(url);
    }
    let read = || std::io::stdin().lines().map_while(Result::ok).find(|it| !it.trim().is_empty());
    async move {
        match tokio::task::spawn_blocking(read).await {
            Ok(Some(line)) => line,
            _ => std::future::pending().await,
        }
    }
}
