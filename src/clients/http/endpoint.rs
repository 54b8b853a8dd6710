//! Where requests may go, and what goes with them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode_str;
use url::Url;

use super::boundary::{Boundary, Unjoined};
use super::oauth2::Grant;
use super::request::{Request, header};
use super::response::{Response, silence};
use super::transport::{self, Transport};
use crate::api::{ConnectionSpec, Fault, FaultKind, HttpAccess, HttpConnection, Kind, NamedValue, SecretSource};
use crate::clients::{Again, CallError, Catalog, Clients, Mask};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 10;

/// The public internet, or one service with its credentials.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) clients: Clients,
    boundary: Boundary,
    transport: Transport,
    headers: HeaderMap,
    query: Vec<(String, String)>,
    grant: Option<Box<Grant>>,
    idle_timeout: Duration,
    pub(super) mask: Mask,
}

/// All that decides which service an endpoint reaches, and as whom. It holds credentials, and so has no `Debug`.
#[derive(PartialEq, Eq, Hash)]
pub struct Identity(Boundary, Transport, Vec<(HeaderName, HeaderValue)>, Vec<(String, String)>, Option<Box<Grant>>);

impl Endpoint {
    /// For URLs that a Flow or a model chose: public HTTPS, and nothing else.
    pub fn public(clients: &Clients) -> Self {
        Self {
            clients: clients.clone(),
            boundary: Boundary::Public,
            transport: Transport { guarded: true, ..Transport::default() },
            headers: HeaderMap::new(),
            query: Vec::new(),
            grant: None,
            idle_timeout: IDLE_TIMEOUT,
            mask: Mask::default(),
        }
    }

    /// The `http` Connection of this name, or without a name the [`Self::public`] internet.
    pub async fn named(clients: &Clients, catalog: &dyn Catalog, connection: Option<&str>) -> Result<Self, Fault> {
        let Some(name) = connection else { return Ok(Self::public(clients)) };
        let spec: ConnectionSpec = catalog.require(Kind::Connection, name).await?;
        let http =
            spec.http.ok_or_else(|| Fault::failed(format!("Connection `{name}` is not an `http` Connection")))?;
        Self::of_connection(clients, catalog, name, &http).await
    }

    /// [`Self::open`], with the name of the Connection in any error.
    pub async fn of_connection(
        clients: &Clients,
        catalog: &dyn Catalog,
        name: &str,
        service: &HttpConnection,
    ) -> Result<Self, Fault> {
        let opened = Self::open(clients, catalog, service).await;
        opened.map_err(|fault| Fault::new(fault.kind, format!("Connection `{name}`: {fault}")))
    }

    /// A service that a Connection or Model describes, with its Secrets read. It may be at any address.
    pub async fn open(clients: &Clients, catalog: &dyn Catalog, service: &HttpConnection) -> Result<Self, Fault> {
        if let Some(problem) = service.problems().first() {
            return Err(Fault::failed(problem));
        }
        let mut endpoint = Self { transport: Transport::default(), ..Self::public(clients) };
        let mut base = endpoint.secret_url(catalog, "url", service.url.as_deref(), &service.url_from).await?;
        if !base.username().is_empty() || base.password().is_some() {
            endpoint.authorize_as(&decoded(base.username()), &decoded(base.password().unwrap_or_default()))?;
            base = without_credentials(&base);
        }
        endpoint.query.extend(base.query_pairs().into_owned());
        base.set_query(None);
        endpoint.boundary = Boundary::Under(base);
        endpoint.configure(catalog, &service.access).await?;
        Ok(endpoint)
    }

