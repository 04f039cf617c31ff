//! Random work in two jails, after which every content that the worktree lost must come back.
//!
//! The test looks at the worktree from outside after each step. A content is excused only if git
//! itself gives it back, or if the log names it as not saved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use fastrand::Rng;

use crate::disks::Disk;
use crate::lab::{Lab, seeds};

const STEPS: usize = 120;
const FILES: [&str; 16] = [
    "b",
    "src/a",
    "src/new",
    "src/deep/er",
    "notes/plan",
    "env.log",
    "a.nb",
    "src/b.nb",
    "a.rot",
    "a.dos",
    "a.txt",
    "a.id",
    "sub/top",
    "sub/lib/x",
    "lib/y",
    "many/own",
];
const DIRS: [&str; 6] = ["src", "src/deep", "notes", "lib", "sub/lib", "src.bak"];
/// Nothing is saved in these, so the test does not look there.
const UNWATCHED: [&str; 2] = ["$TMPDIR", "node_modules"];
const IGNORE_RULES: [&str; 7] = [
    "*.log",
    "notes/",
    "lib/",
    "*.bak",
    "src/deep/",
    "*.nb",
    "!a.nb",
];

const SET_UP: &str = r#"
git config filter.strip.clean 'sed /^OUT/d'; git config filter.strip.smudge cat
git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
git config core.safecrlf false
printf '%s\n' node_modules many >> "$MAIN/.git/info/exclude"
printf '%s\n' '*.nb filter=strip' '*.rot filter=rot' '*.dos text eol=crlf' '*.txt text' \
    '*.id ident' > .gitattributes
git init -q "$LAB/sub"; mkdir "$LAB/sub/lib"; echo in-sub > "$LAB/sub/lib/x"
git -C "$LAB/sub" add -A; git -C "$LAB/sub" commit -qm first
git submodule -q add "$LAB/sub" sub; git add -A; git commit -qm set-up
mkdir many node_modules; touch many/{1..520}"#;

/// Prints the length and the start, in hex, of each committed file as a checkout gives it.
const FROM_GIT: &str = r#"
given() {
    git rev-list --all --reflog | while read -r commit; do
        git ls-tree -r --format='%(objecttype) %(objectname) %(path)' "$commit"
    done | sort -u | while read -r kind id path; do
        [ "$kind" = blob ] || continue
        git cat-file --filters --path="$path" "$id" > "$LAB/given"
        stat --printf %s "$LAB/given"; od -An -v -tx1 -w512 -N512 "$LAB/given"; echo
    done
}
given; GIT_DIR="$MAIN/.git/worktrees/wt/modules/sub" GIT_WORK_TREE="$LAB/sub" given"#;

/// A file's length and its start, which tell any two of the test's contents apart.
type Content = (u64, Vec<u8>);

fn content_of(file: &File) -> Content {
    let mut start = vec![0; 512];
    let length = file.read_at(&mut start, 0).unwrap();
    start.truncate(length);
    (file.metadata().unwrap().len(), start)
}

/// Adds the content of each file and link below `dir`, with its path.
fn take_stock(root: &Path, dir: &Path, stock: &mut BTreeMap<Content, BTreeSet<PathBuf>>) {
    for entry in fs::read_dir(root.join(dir)).unwrap().map(Result::unwrap) {
        let (name, kind) = (entry.file_name(), entry.file_type().unwrap());
        let is_filler = dir == Path::new("many") && name != "own";
        if name == ".git" || name == "node_modules" || is_filler {
            continue;
        }

        let content = if kind.is_dir() {
            take_stock(root, &dir.join(name), stock);
            continue;
        } else if kind.is_symlink() {
            let target = entry.path().read_link().unwrap().into_os_string();
            (target.len() as u64, target.into_vec())
        } else {
            content_of(&File::open(entry.path()).unwrap())
        };
        if content.0 > 0 {
            stock.entry(content).or_default().insert(dir.join(name));
        }
    }
}

