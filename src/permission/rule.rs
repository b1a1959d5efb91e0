//! One rule: `Tool` or `Tool(specifier)`.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::call::{Action, Call};
use super::error::{Mistake, RuleError};
use super::pattern::{PathPattern, Stance, Wildcard};
use super::shell::CommandPattern;
use super::spelling::{OUR_TOOLS, plain, tool_meant};

/// The longest tool name that providers take.
const LONGEST_NAME: usize = 64;
/// Keeps a glob within what the regular expression engine compiles.
const LONGEST_PATH: usize = 1024;

const BASH_INPUTS: &[&str] = &["run_in_background", "network", "unconfined", "description"];
const AGENT_INPUTS: &[&str] =
    &["model", "isolation", "run_in_background", "description", "prompt", "check"];

/// The folders that a rule's path may be relative to.
pub struct Anchors<'a> {
    /// For `p` and `./p`.
    pub cwd: &'a Path,
    /// For `~/p`.
    pub home: &'a Path,
    /// For `/p`.
    pub settings: &'a Path,
}

/// A permission rule. It displays as it was written, and is cheap to clone.
#[derive(Clone)]
pub struct Rule(Arc<Parsed>);

struct Parsed {
    text: String,
    tool: String,
    name: Wildcard,
    specifier: Specifier,
}

enum Specifier {
    All,
    Command(CommandPattern),
    Path {
        access: Access,
        grant: PathPattern,
        restrict: PathPattern,
    },
    Domain(Wildcard),
    Agents(Vec<Wildcard>),
    Skill(Wildcard),
    Input {
        key: String,
        value: Wildcard,
    },
    /// It means something to another product, as in `PowerShell(rm *)`. It restricts every call.
    Foreign,
}

/// What is done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Edit,
}

impl Rule {
    /// Reads one rule, or says what is wrong with it.
    pub fn parse(text: &str, anchors: &Anchors<'_>) -> Result<Self, RuleError> {
        let text = text.trim_matches(|c: char| plain(&c.to_string()).trim().is_empty());
        let wrong = |mistake| RuleError { text: text.to_owned(), mistake };
        let (tool, inside) = match text.split_once('(') {
            Some((tool, rest)) => {
                let inside = rest.strip_suffix(')').ok_or_else(|| wrong(Mistake::Unclosed))?;
                (tool, inside.trim())
            }
            None => (text, "*"),
        };
        let tool = plain(tool);
        let tool = tool.trim_end();
        let is_name = |c: char| {
            c.is_alphanumeric() || "_-*.:/@".contains(c) || (c == ' ' && tool.starts_with("mcp__"))
        };
        if tool.is_empty() || !tool.chars().all(is_name) {
            return Err(wrong(Mistake::NoTool));
        }
        let tool = match tool {
            "Task" => "Agent".to_owned(),
            _ if tool.contains('*') => tool.replace(|c| c != '*' && !is_valid_in_name(c), "_"),
            _ => valid_tool_name(tool),
        };
        let specifier = Specifier::parse(&tool, inside, anchors).map_err(wrong)?;
        let is_server = tool.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__"));
        let name = if is_server && !tool.ends_with('*') {
            Wildcard::new(&format!("{tool}__*"))
        } else {
            Wildcard::new(&tool)
        };
        Ok(Self(Arc::new(Parsed { text: text.to_owned(), tool, name, specifier })))
    }

    /// Whether the rule is about the tool of this name, whatever its specifier.
    pub fn names(&self, tool: &str) -> bool {
        self.0.name.matches(tool)
    }

    /// Whether it covers every call of the tools that it names.
    pub fn is_bare(&self) -> bool {
        matches!(self.0.specifier, Specifier::All)
    }

    /// Whether it is about reading certain files.
    pub fn is_about_reading(&self) -> bool {
        self.paths(Access::Read, Stance::Restrict).is_some()
    }

