//! The command behaves as if wtjail were not there.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::{Arc, Mutex};

use nix::pty::{Winsize, openpty};

use crate::lab::{Lab, wait_until};
use crate::needs::needs;

/// An interactive shell on a real pseudo-terminal.
pub struct Terminal {
    keys: File,
    screen: Arc<Mutex<String>>,
    shell: Child,
}

impl Terminal {
    pub fn open(lab: &Lab) -> Self {
        let pty = openpty(
            &Winsize {
                ws_row: 33,
                ws_col: 111,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )
        .unwrap();
        let [keys, side] = [pty.master, pty.slave].map(|fd| File::from(fd.try_clone().unwrap()));
        let mut shell =
            lab.command("PS1='ready> ' TERM=xterm exec setsid -c bash --norc --noediting -i");
        let shell = shell
            .stdin(side.try_clone().unwrap())
            .stdout(side.try_clone().unwrap())
            .stderr(side)
            .spawn()
            .unwrap();
        let screen = Arc::new(Mutex::new(String::new()));
        let mut output = keys.try_clone().unwrap();
        let shown = Arc::clone(&screen);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown
                    .lock()
                    .unwrap()
                    .push_str(&String::from_utf8_lossy(&buffer[..length]));
            }
        });
        let mut terminal = Self {
            keys,
            screen,
            shell,
        };
        terminal.press("PS1='ready> '; stty -echo; echo started$?\n", "started0");
        terminal
    }

    /// Types `keys`, waits for `text`, and returns what came before it.
    #[track_caller]
    pub fn press(&mut self, keys: &str, text: &str) -> String {
        self.keys.write_all(keys.as_bytes()).unwrap();
        wait_until(|| self.screen.lock().unwrap().contains(text));
        let mut screen = self.screen.lock().unwrap();
        let end = screen.find(text).unwrap() + text.len();
        screen.drain(..end).collect()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the terminal shows: {:?}", self.screen.lock());
        }
        let _ = (self.shell.kill(), self.shell.wait());
    }
}

#[test]
fn streams_and_exit_status_pass_through() {
    Lab::new().sh(r#"same "$(echo in | wtjail -- cat 2>&1)" in
        exits 7 wtjail -- sh -c 'exit 7'
        exits 127 wtjail -- no-such-program
        exits 126 wtjail -- ./b
        same "$(exits 141 wtjail -- yes 2>&1 | head -1)" y
        wtjail -- sh -c 'echo x >&5' 5> "$OUT/given"
        test -s "$OUT/given"
        same "$(wtjail --report "$LAB/r" --events "$LAB/e" -- \
            ls /proc/self/fd)" "$(ls /proc/self/fd)"
        state='grep -E "^(Sig(Blk|Ign)|Umask)" /proc/self/status; ulimit -n'
        trap '' USR1
        umask 027
        same "$(wtjail -- sh -ec "$state")" "$(sh -ec "$state")"
        ignored() { env --ignore-signal=CHLD "$@" grep SigIgn /proc/self/status; }
        same "$(ignored wtjail --)" "$(ignored)""#);
}

#[test]
fn death_by_a_signal_is_passed_on_as_such() {
    let lab = Lab::new();
    for signal in [1, 2, 9, 11, 15, 34] {
        let status = lab
            .command(&format!(
                "ulimit -c 0; exec wtjail -- sh -c 'kill -{signal} $$'"
            ))
            .status()
            .unwrap();
        assert_eq!(status.signal(), Some(signal));
    }
}

#[test]
fn a_signal_to_wtjail_reaches_the_command() {
    let lab = Lab::new();
    let jail = lab.start(
        "",
        "trap 'touch got' USR1; trap 'exit 3' TERM; touch up; while :; do sleep 0.01; done",
    );

    lab.sh(&format!(
        "await -e up; kill -USR1 {0}; await -e got; kill {0}",
        jail.id()
    ));
    assert_eq!(lab.end(jail).report["exit"]["code"], 3);
}

#[test]
fn the_terminal_is_the_commands_own() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    terminal.press(
        "wtjail -- sh -c 'stty size < /dev/tty; read line; echo got $line > /dev/tty'\n",
        "33 111",
    );

    terminal.press("typed\n", "got typed");
    assert!(
        terminal
            .press("wtjail -- touch $OUT/f; echo end\n", "end\r")
            .contains("\x1b[1;31m")
    );

    let plain = terminal.press("NO_COLOR=1 wtjail -- touch $OUT/f; echo end\n", "end\r");
    assert!(
        plain.contains("WORKTREE_PATH_VIOLATION") && !plain.contains('\x1b'),
        "{plain:?}"
    );
}

