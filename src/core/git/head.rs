//! Which calls can change the branch that a worktree is on.

use gix::bstr::ByteSlice;

use crate::core::base::bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Head,
    /// The list of tables that holds the main checkout's HEAD, and every shared ref too.
    SharedTables,
    /// What names the branch while HEAD is detached for a rebase or a bisection.
    Detour,
}

/// The worktree whose branch the file at `relative` has a say in, and how. The main checkout's name is empty.
pub fn written_at(relative: &[u8]) -> Option<(Bytes, Part)> {
    let linked = relative
        .strip_prefix(b"worktrees/")
        .and_then(|rest| rest.split_once_str("/"));
    let (worktree, file) = linked.unwrap_or((b"", relative));
    let part = match file {
        b"reftable/tables.list" if worktree.is_empty() => Part::SharedTables,
        b"HEAD" | b"reftable" | b"reftable/tables.list" => Part::Head,
        b"BISECT_START" | b"rebase-merge" | b"rebase-apply" => Part::Detour,
        _ if file.ends_with(b"/head-name") => Part::Detour,
        _ => return None,
    };
    Some((worktree.into(), part))
}
