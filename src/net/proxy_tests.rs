//! The proxy between a client and a server that each test sets up on loopback.

use super::*;

struct FixedGate {
    admits: bool,
}

const OPEN: FixedGate = FixedGate { admits: true };
const CLOSED: FixedGate = FixedGate { admits: false };

impl Gate for FixedGate {
    fn admits(&self, _: SocketAddr, _: &Host, _: u16) -> bool {
        self.admits
    }

    fn refuse(&self, _: SocketAddr, _: &Host, _: u16, denial: HostDenial) -> String {
        format!("{denial:?}")
    }
}

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Starts a proxy, and returns the connection of a client that has sent it `request`.
fn send(request: &str, gate: FixedGate, upstreams: Upstreams) -> TcpStream {
    let (listener, address) = listen();
    let proxy = Arc::new(Proxy {
        listener,
        port: address.port(),
        upstreams,
        names: Names::default(),
    });
    proxy.start(Arc::new(gate)).unwrap();

    let client = TcpStream::connect(address).unwrap();
    say_last(&client, request);
    client
}

/// Sends `text`, and then the end of the stream.
fn say_last(mut stream: &TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
}

fn read_all(stream: &TcpStream) -> String {
    io::read_to_string(DeadlineReader::new(stream, HEAD_TIMEOUT)).unwrap()
}

fn assert_never_reached(server: &TcpListener) {
    server.set_nonblocking(true).unwrap();
    let error = server.accept().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::WouldBlock);
}

fn users_proxy_at(address: SocketAddr) -> Upstreams {
    let url = format!("http://user:made-up@{address}");
    Upstreams::from_variables(&|name| (name == "all_proxy").then(|| url.clone())).unwrap()
}

#[test]
fn an_admitted_tunnel_carries_bytes_both_ways() {
    let (server, address) = listen();
    let request = format!("CONNECT {address} HTTP/1.1\r\n\r\nping");
    let client = send(&request, OPEN, Upstreams::default());

    let (server, _) = server.accept().unwrap();
    assert_eq!(read_all(&server), "ping");
    say_last(&server, "pong");

    let expected = "HTTP/1.1 200 Connection established\r\n\r\npong";
    assert_eq!(read_all(&client), expected);
}

#[test]
fn only_the_first_plain_request_on_a_connection_is_passed_on() {
    let (server, address) = listen();
    let request = format!("PUT http://{address}/a HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi");
    let client = send(&request.repeat(2), OPEN, Upstreams::default());

    let (server, _) = server.accept().unwrap();
    say_last(
        &server,
        "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n\r\ndone",
    );

    assert_eq!(
        read_all(&server),
        format!(
            "PUT /a HTTP/1.1\r\nHost: {address}\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi"
        )
    );
    assert_eq!(
        read_all(&client),
        "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\ndone"
    );
}

#[test]
fn a_refused_host_is_never_connected_to() {
    let (server, address) = listen();
    let request = format!("CONNECT {address} HTTP/1.1\r\n\r\n");

    let client = send(&request, CLOSED, Upstreams::default());

    assert_eq!(
        read_all(&client),
        "HTTP/1.1 403 Forbidden\r\nContent-Length: 17\r\nConnection: close\r\n\r\n\
         wtjail: Unlisted\n"
    );
    assert_never_reached(&server);
}

#[test]
fn the_users_own_proxy_is_refused_even_if_it_is_listed() {
    let (users_proxy, address) = listen();
    let request = format!("CONNECT {address} HTTP/1.1\r\n\r\n");

    let client = send(&request, OPEN, users_proxy_at(address));

    assert!(read_all(&client).ends_with("wtjail: UsersProxy\n"));
    assert_never_reached(&users_proxy);
}

#[test]
fn a_request_that_is_not_for_a_proxy_is_told_so() {
    let client = send("GET / HTTP/1.1\r\n\r\n", CLOSED, Upstreams::default());

    assert!(read_all(&client).starts_with("HTTP/1.1 400 Bad Request\r\n"));
}

#[test]
fn nothing_more_reaches_a_users_proxy_that_refused_a_tunnel() {
    let (listener, address) = listen();
    let connect = || {
        let near = TcpStream::connect(address).unwrap();
        (near, listener.accept().unwrap().0)
    };
    let (client, to_client) = connect();
    let (to_users_proxy, users_proxy) = connect();
    let request = ProxyRequest::parse(b"CONNECT a.test:443 HTTP/1.1\r\n\r\n").unwrap();
    let upstreams = users_proxy_at(address);
    say_last(&users_proxy, "HTTP/1.1 407 No\r\n\r\nwhy");

    let exchange = Exchange {
        request: &request,
        read_ahead: b"early bytes",
        client: &to_client,
        server: &to_users_proxy,
        upstream: upstreams.for_request(&request),
    };
    exchange.run().unwrap();

    assert_eq!(
        read_all(&users_proxy),
        "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\
         Proxy-Authorization: Basic dXNlcjptYWRlLXVw\r\n\r\n"
    );
    assert_eq!(read_all(&client), "HTTP/1.1 407 No\r\n\r\nwhy");
}

#[test]
fn a_name_is_refused_if_any_of_its_addresses_is_link_local() {
    // These are only compared. Nothing is looked up or connected to.
    let addresses = ["192.0.2.1:80", "[fe80::7]:80"].map(|text| text.parse().unwrap());
    let name = Host::Name("a.test".into());

    assert!(refuse_link_local(&name, &addresses[..1]).is_ok());
    assert!(refuse_link_local(&name, &addresses).is_err());
    assert!(refuse_link_local(&Host::Address(addresses[1].ip()), &addresses[1..]).is_ok());
}
