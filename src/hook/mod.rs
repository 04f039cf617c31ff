//! The agent's hook. A process jail cannot tell one process's subagents apart, and this can.

mod commands;
mod confinement;
mod gate;
mod sessions;
pub mod shell;
mod subagent;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use crate::agents::HOOKED;
use crate::agents::cause::tag_of;
use crate::agents::hooks::{Decision, Effect, HookEvent, Hooks, Moment, Reply, ToolCall};
use crate::channel::client;
use crate::channel::protocol::JailInfo;
use crate::core::base::files::read_at_most;
use crate::core::base::text::{for_terminal, show};
use crate::core::base::{Context, Error, Ignore, Result, debug};
use crate::policy::Selection;
use crate::policy::config::Config;
use crate::rules;
use crate::rules::Severity;
use crate::spec::{Pushes, Spec};
use crate::wording::warn;
use crate::workspace::subagent as worktree;
use crate::workspace::subagent::Asker;
use sessions::{Isolation, Sessions, worktree_around};

const MAX_EVENT_SIZE: u64 = 64 << 20;

/// How many refusals an agent is shown at once.
const MOST_SHOWN: usize = 10;

/// Answers the event on `input`. What went wrong goes to stderr.
pub fn answer(agent: &dyn Hooks, input: impl Read) -> Reply {
    let read = || {
        agent.parse(read_at_most(input, MAX_EVENT_SIZE).context(|| "cannot read the hook event")?)
    };
    let event = match without_panic(read) {
        Ok(event) => event,
        Err(error) => {
            warn(error.message);
            let is_isolated = client::is_in_jail()
                || std::env::current_dir().is_ok_and(|dir| worktree_around(&dir).is_some());
            return agent.reply(
                None,
                &if is_isolated {
                    Decision::Abort
                } else {
                    Decision::Proceed
                },
            );
        }
    };
    let jail = client::describe();
    let sessions = Sessions::new(jail.as_ref().ok().and_then(Option::as_ref));
    let hook = Hook {
        agent: agent.name(),
        event: &event,
        jail,
        sessions,
    };
    let decision =
        without_panic(|| hook.decide()).unwrap_or_else(|error| hook.after_failure(&error));
    debug!("{} in {}: {decision:?}", event.wire_name, show(&event.cwd));
    agent.reply(Some(&event), &decision)
}

/// An agent takes a panic's exit code as leave to go on, so a panic has to become an error.
fn without_panic<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::bug("this is a bug in wtjail")))
}

struct Hook<'a> {
    agent: &'static str,
    event: &'a HookEvent,
    /// The jail that the agent runs in.
    jail: Result<Option<JailInfo>>,
    sessions: Sessions,
}

