//! On whose behalf a process in an agent's jail runs, as a variable that it inherits.

use crate::core::base::files::digest;

/// Stands for the main agent or for one subagent.
pub type AgentTag = u64;

pub fn tag_of(subagent: Option<&str>) -> AgentTag {
    subagent
        .and_then(|id| AgentTag::from_str_radix(&digest(id.as_bytes()), 16).ok())
        .unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The agent's program itself, with its hooks, its servers and its housekeeping.
    Program,
    /// A command that this agent's model asked for.
    Command(AgentTag),
}

impl Cause {
    pub const VARIABLE: &str = "WTJAIL_CAUSE";

    pub fn value(self) -> String {
        match self {
            Self::Program => "program".into(),
            Self::Command(tag) => tag.to_string(),
        }
    }

    pub fn parse(value: &[u8]) -> Option<Self> {
        match value {
            b"program" => Some(Self::Program),
            tag => std::str::from_utf8(tag)
                .ok()?
                .parse()
                .ok()
                .map(Self::Command),
        }
    }
}
