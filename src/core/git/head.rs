//! Which files say what branch a worktree is on, going by their names alone.

use gix::bstr::ByteSlice;

use crate::core::base::bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeadFile {
    /// `HEAD` itself, or the tables that hold only one worktree's refs.
    Head,
    /// The list of tables that holds the main checkout's HEAD, and every shared ref too.
    SharedTables,
    /// A file that names the branch while HEAD is detached for a rebase or a bisection.
    RebaseOrBisect,
}

impl HeadFile {
    /// If `relative` is such a file, returns its worktree's name and its kind. The main checkout's
    /// name is empty.
    pub fn parse(relative: &[u8]) -> Option<(Bytes, Self)> {
        let linked = relative
            .strip_prefix(b"worktrees/")
            .and_then(|rest| rest.split_once_str("/"));
        let (worktree, file) = linked.unwrap_or((b"", relative));

        let kind = match file {
            b"reftable/tables.list" if worktree.is_empty() => Self::SharedTables,
            b"HEAD" | b"reftable" | b"reftable/tables.list" => Self::Head,
            b"BISECT_START" | b"rebase-merge" | b"rebase-apply" => Self::RebaseOrBisect,
            _ if file.ends_with(b"/head-name") => Self::RebaseOrBisect,
            _ => return None,
        };
        Some((worktree.into(), kind))
    }
}
