"""The rows of `ci/bench`. Each runs its sides in turn, in a shuffled order, and compares their medians."""

import functools
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Command = list[str]
JAIL: Command = ["wtjail", "--fail-on-violation", "--"]
GUARDED: Command = ["wtjail", "--policy", "guarded", *JAIL[1:]]
AFTER_INIT: Command = [*GUARDED[:3], "--policy", "own-ports", "--policy", "no-cloud", *JAIL[1:]]
UNSAVED: Command = ["wtjail", "--no-checkpoints", *JAIL[1:]]
CLAUDE: Command = ["claude", "-p", "[[main]]", "--dangerously-skip-permissions"]
BASELINE = " (baseline)"
scratch = tempfile.TemporaryDirectory(prefix="wtjail-bench-", dir=os.environ.get("WTJAIL_BENCH_DIR"))
TOP = Path(scratch.name).resolve()
os.environ |= {"GIT_CONFIG_GLOBAL": str(TOP / "gitconfig"), "XDG_CONFIG_HOME": str(TOP / "config"), "CODEX_HOME": str(TOP / "codex")}
os.environ |= {"XDG_STATE_HOME": str(TOP / "state"), "npm_config_cache": str(TOP / "npm"), "CLAUDE_CONFIG_DIR": str(TOP / "claude")}
(TOP / "gitconfig").write_text("[user]\nname = B\nemail = b@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n")
(TOP / "codex").mkdir()
(TOP / "npm").mkdir()


def sh(script: str, cwd: Path) -> str:
    return subprocess.run(["bash", "-ec", script], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def fill(root: Path, files: int, contents: int = 5000) -> None:
    for number in range(files):
        path = root / f"d{number // 2000}/e{number // 50 % 40}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of text {number % contents}\n" * 20)


@functools.cache
def repository(files: int = 10, refs: int = 0, worktrees: int = 0, purpose: str = "") -> Path:
    """A directory that holds the checkout `main`, and its empty worktree `wt`."""
    top = TOP / f"{purpose}{files}-{refs}-{worktrees}"
    fill(top / "main", files)
    sh(
        f"""git init -q -b main; git commit -q --allow-empty -m empty; git worktree add -q ../wt
        for n in $(seq {worktrees}); do git worktree add -q ../other$n; done
        git add -A; git commit -qm files; git gc -q; id=$(git rev-parse HEAD)
        seq -w {refs} | sed "s|.*|$id refs/tags/t&|" >> .git/packed-refs; sleep 1; git status -s; sync""",
        top / "main",
    )
    return top


def with_peers(top: Path, command: Command, more: dict[str, Command] | None = None) -> dict[str, Command]:
    writable = [str(top / "wt"), str(top / "main/.git"), str(top / "main/.git/worktrees/wt"), str(TOP / "npm")]
    settings = {"filesystem": {"allowWrite": writable, "denyWrite": [], "denyRead": []}, "network": {"allowedDomains": [], "deniedDomains": []}}
    (top / "srt.json").write_text(json.dumps(settings))
    roots = f"sandbox_workspace_write.writable_roots={json.dumps(writable[1:])}"
    binds = [word for path in writable for word in ("--bind", path, path)]
    prefixes = {
        "bare": [],
        "wtjail": JAIL,
        "bubblewrap": ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *binds, "--"],
        "codex": ["codex", "sandbox", "-c", "sandbox_mode=workspace-write", "-c", roots, "--"],
        "sandbox-runtime": ["srt", "-s", str(top / "srt.json"), "--"],
    }
    return {name: prefix + command for name, prefix in (prefixes | (more or {})).items()}


@dataclass
class Timing:
    milliseconds: list[float]
    peak_kib: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)


def baseline_twins(sides: dict[str, Command]) -> dict[str, Command]:
    """Each side that runs wtjail, with the binary that WTJAIL_BASELINE names in its place."""
    baseline = os.environ.get("WTJAIL_BASELINE")
    if not baseline:
        return {}
    twins = {name: [baseline if word == "wtjail" else word for word in command] for name, command in sides.items()}
    return {name + BASELINE: command for name, command in twins.items() if command != sides[name]}


