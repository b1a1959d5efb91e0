//! `deputize mcp`: serving, and setting up the servers that agents use.

use std::io::IsTerminal;

use deputize::console::{exit, harmless, note, say};
use deputize::project::{McpScope, McpState, Project};
use deputize::{Error, Options};
use serde_json::{Map, Value, json};

use crate::shared::browser;

const ADD_EXAMPLES: &str = "Examples:
  deputize mcp add --transport http tracker https://tracker.example/mcp
  deputize mcp add files -e DEPTH=2 -- npx -y @modelcontextprotocol/server-filesystem .";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(mut_arg("agent", |flag| flag.help("The agent of a call that names none")))]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a server that agents can use
    #[command(after_help = ADD_EXAMPLES)]
    Add(Add),
    /// Add a server from its entry, as in .mcp.json
    AddJson {
        name: String,
        json: String,
        #[command(flatten)]
        saving: Saving,
    },
    /// Try each server, or one, and show its state
    #[command(alias = "get")]
    List {
        name: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a server, and its sign-in
    Remove {
        name: String,
        /// Where to remove it, if it is in several places
        #[arg(short, long)]
        scope: Option<McpScope>,
    },
    /// Sign in to a server, in the browser
    Login {
        name: String,
        /// Only print the page's address
        #[arg(long)]
        no_browser: bool,
    },
    /// Forget a server's tokens
    Logout { name: String },
}

#[derive(clap::Args)]
struct Saving {
    /// Whom it is for
    #[arg(short, long, default_value = "local")]
    scope: McpScope,
    /// Ask for the OAuth client's secret, or take it from MCP_CLIENT_SECRET
    #[arg(long)]
    client_secret: bool,
}

#[derive(clap::Args)]
struct Add {
    /// What its tools are named after
    name: String,
    /// Its URL, or its command
    #[arg(value_name = "URL|COMMAND")]
    words: Vec<String>,
    /// Its command, if that has flags
    #[arg(last = true)]
    command: Vec<String>,
    /// How it is spoken to [default: http for a URL, else stdio]
    #[arg(short, long, value_parser = ["stdio", "http", "streamable-http", "sse"])]
    transport: Option<String>,
    /// A variable for its command
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for its URL
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// An OAuth client that it knows already
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The port of that client's redirect, http://localhost:PORT/callback
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
    #[command(flatten)]
    saving: Saving,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let Some(command) = args.command else { return crate::serve::mcp::run(args.options).await };
    let project = Project::open(&Options::default())?;
    match command {
        Command::Add(mut add) => {
            let entry = add.entry()?;
            add.saving.save(&project, &add.name, &entry)?;
        }
        Command::AddJson { name, json, saving } => {
            let entry = serde_json::from_str(&json);
            let entry = entry.map_err(|why| Error::Usage(format!("that is not JSON: {why}")))?;
            saving.save(&project, &name, &entry)?;
        }
        Command::List { name, json } => list(&project, name.as_deref(), json).await?,
        Command::Remove { name, scope } => {
            let file = project.remove_mcp_server(&name, scope)?;
            say(&format!("Removed {name} from {}.", file.display()));
        }
        Command::Login { name, no_browser } => {
            let login = project.mcp_login(&name).await?;
            let pasted = browser::consent(&format!("Sign in to {name}"), login.url(), !no_browser);
            login.finish(pasted).await?;
            say(&format!("You are signed in to {name}."));
        }
        Command::Logout { name } => say(&match project.mcp_logout(&name)? {
            true => format!("You are signed out of {name}."),
            false => format!("You were not signed in to {name}."),
        }),
    }
    Ok(exit::COMPLETED)
}

