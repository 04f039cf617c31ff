//! A variable that a policy gives a jail, so that a tool keeps its files and its server to that
//! jail.

use serde::{Deserialize, Serialize};

use crate::core::terms::Origin;

/// One entry of a policy's `[set]` table. It applies unless the user has set the variable.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Setting {
    /// The variable's name.
    pub name: String,
    /// The value as it was written. The variables in it are filled in at each launch, so `$TMPDIR`
    /// is the jail's.
    pub value: String,
    /// The policy that it is from.
    pub origin: Origin,
}
