//! Parsing heads and framing bodies, in memory.

use super::body::Body;
use super::http::{ProxyRequest, read_head, response};

fn parse(head: &str) -> ProxyRequest {
    ProxyRequest::parse(head.as_bytes()).unwrap()
}

fn why_refused(head: &str) -> String {
    let error = ProxyRequest::parse(head.as_bytes()).unwrap_err();
    error.to_string()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_head_is_read_to_its_empty_line_and_no_further() {
    for head in ["GET / HTTP/1.1\r\nA: b\r\n\r\n", "GET / HTTP/1.1\n\n"] {
        let message = format!("{head}body");
        let mut source = message.as_bytes();

        assert_eq!(text(read_head(&mut source).unwrap()), head);
        assert_eq!(source, b"body");
    }
}

#[test]
fn a_head_that_is_cut_short_too_long_or_not_http_is_refused() {
    let too_long = format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(64 << 10));
    for message in ["", "GET / HTTP/1.1\r\n", "\x16\x03\x01\n\n", &too_long] {
        assert!(read_head(&mut message.as_bytes()).is_err());
    }
}

#[test]
fn a_tunnel_names_a_host_and_a_port() {
    let request = parse("CONNECT Example.TEST.:443 HTTP/1.1\r\n\r\n");
    assert_eq!(request.host.and_port(request.port), "example.test:443");
    assert_eq!(request.plain, None);

    let without_port = why_refused("CONNECT example.test HTTP/1.1\r\n\r\n");
    assert_eq!(without_port, "CONNECT needs a port");
}

#[test]
fn a_plain_request_is_passed_on_for_the_host_of_its_url() {
    let request = parse(
        "GET http://user@a.test?q HTTP/1.0\r\nHost: b.test\r\nConnection: keep-alive\r\n\
         Proxy-Authorization: made-up\r\nAccept: */*\r\n\r\n",
    );
    assert_eq!(request.host.and_port(request.port), "a.test:80");

    let plain = request.plain.unwrap();
    assert_eq!(
        text(plain.head(None)),
        "GET /?q HTTP/1.0\r\nHost: a.test\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    );
    assert_eq!(
        text(plain.head(Some("Added: 1\r\n"))),
        "GET http://a.test/?q HTTP/1.0\r\nHost: a.test\r\nAdded: 1\r\nAccept: */*\r\n\
         Connection: close\r\n\r\n"
    );
}

#[test]
fn a_plain_request_needs_a_whole_http_url() {
    for target in ["/", "https://a.test/", "a.test:80"] {
        let why = why_refused(&format!("GET {target} HTTP/1.1\r\n\r\n"));
        assert!(why.starts_with("this is a proxy"), "{target}: {why}");
    }
}

#[test]
fn a_body_must_have_one_clear_length() {
    let head = |headers| format!("POST http://a.test/ HTTP/1.1\r\n{headers}\r\n\r\n");
    let body = |headers| parse(&head(headers)).plain.unwrap().body;

    assert_eq!(body("A: b"), Body::Length(0));
    assert_eq!(body("content-length: 12"), Body::Length(12));
    assert_eq!(body("Transfer-Encoding: Chunked"), Body::Chunked);
    for unclear in [
        "Content-Length: +1",
        "Content-Length: 1\r\nContent-Length: 1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
    ] {
        let why = why_refused(&head(unclear));
        assert_eq!(why, "the length of its body is unclear");
    }
}

#[test]
fn a_body_is_copied_to_its_end_and_no_further() {
    let chunks = "3\r\na\nb\r\n0\r\nTrailer: 1\r\n\r\n";
    for (body, content) in [(Body::Length(3), "abc"), (Body::Chunked, chunks)] {
        let message = format!("{content}GET");
        let mut copied = Vec::new();
        body.copy(&mut message.as_bytes(), &mut copied).unwrap();
        assert_eq!(text(copied), content);

        let mut cut_short = &content.as_bytes()[..content.len() - 1];
        let error = body.copy(&mut cut_short, &mut Vec::new()).unwrap_err();
        assert_eq!(error.to_string(), "the body ends early");
    }
}

#[test]
fn only_a_final_response_closes_the_connection() {
    let interim = response(b"HTTP/1.1 100 Continue\r\n\r\n").unwrap();
    assert_eq!(text(interim.for_client), "HTTP/1.1 100 Continue\r\n\r\n");

    let last = response(b"HTTP/1.1 404 No\r\nKeep-Alive: 5\r\nA: b\r\n\r\n").unwrap();
    assert_eq!(last.status, 404);
    assert_eq!(
        text(last.for_client),
        "HTTP/1.1 404 No\r\nA: b\r\nConnection: close\r\n\r\n"
    );
}
