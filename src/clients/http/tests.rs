use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Endpoint, Request};
use crate::api::FaultKind;
use crate::clients::testing::{Objects, Server, closed_port};
use crate::clients::{Again, CallError, Clients};

const KEY: &str = "canary/7f3a9c1e5b";

async fn open(objects: &Objects, http: Value) -> Endpoint {
    Endpoint::open(&Clients::new(), objects, &serde_json::from_value(http).unwrap()).await.unwrap()
}

async fn plain(url: &str) -> Endpoint {
    open(&Objects::default(), json!({"url": url})).await
}

async fn call(endpoint: &Endpoint, method: Method, path: &str) -> Result<Value, CallError> {
    let request = Request::new(method, endpoint.url(path)?).json(&json!("body"));
    endpoint.send(request).await?.success().await?.value().await
}

fn redirect(status: u16, to: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [("location", to)]).into_response()
}

#[tokio::test]
async fn the_public_endpoint_never_reaches_loopback() {
    let server = Server::start(|_| "reached").await;
    let public = Endpoint::public(&Clients::new());
    for url in [server.url.clone(), server.url.replace("http", "https")] {
        let error = public.send(Request::new(Method::GET, url.parse().unwrap())).await.err().unwrap();
        assert_eq!(error.fault.kind, FaultKind::Denied);
        assert!(error.fault.message.contains("loopback"), "{error}");
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_connections_credentials_win_and_are_masked_wherever_they_are_echoed() {
    let server = Server::start(|seen| {
        let status = if seen.number == 0 { StatusCode::OK } else { StatusCode::FORBIDDEN };
        let escaped = seen.header("x-key").replace('c', "\\u0063");
        let headers = [("content-type", "application/json".to_owned()), ("x-echo", seen.header("x-key").into())];
        (status, headers, format!(r#"{{"key": "{escaped}", "query": "{}"}}"#, seen.uri.query().unwrap()))
    })
    .await;
    let mut objects = Objects::default();
    let key = objects.secret(&format!("{KEY}\n"));
    let (headers, query) = (json!([{"name": "x-key", "valueFrom": key}]), json!([{"name": "k", "valueFrom": key}]));
    let endpoint =
        open(&objects, json!({"url": format!("{}?v=1", server.url), "headers": headers, "query": query})).await;

    let request = Request::new(Method::GET, endpoint.url("/a?k=mine&b=2").unwrap()).header("x-key", "mine").unwrap();
    let response = endpoint.send(request).await.unwrap();
    assert_eq!(response.details()["headers"]["x-echo"], "***");
    assert_eq!(response.value().await.unwrap(), json!({"key": "***", "query": "b=2&v=1&k=***"}));
    assert_eq!(server.seen()[0].header("x-key"), KEY);

    let error = call(&endpoint, Method::POST, "/a").await.unwrap_err();
    let message = format!(r#"POST {}/a: 403 Forbidden: {{"key":"***","query":"v=1&k=***"}}"#, server.url);
    assert_eq!((error.fault.message, &error.details["statusCode"]), (message, &json!(403)));
}

#[tokio::test]
async fn a_secret_url_is_not_shown() {
    let server = Server::start(|seen| (StatusCode::NOT_FOUND, format!("no {}", seen.uri))).await;
    let mut objects = Objects::default();
    let url = objects.secret(&format!("{}/hooks/T01/x9?sig=abc\n", server.url.replace("//", "//ann:p%40ss@")));
    let error = call(&open(&objects, json!({"urlFrom": url})).await, Method::POST, "").await.unwrap_err();
    assert_eq!(error.fault.message, format!("POST {}/***: 404 Not Found: no /***?sig=***", server.url));
    assert_eq!(server.seen()[0].header("authorization"), "Basic YW5uOnBAc3M=");
}

#[tokio::test]
async fn redirects_are_followed_only_under_the_connections_url() {
    let elsewhere = Server::start(|_| "elsewhere").await;
    let away = format!("{}/api", elsewhere.url);
    let server = Server::start(move |seen| match seen.uri.path() {
        "/api/see" => redirect(303, "end"),
        "/api/keep" => redirect(307, "/api/end"),
        "/api/up" => redirect(302, "/api/%2e%2e/admin"),
        "/api/away" => redirect(307, &away),
        "/api/round" => redirect(308, "round"),
        _ => format!("{} {}", seen.method, seen.body.len()).into_response(),
    })
    .await;
    let endpoint = plain(&format!("{}/api", server.url)).await;
    assert_eq!(call(&endpoint, Method::POST, "see").await.unwrap(), "GET 0");
    assert_eq!(call(&endpoint, Method::POST, "keep").await.unwrap(), "POST 6");
    for path in ["up", "away"] {
        assert_eq!(call(&endpoint, Method::POST, path).await.unwrap_err().fault.kind, FaultKind::Denied);
    }
    assert!(elsewhere.seen().is_empty() && server.seen().iter().all(|seen| seen.uri.path().starts_with("/api/")));
    assert!(call(&endpoint, Method::GET, "round").await.unwrap_err().fault.message.contains("10 redirects"));
    let unfollowed = Request::new(Method::GET, endpoint.url("away").unwrap()).unfollowed([307]);
    assert_eq!(endpoint.send(unfollowed).await.unwrap().status(), 307);
}

#[tokio::test]
async fn a_failure_says_whether_the_request_may_have_been_acted_on() {
    let server = Server::start(|seen| match seen.uri.path()[1..].parse() {
        Ok(status) => (StatusCode::from_u16(status).unwrap(), [("retry-after", "7")]).into_response(),
        Err(_) if seen.uri.path() == "/paid" => redirect(303, "/429"),
        Err(_) => Body::from_stream(stream::iter([Ok("half"), Err(std::io::Error::other("cut"))])).into_response(),
    })
    .await;
    let endpoint = plain(&server.url).await;
    for (path, kind, again) in [
        ("404", FaultKind::Failed, Again::Never),
        ("429", FaultKind::Failed, Again::Always),
        ("503", FaultKind::Failed, Again::IfRepeatable),
        ("paid", FaultKind::Failed, Again::IfRepeatable),
        ("cut", FaultKind::Unavailable, Again::IfRepeatable),
    ] {
        let error = call(&endpoint, Method::POST, path).await.unwrap_err();
        assert_eq!((error.fault.kind, error.again), (kind, again), "{error}");
        assert_eq!(error.retry_after, (path != "cut").then_some(Duration::from_secs(7)));
    }
    let (_port, url) = closed_port();
    let error = call(&plain(&url).await, Method::POST, "").await.unwrap_err();
    assert_eq!((error.fault.kind, error.again), (FaultKind::Unavailable, Again::Always));
    assert!(error.fault.message.contains("refused"), "{error}");
}

#[tokio::test]
async fn a_body_is_read_as_what_it_says_it_is() {
    let cases: [(&str, &[u8], Value); 8] = [
        ("application/problem+json", b"\xef\xbb\xbf{\"a\":1}", json!({"a": 1})),
        ("text/plain", b"{\"a\":1}", json!("{\"a\":1}")),
        ("application/json", b"{broken", json!("{broken")),
        ("application/json", b"", json!("")),
        ("text/html; charset=\"ISO-8859-1\"", b"caf\xe9", json!("café")),
        ("application/json; charset=utf-16le", b"[\x001\x00]\x00", json!([1])),
        ("application/octet-stream", b"plain", json!("plain")),
        ("image/png", b"\x89PNG", json!({"mediaType": "image/png", "data": "iVBORw=="})),
    ];
    for (kind, body, value) in cases {
        let server = Server::start(move |_| ([("content-type", kind)], body)).await;
        assert_eq!(call(&plain(&server.url).await, Method::GET, "").await.unwrap(), value, "{kind}");
    }
}

#[tokio::test]
async fn an_endless_or_silent_body_is_given_up() {
    let server = Server::start(|seen| {
        let megabytes = stream::repeat(Bytes::from(vec![b'a'; 1 << 20])).map(std::io::Result::Ok);
        Body::from_stream(megabytes.take(if seen.number == 0 { 100 } else { 1 }).chain(stream::pending()))
    })
    .await;
    let error = call(&plain(&server.url).await, Method::GET, "").await.unwrap_err();
    assert!(error.fault.message.contains("64 MiB") && error.again == Again::Never, "{error}");
    let impatient = open(&Objects::default(), json!({"url": server.url, "idleTimeout": "50ms"})).await;
    assert_eq!(call(&impatient, Method::GET, "").await.unwrap_err().fault.kind, FaultKind::Timeout);
}

#[tokio::test]
async fn an_oauth2_token_is_shared_until_it_is_refused() {
    let issuer = Server::start(|seen| Json(json!({"access_token": format!("token-number-{}", seen.number)}))).await;
    let server = Server::start(|seen| {
        let revoked = seen.uri.path() == "/later" && seen.header("authorization").ends_with('0');
        (if revoked { StatusCode::UNAUTHORIZED } else { StatusCode::OK }, seen.header("authorization").to_owned())
    })
    .await;
    let mut objects = Objects::default();
    let oauth2 = json!({
        "tokenUrl": issuer.url, "clientId": "a b", "clientSecretFrom": objects.secret("c/d"), "scopes": ["x", "y"],
        "parameters": [{"name": "audience", "value": "api"}],
    });
    let headers = json!([{"name": "x-team", "value": "7"}]);
    let endpoint = open(&objects, json!({"url": server.url, "oauth2": oauth2, "headers": headers})).await;

    let calls = futures::future::try_join_all((0..5).map(|_| call(&endpoint, Method::POST, "now"))).await.unwrap();
    assert_eq!(calls, vec![json!("Bearer ***"); 5]);
    let [asked] = &issuer.seen()[..] else { panic!("{:?}", issuer.seen()) };
    assert_eq!(asked.body, "audience=api&grant_type=client_credentials&scope=x+y");
    assert_eq!((asked.header("authorization"), asked.header("x-team")), ("Basic YStiOmMlMkZk", ""));

    call(&endpoint, Method::POST, "later").await.unwrap();
    assert_eq!(server.seen().last().unwrap().header("authorization"), "Bearer token-number-1");
}

#[tokio::test]
async fn an_issuers_outage_leaves_any_request_safe_to_send_again() {
    let issuer = Server::start(|seen| (StatusCode::BAD_GATEWAY, seen.body.clone())).await;
    let mut objects = Objects::default();
    let secret = objects.secret(KEY);
    let oauth2 = json!({"tokenUrl": issuer.url, "clientId": "a", "clientSecretFrom": secret, "credentialsIn": "body"});
    let endpoint = open(&objects, json!({"url": format!("{}/api", issuer.url), "oauth2": oauth2})).await;
    let error = call(&endpoint, Method::POST, "pay").await.unwrap_err();
    assert!(error.fault.message.ends_with("client_id=a&client_secret=***"), "{error}");
    assert_eq!((error.again, error.details, issuer.seen().len()), (Again::Always, Value::Null, 1));
}

#[tokio::test]
async fn requests_go_through_the_connections_proxy_with_basic_authentication() {
    let proxy = Server::start(|seen| seen.uri.to_string()).await;
    let (_port, url) = closed_port();
    let mut objects = Objects::default();
    let through = json!({"urlFrom": objects.secret(&proxy.url.replace("//", "//bob:gate@"))});
    let basic = json!({"username": "ann", "passwordFrom": objects.secret(" pass \n")});
    let endpoint = open(&objects, json!({"url": url, "proxy": through, "basicAuth": basic})).await;
    assert_eq!(call(&endpoint, Method::GET, "a").await.unwrap(), format!("{url}/a"));
    let seen = &proxy.seen()[0];
    assert_eq!(seen.header("proxy-authorization"), "Basic Ym9iOmdhdGU=");
    assert_eq!(seen.header("authorization"), "Basic YW5uOiBwYXNzIA==");
}

#[tokio::test]
async fn a_private_ca_and_a_client_certificate_open_mutual_tls() {
    let [ours, theirs] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(ours.cert.der().clone()).unwrap();
    let clients = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(clients.build().unwrap());
    let key = theirs.signing_key.serialize_der().try_into().unwrap();
    let config = config.with_single_cert(vec![theirs.cert.der().clone()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut socket) = acceptor.accept(socket).await else { continue };
            let mut request = Vec::new();
            while !request.ends_with(b"\"body\"") && socket.read_buf(&mut request).await.unwrap() > 0 {}
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await.unwrap();
        }
    });

    let mut objects = Objects::default();
    let (cert, key) = (objects.secret(&ours.cert.pem()), objects.secret(&ours.signing_key.serialize_pem()));
    let with = async |tls| call(&open(&objects, json!({"url": url, "tls": tls})).await, Method::POST, "").await;
    assert_eq!(with(json!({"ca": theirs.cert.pem(), "certFrom": cert, "keyFrom": key})).await.unwrap(), "ok");
    let untrusted = with(json!({"caFrom": cert})).await.unwrap_err();
    assert!(untrusted.fault.message.contains("certificate") && untrusted.again == Again::Never, "{untrusted}");
    assert!(with(json!({"ca": "nonsense"})).await.unwrap_err().fault.message.contains("`tls.ca`"));
}

#[tokio::test]
async fn an_endless_stream_is_limited_by_the_event_and_not_as_a_whole() {
    for (byte, passes) in [(b'\n', true), (b'x', false)] {
        let mebibyte = Ok::<_, std::convert::Infallible>(Bytes::from(vec![byte; 1 << 20]));
        let server = Server::start(move |_| Body::from_stream(stream::repeat(mebibyte.clone()).take(65))).await;
        let endpoint = plain(&server.url).await;
        let response = endpoint.send(Request::new(Method::GET, endpoint.url("").unwrap())).await.unwrap();
        assert_eq!(response.endless().bytes().await.is_ok(), passes);
    }
}
