//! The client credentials grant of OAuth 2.0 (RFC 6749, section 4.4).

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::{Endpoint, Request, Response};
use crate::api::{CredentialsIn, Fault, OAuth2};
use crate::clients::shared::Shared;
use crate::clients::{Again, CallError};

/// How long a token is kept at most, and if its issuer does not say.
const LONGEST_LIFE: Duration = Duration::from_secs(3_600);

/// All that decides which token is issued.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Grant {
    url: Url,
    form: Vec<(String, String)>,
    basic: Option<[String; 2]>,
}

struct Token {
    value: String,
    renew_at: Instant,
}

/// The tokens of a process. They are held in memory only.
#[derive(Clone, Default)]
pub(in crate::clients) struct Tokens(Shared<Grant, Mutex<Option<Token>>>);

impl Grant {
    pub fn new(oauth2: &OAuth2, id: String, secret: String, mut form: Vec<(String, String)>) -> Result<Self, Fault> {
        form.push(("grant_type".into(), "client_credentials".into()));
        if !oauth2.scopes.is_empty() {
            form.push(("scope".into(), oauth2.scopes.join(" ")));
        }
        let basic = match oauth2.credentials_in {
            CredentialsIn::Header => {
                Some([id, secret].map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect()))
            }
            CredentialsIn::Body => {
                form.extend([("client_id".into(), id), ("client_secret".into(), secret)]);
                None
            }
        };
        Ok(Self { url: oauth2.token_url.parse().map_err(Fault::failed)?, form, basic })
    }

    /// Sends a request with a token. If one that was kept has been revoked, the service did not act on the request,
    /// and it is sent once more with a new one.
    pub async fn send(&self, endpoint: &Endpoint, request: Request) -> Result<Response, CallError> {
        let mut endpoint = endpoint.clone();
        let mut refused = None;
        loop {
            let (token, is_new) = self.token(&endpoint, refused.as_deref()).await?;
            endpoint.mask.add(&token);
            endpoint.set_header(AUTHORIZATION.as_str(), &format!("Bearer {token}"))?;
            let response = endpoint.exchange(request.clone()).await?;
            let revoked = response.status() == StatusCode::UNAUTHORIZED && response.again == Again::Always;
            if !revoked || is_new || refused.is_some() {
                return Ok(response);
            }
            refused = Some(token);
        }
    }

    /// A token other than the `refused` one, and whether it was issued just now.
    async fn token(&self, endpoint: &Endpoint, refused: Option<&str>) -> Result<(String, bool), CallError> {
        let slot = endpoint.clients.tokens.0.get(self.clone(), Mutex::default);
        // Held during the request, so that a hundred calls at once ask for one token.
        let mut slot = slot.lock().await;
        if let Some(token) =
            slot.as_ref().filter(|token| Instant::now() < token.renew_at && Some(&*token.value) != refused)
        {
            return Ok((token.value.clone(), false));
        }
        let token = self.issue(endpoint).await.map_err(|error| {
            // The request that needed the token was never sent, and the issuer's status is not its status.
            let again = if error.again == Again::Never { Again::Never } else { Again::Always };
            CallError { again, details: Value::Null, ..error.context("no OAuth2 token") }
        })?;
        Ok((slot.insert(token).value.clone(), true))
    }

    async fn issue(&self, endpoint: &Endpoint) -> Result<Token, CallError> {
        let mut issuer = endpoint.sibling(self.url.clone());
        if let Some([id, secret]) = &self.basic {
            issuer.authorize_as(id, secret)?;
        }
        let request =
            Request::new(Method::POST, self.url.clone()).header("accept", "application/json")?.form(&self.form);
        let (asked, described) = (Instant::now(), issuer.describe(&request));
        let body = issuer.exchange(request).await?.success().await?.bytes().await?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let value = body["access_token"].as_str().filter(|token| !token.is_empty());
        let value = value.ok_or_else(|| Fault::failed(format!("{described}: the answer has no `access_token`")))?;
        let seconds = body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        let life = seconds.map_or(LONGEST_LIFE, Duration::from_secs).min(LONGEST_LIFE);
        Ok(Token { value: value.into(), renew_at: asked + life.mul_f32(0.9) })
    }
}
