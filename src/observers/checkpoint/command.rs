//! What the saver is told about a call that destroys something, and about the command behind it.

/// The command that is destroying something. Equal commands share a checkpoint.
#[derive(Clone, PartialEq)]
pub struct RunningCommand {
    /// A process id and a start time, which tell one run of a command line from another.
    pub identity: (u32, u64),
    pub line: String,
    pub pace: Pace,
    pub taker: Taker,
}

impl RunningCommand {
    pub fn is_hard_reset(&self) -> bool {
        self.pace == Pace::Discarding && self.line.split(' ').any(|word| word == "--hard")
    }
}

/// How a command's losses are grouped into checkpoints.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The program may live long, so its edits are grouped by time.
    Editing,
    /// The command gets one checkpoint, however long it takes.
    Deleting,
    /// A git command that is known to take uncommitted work. It gets one checkpoint, and the user
    /// and the agent are told of all the work that it takes.
    Discarding,
}

/// Who takes the files. It says which nested repositories will still be there afterwards.
#[derive(Clone, Copy, PartialEq)]
pub enum Taker {
    /// Any program, which may delete a nested repository whole. `git clean` is one of them.
    Program,
    Git,
    GitRemovingWorktree,
    /// wtjail, which removes the whole worktree.
    Removal {
        /// Whether the commits of its submodules are known to be held elsewhere.
        are_commits_held: bool,
    },
}

/// What a call does to a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Removes,
    /// It empties the file, or puts another in its place.
    Replaces,
    /// It opens the file for writing in place, and may never write.
    MayOverwrite,
}