/// A jailed shell that runs one line at a time.
struct Shell {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// The file that its descriptor 7 is open on, and what that held then.
    held: Option<(File, Content)>,
}

impl Shell {
    fn start(lab: &Lab) -> Self {
        let script = r#"exec wtjail -q --no-drift -- bash -c \
            'while read -r line; do eval "$line" < /dev/null >&2; echo; done'"#;
        let mut child = lab.command(script).stderr(Stdio::null()).spawn().unwrap();
        Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            held: None,
        }
    }

    fn run(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert_eq!(self.answers.read_line(&mut String::new()).unwrap(), 1);
    }

    fn end(mut self) {
        self.child.stdin = None;
        self.answers.read_to_end(&mut Vec::new()).unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

fn random_line(random: &mut Rng, word: &str) -> String {
    let file = random.choice(FILES).unwrap();
    let other = random.choice(FILES).unwrap();
    let dir = random.choice(DIRS).unwrap();
    let other_dir = random.choice(DIRS).unwrap();
    let away = random.choice(UNWATCHED).unwrap();
    let git = random.choice(["git", "git", "git -C sub"]).unwrap();
    let end = random.choice([r"\n", r"\r\n"]).unwrap();
    let text = format!(r"printf '{word}{end}$Id${end}OUT {word}\n'");
    let room = format!(r#"mkdir -p node_modules "$(dirname {file})""#);

    match random.u8(..40) {
        0 => format!("{git} reset -q --hard"),
        1 => format!(
            "{git} clean -qfd{} -e many",
            random.choice(["", "x"]).unwrap()
        ),
        2 => format!("{git} checkout -q ."),
        3..=5 => format!("{git} add -A -- . ':!huge'; {git} commit -qm {word}"),
        6 => "git stash -q -u -- . ':!huge' && { git stash pop -q || git stash drop -q; }".into(),
        7 => format!("rm -rf {dir}"),
        8 | 9 => format!("rm -f {file}"),
        10 => format!("{room}; mv -T {other} {file}"),
        11 => format!("{room}; cp -T {other} {file}"),
        12 => format!("truncate -c -s 3 {file}"),
        13 => format!(
            "sed -i{} 1s/^/{word}/ {file}",
            random.choice(["", ".bak"]).unwrap()
        ),
        14 => format!("mv -T {dir} {other_dir}"),
        15 => format!(
            "mv -T {} {away}/{word}",
            random.choice([file, dir]).unwrap()
        ),
        16 | 17 => format!("{room}; ln -fT {other} {file}"),
        18 => format!("{room}; ln -fT {file} {away}/link"),
        19 | 20 => format!("{text} > {away}/link"),
        21 => format!("cp -al {dir} {away}/{word}; {text} > {away}/{word}/new"),
        22 => format!("{room}; ln -sfT {word} {file}; rm {file}"),
        23 | 24 => {
            let rules = IGNORE_RULES.iter().filter(|_| random.bool());
            let rules: Vec<_> = rules.map(|rule| format!("'{rule}'")).collect();
            format!(r"printf '%s\n' '#{word}' {} > .gitignore", rules.join(" "))
        }
        25 => format!("{text} | dd of={file} conv=notrunc"),
        26 => format!("{room}; {text} > draft; mv -T draft {file}"),
        27 => format!("{text} > large.log; truncate -s 2M large.log"),
        28 => format!("{text} > huge; truncate -s 101M huge"),
        29 => format!("test ! -e huge || {text} | dd of=huge conv=notrunc"),
        _ => format!("{room}; {text} > {file}"),
    }
}

/// Opens a file in `shell`, or writes through the descriptor that it has open. Returns the line,
/// and the content that wtjail cannot see being lost, if there is one.
fn use_descriptor(
    shell: &mut Shell,
    root: &Path,
    file: &str,
    word: &str,
) -> (String, Option<Content>) {
    if let Some((file, at_open)) = shell.held.take() {
        // Only what a descriptor found in its file is saved, and no state in between.
        let unseen = Some(content_of(&file)).filter(|now| *now != at_open);
        let line = format!("echo {word} >&7; exec 7>&-");
        shell.run(&line);
        return (line, unseen);
    }

    // Nothing is saved when this one is opened, so neither is what a later name gives it.
    let file = if file == "many/own" { "b" } else { file };
    let line = format!("test ! -f {file} || exec 7<> {file}");
    shell.run(&line);
    if let Ok(file) = File::open(root.join(file)) {
        let content = content_of(&file);
        shell.held = Some((file, content));
    }
    (line, None)
}

/// Returns what the log says was not saved.
fn play(lab: &Lab, seed: u64) -> String {
    let root = PathBuf::from(lab.expand("$WT"));
    let stock = || {
        let mut stock = BTreeMap::new();
        take_stock(&root, Path::new(""), &mut stock);
        stock
    };
    lab.sh(SET_UP);
    for file in FILES {
        lab.write(
            &format!("$WT/{file}"),
            &format!("earlier {file}\nOUT {file}\n"),
        );
    }

    // Each content that was ever seen, with the paths at which it was last seen.
    let mut seen = stock();
    let mut excused = BTreeSet::new();
    let mut shells = [Shell::start(lab), Shell::start(lab)];
    let mut random = Rng::with_seed(seed);
    let mut script = String::new();
    for step in 0..STEPS {
        let (number, word) = (usize::from(random.u8(..4) == 0), format!("w{step}x"));
        let shell = &mut shells[number];
        let line = if random.u8(..10) == 0 {
            let (line, unseen) = use_descriptor(shell, &root, random.choice(FILES).unwrap(), &word);
            excused.extend(unseen);
            line
        } else {
            let line = random_line(&mut random, &word);
            shell.run(&line);
            line
        };
        script += &format!("jail {number}: {line}\n");
        seen.extend(stock());
    }
    shells.into_iter().for_each(Shell::end);

    for line in lab.sh(FROM_GIT).lines().filter(|line| !line.is_empty()) {
        let mut words = line.split_whitespace();
        let length = words.next().unwrap().parse().unwrap();
        let start = words.map(|byte| u8::from_str_radix(byte, 16).unwrap());
        excused.insert((length, start.collect()));
    }
    let notes = lab.sh("wtjail log --json | jq -r '.[].enforcement.notes[]'");
    let is_named = |path: &Path| {
        let sentence = format!("{} was not saved for undo", path.display());
        notes.lines().any(|note| note.starts_with(&sentence))
    };
    let lost_count = seen.len() - stock().len();
    assert!(lost_count > 10, "seed {seed} destroyed too little");

    // An undo that cannot save a huge file which is in its way fails, and the next one goes on.
    loop {
        excused.extend(stock().into_keys());
        if lab.sh_json("wtjail undo --json || :")["undone"] == false {
            break;
        }
    }
    for (content, paths) in seen {
        let was_named = paths.iter().any(|path| path.ancestors().any(is_named));
        let text = String::from_utf8_lossy(&content.1[..content.1.len().min(40)]).into_owned();
        assert!(
            excused.contains(&content) || was_named,
            "seed {seed} lost {text:?} at {paths:?} in:\n{script}"
        );
    }
    notes
}

#[test]
fn every_lost_content_comes_back_or_was_named() {
    for seed in seeds(4) {
        play(&Lab::new(), seed);
    }
}

#[test]
fn with_reflinks_even_a_huge_file_comes_back() {
    for kind in ["xfs", "btrfs"] {
        let Some(disk) = Disk::new(kind, "4G") else {
            return;
        };
        for seed in seeds(1) {
            let notes = play(&Lab::inside(disk.top().as_ref(), ""), seed);
            assert!(!notes.contains("huge was not saved"), "{kind}: {notes}");
        }
    }
}
