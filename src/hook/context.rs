//! What the hook knows while it answers one event: who the agent is, and how it is confined.

use std::path::PathBuf;

use super::sessions::Sessions;
use crate::agents::hooks::{Effect, HookEvent, ToolCall};
use crate::channel::protocol::JailInfo;
use crate::core::base::{Error, Result};

pub struct HookContext<'a> {
    /// The agent's name.
    pub agent: &'static str,
    pub event: &'a HookEvent,
    /// The jail that the agent runs in, if any. It is an error if the broker could not be asked.
    pub jail: Result<Option<JailInfo>>,
    pub sessions: Sessions,
}

impl HookContext<'_> {
    pub fn jail(&self) -> Result<Option<&JailInfo>> {
        self.jail.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// The jail, for steps that protect nothing and so can be skipped when it is unknown.
    pub fn known_jail(&self) -> Option<&JailInfo> {
        self.jail.as_ref().ok()?.as_ref()
    }

    /// The worktree that the agent is isolated in, if any.
    pub fn worktree(&self) -> Result<Option<PathBuf>> {
        Ok(self.sessions.isolation(self.event)?.into_worktree())
    }

    /// Whether isolation depends on the hook seeing this call: an edit, a subagent's command, or a
    /// read in a jail that may hide files.
    pub fn is_gated(&self, call: &ToolCall) -> bool {
        match call.effect {
            Effect::Edit(_) => true,
            Effect::RunCommand(_) | Effect::RunUnjailable(_) => self.event.subagent.is_some(),
            Effect::Read(_) => match &self.jail {
                Ok(Some(jail)) => !jail.spec.policy.hide.is_empty(),
                Ok(None) => false,
                Err(_) => true,
            },
            Effect::Other => false,
        }
    }
}
