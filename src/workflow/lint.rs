//! What a script's syntax tells before it runs: where `meta` is, what it must not use, and the agents
//! that it names.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use tree_sitter::{Node, Parser};

use super::engine::is_global;

/// The options of `agent()` and `delegate()`.
pub const OPTIONS: [&str; 10] = [
    "agentType",
    "check",
    "disallowedTools",
    "effort",
    "in",
    "isolation",
    "label",
    "model",
    "phase",
    "schema",
];
const META: &str = "a workflow starts with `export const meta = {name: '…', description: '…'}`";
const LITERALS: [&str; 15] = [
    "object",
    "pair",
    "property_identifier",
    "array",
    "string",
    "template_string",
    "string_fragment",
    "escape_sequence",
    "binary_expression",
    "unary_expression",
    "number",
    "true",
    "false",
    "null",
    "comment",
];

/// A line's number, and what there is to say of it.
pub type Remark = (usize, String);

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The statement that exports `meta`.
    pub export: Range<usize>,
    /// Its object, and the value of `name` in that.
    pub meta: Range<usize>,
    pub name: Range<usize>,
    /// The agent types that it cannot do without.
    pub agents: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// The first and last line of each loop.
    pub loops: Vec<RangeInclusive<usize>>,
}

pub fn unknown_option(name: &str) -> String {
    format!(
        "the option `{name}` is unknown, and has no effect. These exist: {}",
        OPTIONS.join(", ")
    )
}

pub fn outline(text: &str) -> Result<Outline, Remark> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into()).expect("the grammar fits");
    let tree = parser.parse(text, None).ok_or((1, META.to_owned()))?;
    let root = tree.root_node();
    let first = children(root).into_iter().find(|node| node.kind() != "hash_bang_line");
    let first = first.ok_or((1, META.to_owned()))?;
    let source = Source(text);
    let mut outline = source.meta(first)?;
    let mut used = Vec::new();
    let mut declared = HashSet::new();
    for node in descendants(root).filter(|node| node.start_byte() >= first.end_byte()) {
        if let Some(why) = source.objection(node) {
            return Err((line(node), why.to_owned()));
        }
        if matches!(
            node.kind(),
            "for_statement" | "for_in_statement" | "while_statement" | "do_statement"
        ) {
            outline.loops.push(line(node)..=node.end_position().row + 1);
        }
        source.note_options(node, &mut outline);
        let head =
            ["function", "object", "constructor"].map(|field| node.child_by_field_name(field));
        used.extend(head.into_iter().flatten().filter(|head| head.kind() == "identifier"));
        // A name that stands anywhere but at the head of a call or a member may be declared there.
        if node.kind().contains("identifier")
            && node.kind() != "property_identifier"
            && used.last() != Some(&node)
        {
            declared.insert(source.text(node));
        }
    }
    let is_unknown = |head: &&Node| {
        let name = source.text(**head);
        !declared.contains(name) && !is_global(name) && !source.is_guarded(**head)
    };
    match used.iter().find(is_unknown) {
        Some(head) if !root.has_error() => {
            Err((line(*head), format!("a workflow has no `{}`", source.text(*head))))
        }
        _ => Ok(outline),
    }
}

struct Source<'a>(&'a str);

impl Source<'_> {
    fn text(&self, node: Node) -> &str {
        self.0.get(node.byte_range()).unwrap_or_default()
    }

    fn field(&self, node: Node, name: &str) -> &str {
        node.child_by_field_name(name).map_or("", |field| self.text(field))
    }

    fn key(&self, pair: Node) -> &str {
        self.field(pair, "key").trim_matches(['\'', '"'])
    }

    fn meta(&self, first: Node) -> Result<Outline, Remark> {
        if let Some(broken) = descendants(first).find(|node| node.is_error() || node.is_missing()) {
            let is_meta = self.text(first).starts_with("export");
            return Err((line(broken), if is_meta { "the syntax is wrong" } else { META }.into()));
        }
        let declared = first.child_by_field_name("declaration").map(children).unwrap_or_default();
        let object = match declared[..] {
            [only] if self.field(only, "name") == "meta" => only.child_by_field_name("value"),
            _ => None,
        };
        let object = object.ok_or((line(first), META.to_owned()))?;
        let is_computed = |node: &Node| node.is_named() && !LITERALS.contains(&node.kind());
        if let Some(computed) = descendants(object).find(is_computed) {
            let why = "`meta` must be a plain literal, with no variable or call in it";
            return Err((line(computed), why.into()));
        }
        let name = children(object).into_iter().rfind(|pair| self.key(*pair) == "name");
        let name = name.and_then(|pair| pair.child_by_field_name("value"));
        Ok(Outline {
            export: first.byte_range(),
            meta: object.byte_range(),
            name: name.ok_or((line(object), "`meta` has no `name`".to_owned()))?.byte_range(),
            ..Outline::default()
        })
    }

    fn objection(&self, node: Node) -> Option<&'static str> {
        match node.kind() {
            "import" => Some("a workflow cannot import anything"),
            "export_statement" => {
                Some("a workflow exports `meta` alone; `return` gives its result")
            }
            "call_expression" if self.field(node, "function") == "Date.now" => {
                Some("a workflow has no clock: pass the time in `args`")
            }
            _ => None,
        }
    }

    fn note_options(&self, node: Node, outline: &mut Outline) {
        if node.kind() != "call_expression"
            || !["agent", "delegate"].contains(&self.field(node, "function"))
        {
            return;
        }
        let arguments = node.child_by_field_name("arguments").map(children).unwrap_or_default();
        let Some(options) = arguments.get(1).filter(|it| it.kind() == "object") else { return };
        for pair in children(*options).into_iter().filter(|it| it.kind() == "pair") {
            let key = self.key(pair);
            if !OPTIONS.contains(&key) && !key.starts_with('[') {
                outline.warnings.push((line(node), unknown_option(key)));
            }
            let value = pair.child_by_field_name("value").filter(|it| it.kind() == "string");
            if let (Some(value), "agentType") = (value, key)
                && !self.is_guarded(node)
            {
                let name = self.text(value).trim_matches(['\'', '"']);
                outline.agents.push((line(pair), name.to_owned()));
            }
        }
    }

    /// Whether the script is ready for this to throw.
    fn is_guarded(&self, call: Node) -> bool {
        let mut around = std::iter::successors(call.parent(), Node::parent);
        around.any(|node| node.kind() == "try_statement" || self.field(node, "property") == "catch")
    }
}

fn line(node: Node) -> usize {
    node.start_position().row + 1
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

/// `node` and all below it, in the order of the text.
fn descendants(node: Node) -> impl Iterator<Item = Node> {
    let mut cursor = node.walk();
    std::iter::successors(Some(node), move |_| {
        if cursor.goto_first_child() {
            return Some(cursor.node());
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return None;
            }
        }
        Some(cursor.node())
    })
}