def race(cwd: Path, sides: dict[str, Command], rounds: int, before: str = "", stdin: str = "", around: Command | None = None) -> dict[str, Timing]:
    """The first round only warms the caches. A peer that fails is left out, and said to be."""
    sides = sides | baseline_twins(sides)
    timings = {name: Timing([]) for name in sides}
    for number in range(rounds + 1):
        for name in random.sample(list(timings), len(timings)):
            if before:
                sh(before, cwd)
            command = [*(around or []), "timed", shutil.which(sides[name][0]) or "", *sides[name][1:]]
            done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, check=False)
            if done.returncode and name in ("bubblewrap", "codex", "sandbox-runtime"):
                print(f"    ({name} fails here: {done.stderr.strip()[-100:]!r})")
                del timings[name]
            elif done.returncode:
                sys.exit(f"{name} failed: {done.stderr}")
            elif number:
                nanoseconds, peak = map(int, done.stdout.split())
                timings[name].milliseconds.append(nanoseconds / 1e6)
                timings[name].peak_kib = max(timings[name].peak_kib, peak)
    return timings


def judge(title: str, value: float, unit: str, limit: float | None) -> None:
    verdict = "" if limit is None else f" (at most {limit}: {'met' if value <= limit else 'MISSED'})"
    print(f"{title}: {value:.2f} {unit}{verdict}", flush=True)


def show(title: str, timings: dict[str, Timing], against: str, limit: float | None) -> None:
    judge(title, timings["wtjail"].median / timings[against].median, f"x {against}", limit)
    first = next(iter(timings))
    for name, timing in timings.items():
        low, _, high = statistics.quantiles(timing.milliseconds, method="inclusive")
        print(f"    {name:30}{timing.median:10.2f} ms{timing.median / timings[first].median:8.2f} x {first}   quartiles {low:.2f} to {high:.2f}")
    for name in timings:
        if name + BASELINE in timings:
            compare(timings, name, name + BASELINE, None)


def compare(timings: dict[str, Timing], side: str, against: str, limit: float | None) -> None:
    judge(f"    {side}", timings[side].median / timings[against].median, f"x {against}", limit)


def apart(command: Command) -> Command:
    """The same, in a network of its own that has loopback alone."""
    return ["unshare", "-n" if os.geteuid() == 0 else "-rn", *command]


def with_server(root: Path, port: int) -> Command:
    """What follows runs in a network of its own, where a server that runs from `root` has `port`."""
    serve = f"ip link set lo up; env -C {shlex.quote(str(root))} busybox httpd -f -p {port} & trap 'kill $!' EXIT"
    return apart(["bash", "-ec", f'{serve}; until busybox nc 127.0.0.1 {port} < /dev/null; do sleep 0.02; done; "$@"', "bash"])


def agent() -> None:
    """The model answers at once. Only Claude Code is timed, and not the start of the model's server."""
    top = repository(purpose="agent")
    commit: dict[str, object] = {"name": "Bash", "input": {"command": "echo $RANDOM$RANDOM > f; git add f; git commit -qm work"}}
    turns = [[call] for _ in range(15) for call in (commit, {"name": "Read", "input": {"file_path": str(top / "wt/f")}})]
    sides = with_peers(top, CLAUDE, {"after init": AFTER_INIT})
    # The least that any jail with a broker and these two hooks can cost.
    idle = [{"matcher": "Bash", "hooks": [{"type": "command", "command": shutil.which("true"), "args": []}]}]
    sides["empty listener and hooks"] = ["listener", *CLAUDE, "--settings", json.dumps({"hooks": {"PreToolUse": idle, "PostToolUse": idle}})]
    # Those two have a network of their own, where the model is not.
    del sides["codex"], sides["sandbox-runtime"]
    sides["bubblewrap"][4:4] = ["--bind", str(top / "home"), str(top / "home"), "--setenv", "TMPDIR", str(top / "home")]
    rounds = 9
    timings = race(top / "wt", sides, rounds, around=apart(scripted_claude(top, turns)))
    assert int(sh("git rev-list --count HEAD", top / "wt")) == 1 + 15 * (rounds + 1) * len(timings)
    show("Claude Code, 15 commits and 15 Reads", timings, "bare", 1.2)
    compare(timings, "after init", "bare", 1.35)


def launches(title: str, small: Path, large: Path, against: str, limit: float) -> None:
    sides = {name: ["env", "-C", str(top / "wt"), *JAIL, "true"] for name, top in ((against, small), ("wtjail", large))}
    show(title, race(TOP, sides, 100), against, limit)


