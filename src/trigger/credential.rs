//! How a sender proves that it knows a Trigger's secret.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderName;
use http::header::AUTHORIZATION;
use sha2::Sha256;

use super::Request;
use crate::api::{SecretKeyRef, TriggerAuth};

/// Where GitHub puts its signature.
pub const SIGNATURE: &str = "x-hub-signature-256";

pub struct Credential {
    pub secret: SecretKeyRef,
    pub header: HeaderName,
    signed: bool,
}

impl Credential {
    pub fn of(auth: &TriggerAuth) -> Result<Self, String> {
        match (&auth.hmac, &auth.bearer) {
            (Some(hmac), None) => {
                let name = hmac.header.as_deref().unwrap_or(SIGNATURE);
                let header = name.parse().map_err(|_| format!("`{name:.100}` is not the name of a header"))?;
                Ok(Self { secret: hmac.secret_from.secret_key_ref.clone(), header, signed: true })
            }
            (None, Some(bearer)) => {
                Ok(Self { secret: bearer.token_from.secret_key_ref.clone(), header: AUTHORIZATION, signed: false })
            }
            _ => Err("it needs exactly one of `hmac` and `bearer`".into()),
        }
    }

    pub fn is_shown(&self, secret: &str, request: &Request) -> bool {
        // A Secret that is made from a file often ends in a newline, which no sender has.
        let secret = secret.trim_end_matches(['\r', '\n']);
        !secret.is_empty() && self.verify(secret.as_bytes(), request).is_some()
    }

    /// Tokens are compared through their MACs, so that the time taken depends on neither's content.
    fn verify(&self, secret: &[u8], request: &Request) -> Option<()> {
        let shown = request.headers.get(&self.header)?.to_str().ok()?;
        let mac = Hmac::<Sha256>::new_from_slice(secret).ok()?;
        if self.signed {
            let mut signature = [0; 32];
            hex::decode_to_slice(shown.strip_prefix("sha256=").unwrap_or(shown), &mut signature).ok()?;
            mac.chain_update(&request.body).verify_slice(&signature).ok()
        } else {
            let (_, token) = shown.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
            let shown = mac.clone().chain_update(token.trim_start()).finalize().into_bytes();
            mac.chain_update(secret).verify_slice(&shown).ok()
        }
    }
}
