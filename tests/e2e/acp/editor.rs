//! An editor in miniature, which speaks the protocol to the real program.

use crate::support::*;

pub struct Editor {
    pub program: Running,
    pub session: Value,
    cwd: Value,
    sent: u64,
}

impl Editor {
    /// A plain editor, with no session yet.
    pub fn connect(project: &Project, model: &Server) -> Self {
        Self::start(project, project.deputize(model), json!({}))
    }

    pub fn plain(project: &Project, model: &Server) -> Self {
        Self::connect(project, model).with_session(json!([]))
    }

    pub fn with_tree(project: &Project, model: &Server) -> Self {
        let capabilities = json!({"_meta": {"deputize": {"tree": true}}});
        Self::start(project, project.deputize(model), capabilities).with_session(json!([]))
    }

    /// The program runs elsewhere, since editors name the folder in the request.
    pub fn start(project: &Project, program: Deputize, capabilities: Value) -> Self {
        let program = program.cwd("..").open_stdin().spawn(&["acp"]);
        let cwd = json!(project.path("."));
        let mut editor = Self { program, session: Value::Null, cwd, sent: 0 };
        let hello = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        assert_eq!(editor.call("initialize", hello)["result"]["protocolVersion"], 1);
        editor
    }

    pub fn with_session(mut self, servers: Value) -> Self {
        let opened = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": servers}));
        self.session = opened["result"]["sessionId"].clone();
        assert!(self.session.is_string(), "{opened}");
        self
    }

    pub fn load(&mut self, session: &Value) -> Value {
        self.session = session.clone();
        self.call("session/load", json!({"cwd": self.cwd, "mcpServers": []}))
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.program.send(&message.to_string());
    }

    /// Sends a request about the session, and returns its id.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.sent += 1;
        params["sessionId"] = self.session.clone();
        self.write(json!({"id": self.sent, "method": method, "params": params}));
        self.sent
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    pub fn begin(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }

    pub fn prompt(&mut self, text: &str) -> Value {
        let id = self.begin(text);
        self.response(id)
    }

    pub fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    pub fn choose(&mut self, request: &Value, option: &str) {
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.write(json!({"id": request["id"], "result": {"outcome": outcome}}));
    }

    pub fn messages(&self) -> Vec<Value> {
        let printed = self.program.stdout();
        let lines = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).expect("only JSON on stdout")).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, matches: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        wait_until(what, || {
            found = self.messages().into_iter().find(&matches);
            found.is_some()
        });
        found.unwrap()
    }

    pub fn response(&self, id: u64) -> Value {
        self.wait_for("a response comes", |it| it["id"] == id && it["method"].is_null())
    }

    /// The permission request that holds `text`.
    pub fn question(&self, text: &str) -> Value {
        self.wait_for("a question comes", |it| {
            it["method"] == "session/request_permission" && it.to_string().contains(text)
        })
    }

    pub fn updates(&self, kind: &str) -> Vec<Value> {
        let all = self.messages().into_iter().map(|it| it["params"]["update"].clone());
        all.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text_of(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|it| it["content"]["text"].as_str().unwrap()).collect()
    }

    pub fn answer(&self) -> String {
        self.text_of("agent_message_chunk")
    }

    /// Each tool call with its updates applied. An update for an unknown call fails the test.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls = self.updates("tool_call");
        for update in self.updates("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]);
            let fields = call.expect("the call was announced").as_object_mut().unwrap();
            fields.extend(update.as_object().unwrap().clone());
        }
        calls
    }

    /// The receipt that was sent when a subagent of this name started.
    pub fn subagent(&self, name: &str) -> Value {
        let receipt = |it: &Value| it["params"]["_meta"]["deputize"]["subagent"]["receipt"].clone();
        receipt(&self.wait_for("the subagent starts", |it| receipt(it)["name"] == name))
    }
}
