//! On whose behalf a process in an agent's jail runs, as a variable that it inherits.
//!
//! Any process can set that variable for its children, so it is a claim and not a proof.

use crate::core::base::files::digest;

/// Stands for the main agent or for one subagent.
pub type AgentTag = u64;

const MAIN_AGENT: AgentTag = 0;

/// The tag of the subagent with this id, or of the main agent if there is no id.
pub fn tag_of(subagent: Option<&str>) -> AgentTag {
    let Some(id) = subagent else {
        return MAIN_AGENT;
    };
    // A digest has 16 hexadecimal digits, so it always fits.
    AgentTag::from_str_radix(&digest(id.as_bytes()), 16).unwrap_or(MAIN_AGENT)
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

    /// The value of the variable for this cause.
    pub fn value(self) -> String {
        match self {
            Self::Program => "program".into(),
            Self::Command(tag) => tag.to_string(),
        }
    }

    /// Reads a value of the variable.
    pub fn parse(value: &[u8]) -> Option<Self> {
        if value == b"program" {
            return Some(Self::Program);
        }
        let digits = std::str::from_utf8(value).ok()?;
        digits.parse().ok().map(Self::Command)
    }
}
