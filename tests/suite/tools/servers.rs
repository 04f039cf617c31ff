//! Real servers and a real browser under `own-ports`, while the operator has the same port.

use crate::lab::Lab;
use crate::needs::needs;
use crate::own_ports::with_servers;

/// Runs `script` under all that `init` turns on, with the main checkout's server on `port`.
#[track_caller]
fn beside_the_operator(lab: &Lab, port: u16, script: &str) {
    lab.write("$LAB/script", script);
    with_servers(
        lab,
        &format!(
            r#"(cd "$MAIN"; serve :: {port})
            own "$(cat "$LAB/script")" --policy guarded --policy no-cloud --timeout 60s
            same "$(get localhost:{port})" app"#
        ),
    );
}

#[test]
fn vite_and_chromium() {
    needs!(APART, PYTHON, Program("vite"), Program("chromium"));
    let lab = Lab::new();
    lab.write(
        "$WT/index.html",
        r#"<body><script type="module" src="/main.ts"></script>"#,
    );
    lab.write(
        "$WT/main.ts",
        "const n: number = 21; document.body.append(`is ${n * 2}`);",
    );
    beside_the_operator(
        &lab,
        5173,
        r#"vite --strictPort > said & until grep -q Local said; do sleep 0.1; done
        grep "$((WTJAIL_PORT + 9))" said
        chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
            --dump-dom http://localhost:5173 > page
        grep 'is 42' page"#,
    );
}

#[test]
fn flask_through_a_reload() {
    needs!(APART, Probe("Flask", "/usr/bin/python3 -c 'import flask'"));
    let lab = Lab::new();
    let app = "import flask\napp = flask.Flask(__name__)\napp.get('/')(lambda: 'first')\n";
    lab.write("$WT/app.py", app);
    beside_the_operator(
        &lab,
        5000,
        r#"/usr/bin/python3 -m flask --debug run 2> said &
        until grep -q PIN said; do sleep 0.1; done
        same "$(get localhost:5000)" first
        sed -i s/first/second/ app.py
        until [ "$(get localhost:5000)" = second ]; do touch app.py; sleep 1.5; done"#,
    );
}

#[test]
fn the_jvm() {
    needs!(APART, PYTHON, Program("java"), Program("javac"));
    let lab = Lab::new();
    lab.write(
        "$WT/Main.java",
        r#"import java.net.*;
        class Main {
            public static void main(String[] arguments) throws Exception {
                var address = new InetSocketAddress(8080);
                var server = com.sun.net.httpserver.HttpServer.create(address, 0);
                server.createContext("/", exchange -> exchange.sendResponseHeaders(204, -1));
                server.start();
                var reply = (HttpURLConnection) URI.create("http://localhost:8080").toURL()
                    .openConnection();
                System.out.print(reply.getResponseCode());
                System.exit(0);
            }
        }"#,
    );
    beside_the_operator(&lab, 8080, r#"same "$(java Main.java)" 204"#);
}

#[test]
fn redis_through_a_restart() {
    needs!(APART, PYTHON, Program("redis-server"));
    beside_the_operator(
        &Lab::new(),
        6379,
        r#"start() { redis-server > said & until grep -q Ready said; do sleep 0.05; done; rm said; }
        start; redis-cli set n 42; redis-cli shutdown save; wait $!
        start; same "$(redis-cli get n) $(redis-cli -h ::1 get n)" '42 42'"#,
    );
}
