//! `own-ports`, in a network that has only loopback and one more address.

use crate::lab::Lab;
use crate::needs::needs;

/// `serve HOST PORT...` starts a server in the current directory, and returns once it listens.
/// `get HOST:PORT` prints the name of the directory that answers. `own SCRIPT` runs it jailed.
pub const SERVERS: &str = r#"ip addr add 192.0.2.1/24 dev lo
    serve() { read -r _ < <(exec python3 "$LAB/serve.py" "$@"); }
    get() { curl -sgf --max-time 20 "$1"; }
    export -f serve get same exits _stop _alarm await
    own() { allowed --policy own-ports "${@:2}" -- bash -ec "$1"; }
    at() {
        wtjail list --json | jq ".[] | select(.name == \"$1\").servers[] | select(.port == $2).at"
    }
"#;

#[track_caller]
pub fn with_servers(lab: &Lab, script: &str) {
    lab.write("$LAB/serve.py", include_str!("programs/serve.py"));
    lab.apart(&format!("{SERVERS} {script}"));
}

#[test]
fn ten_workers_and_the_operator_share_one_port() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"cd "$MAIN"; serve 127.0.0.1 5173
        for n in $(seq 10); do
            wtjail --policy own-ports --fail-on-violation --new w$n --no-fetch -- bash -ec '
                serve 127.0.0.1 5173; touch up; await -e "$OUT/go"
                same "$(get localhost:5173)" $WTJAIL_NAME' & workers+=($!)
        done
        for n in $(seq 10); do
            await -e ~/.worktrees/app/w$n/up; same "$(get localhost:$(at w$n 5173))" w$n
        done
        says "port 5173 is at localhost:$(at w1 5173)" wtjail list
        same "$(get localhost:5173)" app
        touch "$OUT/go"; for worker in "${workers[@]}"; do wait $worker; done
        same "$(at w1 5173)" ''"#,
    );
}

#[test]
fn every_kind_of_address_leads_to_the_jails_own_server() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"(cd "$MAIN"; serve :: 3000 3001 3002 3003 3004 80)
        own 'serve 127.0.0.1 3000; serve ::1 3001; serve 0.0.0.0 3002 80; serve :: 3003
            serve 127.0.0.1 3004; serve ::1 3004
            for address in localhost:300{0..4} 127.0.0.1:300{0,2,3,4} [::1]:300{1,3,4} \
                0.0.0.0:3002 192.0.2.1:300{2,3} [::ffff:127.0.0.1]:3000 localhost:80
            do
                same "$address $(get $address)" "$address wt"
            done
            exits 7 get [::1]:3000
            exits 1 python3 "$LAB/serve.py" 127.0.0.1 3000'"#,
    );
}

#[test]
fn another_checkouts_server_is_refused_and_a_shared_one_is_not() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"(cd "$MAIN/src"; serve 0.0.0.0 3000 50051); (cd "$SIB"; serve ::1 3001)
        (cd "$OUT"; serve 127.0.0.1 5432; serve 192.0.2.1 8000; serve 127.0.0.2 3001)
        (cd /; cp "$LAB/serve.py" "$MAIN"; LAB=$MAIN serve 127.0.0.1 3002)
        serve 127.0.0.1 3003
        for port in 3000 3001 3002 50051; do
            denied PORT_VIOLATION --policy own-ports -- bash -c "exits 7 get localhost:$port > got"
            test ! -s got; jq -e '.exit.code == 0 and .violations[0].allow == null' "$LAB/r"
        done
        denied 192.0.2.1:3000 --policy own-ports --allow "$MAIN/src" -- bash -c 'get 192.0.2.1:3000'
        same "$(own 'get localhost:5432; get 127.0.0.2:3001; get localhost:3003')" outoutwt
        same "$(allowed -- bash -c 'get localhost:3000')" src

        denied PORT_VIOLATION --policy own-ports --allow-host example.test -- \
            curl -sf --noproxy '' localhost:3000
        cd "$MAIN"
        same "$(own 'get 192.0.2.1:8000' --worktree wt --allow-host 192.0.2.1 2> /dev/null)" out
        cd "$WT"

        denied PORT_VIOLATION --policy own-ports -- bash -c \
            'touch waiting; await -e "$OUT/up"; get localhost:3005' & jail=$!
        await -e waiting; git worktree add -q "$LAB/late"; (cd "$LAB/late"; serve 127.0.0.1 3005)
        touch "$OUT/up"; wait $jail"#,
    );
}

