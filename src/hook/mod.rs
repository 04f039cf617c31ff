//! The Claude Code hook. A process jail cannot tell one process's subagents apart, and this can.
//!
//! It only ever denies or advises: approving a call would override the user's own permission rules.

mod agents;
pub mod event;
mod gate;
pub mod settings;
pub mod shell;
mod subagent;
mod surroundings;
mod worktree;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use serde_json::json;

use crate::broker::client;
use crate::broker::protocol::Description;
use crate::model::bytes::of_path;
use crate::model::text::{json_line, show};
use crate::model::{Error, Result};
use crate::repo::{self, Checkout};
use crate::rules::{self, Screen, Severity};
use agents::{Agents, worktree_around};
use event::Event;

/// The exit code that blocks a call. Every other one, a panic's among them, lets it through.
pub const BLOCK: i32 = 2;

/// How many refusals an agent is shown at once.
const MOST_SHOWN: usize = 10;

#[derive(Default)]
pub struct Reply {
    pub output: Vec<u8>,
    /// For stderr.
    pub complaints: Vec<String>,
    pub code: i32,
    pub denies: bool,
}

pub fn answer(input: impl Read) -> Reply {
    let fault = || Error::bug("this is a bug in wtjail");
    let event = match catch_unwind(AssertUnwindSafe(|| Event::read(input))).unwrap_or_else(|_| Err(fault())) {
        Ok(event) => event,
        Err(error) => {
            let is_isolated =
                client::is_in_jail() || std::env::current_dir().is_ok_and(|dir| worktree_around(&dir).is_some());
            return Reply {
                complaints: vec![error.message],
                code: if is_isolated { BLOCK } else { 0 },
                ..Reply::default()
            };
        }
    };
    let jail = client::describe();
    let agents = Agents::new(jail.as_ref().ok().and_then(Option::as_ref));
    let hook = Hook { event: &event, jail, agents };
    catch_unwind(AssertUnwindSafe(|| hook.reply())).unwrap_or_else(|_| Err(fault())).unwrap_or_else(|error| {
        let is_guarded = event.name == "PreToolUse"
            && event.may_write()
            && catch_unwind(AssertUnwindSafe(|| hook.worktree().is_some())).unwrap_or(true);
        match is_guarded {
            true => deny(format!("wtjail cannot check this call, so it is denied: {error}")),
            false => Reply {
                complaints: vec![error.message],
                code: i32::from(event.name.starts_with("Worktree")),
                ..Reply::default()
            },
        }
    })
}

fn deny(reason: String) -> Reply {
    let decision =
        json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
    Reply { output: json_line(&json!({"hookSpecificOutput": decision})), denies: true, ..Reply::default() }
}

struct Hook<'a> {
    event: &'a Event,
    /// The jail that Claude runs in.
    jail: Result<Option<Description>>,
    agents: Agents,
}

impl Hook<'_> {
    fn reply(&self) -> Result<Reply> {
        let (event, agents) = (self.event, &self.agents);
        match event.name.as_str() {
            "PreToolUse" => self.before_tool(),
            // These tools are how an agent moves on purpose. It stays isolated, in the worktree that it has moved to.
            "PostToolUse" if matches!(event.tool.as_str(), "EnterWorktree" | "ExitWorktree") => {
                let moved = self.worktree().and(worktree_around(&event.cwd));
                moved.map_or(Ok(()), |root| agents.record(event, Some(&root))).map(|()| Reply::default())
            }
            "PostToolUse" | "PostToolUseFailure" => Ok(self.tell([self.refusals()?, agents.take_news(event)].concat())),
            "UserPromptSubmit" => Ok(self.tell(agents.take_news(event))),
            "SessionStart" => agents.start(event).map(|_| Reply::default()),
            "SessionEnd" => {
                agents.end_session(event);
                Ok(Reply::default())
            }
            "SubagentStart" => Ok(self.tell(subagent::start(agents, event)?.into_iter().collect())),
            "SubagentStop" => {
                let warning = subagent::stop(agents, event)?;
                Ok(Reply {
                    output: warning.map(|text| json_line(&json!({"systemMessage": text}))).unwrap_or_default(),
                    ..Reply::default()
                })
            }
            "WorktreeCreate" => {
                let jail = self.jail.as_ref().map_err(Error::clone)?.as_ref();
                let parent = self.worktree().or(jail.map(|jail| jail.root.as_path().to_owned()));
                let made =
                    worktree::create(parent.as_ref().unwrap_or(&event.cwd), &event.worktree_name, jail.is_some())?;
                Ok(Reply { output: [of_path(&made), b"\n"].concat(), ..Reply::default() })
            }
            _ => Ok(Reply::default()),
        }
    }

    /// The worktree that the agent is isolated in.
    fn worktree(&self) -> Option<PathBuf> {
        self.agents.recorded(self.event).unwrap_or_else(|| worktree_around(&self.event.cwd))
    }

    fn before_tool(&self) -> Result<Reply> {
        let event = self.event;
        let worktree = self.worktree();
        let checkout = match &worktree {
            Some(root) => Checkout::at(root).and_then(|found| {
                found.ok_or_else(|| Error::repository(format!("the worktree {} is gone", show(root))))
            }),
            None => repo::find(&event.cwd),
        };
        let registry = rules::load(
            checkout.as_ref().map_or(&event.cwd, |checkout| checkout.repo.meta_root()),
            Some(&Screen::new(&event.tool, &event.input)),
        );
        let mut refusal = None;
        if let Some(root) = &worktree {
            if event.edits_a_file() {
                refusal = gate::judge(
                    event,
                    &checkout?,
                    self.jail.as_ref().map_err(Error::clone)?.as_ref(),
                    &registry.config,
                )?;
            } else if event.may_write() {
                self.agents.mark_live(event, root)?;
            }
        }
        let advisory = registry.advise(&event.tool, &event.input);
        let is_denied =
            refusal.is_some() || advisory.as_ref().is_some_and(|advisory| advisory.severity == Severity::Block);
        let said: Vec<_> = refusal.into_iter().chain(advisory.map(|advisory| advisory.text)).collect();
        let reply =
            if is_denied { deny(said.join("\n")) } else { self.tell([said, self.agents.take_news(event)].concat()) };
        Ok(Reply { complaints: registry.mistake.into_iter().map(|mistake| mistake.message).collect(), ..reply })
    }

    /// What the kernel has refused this agent since it was last told.
    fn refusals(&self) -> Result<Vec<String>> {
        let Some(jail) = self.jail.as_ref().map_err(Error::clone)? else { return Ok(Vec::new()) };
        let own = self.event.agent.as_ref().and_then(|_| self.worktree());
        let unseen = client::unseen(own.map_or(jail.root.to_string(), show))?.unwrap_or_default();
        let mut said: Vec<_> = unseen.iter().take(MOST_SHOWN).map(gate::explain).collect();
        said.extend((unseen.len() > MOST_SHOWN).then(|| "More were refused; `wtjail violations` lists them.".into()));
        Ok(said)
    }

    fn tell(&self, said: Vec<String>) -> Reply {
        if said.is_empty() {
            return Reply::default();
        }
        let context = json!({"hookEventName": self.event.name, "additionalContext": said.join("\n")});
        Reply { output: json_line(&json!({"hookSpecificOutput": context})), ..Reply::default() }
    }
}
