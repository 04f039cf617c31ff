//! A variable that a policy gives a jail, so that a tool keeps its files and its server to that jail.

use serde::{Deserialize, Serialize};

use crate::core::base::{Error, Result};
use crate::core::terms::Origin;
use crate::policy::expand::{Lookup, expand};

/// One entry of a policy's `[set]` table. It applies unless the user has set the variable.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Setting {
    /// The variable's name.
    pub name: String,
    /// As it was written. Its own variables are filled in at each launch, so `$TMPDIR` is the jail's.
    pub value: String,
    /// The policy that it is from.
    pub origin: Origin,
}

impl Setting {
    pub(crate) fn new(name: String, value: &str, origin: Origin) -> Result<Self> {
        let is_plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(
                Error::config(format!("`{name}` is not a name for a variable"))
                    .remedy("use letters, digits and _"),
            );
        }
        if name == "TMPDIR" || name.starts_with("WTJAIL_") {
            return Err(
                Error::config(format!("wtjail sets {name} itself")).remedy("take it out of [set]")
            );
        }
        expand(value, &|_| Some(b"x".into()))?;
        Ok(Self {
            name,
            value: value.to_owned(),
            origin,
        })
    }

    /// `None` if it stands for nothing, as a built-in one does when a variable that it needs is missing.
    pub(crate) fn value(&self, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        match expand(&self.value, lookup) {
            Err(_) if !self.origin.is_users() => Ok(None),
            value => {
                value.map_err(|error| error.at(format_args!("{}: set.{}", self.origin, self.name)))
            }
        }
    }
}
