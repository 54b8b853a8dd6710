//! The `images` of a prompt.

use futures::future::join_all;
use http::Method;
use serde_json::Value;

use crate::api::{Fault, Text};
use crate::clients::http::{Endpoint, Request};
use crate::clients::models::Image;
use crate::nodes::{Context, Effect, Stop};

/// The most that any provider takes in one request.
const MOST_IMAGES: usize = 100;

/// The images that the templates give, in order. One at a URL is fetched here, as an effect and through the guard.
pub(super) async fn gather(cx: &Context<'_>, templates: &[Text]) -> Result<Vec<Image>, Stop> {
    let values = templates.iter().map(|template| cx.render(template)).collect::<Result<Vec<_>, _>>()?;
    let sources =
        values.iter().flat_map(|value| value.as_array().map_or(std::slice::from_ref(&**value), Vec::as_slice));
    let sources: Vec<_> = sources.collect();
    if sources.len() > MOST_IMAGES {
        return Err(Fault::failed(format!("{} images are more than the limit of {MOST_IMAGES}", sources.len())).into());
    }
    let images = join_all(sources.into_iter().zip(1..).map(|(source, number)| image(cx, source, number))).await;
    images
        .into_iter()
        .zip(1..)
        .map(|(image, number)| image.map_err(|stop| stop.within(format!("image {number}"))))
        .collect()
}

async fn image(cx: &Context<'_>, source: &Value, number: usize) -> Result<Image, Stop> {
    let Some(url) = source.as_str().filter(|text| text.contains("://")) else { return Ok(read(source)?) };
    let endpoint = Endpoint::public(&cx.services.clients);
    let request = Request::new(Method::GET, endpoint.url(url)?);
    let effect = Effect { key: &format!("image{number}"), request: &endpoint.describe(&request), repeatable: true };
    let fetch = || async { endpoint.send(request.clone()).await?.success().await?.reply().await };
    Ok(read(&cx.effect(effect, fetch).await?.value)?)
}

fn read(source: &Value) -> Result<Image, Fault> {
    let data = source.get("data").unwrap_or(source).as_str();
    let data = data.ok_or_else(|| Fault::failed("it is not `{mediaType, data}`, a `data:` URL or an https:// URL"))?;
    Image::from_base64(data).map_err(Fault::failed)
}
