//! Keeping a landing's check from reading another checkout's version of a file that the landing
//! changes. An editable install or a link would otherwise let it pass on the wrong code.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use nix::sys::stat::SFlag;

use crate::core::base::bytes::{Bytes, as_path, of_path};
use crate::core::base::files::open_regular;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling, Wanted};
use crate::core::call::Op;
use crate::core::terms::{Code, Grant};
use crate::spec::Policy;
use crate::status::sha256;

/// The start of this guard's hints, by which `land` knows its refusals.
pub const OLDER_COPY: &str = "this is not the merged version of the file";

pub struct OlderCopyGuard {
    lists: Vec<(Vec<Bytes>, HashSet<Bytes>)>,
    allowed: Vec<Grant>,
}

impl OlderCopyGuard {
    pub fn of(policy: &Policy) -> Option<Self> {
        let mut lists = Vec::new();
        for list in &policy.older_copies {
            lists.push((list.checkouts.clone(), list.paths.iter().cloned().collect()));
        }
        (!lists.is_empty()).then(|| Self {
            lists,
            allowed: policy.allow_read.clone(),
        })
    }

    /// If `path` ends in a changed file of another checkout, that checkout and the path from there.
    fn locate<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        for (checkouts, changed) in &self.lists {
            for checkout in checkouts {
                // Python can keep its compiled files in a tree of their own, under the whole path.
                if let Some((_, rest)) = of_path(path).split_once_str(&checkout[..])
                    && let Some(relative) = rest.strip_prefix(b"/")
                    && changed.contains(relative)
                {
                    return Some((checkout.as_path(), as_path(relative)));
                }
            }
        }
        None
    }
}

impl Guard for OlderCopyGuard {
    fn lets_read(&self, _: &Jail, path: &Path) -> bool {
        let source = source_of_compiled_python(path);
        self.locate(source.as_deref().unwrap_or(path)).is_none()
    }

    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let call = case.request.call()?;
        if !matches!(call.op, Op::Read { .. }) {
            return None;
        }

        let read = &call.target.path;
        let source = source_of_compiled_python(read);
        let (checkout, relative) = self.locate(source.as_deref().unwrap_or(read))?;
        let root = own.plan().checkout.root.clone();
        let older = checkout.join(relative);

        let is_that_file = source.is_some() || *read == older;
        if !is_that_file
            || read.starts_with(&root)
            || !call.target.is(SFlag::S_IFREG)
            || self
                .allowed
                .iter()
                .any(|grant| older.starts_with(grant.path()))
            || have_same_content(&older, &root.join(relative))
        {
            return None;
        }

        let hint = format!(
            "{OLDER_COPY}, and an editable install or a link may have led there; install the \
             project in post_create"
        );
        let mut objection = Objection::new(Code::Secret, read, hint);
        objection.wanted = Some(Wanted::Read(older));
        Some(Ruling::Refuse(objection))
    }
}

/// `DIR/app.py` for `DIR/__pycache__/app.cpython-313.pyc`, which Python reads in its place.
fn source_of_compiled_python(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.as_encoded_bytes().strip_suffix(b".pyc")?;
    let module = name.split_str(".").next()?;

    let mut dir = path.parent()?;
    if dir.ends_with("__pycache__") {
        dir = dir.parent()?;
    }
    Some(dir.join(as_path(&[module, b".py"].concat())))
}

fn have_same_content(one: &Path, other: &Path) -> bool {
    let hash = |path| open_regular(path).and_then(sha256).ok();
    hash(one).is_some_and(|one| Some(one) == hash(other))
}
