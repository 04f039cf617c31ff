//! What the saver is told about a call that destroys something, and about the command behind it.

/// The command that is destroying something. Equal commands share a checkpoint.
#[derive(Clone, PartialEq)]
pub struct RunningCommand {
    /// A process id and a start time, which tell one run of a command line from another.
    pub identity: (u32, u64),
    pub line: String,
    pub pace: Pace,
    /// Whether it is git, doing anything but delete a nested repository.
    pub is_gits_own_work: bool,
}

/// How a command's losses are grouped into checkpoints.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The program may live long, so its edits are grouped by time.
    Editing,
    /// The command gets one checkpoint, however long it takes.
    Deleting,
    /// A git command that is known to take uncommitted work. It gets one checkpoint, and the user
    /// and the agent are told of it.
    Discarding,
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
