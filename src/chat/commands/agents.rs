//! `/agents`: the list, one agent in full, and the steps that make a new one.

use deputize::Definition;
use ratatui::style::Stylize;

use crate::chat::dialog::{Answer, Dialog};
use crate::chat::draw::{Block, row};
use crate::chat::pager::{Pager, Topic};
use crate::chat::picker::Candidate;
use crate::chat::state::{Chat, Next};
use crate::shared::new_agent::{NewAgent, REACHES};

impl Chat {
    pub(super) fn list_agents(&mut self) {
        self.attempt_aside(
            |conversation| Ok(conversation.agents()),
            |chat, agents| {
                let mut entries = vec![(None, row!["New agent…"], row!["Create one".dim()])];
                entries.extend(agents.into_iter().map(|agent| {
                    let Candidate { label, detail, .. } = Candidate::agent(&agent);
                    (Some(agent), label, detail)
                }));
                chat.choose("Agents".bold(), entries, |chat, agent| match agent {
                    Some(agent) => chat.inspect(&agent),
                    None => chat.ask_place(),
                });
            },
        );
    }

    fn inspect(&mut self, agent: &Definition) {
        let settings = agent.settings();
        let column = settings.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
        let setting = |(key, value): (&str, String)| {
            Block::text(value).lead(format!("  {key:column$}  ").dim())
        };
        let mut blocks = vec![Block::text(agent.description.clone()), Block::text("")];
        blocks.extend(settings.into_iter().map(setting));
        blocks.extend(agent.warnings.iter().map(Block::warning));
        blocks.push(Block::markdown(&agent.prompt).spaced());
        let topic = agent.path.clone().map_or(Topic::Plain, Topic::Definition);
        self.pager = Some(Pager::new(topic, Candidate::agent(agent).label, blocks));
    }

    fn ask_place(&mut self) {
        let places = vec![
            (false, row!["This project"], row![".deputize/agents, to commit and share".dim()]),
            (true, row!["All my projects"], row!["~/.config/deputize/agents".dim()]),
        ];
        self.choose("New agent, 1 of 6: where is it for?".bold(), places, |chat, for_user| {
            chat.ask_name(NewAgent { for_user, ..NewAgent::default() })
        });
    }

    fn ask_name(&mut self, mut agent: NewAgent) {
        let dialog = Dialog::text("New agent, 2 of 6: its name".bold(), "such as test-runner");
        self.ask(dialog, |chat, answer| {
            let Answer::Typed(name) = answer else { return };
            agent.name = name;
            let path = chat.project().and_then(|project| agent.path(&project));
            match chat.check(path) {
                Some(_) => chat.ask_description(agent),
                None => chat.ask_name(agent),
            }
        });
    }

    fn ask_description(&mut self, mut agent: NewAgent) {
        let title = "New agent, 3 of 6: what does it do, and when should it be used?".bold();
        let why = Block::text("The main agent reads this to decide whether to delegate.".dim());
        let dialog = Dialog::text(title, "such as: Runs the tests. Use after any change.");
        self.ask(dialog.about(vec![why]), |chat, answer| match answer {
            Answer::Typed(text) if text.is_empty() => chat.ask_description(agent),
            Answer::Typed(text) => {
                agent.description = text;
                chat.ask_reach(agent);
            }
            _ => {}
        });
    }

    fn ask_reach(&mut self, mut agent: NewAgent) {
        let entries = REACHES.map(|(name, about, tools)| (tools, row![name], row![about.dim()]));
        self.choose("New agent, 4 of 6: what may it do?".bold(), entries.into(), |chat, tools| {
            agent.tools = tools.map(str::to_owned);
            agent.read_only = tools.is_some();
            chat.ask_policy(agent);
        });
    }

    fn ask_policy(&mut self, mut agent: NewAgent) {
        let entries = vec![
            (false, row!["Flexible"], row!["The main agent may choose it".dim()]),
            (true, row!["Strict"], row!["It starts only when you name it".dim()]),
        ];
        self.choose("New agent, 5 of 6: who starts it?".bold(), entries, |chat, strict| {
            agent.strict = strict;
            chat.ask_prompt(agent);
        });
    }

    fn ask_prompt(&mut self, mut agent: NewAgent) {
        let title = "New agent, 6 of 6: its system prompt".bold();
        let dialog = Dialog::text(title, "Leave it empty, and the model drafts one");
        self.ask(dialog, |chat, answer| {
            let Answer::Typed(prompt) = answer else { return };
            let Some(project) = chat.check(chat.project()) else { return };
            agent.prompt = prompt;
            chat.errand = Some("Writing the agent");
            let options = chat.options();
            let create = async move |_| {
                let created = async {
                    if agent.prompt.is_empty() {
                        agent.prompt = agent.draft_prompt(options, &agent.description).await?;
                    }
                    agent.save(&project)
                };
                (created.await, agent)
            };
            chat.spawn(create, |chat, (created, agent)| {
                chat.errand = None;
                chat.take_from_queue();
                let Some((path, problems)) = chat.check(created) else {
                    return chat.ask_prompt(agent);
                };
                chat.note(format!("Created {}. Try it with @{}.", path.display(), agent.name));
                chat.transcript
                    .blocks
                    .extend(problems.iter().map(|it| Block::warning(it.to_string())));
                let keys = [('y', "open it in your editor"), ('n', "done")];
                let dialog = Dialog::keys("Edit it now?".bold(), &keys);
                chat.ask(dialog.about(vec![Block::markdown(&agent.prompt)]), |chat, answer| {
                    chat.next = (answer == Answer::Key('y')).then_some(Next::Edit(path));
                });
            });
        });
    }
}
