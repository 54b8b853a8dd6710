//! AWS Signature Version 4, for Bedrock.

use http::Method;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use sha2::{Digest, Sha256};
use url::Url;

use crate::api::{Fault, ModelSpec};
use crate::clients::Catalog;
use crate::clients::http::{Endpoint, Request};

pub(super) struct Signer {
    keys: AwsCredential,
    region: String,
}

impl Signer {
    /// The Model's keys, if it has any. They are read through its endpoint, which then masks them.
    pub async fn open(endpoint: &mut Endpoint, catalog: &dyn Catalog, spec: &ModelSpec) -> Result<Option<Self>, Fault> {
        let Some(aws) = spec.aws.as_ref().filter(|aws| aws.secret_access_key_from.is_some()) else { return Ok(None) };
        let keys = AwsCredential {
            key_id: endpoint.twin(catalog, aws.access_key_id.as_deref(), &aws.access_key_id_from).await?,
            secret_key: endpoint.twin(catalog, None, &aws.secret_access_key_from).await?,
            token: Some(endpoint.twin(catalog, None, &aws.session_token_from).await?).filter(|token| !token.is_empty()),
        };
        if !keys.key_id.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Fault::failed("`aws.accessKeyId` holds a space or a character that is not ASCII"));
        }
        Ok(Some(Self { keys, region: aws.region.clone() }))
    }

    /// A request with the headers that sign it, once it is given this body.
    pub fn post(&self, url: Url, body: &[u8]) -> Result<Request, Fault> {
        let signed = http::Request::post(url.as_str()).body(HttpRequestBody::empty());
        let mut signed: HttpRequest = signed.map_err(Fault::failed)?;
        let authorizer = AwsAuthorizer::new(&self.keys, "bedrock", &self.region);
        let unsigned = |error| Fault::failed(format!("the request cannot be signed with these AWS keys: {error}"));
        authorizer.try_authorize(&mut signed, Some(&Sha256::digest(body))).map_err(unsigned)?;
        signed.headers().iter().try_fold(Request::new(Method::POST, url), |request, (name, value)| {
            request.header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()))
        })
    }
}
