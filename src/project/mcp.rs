//! Setting MCP servers up: adding, trying, signing in and removing.

use std::path::PathBuf;

use serde_json::Value;

use super::Project;
use super::health::{Finding, Health, finding};
use crate::config::{McpScope, McpServer, McpTransport, ServerFile, SignIn, SignInFile};
use crate::mcp::{Host, LONGEST_SERVER_NAME, McpLogin, McpServerInfo, McpState, Servers};
use crate::types::error::Error;
use crate::util::secrets::Secrets;

impl Project {
    fn host<'a>(&'a self, secrets: &'a Secrets) -> Host<'a> {
        Host { places: &self.places, config: &self.config, secrets }
    }

    fn mcp_server(&self, name: &str) -> Result<&McpServer, Error> {
        self.config.mcp_servers.get(name).ok_or_else(|| {
            let waits = self.config.held_back.iter().any(|held| held == "MCP servers");
            let fix = if waits {
                "this project's servers wait for `deputize trust`"
            } else {
                "`deputize mcp list` shows all"
            };
            Error::usage(format!("there is no MCP server `{name}`; {fix}"))
        })
    }

    fn sign_in_of(&self, server: &McpServer) -> Option<SignInFile> {
        match self.host(&self.secrets()).filled_in(server) {
            McpTransport::Http { url, .. } => Some(self.places.sign_in(&url)),
            McpTransport::Stdio { .. } => None,
        }
    }

    /// Tries the MCP server of this name, or each, and says how it is.
    pub async fn mcp_servers(&self, only: Option<&str>) -> Result<Vec<McpServerInfo>, Error> {
        only.map(|name| self.mcp_server(name)).transpose()?;
        let secrets = self.secrets();
        let servers = Servers::default();
        let is_wanted = |name: &String| only.is_none_or(|only| only == name);
        let names = self.config.mcp_servers.keys().filter(|name| is_wanted(name));
        let started: Vec<_> =
            names.filter_map(|it| servers.shared(it, self.host(&secrets))).collect();
        for server in started {
            let _ = server.started().await;
        }
        let mut described = servers.describe(self.host(&secrets));
        described.retain(|server| is_wanted(&server.name));
        Ok(described)
    }

    /// What is wrong in the settings, such as an MCP server's entry that cannot be read.
    pub fn warnings(&self) -> &[String] {
        &self.config.warnings
    }

    /// Saves an `entry` in the form of `.mcp.json`, and returns the file. The secret of its
    /// `oauth.clientId` is kept with the tokens.
    pub fn add_mcp_server(
        &self,
        name: &str,
        entry: &Value,
        scope: McpScope,
        client_secret: Option<String>,
    ) -> Result<PathBuf, Error> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_plain || name.contains("__") || !(1..=LONGEST_SERVER_NAME).contains(&name.len()) {
            return Err(Error::usage(format!(
                "`{name}` cannot name a server; use up to {LONGEST_SERVER_NAME} letters, digits, \
                 hyphens and single underscores"
            )));
        }
        let refused =
            |why: &dyn std::fmt::Display| Error::usage(format!("`{name}` is not added: {why}"));
        let server = McpServer::parse(entry).map_err(|why| refused(&why))?;
        let secrets = self.secrets();
        let only_plugins = self.places.managed.keeps_to_plugins("mcp");
        let only_plugins = only_plugins.then_some("only the servers of plugins may run");
        if let Some(why) = self.host(&secrets).objection(name, &server).or(only_plugins) {
            return Err(refused(&why));
        }
        let file = ServerFile::open(&self.places, scope)?;
        if file.has(name) {
            return Err(refused(&format!("{} has it; remove it first", file.path.display())));
        }
        if client_secret.is_some() {
            let (Some(client_id), Some(file)) =
                (server.oauth.client_id.clone(), self.sign_in_of(&server))
            else {
                return Err(refused(&"a client secret needs a URL and a client id"));
            };
            file.write(&SignIn { client_id, client_secret, ..SignIn::default() })?;
        }
        file.add(name, entry)?;
        Ok(file.path)
    }

    /// Removes a server and, unless another has its address, its sign-in. Returns the file.
    pub fn remove_mcp_server(&self, name: &str, scope: Option<McpScope>) -> Result<PathBuf, Error> {
        let scopes =
            scope.map_or(vec![McpScope::Local, McpScope::Project, McpScope::User], |it| vec![it]);
        let files = scopes.into_iter().map(|scope| ServerFile::open(&self.places, scope));
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        files.retain(|file| file.has(name));
        let file = match &files[..] {
            [file] => file,
            [] => {
                self.mcp_server(name)?;
                let origin = self.config.mcp_origins.get(name).map_or("a plugin", String::as_str);
                return Err(Error::usage(format!("`{name}` comes from {origin}; remove it there")));
            }
            _ => {
                return Err(Error::usage(format!(
                    "`{name}` is in more than one scope; give --scope"
                )));
            }
        };
        file.remove(name)?;
        let left = Self::open(&self.options)?;
        let signed_in =
            self.config.mcp_servers.get(name).and_then(|server| self.sign_in_of(server));
        let mut others =
            left.config.mcp_servers.values().filter_map(|server| left.sign_in_of(server));
        if let Some(sign_in) = signed_in.filter(|own| others.all(|other| other != *own)) {
            sign_in.remove()?;
        }
        Ok(file.path.clone())
    }

    /// Finds a server's authorization server, and registers there.
    pub async fn mcp_login(&self, name: &str) -> Result<McpLogin, Error> {
        let server = self.mcp_server(name)?;
        let secrets = self.secrets();
        if let Some(why) = self.host(&secrets).objection(name, server) {
            return Err(Error::usage(format!("MCP server `{name}` is blocked: {why}")));
        }
        McpLogin::begin(name, server, self.host(&secrets)).await
    }

    /// Forgets a server's tokens. False if there were none.
    pub fn mcp_logout(&self, name: &str) -> Result<bool, Error> {
        let Some(file) = self.sign_in_of(self.mcp_server(name)?) else { return Ok(false) };
        let _held = file.lock()?;
        let saved = file.read().unwrap_or_default();
        // A secret that the user gave is needed for the next sign-in.
        let SignIn { client_id, client_secret, access_token, .. } = saved;
        file.write(&SignIn { client_id, client_secret, ..SignIn::default() })?;
        Ok(access_token.is_some())
    }

    pub(super) fn mcp_servers_found(&self) -> Vec<Finding> {
        let secrets = self.secrets();
        let describe = |server: McpServerInfo| match &server.state {
            McpState::Off(_) => {
                finding("mcp", Health::Limited, format!("{} is {}", server.name, server.state))
            }
            _ => {
                let McpServerInfo { name, origin, .. } = server;
                finding(
                    "mcp",
                    Health::Good,
                    format!("{name}, from {origin}; `deputize mcp list` tries it"),
                )
            }
        };
        Servers::default().describe(self.host(&secrets)).into_iter().map(describe).collect()
    }
}
