//! A policy file as it is written, before any path in it is expanded or resolved.
//!
//! An unknown key is an error, since it may be a misspelt limit.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::limits::WrittenLimits;
use crate::core::terms::Answer;
use crate::spec::{Ports, Pushes};

/// A string with its position in the file, so that an error can name the line.
pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFile {
    pub version: Option<Spanned<u32>>,
    pub extends: Vec<Text>,
    pub write: Vec<Text>,
    /// Writable directories that must exist before the command starts, such as ones for sockets.
    pub create: Vec<Text>,
    pub shared: Vec<Text>,
    pub set: BTreeMap<String, Text>,
    pub protect: Vec<Text>,
    /// Settings files. The scripts that they name are protected.
    pub protect_scripts_of: Vec<Text>,
    pub reserve: Vec<WrittenReserve>,
    pub closed_sockets: Vec<Text>,
    pub quiet: Vec<WrittenQuiet>,
    pub read: Option<Vec<Text>>,
    pub sockets: Option<Vec<Text>>,
    pub env: Option<Vec<String>>,
    pub limits: WrittenLimits,
    pub push: Pushes,
    pub ports: Ports,
    pub hide: Vec<Spanned<WrittenHide>>,
    pub allow_read: Vec<Text>,
    pub unset: Vec<String>,
    pub allow_env: Vec<String>,
    pub servers: Option<Vec<Text>>,
    pub hosts: Option<Vec<Text>>,
    pub agent_hosts: Vec<Text>,
    pub follow: Vec<WrittenFollow>,
    /// `build.rs` reads this table of a built-in profile.
    pub agent: Option<Spanned<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenFollow {
    pub files: Vec<Text>,
    pub hosts: Option<Text>,
    pub variables: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenHide {
    pub paths: Vec<Text>,
    pub ignored: Vec<String>,
    pub except: Vec<String>,
    pub readers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenQuiet {
    pub paths: Vec<Text>,
    #[serde(default)]
    pub programs: Vec<String>,
    #[serde(default)]
    pub subcommands: Vec<String>,
    #[serde(default)]
    pub operations: Vec<String>,
    #[serde(default)]
    pub commands: Vec<String>,
    #[serde(default)]
    pub answer: Answer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenReserve {
    #[serde(default)]
    pub programs: Vec<String>,
    #[serde(default)]
    pub deleting: Vec<Text>,
    #[serde(default)]
    pub writing: Vec<Text>,
}