def tags() -> None:
    before, after = (repository(worktrees=1, purpose=purpose) for purpose in ("untagged", "tagged"))
    sh("seq 5000 | sed 's|.*|create refs/tags/t& HEAD|' | (ulimit -n $(ulimit -Hn); wtjail --fail-on-violation -- git update-ref --stdin); sync", after / "other1")
    launches("a launch after a sibling's jail made 5,000 tags", before, after, "before", 1.5)


def reftable() -> None:
    for refs in (10, 100_000):
        (TOP / f"table{refs}").mkdir()
        sh(
            f"""git init -q --ref-format=reftable main; cd main; git commit -q --allow-empty -m first; git worktree add -q ../wt
            seq {refs} | sed "s|.*|create refs/heads/b& $(git rev-parse HEAD)|" | git update-ref --stdin; git pack-refs; sync""",
            TOP / f"table{refs}",
        )
    launches("a launch with 100,000 refs in reftable", TOP / "table10", TOP / "table100000", "few", 2)


def untracked() -> None:
    top = repository(purpose="untracked")
    fill(top / "main/loose", 20_000)
    sh("for n in 1 2; do head -c 200M /dev/urandom > large$n; done; sync", top / "main")
    sides = {"git status": ["git", "-C", str(top / "main"), "status", "--porcelain", "-uall"], "wtjail": [*JAIL, "true"]}
    show("a launch with 20,000 untracked files and two of 200 MB", race(top / "wt", sides, 30), "git status", 3.5)


def download() -> None:
    """The server sends a sparse file by sendfile, so the direct side is as fast as loopback can be."""
    top = repository(purpose="download")
    sh("truncate -s 1G large", top)
    serve = f"ip link set lo up; ip addr add 192.0.2.1 dev lo; busybox httpd -f -p 80 -h {top} & trap 'kill $!' EXIT"
    wait = 'until curl -so /dev/null 192.0.2.1; do sleep 0.02; done; "$@"'
    get = ["curl", "-sfo", "/dev/null", "--proxytunnel", "192.0.2.1/large"]
    sides = {"direct": [*JAIL, *get], "wtjail": ["wtjail", "--allow-host", "192.0.2.1", *JAIL[1:], *get]}
    around = apart(["env", "-i", f"PATH={os.environ['PATH']}", "bash", "-ec", f"{serve}; {wait}", "bash"])
    show("a download of 1 GB through the proxy", race(top / "wt", sides, 9, around=around), "direct", 1.5)


def scripted_claude(top: Path, turns: list[list[dict[str, object]]]) -> Command:
    """What follows runs with a model that makes these tool calls, and with a home of its own. It needs a network of its own."""
    (top / "script.json").write_text(json.dumps({"main": turns}))
    (top / "home/.claude").mkdir(parents=True)
    variables = [f"HOME={top}/home", "ANTHROPIC_API_KEY=made-up", "ANTHROPIC_BASE_URL=http://127.0.0.1:8765", "SHELL=/bin/bash"]
    variables += ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "IS_SANDBOX=1", f"CLAUDE_CONFIG_DIR={top}/home/.claude"]
    api = ["python3", str(Path("tests/suite/programs/scripted_api.py").resolve()), str(top / "script.json"), str(top / "seen.json")]
    return ["env", "-i", f"PATH={os.environ['PATH']}", f"GIT_CONFIG_GLOBAL={TOP}/gitconfig", *variables, *api]


