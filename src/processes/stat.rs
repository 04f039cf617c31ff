//! The fields of `/proc/PID/stat` that wtjail uses.

pub struct ProcessStat {
    pub parent: i32,
    /// When the thread started, in clock ticks since boot.
    pub started: u64,
}

impl ProcessStat {
    /// The line is `PID (NAME) STATE PARENT ...`, and the name may hold any byte.
    pub fn parse(line: &[u8]) -> Option<Self> {
        const FIELDS_BETWEEN: usize = 17;
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();

        let parent = fields.nth(1)?.parse().ok()?;
        let started = fields.nth(FIELDS_BETWEEN)?.parse().ok()?;
        Some(Self { parent, started })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_fields_after_it() {
        let line = b"7 (a) S 1 \xff) S 42 7 7 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 1234 5000 6";
        let stat = ProcessStat::parse(line).unwrap();

        assert_eq!(stat.parent, 42);
        assert_eq!(stat.started, 1234);
    }
}
