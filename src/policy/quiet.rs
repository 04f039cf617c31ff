//! Attempts that programs make and shrug off. They are refused like any other, but not reported.

use serde::{Deserialize, Serialize};

use super::glob;
use crate::model::Program;
use crate::model::bytes::Bytes;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Quiet {
    pub paths: Vec<Bytes>,
    /// An empty list stands for any, here and in the next three.
    pub programs: Vec<String>,
    pub subcommands: Vec<String>,
    pub operations: Vec<String>,
    /// Globs over the program's name and arguments, with spaces between them.
    pub commands: Vec<String>,
    pub source: String,
}

impl Quiet {
    pub fn covers(&self, path: &[u8], operation: &str, program: &Program) -> bool {
        let admits = |globs: &[String], text: &str| {
            globs.is_empty() || globs.iter().any(|glob| glob::matches_name(glob.as_bytes(), text.as_bytes()))
        };
        admits(&self.programs, &program.name)
            && admits(&self.subcommands, &program.subcommand)
            && admits(&self.operations, operation)
            && admits(&self.commands, &program.command)
            && self.paths.iter().any(|pattern| glob::matches_path(pattern, path))
    }
}
