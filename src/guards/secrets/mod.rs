//! `[[hide]]`: a jail may not read a secret, or give it a name under which it could be read.
//!
//! It relies on the filter trapping every open for reading, which it does when a policy hides
//! something.

mod hidden;

use std::path::Path;
use std::sync::Arc;

use nix::fcntl::OFlag;
use nix::sys::stat::SFlag;

use super::readers::is_reader;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling, Wanted};
use crate::core::call::{Call, Op, Target};
use crate::core::plan::Access;
use crate::core::terms::Code;
use crate::spec::Hide;

pub use hidden::Secrets;

pub struct SecretGuard(pub Arc<Secrets>);

impl Guard for SecretGuard {
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let call = case.request.call()?;
        let exchanged = match call.op {
            Op::Read { .. } | Op::Link => None,
            Op::Open { flags, .. } if flags & OFlag::O_ACCMODE != OFlag::O_WRONLY => None,
            Op::Rename { .. } if call.op.is_exchange() => Some(call.subject()),
            Op::Rename { .. } => None,
            _ => return None,
        };

        let mut files = [&call.target].into_iter().chain(exchanged);
        files
            .find_map(|file| self.objection(own, case, call, file))
            .map(Ruling::Refuse)
    }

    fn lets_read(&self, own: &Jail, path: &Path) -> bool {
        !self.0.has_hard_links() && self.0.hiding(path, None, Some(&own.git)).is_empty()
    }
}

impl SecretGuard {
    fn objection(
        &self,
        own: &Jail,
        case: &Case<'_>,
        call: &Call,
        file: &Target,
    ) -> Option<Box<Objection>> {
        let tables = self.tables_hiding(own, call, file);
        let table = tables
            .into_iter()
            .find(|table| !is_reader(case, &table.readers))?;

        // A change to a file that the jail may not write is left to be refused as a write.
        let only_reads = matches!(call.op, Op::Read { .. } | Op::Link) || call.only_reads();
        if !only_reads && matches!(case.jail.access(&file.path), Access::Denied(_)) {
            return None;
        }
        Some(secret_objection(&file.path, table))
    }

    fn tables_hiding(&self, own: &Jail, call: &Call, file: &Target) -> Vec<&Hide> {
        let secrets = &self.0;
        // The kernel cannot open what the broker cannot find.
        let Ok(stat) = file.stat() else {
            return Vec::new();
        };

        if file.is(SFlag::S_IFREG) {
            let linked = (stat.st_nlink > 1).then_some((stat.st_dev, stat.st_ino));
            let mut tables = secrets.hiding(&file.path, linked, Some(&own.git));
            tables.extend(secrets.hiding_links(&file.path, &file.through_links, Some(&own.git)));
            return tables;
        }
        if file.is(SFlag::S_IFDIR) && matches!(call.op, Op::Rename { .. }) {
            let mut tables = secrets.hiding(&file.path, None, Some(&own.git));
            tables.extend(secrets.hiding_below(&file.path));
            return tables;
        }
        Vec::new()
    }
}

/// The objection to reading `path`, which `table` hides.
pub fn secret_objection(path: &Path, table: &Hide) -> Box<Objection> {
    let instead = match table.readers.first() {
        Some(reader) => format!(
            "{} can use it without showing it",
            reader.trim_end_matches('*')
        ),
        None if !table.ignored.is_empty() => {
            "the user can share it under [workspace] in .wtjail.toml".to_owned()
        }
        None => "ask the user for what you need of it".to_owned(),
    };
    let origin = &table.origin;

    let hint = format!("{origin} hides this as a secret; {instead}");
    let mut objection = Objection::new(Code::Secret, path, hint);
    objection.wanted = Some(Wanted::Read(path.to_owned()));
    objection
}
