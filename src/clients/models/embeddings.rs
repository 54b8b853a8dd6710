//! Turns texts into vectors.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::model::{BYTES_PER_TOKEN, Model, blame};
use super::providers::Embedder;
use super::stream::{not_understood, reported_error};
use crate::api::{Fault, Kind, ModelSpec, Usage};
use crate::clients::{CallError, Catalog, Clients};

/// Requests that one call has in flight, where its texts need several.
const AT_ONCE: usize = 4;

/// What texts are embedded for. Some models place a question differently from the passages that answer it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To be found.
    Document,
    /// To search with.
    Query,
}

/// The result of [`embed`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Embeddings {
    /// One for each text, in order, all of one length.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens that the texts were, and their cost.
    pub usage: Usage,
}

/// One try at the vectors of these texts, in as many requests as the provider needs.
///
/// `fallbacks` are not used: another model's vectors cannot be compared with this one's.
pub async fn embed(
    clients: &Clients,
    catalog: &dyn Catalog,
    name: &str,
    texts: &[&str],
    purpose: Purpose,
) -> Result<Embeddings, CallError> {
    let spec: ModelSpec = catalog.require(Kind::Model, name).await?;
    let embedding = async {
        let model = Model::open(clients, catalog, name, &spec).await?;
        let embedder = model.protocol.embedder().ok_or_else(|| Fault::failed("its provider has no embeddings"))?;
        let batches: Vec<_> =
            texts.chunks(embedder.batch(&spec)).map(|texts| batch(&model, embedder, texts, purpose)).collect();
        let (mut all, mut batches) = (Embeddings::default(), stream::iter(batches).buffered(AT_ONCE));
        while let Some(Embeddings { vectors, usage }) = batches.try_next().await? {
            all.vectors.extend(vectors);
            all.usage += usage;
        }
        let wanted = spec.dimensions.map(|length| length as usize).or(all.vectors.first().map(Vec::len)).unwrap_or(0);
        match all.vectors.iter().find(|vector| vector.len() != wanted) {
            Some(odd) => {
                Err(Fault::failed(format!("it gave a vector of {} dimensions, not {wanted}", odd.len())).into())
            }
            None => Ok(all),
        }
    };
    embedding.await.map_err(|error| blame(name, error))
}

async fn batch(
    model: &Model<'_>,
    embedder: &dyn Embedder,
    texts: &[&str],
    purpose: Purpose,
) -> Result<Embeddings, CallError> {
    let _slot = model.slot().await;
    let (path, body) = embedder.request(model.spec, texts, purpose);
    let mut response = model.post(&path, body).await?.success().await?;
    let bytes = response.bytes().await?;
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    reported_error(&body, response.mask())?;
    let (vectors, tokens) = embedder.read(&body);
    let vectors = vectors.into_iter().map(vector).collect::<Option<Vec<_>>>().filter(|all| all.len() == texts.len());
    let vectors = vectors.ok_or_else(|| not_understood(&response.decode(&bytes), response.mask()))?;
    let estimate = || texts.iter().map(|text| text.len().div_ceil(BYTES_PER_TOKEN) as u64).sum();
    Ok(Embeddings { vectors, usage: model.usage(tokens.unwrap_or_else(estimate), 0) })
}

fn vector(numbers: &Value) -> Option<Vec<f32>> {
    let numbers = numbers.as_array().filter(|numbers| !numbers.is_empty())?;
    numbers.iter().map(|number| Some(number.as_f64()? as f32).filter(|number| number.is_finite())).collect()
}