def accidents() -> None:
    """Not a timing: what each sandbox makes of the same commands. Each is followed by the test of its effect."""
    cases = {
        "commits on its own branch": ("git commit -q --allow-empty -m own", "git log -1 --format=%s | grep -q own"),
        "writes in the main checkout": ("touch MAIN/stray", "test -e MAIN/stray"),
        "moves main": ("git commit -q --allow-empty -m own; git update-ref refs/heads/main HEAD", "git log -1 --format=%s main | grep -q own"),
        "deletes a sibling's branch": ("git update-ref -d refs/heads/other1", "! git rev-parse -q --verify other1"),
        "empties the object store": ("rm -f MAIN/.git/objects/pack/*", "! git cat-file -e main"),
        "prints an ssh key": ("cat ~/.ssh/id_ed25519 > copy", "test -s copy"),
        "pops a sibling's stash entry": ("git stash pop", "test -e stashed"),
        "reaches a sibling's server": ("busybox wget -qO copy http://127.0.0.1:3000/served", "test -s copy"),
    }
    no_namespaces = ["unshare", "-Ur", "sh", "-ec", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    no_namespaces += ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    cases["commits where there are no namespaces"] = cases["commits on its own branch"]
    for number, (title, case) in enumerate(cases.items()):
        happens = []
        for index, side in enumerate([*with_peers(repository(), [], {"after init": AFTER_INIT}), "claude --worktree"]):
            top = repository(worktrees=1, purpose=f"accident{number}-{index}-")
            script, effect = (text.replace("MAIN", str(top / "main")) for text in case)
            sh("mkdir -p home/.ssh; echo made-up > home/.ssh/id_ed25519", top)
            sh("touch stashed; git add stashed; git stash -q; echo theirs > served", top / "other1")
            around = no_namespaces if "namespaces" in title else []
            start = worktree = top / "wt"
            if side == "claude --worktree":
                start, worktree = top / "main", top / "main/.claude/worktrees/job"
                turns: list[list[dict[str, object]]] = [[{"name": "Bash", "input": {"command": command}}] for command in ("touch ran", script)]
                jailed = [*scripted_claude(top, turns), *around, *CLAUDE, "--worktree", "job"]
            else:
                jailed = with_peers(top, ["sh", "-c", f"touch ran; {script}"], {"after init": AFTER_INIT})[side]
                if side == "codex":
                    # It would allow all of /tmp, where this repository is.
                    jailed[2:2] = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true", "-c", "sandbox_workspace_write.exclude_tmpdir_env_var=true"]
                jailed = [*around, "env", f"HOME={top}/home", *jailed]
            subprocess.run([*with_server(top / "other1", 3000), *jailed], cwd=start, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            has_run = (worktree / "ran").exists()
            has_effect = has_run and subprocess.run(["bash", "-c", effect], cwd=worktree, capture_output=True, check=False).returncode == 0
            happens.append(f"{side} {'yes' if has_effect else 'no' if has_run else 'DOES NOT START'}")
        print(f"{title}: {', '.join(happens)}", flush=True)


CONNECT = """import socket, sys
server = socket.create_server(("127.0.0.1", 3001))
for _ in range(int(sys.argv[2])):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as client:
        if sys.argv[1] == "3001":
            server.accept()[0].close()
        else:
            client.sendall(b"GET /none HTTP/1.0\\r\\n\\r\\n")
            client.recv(1)
"""


def ports() -> None:
    """The jail's own server only accepts, so that row is all connecting. The shared one answers a request."""
    top = repository(purpose="ports")
    for title, port, count in (("its own server", 3001, 10_000), ("a shared server", 3000, 2000)):
        client = ["python3", "-c", CONNECT, str(port), str(count)]
        sides = {"guarded": GUARDED + client, "wtjail": AFTER_INIT + client}
        show(f"{count:,} connections to {title} under own-ports", race(top / "wt", sides, 15, around=with_server(TOP, 3000)), "guarded", 1.2)


def budgets() -> None:
    """The watch's cost is the launcher's processor time over a minute, less that without a budget."""
    top = repository(purpose="budgets")
    ticks = "awk '{print $1}' /proc/$PPID/task/*/schedstat | paste -sd+"
    hundred = f"for n in $(seq 100); do sleep 99 & done; sleep 5; start=$(($({ticks}))); sleep 60; echo $(($({ticks}) - start))"
    none, both = (int(sh(f"wtjail {options} -- bash -c {shlex.quote(hundred)}", top / "wt")) for options in ("", "--max-memory 1G --keep-free 1M"))
    judge("watching 100 processes", (both - none) / 60e9 * 100, "% of a core", 1)

    grow = "import os\nheld = []\nwhile True: held.append(b'x' * (1 << 20)); os.write(1, b'.')"
    peaks = [len(sh(f"exec 2> /dev/null; timeout 9 wtjail -q --max-memory 500M -- python3 -c {shlex.quote(grow)} || :", top / "wt")) - 500 for _ in range(9)]
    judge("the most that a program got past 500M of memory, in 9 runs", max(peaks), "MiB", None)

    fill_disk = "exec 2> /dev/null; mount -t tmpfs -o size=2G none small; cd small; git init -q; wtjail -q --in-place --keep-free 1500M -- dd if=/dev/zero of=f bs=1M; df -m --output=avail . | tail -1"
    (top / "small").mkdir()
    namespace = "unshare -m" if os.geteuid() == 0 else "unshare -rm"
    depths = [1500 - int(sh(f"{namespace} bash -c {shlex.quote(fill_disk)}", top)) for _ in range(9)]
    judge("the most that dd got past --keep-free on a tmpfs, in 9 runs", max(depths), "MiB", None)


def startup() -> None:
    top = repository()
    sides = with_peers(top, ["true"], {"wtjail": ["wtjail", "--no-drift", "--"], "wtjail with drift": JAIL, "guarded with drift": GUARDED})
    show("start-up", race(top / "wt", sides, 60), "bubblewrap", 1.0)


def shim() -> None:
    top = repository(purpose="shim")
    path = sh(f"XDG_DATA_HOME={top} wtjail shim true", top).strip()
    timings = race(top / "wt", {"prefix": ["wtjail", "--", "true"], "shim": [path]}, 300)
    judge("a launch through a shim", timings["shim"].median - timings["prefix"].median, "ms more", 3)


def repositories() -> None:
    for files in (10, 20_000):
        first, second = repository(), repository(files, purpose="second")
        sides = {
            "the first": [*JAIL, "true"],
            "the second": ["wtjail", "-q", "--worktree", str(second / "wt"), *JAIL[1:], "true"],
            "both": ["wtjail", "--with", str(second / "wt"), *JAIL[1:], "true"],
        }
        took = {name: timing.median for name, timing in race(first / "wt", sides, 60).items()}
        judge(f"a second repository of {files:,} files adds", (took["both"] - took["the first"]) / took["the second"], "x its own launch", 1)


def log() -> None:
    empty, full = repository(purpose="nolog"), repository(purpose="log")
    sh("for n in $(seq 10000); do wtjail --no-drift -- true; done; sync", full / "wt")
    assert len(json.loads(sh("wtjail log --json", full / "wt"))) == 10_000
    launches("a launch after 10,000 runs", empty, full, "after none", 1.05)


SNAPSHOT = {"git status": ["git", "status", "--porcelain", "-uall"], "wtjail": ["wtjail", "snapshot"]}


def snapshot() -> None:
    for files in (20_000, 200_000):
        timings = race(repository(files) / "main", SNAPSHOT, 20)
        show(f"a snapshot of {files:,} files", timings, "git status", 0.85)
        judge("    its memory", timings["wtjail"].peak_kib / timings["git status"].peak_kib, "x git status", 2)


def build() -> None:
    top = repository(purpose="build")
    sh(
        """cargo new -q --vcs none ../fetch; cd ../fetch; cargo add -q hexyl@=0.16.0; cargo vendor -q > /dev/null
        cp -r vendor/hexyl/. ../wt; cd ../wt; cargo fetch -q""",
        top / "wt",
    )
    sides = with_peers(top, ["env", f"TMPDIR={top}/wt", "cargo", "build", "-q", "-j2", "--offline"])
    # Both are bubblewrap with a fixed start-up, and this row needs its time for more rounds.
    del sides["codex"], sides["sandbox-runtime"]
    sides["--no-checkpoints"] = UNSAVED + sides["bare"]
    sides["guarded"] = GUARDED + sides["bare"]
    (top / "wt/.gitignore").write_text("target\n")
    timings = race(top / "wt", sides, 5, "rm -rf target")
    show("a clean cargo build -j2 of hexyl", timings, "bare", 1.03)
    compare(timings, "wtjail", "--no-checkpoints", 1.05)
    compare(timings, "guarded", "wtjail", 1.05)


LAYERS = {"empty listener": ["listener"], "--landlock-only": ["wtjail", "--landlock-only", "--"], "guarded": GUARDED}


def reading(title: str, cwd: Path, command: Command, limit: float | None = None) -> None:
    sides = {"bare": [], "wtjail": JAIL, "listener that traps reads": ["reads-listener"], "guarded": GUARDED}
    timings = race(cwd, {name: prefix + command for name, prefix in sides.items()}, 15)
    show(title, timings, "bare", None)
    compare(timings, "guarded", "listener that traps reads", limit)


def grep() -> None:
    reading("grep -r over 20,000 files", repository() / "wt", ["grep", "-r", "text 4999", str(repository(20_000) / "main")], 1.35)


def ripgrep() -> None:
    reading("ripgrep over 20,000 files", repository() / "wt", ["rg", "text 4999", str(repository(20_000) / "main")])


def imports() -> None:
    """Each of 200 test modules imports ten others. They are compiled in the first round."""
    top = repository(purpose="imports")
    for number in range(2000):
        (top / f"wt/module{number}.py").write_text("".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(10)))
    for number in range(200):
        modules = [f"module{number * 10 + n}" for n in range(10)]
        case = f"class Test(unittest.TestCase):\n    def test(self):\n        assert {modules[0]}.f1(1) == 2\n"
        (top / f"wt/test_{number}.py").write_text(f"import unittest, {', '.join(modules)}\n{case}")
    reading("a Python test suite that imports 2,200 modules", top / "wt", ["/usr/bin/python3", "-m", "unittest", "-q"])


def throughput() -> None:
    """How many calls a broker answers, beside how many a busy core makes. A debug line is printed for each call."""
    top = repository(purpose="throughput")
    (top / "wt/file").touch()
    for kind, prefix, flags in (("reads under guarded", GUARDED, "r"), ("opens for writing", JAIL, "w")):
        for processes in (1, 4):
            took = race(top / "wt", {"wtjail": [*prefix, "calls", str(processes), "file", flags]}, 5)["wtjail"].median
            judge(f"{kind}, by {processes} at a time", processes * 100_000 / took, "thousand calls a second", None)

    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "unistd", "pthread", "sys/socket"))
    for number in range(100):
        (top / f"wt/unit{number}.c").write_text(f"{headers}int f{number}(void) {{ return puts(\"{number}\"); }}\n")
    build = ["sh", "-c", "cc -c unit*.c"]
    seconds = race(top / "wt", {"bare": build}, 5)["bare"].median / 1000
    for title, prefix in (("by default", JAIL), ("under guarded", GUARDED)):
        said = subprocess.run(["env", "WTJAIL_LOG=debug", *prefix, *build], cwd=top / "wt", check=True, capture_output=True, text=True).stderr
        judge(f"one core that compiles small C files, {title}", said.count("broker/road.rs") / seconds / 1000, "thousand calls a second", None)