    async fn configure(&mut self, catalog: &dyn Catalog, access: &HttpAccess) -> Result<(), Fault> {
        self.idle_timeout = access.idle_timeout.map_or(IDLE_TIMEOUT, |timeout| timeout.0);
        let query = self.named_values(catalog, &access.query).await?;
        self.query.extend(query);
        for (name, value) in self.named_values(catalog, &access.headers).await? {
            let (name, mut value) = header(&name, &value)?;
            value.set_sensitive(true);
            self.headers.append(name, value);
        }
        if let Some(source) = &access.bearer_token_from {
            let token = self.secret(catalog, source).await?;
            self.set_header(AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))?;
        }
        if let Some(basic) = &access.basic_auth {
            let user = self.twin(catalog, basic.username.as_deref(), &basic.username_from).await?;
            let password = self.twin(catalog, None, &basic.password_from).await?;
            self.authorize_as(&user, &password)?;
        }
        if let Some(oauth2) = &access.oauth2 {
            let id = self.twin(catalog, oauth2.client_id.as_deref(), &oauth2.client_id_from).await?;
            let secret = self.secret(catalog, &oauth2.client_secret_from).await?;
            let parameters = self.named_values(catalog, &oauth2.parameters).await?;
            self.grant = Some(Box::new(Grant::new(oauth2, id, secret, parameters)?));
        }
        if let Some(proxy) = &access.proxy {
            let url = self.secret_url(catalog, "proxy.url", proxy.url.as_deref(), &proxy.url_from).await?;
            self.transport.proxy = Some(url.into());
        }
        if let Some(tls) = &access.tls {
            // These are never sent as text, so there is nothing to mask.
            self.transport.ca = match &tls.ca_from {
                Some(source) => Some(catalog.require_secret(&source.secret_key_ref).await?),
                None => tls.ca.clone(),
            };
            for source in [&tls.cert_from, &tls.key_from].into_iter().flatten() {
                let pem = catalog.require_secret(&source.secret_key_ref).await?;
                self.transport.identity.get_or_insert_default().extend([&pem, "\n"]);
            }
        }
        Ok(())
    }

    /// Reads a value that is about to be sent, and masks it from now on. The line break that `echo` leaves at the end
    /// of so many Secrets is dropped.
    pub async fn secret(&mut self, catalog: &dyn Catalog, source: &SecretSource) -> Result<String, Fault> {
        let value = catalog.require_secret(&source.secret_key_ref).await?;
        self.mask.add(&value);
        Ok(value.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// The value of a field or of its secret twin; empty if neither is set.
    pub async fn twin(
        &mut self,
        catalog: &dyn Catalog,
        plain: Option<&str>,
        source: &Option<SecretSource>,
    ) -> Result<String, Fault> {
        match source {
            Some(source) => self.secret(catalog, source).await,
            None => Ok(plain.unwrap_or_default().into()),
        }
    }

    async fn named_values(
        &mut self,
        catalog: &dyn Catalog,
        items: &[NamedValue],
    ) -> Result<Vec<(String, String)>, Fault> {
        let mut pairs = Vec::new();
        for item in items {
            pairs.push((item.name.clone(), self.twin(catalog, item.value.as_deref(), &item.value_from).await?));
        }
        Ok(pairs)
    }

    /// A URL. If it is secret, so is each part of it in which a credential could be.
    async fn secret_url(
        &mut self,
        catalog: &dyn Catalog,
        field: &str,
        plain: Option<&str>,
        source: &Option<SecretSource>,
    ) -> Result<Url, Fault> {
        let url = Url::parse(&self.twin(catalog, plain, source).await?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Fault::failed(format!("`{field}From` is not an http:// or https:// URL")))?;
        if source.is_some() {
            // Shorter segments are words such as `services`, which data may hold too.
            let tokens = url.path().split('/').filter(|segment| segment.len() >= 16);
            let parts = tokens.chain([url.path().trim_matches('/')]).chain(url.password()).map(decoded);
            parts.chain(url.query_pairs().map(|(_, value)| value.into())).for_each(|part| self.mask.add(&part));
        }
        Ok(url)
    }

    /// Sends a header with every request. A value that is secret has to come from [`Self::secret`].
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), Fault> {
        let (name, mut value) = header(name, value)?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    pub(super) fn authorize_as(&mut self, user: &str, password: &str) -> Result<(), Fault> {
        let value = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        self.mask.add(&value);
        self.set_header(AUTHORIZATION.as_str(), &value)
    }

    /// Another URL, reached the same way but with none of this endpoint's credentials.
    pub(super) fn sibling(&self, url: Url) -> Self {
        let (headers, query) = Default::default();
        Self { boundary: Boundary::Under(url), headers, query, grant: None, ..self.clone() }
    }

    /// A URL that the service itself has named, with the same credentials. One on another origin is `denied`.
    pub fn beside(&self, url: &Url) -> Result<Self, Fault> {
        match &self.boundary {
            Boundary::Under(base) if base.scheme() == url.scheme() && base.origin() == url.origin() => {
                Ok(Self { boundary: Boundary::Under(without_credentials(url)), ..self.clone() })
            }
            _ => self.check(url, "").map(|()| self.clone()),
        }
    }

    /// What has to be equal for two endpoints to share a session.
    pub fn identity(&self) -> Identity {
        let headers = self.headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        Identity(self.boundary.clone(), self.transport.clone(), headers, self.query.clone(), self.grant.clone())
    }

    /// Hides the Secret values that it sends.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// The URL for a path under the service's own, or for a whole URL. One that is out of bounds is `denied`.
    pub fn url(&self, path: &str) -> Result<Url, Fault> {
        let url = self.boundary.join(path).map_err(|unjoined| {
            let path = self.mask.excerpt(path);
            match unjoined {
                Unjoined::Invalid(error) => Fault::failed(format!("`{path}` is not a URL: {error}")),
                Unjoined::Climbs => Fault::new(FaultKind::Denied, format!("the path `{path}` has a `.` or `..` in it")),
            }
        })?;
        self.check(&url, "")?;
        Ok(url)
    }

    fn check(&self, url: &Url, how: &str) -> Result<(), Fault> {
        let denied = |why| Fault::new(FaultKind::Denied, format!("{how}{} is denied: {why}", self.shown(url)));
        self.boundary.check(url).map_err(denied)
    }

    fn shown(&self, url: &Url) -> String {
        self.mask.excerpt(without_credentials(url).as_str())
    }

    /// The method and URL of a request, fit for logs and status.
    pub fn describe(&self, request: &Request) -> String {
        format!("{} {}", request.method, self.shown(&request.url))
    }

    /// Makes one try, following redirects. Any status is an answer: see [`Response::success`].
    pub async fn send(&self, request: Request) -> Result<Response, CallError> {
        match &self.grant {
            Some(grant) => grant.send(self, request).await,
            None => self.exchange(request).await,
        }
    }

    pub(super) async fn exchange(&self, mut request: Request) -> Result<Response, CallError> {
        self.check(&request.url, "")?;
        let described = self.describe(&request);
        let mut again = Again::Always;
        for _ in 0..=MOST_REDIRECTS {
            let failed = |error: CallError| CallError { again: error.again.min(again), ..error.context(&described) };
            let inner = self.hop(&request).await.map_err(failed)?;
            let status = inner.status();
            let follows =
                matches!(status.as_u16(), 301..=303 | 307 | 308) && !request.unfollowed.contains(&status.as_u16());
            let Some(location) = inner.headers().get(LOCATION).filter(|_| follows) else {
                let (mask, idle_timeout) = (self.mask.clone(), self.idle_timeout);
                return Ok(Response {
                    inner,
                    request: described,
                    mask,
                    idle_timeout,
                    again,
                    bytes_read: 0,
                    is_endless: false,
                });
            };
            let next = request.url.join(&String::from_utf8_lossy(location.as_bytes()));
            let next = next.map_err(|error| Fault::failed(format!("{described}: a redirect has no URL: {error}")))?;
            self.check(&next, &format!("{described}: the redirect to "))?;
            request.redirect(status, next);
            // The server that redirected may have acted first, whatever becomes of the next request.
            again = Again::IfRepeatable;
        }
        Err(Fault::failed(format!("{described}: more than {MOST_REDIRECTS} redirects")).into())
    }

    async fn hop(&self, request: &Request) -> Result<reqwest::Response, CallError> {
        let mut url = request.url.clone();
        let is_ours = |name: &str| self.query.iter().any(|(ours, _)| ours == name);
        if request.url.query_pairs().any(|(name, _)| is_ours(&name)) {
            url.query_pairs_mut().clear().extend_pairs(request.url.query_pairs().filter(|(name, _)| !is_ours(name)));
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let client = self.clients.transports.client(&self.transport, url.scheme() == "https").await?;
        let mut builder = client.request(request.method.clone(), url);
        builder = builder.headers(request.headers.clone()).headers(self.headers.clone());
        if let Some(body) = request.body.clone().filter(|body| !body.is_empty()) {
            builder = builder.body(body);
        } else if matches!(request.method, Method::POST | Method::PUT | Method::PATCH) {
            // Many servers answer 411 without it.
            builder = builder.header(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let sent = tokio::time::timeout(self.idle_timeout, builder.send()).await;
        sent.map_err(|_| silence(self.idle_timeout))?.map_err(|error| transport::failure(error, &self.mask))
    }
}

fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8_lossy().into()
}

fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // Both fail only for a URL that can hold no credentials.
    url.set_password(None).and_then(|()| url.set_username("")).ok();
    url
}
