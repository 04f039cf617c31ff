//! A network that is limited by name, in a namespace that has a few names and addresses of its own.

use crate::lab::Lab;
use crate::needs::needs;

/// `reached` lists the hosts whose requests have arrived.
pub const NETWORK: &str = r#"printf '%s\n' '127.0.0.1 localhost' '192.0.2.1 good.test a.good.test' \
        '192.0.2.2 bad.test' '169.254.7.7 near.good.test' > "$LAB/hosts"
        echo 'nameserver 192.0.2.53' > "$LAB/resolv.conf"
    mount --bind "$LAB/hosts" /etc/hosts; mount --bind "$LAB/resolv.conf" /etc/resolv.conf
    for address in 192.0.2.1 192.0.2.2 192.0.2.53 169.254.7.7; do ip addr add $address dev lo; done
    (cd "$OUT"; exec python3 "$LAB/web.py") &
    until curl -so /dev/null localhost; do sleep 0.05; done; : > "$OUT/served"
    reached() { sort -u "$OUT/served" | xargs; }
"#;

fn online(script: &str) {
    let lab = Lab::new();
    lab.write("$LAB/web.py", include_str!("programs/web.py"));
    lab.apart(&format!("{NETWORK} {script}"));
}

#[test]
fn only_listed_hosts_are_reached_through_the_proxy_or_directly() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"good=(--allow-host good.test --) wild=(--allow-host '*.good.test' --)
        for way in '' --proxytunnel '--noproxy *'; do
            set -f; allowed "${good[@]}" curl -sf $way good.test localhost
            denied NETWORK_VIOLATION "${good[@]}" curl -sf $way bad.test
            denied 'NETWORK_VIOLATION 192.0.2.2:80' "${good[@]}" curl -sf $way 192.0.2.2
            denied :80 --allow-host good.test:443 -- curl -sf $way good.test/port; set +f
        done
        denied 'bad.test:80' "${good[@]}" curl -sf bad.test
        jq -e '.violations[0] | .host == "bad.test" and .program == "curl"
            and .allow == ["--allow-host", "bad.test"]' "$LAB/r"
        allowed "${wild[@]}" curl -sf a.good.test
        denied good.test:80 "${wild[@]}" curl -sf good.test
        denied 192.0.2.1:80 "${wild[@]}" curl -sf --noproxy '*' a.good.test
        same "$(allowed "${good[@]}" curl -sf -H 'Host: bad.test' -H 'Transfer-Encoding: chunked' \
            -d body 'good.test/a?b')" '/a?b good.test - body'
        denied bad.test "${good[@]}" curl -sf good.test bad.test
        same "$(reached)" 'a.good.test good.test localhost'

        send() {
            echo "import socket"
            echo "socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b'x', ('$1', $2))"
        }
        allowed "${good[@]}" python3 -c "$(send 192.0.2.53 53)"
        denied 192.0.2.2:53 "${good[@]}" python3 -c "$(send 192.0.2.2 53)"
        denied 192.0.2.2:80 "${good[@]}" python3 \
            -c 'import socket; socket.socket(socket.AF_INET6).connect(("::ffff:192.0.2.2", 80))'
        allowed --policy guarded -- sh -ec 'curl -sf bad.test; test -z "${https_proxy-}"'"#,
    );
}

#[test]
fn an_allowed_name_that_leads_to_a_link_local_address_is_refused() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"for way in '' --proxytunnel '--noproxy near.good.test'; do
            denied NETWORK_VIOLATION --allow-host near.good.test -- curl -sf $way near.good.test
            grep -q link-local "$LAB/r"
        done
        http_proxy=localhost:3128 denied near.good.test --allow-host '*.good.test' -- \
            curl -sf near.good.test
        same "$(reached)" ""; curl -sf near.good.test"#,
    );
}

#[test]
fn the_proxy_chains_to_the_users_own() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"export http_proxy=http://me:p%40ss@127.0.0.1:3128
        listed=(--allow-host far.test --allow-host good.test --)
        same "$(allowed "${listed[@]}" curl -sf far.test/a)" \
            "http://far.test/a far.test Basic $(printf me:p@ss | base64) "
        says 502 allowed "${listed[@]}" curl -sSf --proxytunnel far.test/b
        export https_proxy=$http_proxy
        same "$(allowed "${listed[@]}" curl -sf --proxytunnel far.test/b)" '/b far.test - '
        same "$(no_proxy=.test allowed "${listed[@]}" curl -sf good.test/c)" '/c good.test - '
        denied 127.0.0.1:3128 "${listed[@]}" curl -sf -x 127.0.0.1:3128 bad.test
        exits 1 grep p%40ss < <(allowed "${listed[@]}" env)
        same "$(reached)" 'far.test good.test'"#,
    );
}

#[test]
fn a_host_is_opened_live_or_by_a_group_and_every_jail_of_a_run_has_the_limit() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"wtjail --allow-host good.test -- sh -c 'until curl -sf bad.test; do touch refused; done
            curl -sf --noproxy "*" bad.test' 2> /dev/null &
        await -e refused; wtjail allow wt --host bad.test; wait $!
        git remote add forge git@good.test:app.git
        allowed --allow-host @remotes -- sh -ec 'curl -sf good.test
            git remote add mine http://bad.test/a.git'
        denied bad.test --allow-host @remotes -- curl -sf bad.test
        npm_config_registry=http://u:p@good.test/npm allowed --allow-host @packages -- \
            curl -sf good.test
        denied bad.test:80 --allow-host good.test --allow-host bad.test -- \
            wtjail --allow-host good.test -- curl -sf bad.test
        : > "$OUT/served"
        printf '[workspace]\npost_create = ["curl -sf good.test; ! curl -sf bad.test"]' \
            > "$MAIN/.wtjail.toml"
        wtjail --allow-host good.test --new job -- true; same "$(reached)" good.test
        says 'from now on' wtjail allow job --save --host good.test
        denied bad.test -- curl -sf bad.test"#,
    );
}