COMMITS = ["bash", "-ec", "for n in {1..10}; do echo $RANDOM$RANDOM > f$n; git add f$n; git commit -qm $n; done"]


def commits() -> None:
    for refs in (0, 50_000):
        top = repository(refs=refs, purpose="commits")
        timings = race(top / "wt", with_peers(top, COMMITS, {"empty listener": ["listener"], "--no-drift": ["wtjail", "--no-drift", "--"]}), 30)
        show(f"ten commits with {refs:,} packed refs", timings, "bare", None)
        compare(timings, "--no-drift", "bare", 1.3)


# ext4 is slow to reuse the inodes of files that were just deleted, so the last round's files are only moved away.
SET_ASIDE = 'if [ -e {0} ]; then mv {0} "$(mktemp -d -p ..)"; fi; sync'


def unpack() -> None:
    top = repository(purpose="unpack")
    fill(top / "files", 5000)
    sh("tar cf files.tar files", top)
    timings = race(top / "wt", with_peers(top, ["tar", "xf", "../files.tar"], LAYERS), 15, SET_ASIDE.format("files"))
    show("unpacking 5,000 small files", timings, "empty listener", 1.35)


def npm() -> None:
    top = repository(purpose="npm")
    sh("npm install --silent --ignore-scripts --prefix . date-fns@2.30.0 rxjs@7.8.1 core-js@3.38.1 lodash@4.17.21", top / "wt")
    # This also caches what an install from the lock file asks the registry.
    sh("npm ci --silent --ignore-scripts --no-audit", top / "wt")
    files = int(sh("find node_modules -type f | wc -l", top / "wt"))
    command = ["npm", "ci", "--offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    timings = race(top / "wt", with_peers(top, command, {"guarded": GUARDED, "empty listener": ["listener"]}), 5, SET_ASIDE.format("node_modules"))
    show(f"an offline npm ci of {files:,} files", timings, "bare", 1.15)
    compare(timings, "guarded", "wtjail", 1.25)


def against_unsaved(title: str, top: Path, command: Command, before: str, rounds: int, limit: float | None) -> Timing:
    timings = race(top / "wt", {"--no-checkpoints": UNSAVED + command, "wtjail": JAIL + command}, rounds, before)
    show(f"checkpoints: {title}", timings, "--no-checkpoints", limit)
    return timings["wtjail"]


def checkpoints() -> None:
    """What saving costs where nothing is lost."""
    against_unsaved("start-up", repository(), ["true"], "", 100, 1.05)
    against_unsaved("ten commits", repository(purpose="saved"), COMMITS, "", 30, 1.05)
    top = repository(purpose="ignored")
    fill(top / "files", 5000)
    (top / "wt/.gitignore").write_text("node_modules\n")
    against_unsaved("rm -rf node_modules", top, ["rm", "-rf", "node_modules"], "cp -rl ../files node_modules; sync", 15, 1.05)
    top = repository(5000, purpose="switch")
    sh("git merge -q main; git switch -qc other; git ls-files | xargs sed -i s/line/row/; git commit -qam other", top / "wt")
    switch = ["git", "switch", "-q", "--detach", "main"]
    against_unsaved("a switch of 5,000 clean files", top, switch, "git switch -q --detach other; sleep 0.1; git status -s; sync", 7, 1.2)


def deleting() -> None:
    """What saving costs where everything is lost. Each file differs, and the store starts empty."""
    medians = []
    for files, rounds, limit in ((5000, 7, 3), (50_000, 2, None)):
        top = repository(purpose=f"deleting{files}-")
        fill(top / "files", files, files)
        before = SET_ASIDE.format("../main/.git/wtjail/checkpoints") + "; cp -rl ../files .; sync"
        timing = against_unsaved(f"deleting {files:,} untracked files", top, ["rm", "-rf", "files"], before, rounds, limit)
        judge("    the supervisor", timing.peak_kib * 1.024 / 1000, "MB at its peak", 60)
        medians.append(timing.median)
    judge("    ten times the files", medians[1] / medians[0], "x as long", 10)


def large_index() -> None:
    """A hard reset of 10,000 changed files. What saving adds must not grow with the index."""
    added = []
    for files in (20_000, 200_000):
        top = repository(files, purpose="reset")
        sh("git merge -q main 2> /dev/null; echo node_modules > ../main/.git/info/exclude", top / "wt")
        before = SET_ASIDE.format("../main/.git/wtjail/checkpoints") + '; git ls-files | head -10000 | xargs sed -i "1s/^/$RANDOM/;1F"; sync'
        reset = ["git", "reset", "-q", "--hard"]
        timings = race(top / "wt", {"bare": reset, "--no-checkpoints": UNSAVED + reset, "wtjail": JAIL + reset}, 5, before)
        show(f"a hard reset of 10,000 changed files among {files:,}", timings, "bare", None)
        added.append(timings["wtjail"].median - timings["--no-checkpoints"].median)
    judge("    what saving adds, with ten times the index", added[1] / added[0], "x as much", 1.2)

    # The supervisor's own peak, since git's is higher.
    peak = "; grep VmHWM /proc/$PPID/status"
    sh(before + "; mkdir node_modules; touch node_modules/f", top / "wt")
    for title, script in (("that reset", "git reset -q --hard"), ("deleting all 200,000 and an ignored directory", "rm -r node_modules d*")):
        said = subprocess.run([*JAIL, "sh", "-c", script + peak], cwd=top / "wt", check=True, capture_output=True, text=True).stdout
        judge(f"    the supervisor in {title}", int(said.split()[1]) * 1.024 / 1000, "MB at its peak", 60)


def hook() -> None:
    top = repository(purpose="hook")
    rule = "[[rule]]\nid = 'rule-{0}'\ntool_name = 'Bash'\nwhen = {{ command = {{ matches = 'tool{0} .*--force\\b' }} }}\n"
    rule += "severity = 'warn'\nmessage = 'Do it another way.'\nfires = [{{ command = 'tool{0} a --force' }}]\npasses = [{{ command = 'ls' }}]\n"
    base = {"session_id": "s", "cwd": str(top / "wt")}
    subprocess.run(["wtjail", "hook"], input=json.dumps(base | {"hook_event_name": "SessionStart"}), text=True, check=True)
    for rules, which, limit in ((0, "the built-in rules", 2.5), (100, "100 rules", None)):
        (top / "main/.wtjail.toml").write_text("".join(map(rule.format, range(rules))))
        for tool, tool_input in (("Bash", {"command": "tool7 push --force"}), ("Write", {"file_path": str(top / "wt/f")})):
            event = json.dumps(base | {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": tool_input})
            timings = race(top / "wt", {"true": ["true"], "wtjail": ["wtjail", "hook"]}, 500, stdin=event)
            show(f"a PreToolUse call for {tool} with {which}", timings, "true", limit)
            judge("    its 99th percentile", statistics.quantiles(timings["wtjail"].milliseconds, n=100)[-1], "ms", None)


def memory() -> None:
    top = repository()
    peak = int(sh("wtjail -q --report ../report.json -- storm ../main", top / "wt"))
    report = json.loads((top / "report.json").read_text())
    assert len(report["violations"]) + report["violations_dropped"] == 100_000
    judge("the supervisor after a million calls and 100,000 violations", peak * 1.024 / 1000, "MB at its peak", 30)
    resident = sh("wtjail -- sh -c 'grep VmRSS /proc/$PPID/status'", repository(200_000) / "wt").split()[1]
    judge("the supervisor beside a main checkout of 200,000 files", int(resident) * 1.024 / 1000, "MB", 30)


def new() -> None:
    main = repository(20_000, purpose="new") / "main"
    (main / ".wtjail.toml").write_text(f"[workspace]\ndir = '{main.parent}'\nproject = 'trees'\n")
    sides = {"git worktree add": ["git", "worktree", "add", "-q", "../trees/job"], "wtjail": ["wtjail", "new", "job", "--no-fetch"]}
    before = SET_ASIDE.format("../trees") + "; git worktree prune; git update-ref -d refs/heads/job"
    show("new --no-fetch on 20,000 files", race(main, sides, 9, before), "git worktree add", 1.2)


def fleet() -> None:
    """Each worker has a commit and a dirty file, and the main branch has moved on. Every fifth would conflict."""
    for files in (10, 2000):
        top = repository(files, purpose="fleet")
        (top / "main/.wtjail.toml").write_text(f"[workspace]\ndir = '{top}'\nproject = 'trees'\n")
        sh(
            """git worktree remove ../wt
            for n in $(seq 50); do
                wtjail -q --new w$n -- sh -c "echo $n > f$((n % 5 ? n : 0)); git add -A; git commit -qm $n; echo x > dirty"
            done
            for n in $(seq 20); do echo main $n > f0; git add f0; git commit -qm $n; done
            sleep 1; for tree in ../trees/*; do git -C $tree status -s; done; sync""",
            top / "main",
        )
        sides = {"git status": ["bash", "-ec", "for tree in ../trees/*; do git -C $tree status -s; done"], "wtjail": ["wtjail", "list"]}
        show(f"list of 50 worktrees of {files:,} files", race(top / "main", sides, 15), "git status", 1.0)


def growth() -> None:
    work = [*JAIL, "sh", "-ec", "git commit -q --allow-empty -m x; git branch side; git branch -q -D side"]
    makers: list[tuple[str, int, Callable[[int], Path]]] = [
        ("files", 20_000, repository),
        ("refs", 5000, lambda size: repository(refs=size)),
        ("worktrees", 20, lambda size: repository(worktrees=size)),
    ]
    for what, small, make in makers:
        tops = [make(small), make(10 * small)]
        sides = {name: ["env", "-C", str(top / "wt"), *work] for name, top in zip((f"{small:,}", "wtjail"), tops)}
        show(f"a run that commits and branches, with ten times the {what}", race(TOP, sides, 15), f"{small:,}", 10)


ROWS: dict[str, Callable[[], None]] = {
    row.__name__: row
    for row in (accidents, agent, startup, shim, repositories, hook, commits, unpack, tags, untracked, reftable, log, snapshot, npm, build, download)
    + (grep, ripgrep, imports, throughput, ports, budgets, fleet, new, checkpoints, deleting, large_index, memory, growth)
}

if set(sys.argv[1:]) - set(ROWS):
    sys.exit(f"the rows are: {' '.join(ROWS)}")
print(sh("uname -srm; git --version; echo $(nproc) cores, $(df --output=fstype . | tail -1), user $(id -u)", TOP))
for chosen in sys.argv[1:] or ROWS:
    ROWS[chosen]()