async fn list(project: &Project, name: Option<&str>, as_json: bool) -> Result<(), Error> {
    let servers = project.mcp_servers(name).await?;
    for warning in project.warnings().iter().filter(|warning| warning.contains("MCP")) {
        note(&format!("warning: {warning}"));
    }
    if project.held_back().iter().any(|held| held == "MCP servers") {
        note("warning: this project's servers wait for `deputize trust`");
    }
    if as_json {
        let entry = |it: &deputize::project::McpServerInfo| {
            let (state, reason, tools) = match &it.state {
                McpState::Connected { tools, .. } => ("connected", None, Some(tools)),
                McpState::NeedsSignIn => ("needs_sign_in", None, None),
                McpState::Off(why) => ("off", Some(why), None),
                McpState::Failed(why) => ("failed", Some(why), None),
                _ => ("starting", None, None),
            };
            json!({
                "name": it.name, "origin": it.origin, "address": it.address,
                "state": state, "reason": reason, "tools": tools,
            })
        };
        say(&format!("{:#}", Value::from_iter(servers.iter().map(entry))));
    } else if servers.is_empty() {
        say("No MCP server is set up. `deputize mcp add` adds one.");
    } else {
        for server in servers {
            let mut state = server.state.to_string().replace('\n', "\n  ");
            if server.state == McpState::NeedsSignIn {
                state.push_str(&format!(": run `deputize mcp login {}`", server.name));
            }
            let text =
                format!("{}: {state}\n  {}, from {}", server.name, server.address, server.origin);
            say(&harmless(&text));
        }
    }
    Ok(())
}

impl Saving {
    fn save(&self, project: &Project, name: &str, entry: &Value) -> Result<(), Error> {
        let secret = match std::env::var("MCP_CLIENT_SECRET") {
            _ if !self.client_secret => None,
            Ok(secret) => Some(secret),
            Err(_) if std::io::stdin().is_terminal() => {
                let typed =
                    dialoguer::Password::new().with_prompt("The client's secret").interact();
                Some(typed.map_err(|why| Error::Usage(format!("cannot read the secret: {why}")))?)
            }
            Err(_) => {
                return Err(Error::Usage(
                    "--client-secret needs a terminal, or MCP_CLIENT_SECRET".into(),
                ));
            }
        };
        let file = project.add_mcp_server(name, entry, self.scope, secret)?;
        say(&format!("Added {name} to {}. `deputize mcp list` tries it.", file.display()));
        if self.scope == McpScope::Project && !project.is_trusted() {
            say("It runs once you have run `deputize trust`.");
        }
        Ok(())
    }
}

impl Add {
    fn entry(&mut self) -> Result<Value, Error> {
        let usage = |text: &str| Err(Error::Usage(text.into()));
        // One `-e` or `-H` can be followed by several values.
        let named_by = |word: &str, sign: &str| {
            let is_name =
                |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            word.split_once(sign).is_some_and(|(name, _)| is_name(name))
        };
        while !self.env.is_empty() && self.words.first().is_some_and(|word| named_by(word, "=")) {
            self.env.push(self.words.remove(0));
        }
        if !self.header.is_empty() {
            self.header.extend(self.words.extract_if(.., |word| named_by(word, ": ")));
        }
        let words = [&self.words[..], &self.command].concat();
        let Some((first, arguments)) = words.split_first() else {
            return usage("give the server's URL, or its command after `--`");
        };
        let is_url = first.starts_with("http://") || first.starts_with("https://");
        let kind = self.transport.as_deref().unwrap_or(if is_url { "http" } else { "stdio" });
        let mut oauth = Map::new();
        oauth.extend(self.client_id.clone().map(|id| ("clientId".to_owned(), id.into())));
        oauth.extend(self.callback_port.map(|port| ("callbackPort".to_owned(), port.into())));
        let mut entry = if kind == "stdio" {
            if is_url || !self.header.is_empty() || !oauth.is_empty() {
                return usage(
                    "a URL, --header, --client-id and --callback-port need --transport http",
                );
            }
            let env = pairs(&self.env, '=', "--env takes NAME=VALUE")?;
            json!({"type": kind, "command": first, "args": arguments, "env": env})
        } else {
            if !(is_url || first.starts_with("${")) || !arguments.is_empty() {
                return usage("give one URL that starts with http:// or https://");
            }
            if !self.env.is_empty() {
                return usage("--env is for a command; a URL takes --header");
            }
            let headers = pairs(&self.header, ':', "--header takes \"Name: value\"")?;
            json!({"type": kind, "url": first, "headers": headers, "oauth": oauth})
        };
        if let Some(keys) = entry.as_object_mut() {
            keys.retain(|_, value| *value != json!({}));
        }
        Ok(entry)
    }
}

fn pairs(written: &[String], sign: char, usage: &str) -> Result<Map<String, Value>, Error> {
    let pair = |text: &String| {
        let pair = text.split_once(sign).filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = pair.ok_or_else(|| Error::Usage(usage.into()))?;
        Ok((name.trim().to_owned(), if sign == ':' { value.trim() } else { value }.into()))
    };
    written.iter().map(pair).collect()
}