#[test]
fn a_server_keeps_its_place_and_serves_the_worktrees_other_jails() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"(cd "$OUT"; serve 127.0.0.1 6379)
        own 'python3 "$LAB/serve.py" 127.0.0.1 6379 > up & await -s up; kill $!; wait $! || :
            exits 7 get localhost:6379
            serve 127.0.0.1 6379; same "$(get localhost:6379)" wt'
        same "$(own 'get localhost:6379')" out

        for round in 1 2; do
            rm up; wtjail --policy own-ports -- bash -c 'serve 127.0.0.1 6379; touch up; sleep 99' &
            await -e up; places+=("$(at wt 6379)")
            same "$(own 'get localhost:6379')" wt; wtjail stop wt
        done
        same "${places[@]}"

        (cd "$OUT"; serve 0.0.0.0 ${places[0]})
        same "$(own 'serve 127.0.0.1 6379; get localhost:6379')" wt"#,
    );
}

#[test]
fn there_is_room_for_many_servers_and_an_ended_one_makes_way() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"(cd "$MAIN"; serve 127.0.0.1 {4001..4025})
        own 'serve 127.0.0.1 {4001..4025} $WTJAIL_PORT
            for port in {4001..4025} $WTJAIL_PORT; do same "$(get localhost:$port)" wt; done
            python3 -c "import socket
for port in range(5000, 5120): socket.create_server((\"127.0.0.1\", port)).close()"
            same "$(get localhost:4001)" wt'
        denied PORT_VIOLATION --policy own-ports -- timeout 3 python3 -c "import socket
servers = [socket.create_server(('127.0.0.1', port)) for port in range(6000, 6100)]"
        jq -e '.violations[0] | .path == "127.0.0.1:6099" and .operation == "bind"' "$LAB/r""#,
    );
}

#[test]
fn what_is_not_a_fixed_tcp_port_is_left_alone() {
    needs!(APART, PYTHON);
    let script = r#"import os, socket, threading
def place(kind, port):
    with socket.socket(socket.AF_INET, kind) as s:
        s.bind(("127.0.0.1", port))
        return s.getsockname()[1]
own = int(os.environ["WTJAIL_PORT"])
assert place(socket.SOCK_DGRAM, 5353) == 5353
assert place(socket.SOCK_STREAM, 0) >= 32768
assert [place(socket.SOCK_STREAM, port) for port in (40000, own + 3)] == [40000, own + 3]
found = []
thread = threading.Thread(target=lambda: found.append(place(socket.SOCK_STREAM, 3000)))
thread.start(); thread.join()
assert found == [own + 9], found"#;
    let lab = Lab::new().with("SCRIPT", script);
    with_servers(&lab, r#"own 'python3 -c "$SCRIPT"'"#);
}

#[test]
fn a_jail_inside_has_its_own_servers() {
    needs!(APART, PYTHON, Program("curl"));
    with_servers(
        &Lab::new(),
        r#"own 'serve 127.0.0.1 3000; git worktree add -q inner
            wtjail --worktree inner -- bash -c "serve 127.0.0.1 3000; get localhost:3000" > got
            same "$(cat got) $(get localhost:3000)" "inner wt"'
        denied PORT_VIOLATION --policy own-ports -- bash -c \
            'serve 127.0.0.1 3000
            wtjail --worktree inner -- curl -s localhost:$((WTJAIL_PORT + 9))'
        (cd "$MAIN"; serve 127.0.0.1 3000)
        allowed -- wtjail --policy own-ports -- bash -ec 'serve 127.0.0.1 3000'"#,
    );
}

#[test]
fn it_opens_no_closed_port_and_fails_closed_without_its_means() {
    needs!(APART, PYTHON, Program("curl"), Landlock(4));
    let lab = Lab::new();
    lab.write("$LAB/without.py", include_str!("programs/without.py"));
    with_servers(
        &lab,
        r#"own 'serve 127.0.0.1 3000; same "$(get localhost:3000)" wt
            exits 1 python3 "$LAB/serve.py" 127.0.0.1 3001' --net none --allow-port 3000
        fails 'cannot enforce `ports`' wtjail --landlock-only --policy own-ports -- true

        says 'listen on $WTJAIL_PORT' python3 "$LAB/without.py" borrowing \
            wtjail --policy own-ports -- timeout 20 python3 "$LAB/serve.py" 127.0.0.1 3000
        same $last 1"#,
    );
}