    /// Why the rule does nothing in an allow list, if that is so.
    pub fn why_it_cannot_allow(&self) -> Option<&'static str> {
        let tool = &self.0.tool;
        let server = tool.strip_prefix("mcp__").and_then(|rest| Some(rest.split_once("__")?.0));
        if server.unwrap_or(tool).contains('*') {
            return Some("a wildcard over tools or servers works in deny and ask only");
        }
        match self.0.specifier {
            Specifier::Input { .. } => Some("a rule on one input works in deny and ask only"),
            Specifier::Foreign => Some("no tool of that name takes such a specifier"),
            _ => None,
        }
    }

    /// The tool whose name this rule's misses by letter case or one letter.
    pub fn mistyped_tool(&self) -> Option<&'static str> {
        tool_meant(&self.0.tool).filter(|tool| !self.names(tool))
    }

    /// Whether it matches the call as a whole. Paths and commands are matched part by part.
    pub(super) fn matches(&self, call: &Call<'_>, stance: Stance) -> bool {
        self.names(call.tool)
            && match (&self.0.specifier, call.action) {
                (Specifier::All, _) => true,
                (Specifier::Foreign, _) => stance == Stance::Restrict,
                (Specifier::Domain(domain), Action::Fetch(url)) => {
                    url.host_str().is_some_and(|host| domain.matches(&plain_host(host)))
                }
                (Specifier::Agents(names), Action::Delegate(agent)) => {
                    let handle = crate::util::text::slug(agent);
                    let agent = agent.to_lowercase();
                    names.iter().any(|name| name.matches(&agent) || name.matches(&handle))
                }
                (Specifier::Skill(name), _) => call.input["skill"].as_str().is_some_and(|skill| {
                    name.matches(&skill.trim_start_matches('/').to_lowercase())
                }),
                (Specifier::Input { key, value }, _) if stance == Stance::Restrict => {
                    match &call.input[key] {
                        Value::Null => false,
                        Value::String(text) => value.matches(text),
                        other => value.matches(&other.to_string()),
                    }
                }
                (Specifier::Command(pattern), Action::Shell(text)) => {
                    pattern.matches_script(text, stance)
                }
                _ => false,
            }
    }

    pub(super) fn command(&self) -> Option<&CommandPattern> {
        match &self.0.specifier {
            Specifier::Command(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// The paths that it is about, if it is about this kind of access.
    pub(super) fn paths(&self, wanted: Access, stance: Stance) -> Option<&PathPattern> {
        match &self.0.specifier {
            Specifier::Path { access, grant, restrict } if *access == wanted => {
                Some(if stance == Stance::Grant { grant } else { restrict })
            }
            _ => None,
        }
    }

    /// Whether it spells out this host, with no wildcard.
    pub(super) fn names_host(&self, host: &str) -> bool {
        matches!(&self.0.specifier, Specifier::Domain(domain)
            if domain.is_exact() && domain.matches(&plain_host(host)))
    }
}

impl Specifier {
    fn parse(tool: &str, written: &str, anchors: &Anchors<'_>) -> Result<Self, Mistake> {
        let text = plain(written);
        let text = text.trim();
        let input = text.split_once(':').map(|(key, value)| (key.trim(), value.trim()));
        let path = |access| {
            if text.len() > LONGEST_PATH {
                return Err(Mistake::LongPath(LONGEST_PATH));
            }
            let grant = PathPattern::parse(written, anchors, Stance::Grant)?;
            let restrict = PathPattern::parse(written, anchors, Stance::Restrict)?;
            Ok(Self::Path { access, grant, restrict })
        };
        match (tool, input) {
            _ if text == "*" => Ok(Self::All),
            _ if text.is_empty() => Err(Mistake::EmptySpecifier),
            (_, Some((key, value))) if is_input(tool, key, value) => {
                Ok(Self::Input { key: key.to_owned(), value: Wildcard::new(value) })
            }
            ("Bash", _) => Ok(Self::Command(CommandPattern::new(written))),
            ("Read" | "Glob" | "Grep" | "LS" | "NotebookRead", _) => path(Access::Read),
            ("Edit" | "Write" | "MultiEdit" | "NotebookEdit", _) => path(Access::Edit),
            ("WebFetch", Some(("domain", host))) => domain(host),
            ("WebFetch", _) => Err(Mistake::NoDomain),
            ("Agent", Some(("subagent_type", names))) => Ok(agents(names)),
            ("Agent", _) => Ok(agents(text)),
            ("Skill", _) => {
                let name = text.trim_end_matches(" *").trim_end_matches(":*");
                Ok(Self::Skill(Wildcard::new(&name.to_lowercase())))
            }
            _ if OUR_TOOLS.iter().any(|ours| ours.eq_ignore_ascii_case(tool)) => {
                Err(Mistake::NoSuchSpecifier(tool.to_owned()))
            }
            _ => Ok(Self::Foreign),
        }
    }
}

/// Whether `key:value` names one of the tool's inputs; a colon has other uses, as in `npm:*`.
fn is_input(tool: &str, key: &str, value: &str) -> bool {
    match tool {
        "Bash" => BASH_INPUTS.contains(&key) || (key == "timeout" && value != "*"),
        "Agent" => AGENT_INPUTS.contains(&key),
        "WebFetch" => matches!(key, "url" | "prompt"),
        "Read" | "Glob" | "Grep" | "Edit" | "Write" => {
            matches!(key, "file_path" | "path" | "pattern" | "glob" | "output_mode" | "replace_all")
        }
        "Skill" => matches!(key, "skill" | "args"),
        _ if OUR_TOOLS.iter().any(|ours| *ours != tool && ours.eq_ignore_ascii_case(tool)) => false,
        _ => !key.is_empty() && key.chars().all(is_valid_in_name),
    }
}

fn agents(names: &str) -> Specifier {
    let name = |name: &str| Wildcard::new(&name.trim().trim_start_matches('@').to_lowercase());
    Specifier::Agents(names.split([',', '|']).map(name).collect())
}

fn domain(host: &str) -> Result<Specifier, Mistake> {
    let bracketed = host.parse::<std::net::Ipv6Addr>().map(|address| format!("[{address}]"));
    // Parsing gives the form that a URL's host has, such as Punycode.
    let host =
        url::Host::parse(bracketed.as_deref().unwrap_or(host)).map_err(|_| Mistake::NoHost)?;
    Ok(Specifier::Domain(Wildcard::new(&plain_host(&host.to_string()))))
}

fn plain_host(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()
}

fn is_valid_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// `name` as providers accept it. Rules are read the same way, so either spelling matches.
pub fn valid_tool_name(name: &str) -> String {
    let mut valid = name.replace(|c| !is_valid_in_name(c), "_");
    if valid.len() > LONGEST_NAME {
        let tail = format!("_{:.6}", crate::util::text::hash(valid.as_bytes()));
        valid.replace_range(LONGEST_NAME - tail.len().., &tail);
    }
    valid
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0.text)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