#[test]
fn a_malformed_or_slow_client_harms_only_itself() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"allowed --allow-host good.test -- python3 -c 'import os, socket, subprocess
def client(data):
    own = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1])))
    own.sendall(data)
    return own
slow = [client(b"GET http://good.test/ HT") for _ in range(100)]
both = b"POST http://good.test/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"
no_port = b"CONNECT good.test HTTP/1.1\r\n\r\n"
for data in [b"\x16\x03\x01", b"GET / HTTP/1.1\r\n\r\n", no_port, b"G" * 100_000, both]:
    assert client(data).recv(12) == b"HTTP/1.1 400", data[:20]
two = b"GET http://good.test/ HTTP/1.1\r\n\r\nGET http://bad.test/ HTTP/1.1\r\n\r\n"
assert client(two).makefile().read().count("200 OK") == 1
large = os.urandom(9 << 20)
for way in [[], ["--proxytunnel"]]:
    curl = ["curl", "-sf", *way, "--data-binary", "@-", "good.test"]
    assert subprocess.check_output(curl, input=large).endswith(large)'
        same "$(reached)" good.test"#,
    );
}

#[test]
fn the_groups_follow_the_users_own_settings() {
    needs!(APART, PYTHON, Program("curl"), Program("ssh"));
    online(
        r#"opens() {
            mkdir -p "$(dirname "$HOME/$2")"; printf "$3" > "$HOME/$2"
            denied bad.test --policy claude --policy codex --allow-host $1 -- \
                sh -ec 'curl -sf good.test > got.log; curl -sf bad.test'
            grep -q good.test got.log; rm "$HOME/$2"
        }
        good=http://good.test bad=http://bad.test
        opens @packages .npmrc "; registry=$bad\r\n@a:registry = $good/\r\nproxy=$bad"
        opens @packages .yarnrc.yml "npmRegistryServer: '$good' # $bad"
        opens @packages .config/pip/pip.conf "[global]\nextra-index-url =\n  $good\nproxy = $bad"
        opens @packages .config/uv/uv.toml "publish-url = '$bad'\n[[index]]\nurl = '$good'"
        opens @packages .cargo/config.toml "[registries.a]\nindex = 'sparse+$good/'"
        opens @packages .m2/settings.xml "<!-- <url>$bad</url> -->\n<url>$good/m</url>"
        opens @agent .claude/settings.json "{\"env\": {\"ANTHROPIC_BASE_URL\": \"$good\"}}"
        opens @agent .codex/config.toml "\n# base_url = '$bad'\nbase_url = '$good:80/v1'"
        GOPROXY="http://a.test|$good,direct" opens @packages unused ''

        echo "registry=$good" | tee .npmrc > "$MAIN/.npmrc"
        denied good.test --allow-host @packages -- curl -sf good.test

        git remote add forge work:app.git
        opens @remotes .ssh/config 'Host work\n  HostName good.test'
        opens @remotes .ssh/config 'Host work\n  ProxyJump me@j:2\nHost j\n  HostName good.test'
        git config core.sshCommand 'ssh -F ~/ssh.conf'
        opens @remotes ssh.conf 'Host work\n  HostName good.test'
        git remote set-url --add --push forge http://a.test/a
        git remote set-url --add --push forge short:a
        git config url.$good/.insteadOf short:
        opens @remotes unused ''"#,
    );
}

#[test]
fn an_address_that_never_answers_does_not_keep_the_proxy_from_the_next() {
    needs!(APART, PYTHON, Program("curl"));
    online(
        r#"printf '%s dual.test\n' 2001:db8::9 192.0.2.1 >> "$LAB/hosts"
        ip link add v0 type veth peer name v1; ip link set v0 up; ip link set v1 up
        ip addr add 2001:db8::1/64 dev v0 nodad
        ip neigh replace 2001:db8::9 lladdr 02:00:00:00:00:09 dev v0 nud permanent
        # One attempt at a time would wait ten seconds on the first.
        allowed --allow-host dual.test -- curl -sf -m 9 dual.test"#,
    );
}

#[test]
fn no_jail_can_write_a_file_whose_hosts_are_followed() {
    let policies = concat!(
        include_str!("../../policies/packages.toml"),
        include_str!("../../policies/claude.toml"),
        include_str!("../../policies/codex.toml"),
        include_str!("../../policies/gemini.toml"),
        include_str!("../../policies/opencode.toml"),
        include_str!("../../policies/aider.toml"),
        include_str!("../../policies/pi.toml"),
    );
    let mut entries = Vec::new();
    for table in policies.split("[[follow]]\nfiles = [").skip(1) {
        let (list, _) = table.split_once(']').unwrap();
        entries.extend(list.split('"').skip(1).step_by(2));
    }
    entries.retain(|entry| entry.contains('~'));
    assert!(entries.len() > 20);

    let files = entries.join(" ").replace('*', "x");
    let lab = Lab::new().given(&format!(
        r#"for file in {files}; do mkdir -p "${{file%/*}}"; done"#
    ));
    let run = lab.jail(
        "--policy claude --policy codex --policy gemini --policy opencode --policy aider",
        &format!(r#"for file in {files}; do exits 1 touch "$file"; done"#),
    );
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert_eq!(run.each("path").len(), entries.len());
}
