//! The `[set]` table of a policy: its entries are checked when it is read, and expanded at launch.

use super::expand::{Lookup, expand};
use crate::core::base::{Error, Result};
use crate::core::terms::Origin;
use crate::spec::{Policy, Setting};

impl Setting {
    pub(super) fn new(name: String, value: &str, origin: Origin) -> Result<Self> {
        if !is_variable_name(&name) {
            let message = format!("`{name}` is not a name for a variable");
            return Err(Error::config(message).remedy("use letters, digits and _"));
        }
        if name == "TMPDIR" || name.starts_with("WTJAIL_") {
            let message = format!("wtjail sets {name} itself");
            return Err(Error::config(message).remedy("take it out of [set]"));
        }
        // The variables are not known yet, so this only checks the syntax.
        expand(value, &|_| Some(b"x".into()))?;

        Ok(Self {
            name,
            value: value.to_owned(),
            origin,
        })
    }

    /// The value with its variables filled in, or `None` if it stands for nothing.
    pub(crate) fn value(&self, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        match expand(&self.value, lookup) {
            Ok(value) => Ok(value),
            Err(error) if self.origin.is_users() => {
                Err(error.at(format_args!("{}: set.{}", self.origin, self.name)))
            }
            // A built-in setting does not apply where a variable that it needs is missing.
            Err(_) => Ok(None),
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_plain && name.starts_with(|first: char| !first.is_ascii_digit())
}

impl Policy {
    /// The user's value wins over a built-in one. Otherwise the later value wins.
    pub(super) fn add_setting(&mut self, new: Setting) {
        let is_set_by_user = |old: &Setting| old.name == new.name && old.origin.is_users();
        if !new.origin.is_users() && self.set.iter().any(is_set_by_user) {
            return;
        }
        self.set.retain(|old| old.name != new.name);
        self.set.push(new);
    }
}
