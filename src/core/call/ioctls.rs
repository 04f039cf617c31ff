//! File systems' own ioctls, and which of them have to be judged.
//!
//! Many of them change something through a descriptor that is open only for reading, and Landlock
//! sees none. So whole families are judged, and a request that a later kernel adds is covered too.

/// Each family by the type byte of its requests, with the numbers of those that need no judging:
/// they only ask, or they need a descriptor that is open for writing.
const FAMILIES: [(u8, &[u8]); 12] = [
    // Generic, ext4, fscrypt and verity: flags, the extent map, policies, measures and usage.
    (b'f', &[3, 11, 18, 20, 21, 22, 26, 27, 41, 42, 44, 134, 135]),
    (b'v', &[]),
    // XFS, and generic ones that began there: attributes, geometry, maps and bulk statistics.
    (
        b'X',
        &[
            30, 31, 38, 44, 45, 56, 59, 61, 100, 101, 102, 103, 113, 114, 124, 126, 127, 128,
        ],
    ),
    // btrfs, and generic ones that began there: reflinks, deduplication, labels, searches and
    // syncs.
    (
        0x94,
        &[
            8, 9, 13, 17, 18, 20, 22, 24, 25, 29, 30, 31, 36, 38, 45, 49, 52, 54, 57, 59, 60, 61,
            62,
        ],
    ),
    // f2fs.
    (0xf5, &[12, 14, 17, 21]),
    // FAT and exFAT.
    (b'r', &[1, 2, 0x10, 0x13]),
    // OCFS2, NILFS, bcachefs, Ceph, SMB and ZFS.
    (b'o', &[]),
    (b'n', &[]),
    (0xbc, &[1, 11, 12]),
    (0x97, &[1, 3]),
    (0xcf, &[3, 5, 6]),
    (0x83, &[1]),
];

/// The frequent, harmless requests that the filter lets through itself: `FS_IOC_GETFLAGS` and
/// `FS_IOC_GETVERSION`, each in two sizes, and the two that make reflinks.
pub const FREQUENT: [u32; 6] = [
    0x8008_6601,
    0x8004_6601,
    0x8008_7601,
    0x8004_7601,
    0x4004_9409,
    0x4020_940d,
];

pub fn families() -> impl Iterator<Item = u8> {
    FAMILIES.into_iter().map(|(family, _)| family)
}

pub fn may_change_a_file(request: u32) -> bool {
    let [number, family, ..] = request.to_le_bytes();
    let Some((_, harmless)) = FAMILIES.iter().find(|(known, _)| *known == family) else {
        return false;
    };
    !harmless.contains(&number) && !FREQUENT.contains(&request)
}