#[test]
fn keys_cannot_be_pushed_into_the_terminal() {
    needs!(PYTHON);
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    let inject =
        r#"wtjail -- python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b"x")'"#;
    terminal.press(&format!("{inject}\n"), "Operation not permitted");
}

#[test]
fn ctrl_c_arrives_once() {
    needs!(PYTHON);
    let lab = Lab::new();
    let count = "import signal, sys\nsignal.pthread_sigmask(signal.SIG_BLOCK, [2, 10])\n\
        print('waiting')\nsignal.sigwait([2])\n\
                 print('second:', signal.sigtimedwait([2], 0.5))";

    lab.write("$LAB/count.py", count);
    let mut terminal = Terminal::open(&lab);
    terminal.press("wtjail -- python3 $LAB/count.py\n", "waiting");
    terminal.press("\x03", "second: None");
}

#[test]
fn ctrl_c_ends_the_command_as_the_shell_expects() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    terminal.press(
        "wtjail -- sh -c 'echo sleeping; exec sleep 100'\n",
        "sleeping",
    );

    terminal.press("\x03", "ready> ");
    terminal.press("echo status $?\n", "status 130");
}

#[test]
fn ctrl_z_and_fg_work_in_the_middle_of_trapped_calls() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    terminal.press(
        "wtjail -- sh -c 'echo busy; until test -e stop; do : > f; done; echo finished'\n",
        "busy",
    );

    for _ in 0..5 {
        terminal.press("\x1a", "Stopped");
        terminal.press("rm f; fg\n", "finished'");
        lab.sh("await -e f");
    }

    lab.sh("touch stop");
    terminal.press("", "finished\r");
    terminal.press("echo status $?\n", "status 0");
}

#[test]
fn orphans_are_killed_awaited_or_kept() {
    Lab::new().sh(
        r#"wtjail -- sh -c 'setsid sleep 100 > /dev/null 2>&1 & echo $! > pid'
        test -s pid
        exits 1 kill -0 "$(cat pid)"
        wtjail --orphans wait -- sh -c '(sleep 0.3; touch late) &'
        test -e late
        mkfifo "$LAB/go"
        wtjail --orphans keep -- sh -c '(cat "$LAB/go"
            touch "$MAIN/leak"
            git commit -q --allow-empty -m kept
            touch done) > /dev/null 2>&1 &'
        private=$(ls -d "$TMPDIR"/wtjail-*)
        test ! -e done
        echo > "$LAB/go"
        await -e done
        test ! -e "$MAIN/leak"
        same "$(git log -1 --format=%s)" kept
        await ! -e "$private""#,
    );
}

#[test]
fn a_killed_launcher_leaves_no_writer() {
    let lab = Lab::new().given(r#"mkfifo "$LAB/go""#);
    let mut jail = lab.start(
        "",
        r#"setsid sh -c 'exec 3> said
            touch up
            cat "$LAB/go"
            touch "$MAIN/leak"
            chmod +x "$MAIN/b"
            echo tried >&3' &
        wait"#,
    );

    let before = lab.given("await -e up");
    let state = before.others();
    jail.kill().unwrap();
    wait_until(|| jail.try_wait().unwrap().is_some());
    before.sh(r#"echo > "$LAB/go"; await -s said; wtjail -- true; same "$(ls -A "$TMPDIR")" """#);
    before.assert_unchanged(&state);
}