impl Hook<'_> {
    fn decide(&self) -> Result<Decision> {
        let (event, sessions) = (self.event, &self.sessions);
        Ok(match &event.moment {
            Moment::BeforeTool(call) => self.before_tool(call)?,
            Moment::AfterTool { awaited } => {
                let removed = if awaited.is_some() {
                    subagent::clear_away(sessions, event)
                } else {
                    Vec::new()
                };
                tell(
                    [
                        self.refusals()?,
                        sessions.take_news(event, awaited.as_deref()),
                        removed,
                    ]
                    .concat(),
                )
            }
            Moment::Prompt => tell(
                [
                    sessions.take_news(event, None),
                    subagent::clear_away(sessions, event),
                ]
                .concat(),
            ),
            // It stays isolated, in the worktree that it has moved to.
            Moment::Moved => {
                if let Some(root) = self.worktree().and(worktree_around(&event.cwd)) {
                    sessions.record(event, &Isolation::In(root))?;
                }
                Decision::Proceed
            }
            Moment::SessionStart => sessions
                .start(event)
                .map(|_| self.introduce().unwrap_or_else(|| self.warn_of_rules()))?,
            Moment::SessionCompacted => sessions
                .start(event)
                .map(|_| self.introduce().unwrap_or(Decision::Proceed))?,
            Moment::SessionEnd => {
                subagent::clear_away(sessions, event);
                sessions.end_session(event);
                Decision::Proceed
            }
            Moment::SubagentStart => {
                subagent::start(sessions, event)?.map_or(Decision::Proceed, Decision::Tell)
            }
            Moment::SubagentStop => subagent::stop(sessions, event, self.jail().ok().flatten())?
                .map_or(Decision::Proceed, Decision::WarnUser),
            Moment::CreateWorktree { name } => Decision::UseWorktree(self.create_worktree(name)?),
            Moment::Other => Decision::Proceed,
        })
    }

    /// What an agent in a jail is told at its start.
    fn introduce(&self) -> Option<Decision> {
        let jail = self.jail().ok()??;
        let scratch = jail
            .tmpdir
            .as_ref()
            .map(|dir| format!(" Put temporary files in $TMPDIR, which is {dir}."));
        let policy = &jail.spec.policy;
        let limits = [
            (policy.push == Pushes::Own, " Push only your own branches."),
            (
                !policy.hide.is_empty(),
                " Secrets are hidden, and the tools that need them can still use them.",
            ),
            (
                policy.servers.is_some(),
                " Servers outside the jail, such as Docker, are closed.",
            ),
            (
                policy.hosts.is_some(),
                " The network is limited to a list of hosts.",
            ),
        ];
        let limits: String = limits
            .into_iter()
            .filter_map(|(applies, text)| applies.then_some(text))
            .collect();
        let note = format!(
            "wtjail: you are in a jail. Your worktree is {}; edit and commit there.{}\n\
             The repository's other checkouts, the branches that you were not given and did not make, and the user's \
             settings are another's. Writes to them are refused.{limits}\n\
             A refusal is deliberate, so follow its hint or tell the user. `wtjail violations` lists them.",
            for_terminal(&jail.root.to_string()),
            for_terminal(&scratch.unwrap_or_default())
        );
        Some(Decision::Tell(note))
    }

    /// In a jail, the launcher says this.
    fn warn_of_rules(&self) -> Decision {
        let project = crate::discover::find(&self.event.cwd)
            .map_or(self.event.cwd.clone(), |found| {
                found.repo.main_checkout().to_owned()
            });
        let mistakes = if matches!(self.jail, Ok(None)) {
            rules::mistakes(&project)
        } else {
            Vec::new()
        };
        let lines: Vec<_> = mistakes
            .iter()
            .map(|line| format!("wtjail: {}", for_terminal(line)))
            .collect();
        if lines.is_empty() {
            Decision::Proceed
        } else {
            Decision::WarnUser(lines.join("\n"))
        }
    }

    /// An isolated agent's write is denied, and every other agent is left alone.
    fn after_failure(&self, error: &Error) -> Decision {
        let is_isolated = || {
            without_panic(|| Ok(self.worktree().is_some() || matches!(self.jail, Ok(Some(_)))))
                .unwrap_or(true)
        };
        if matches!(&self.event.moment, Moment::BeforeTool(call) if self.is_gated(call))
            && is_isolated()
        {
            return Decision::Deny(format!(
                "wtjail cannot check this call, so it is denied: {error}"
            ));
        }
        warn(&error.message);
        if matches!(self.event.moment, Moment::CreateWorktree { .. }) {
            Decision::Abort
        } else {
            Decision::Proceed
        }
    }

    /// Whether the call is one that isolation has to see: an edit, or a subagent's command.
    fn is_gated(&self, call: &ToolCall) -> bool {
        match call.effect {
            Effect::Edit(_) => true,
            Effect::RunCommand(_) | Effect::RunUnjailable(_) => self.event.subagent.is_some(),
            Effect::Read(_) => {
                !matches!(&self.jail, Ok(jail) if jail.as_ref().is_none_or(|jail| jail.spec.policy.hide.is_empty()))
            }
            Effect::Other => false,
        }
    }

    fn jail(&self) -> Result<Option<&JailInfo>> {
        self.jail.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// The worktree that the agent is isolated in.
    fn worktree(&self) -> Option<PathBuf> {
        self.sessions.isolation(self.event).into_worktree()
    }

    fn before_tool(&self, call: &ToolCall) -> Result<Decision> {
        let (event, worktree) = (self.event, self.worktree());
        let gone = |root| Error::repository(format!("the worktree {} is gone", show(root)));
        let checkout = match &worktree {
            Some(root) => {
                crate::discover::checkout_at(root).and_then(|found| found.ok_or_else(|| gone(root)))
            }
            None => crate::discover::find(&event.cwd),
        };
        let registry = rules::load(
            checkout
                .as_ref()
                .map_or(&event.cwd, |checkout| checkout.repo.main_checkout()),
        );
        registry
            .mistake
            .iter()
            .for_each(|mistake| warn(&mistake.message));
        let refusal = match (&worktree, &call.effect) {
            (_, Effect::Edit(paths) | Effect::Read(paths)) => {
                let judge = if matches!(call.effect, Effect::Edit(_)) {
                    gate::judge
                } else {
                    gate::judge_read
                };
                // In a jail of the main checkout too: the broker would take the tool's calls for the program's own.
                let checkout = match self.jail()? {
                    _ if worktree.is_some() => Some(checkout?),
                    jail => jail
                        .map(|jail| crate::discover::find(jail.root.as_path()))
                        .transpose()?,
                };
                checkout
                    .map(|checkout| {
                        judge(self.agent, paths, &checkout, self.jail()?, &registry.config)
                    })
                    .transpose()?
                    .flatten()
            }
            (Some(_), Effect::RunUnjailable(instead)) if self.is_gated(call) => Some(format!(
                "wtjail cannot keep this tool's commands in your worktree; {instead}"
            )),
            (Some(root), _) if self.is_gated(call) => {
                self.sessions.mark_live(event, root).map(|()| None)?
            }
            _ => None,
        };
        let advisory = registry.advise(&call.tool, &call.input);
        let is_denied = refusal.is_some()
            || advisory
                .as_ref()
                .is_some_and(|advisory| advisory.severity == Severity::Block);
        let said: Vec<_> = refusal
            .into_iter()
            .chain(advisory.map(|advisory| advisory.text))
            .collect();
        Ok(if is_denied {
            Decision::Deny(said.join("\n"))
        } else {
            self.expect_command(call);
            tell([said, self.sessions.take_news(event, None)].concat())
        })
    }

    fn expect_command(&self, call: &ToolCall) {
        let tmpdir = self.jail().ok().flatten().and_then(JailInfo::tmpdir);
        if let (Effect::RunCommand(command), Some(subagent), Some(tmpdir)) =
            (&call.effect, &self.event.subagent, tmpdir)
        {
            commands::expect(&tmpdir, subagent, command).ignore("noting whose a command is");
        }
    }

    fn create_worktree(&self, name: &str) -> Result<PathBuf> {
        let jail = self.jail()?;
        let root = self
            .worktree()
            .or(jail.map(|jail| jail.root.as_path().to_owned()));
        let parent = crate::discover::find(root.as_ref().unwrap_or(&self.event.cwd))?;
        let spec = || {
            Spec::load(
                &Selection::default(),
                &Config::load(Some(parent.repo.main_checkout()))?,
            )
        };
        let asker = if jail.is_some() {
            Asker::Jailed
        } else {
            Asker::Unconfined(&spec)
        };
        worktree::create(&parent, &HOOKED.worktrees_dir(&parent.root), name, asker)
    }

    /// What this agent has been refused, and what git has discarded, since it was last told.
    fn refusals(&self) -> Result<Vec<String>> {
        let Some(jail) = self.jail()? else {
            return Ok(Vec::new());
        };
        let own = self.event.subagent.as_ref().and_then(|_| self.worktree());
        let root = own.map_or(jail.root.to_string(), show);
        let unseen = client::unseen(root.clone(), tag_of(self.event.subagent.as_deref()))?
            .unwrap_or_default();
        let mut said: Vec<_> = unseen.iter().take(MOST_SHOWN).map(gate::explain).collect();
        said.extend(
            (unseen.len() > MOST_SHOWN)
                .then(|| "More were refused; `wtjail violations` lists them.".into()),
        );
        let discarded = jail
            .run
            .as_ref()
            .and_then(|_| client::discarded(root).ignore("asking what git discarded")?);
        said.extend(
            discarded
                .iter()
                .flatten()
                .map(|line| format!("wtjail: {}", for_terminal(line))),
        );
        Ok(said)
    }
}

fn tell(lines: Vec<String>) -> Decision {
    if lines.is_empty() {
        Decision::Proceed
    } else {
        Decision::Tell(lines.join("\n"))
    }
}
