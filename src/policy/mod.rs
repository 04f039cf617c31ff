//! From policy and config files to a plan: what may be written, and by which means.

pub mod builtin;
pub mod config;
pub mod expand;
pub mod file;
pub mod glob;
mod hint;
pub mod limits;
pub mod load;
mod plan;
#[cfg(test)]
mod plan_tests;
mod quiet;
pub mod toml_file;
pub mod touches;

use serde::{Deserialize, Serialize};

pub use hint::Refusal;
pub use load::Request;
pub use plan::{Access, Denial, Plan};
pub use quiet::Quiet;

use crate::model::bytes::Bytes;
use limits::Limits;

/// All the policies of one run, merged, with every path resolved.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Policy {
    pub write: Vec<Grant>,
    pub protect: Vec<Grant>,
    pub quiet: Vec<Quiet>,
    /// For each of these three, `None` restricts nothing.
    pub read: Option<Vec<Grant>>,
    pub sockets: Option<Vec<Grant>>,
    pub env: Option<Vec<String>>,
    pub limits: Limits,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Grant {
    pub path: Bytes,
    pub shape: Shape,
    /// The file or flag that it came from.
    pub source: String,
    /// Whether the user asked for it. One that nobody asked for makes way for a checkout, instead of being an error.
    pub explicit: bool,
}

/// What was at a grant's path at launch.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Directory,
    File,
    Device,
    Missing,
    /// The last component is a glob.
    Pattern,
}
