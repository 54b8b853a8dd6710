//! Hides Secret values that a server echoes.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// What stands in for a value. It needs no escaping in JSON, URLs or markup.
const HIDDEN: &str = "***";

/// A shorter value could be a word or number that the data holds by chance.
const SHORTEST_IN_DATA: usize = 8;

/// The characters of a service's words that an error message quotes.
const EXCERPT: usize = 500;

/// What has to be percent-encoded for a value to be one segment of a path.
pub(super) const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The Secret values that a client sent, in the forms in which they may come back. It has no `Debug`, on purpose.
#[derive(Clone, Default)]
pub struct Mask {
    /// Longest first, so that a value which holds another is hidden whole.
    long: Arc<Vec<String>>,
    /// Hidden only in error messages.
    short: Arc<Vec<String>>,
}

impl Mask {
    /// Hides one more value, and the credentials inside it if it is of the form `Bearer x`.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.is_empty() {
            return;
        }
        let (list, forms) = if secret.chars().count() < SHORTEST_IN_DATA {
            (&mut self.short, vec![secret.to_owned()])
        } else {
            (&mut self.long, encodings(secret))
        };
        let list = Arc::make_mut(list);
        list.extend(forms);
        list.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        list.dedup();

        let Some((scheme, credentials)) = secret.split_once(' ') else { return };
        if !credentials.trim().contains(' ') {
            self.add(credentials);
        }
        let decoded = BASE64_STANDARD.decode(credentials.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        if let Some((user, password)) = decoded.as_deref().and_then(|pair| str::from_utf8(pair).ok()?.split_once(':')) {
            self.add(if password.is_empty() { user } else { password });
        }
    }

    /// Masks text that is passed on as data.
    pub fn text(&self, text: &mut String) {
        hide(&self.long, text);
    }

    /// Masks bytes that need not be text.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.occurs_in(&String::from_utf8_lossy(bytes)) {
            return bytes.into();
        }
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            let mut text = chunk.valid().to_owned();
            self.text(&mut text);
            masked.extend(text.bytes().chain(chunk.invalid().iter().copied()));
        }
        masked.into()
    }

    /// Masks the text, keys and numbers of a value. It works on parsed JSON, so no escape hides a value from it, and
    /// what it leaves is still JSON.
    pub fn json(&self, value: &mut Value) {
        match value {
            _ if self.long.is_empty() => {}
            Value::String(text) => self.text(text),
            Value::Number(number) if self.long.contains(&number.to_string()) => *value = HIDDEN.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.json(field));
                if fields.keys().any(|key| self.occurs_in(key)) {
                    for (mut key, field) in std::mem::take(fields) {
                        self.text(&mut key);
                        fields.insert(key, field);
                    }
                }
            }
            _ => {}
        }
    }

    /// The start of a service's words, on one line, for an error message. Even short values are masked here.
    pub fn excerpt(&self, words: &str) -> String {
        // Masked before it is cut, because half a value would no longer be recognised.
        let mut words = words.to_owned();
        hide(&self.long, &mut words);
        hide(&self.short, &mut words);
        let spaced = words.split_whitespace().flat_map(|word| [" ", word]).skip(1);
        let mut characters = spaced.flat_map(str::chars).filter(|character| !character.is_control());
        let mut excerpt: String = characters.by_ref().take(EXCERPT).collect();
        excerpt.extend(characters.next().map(|_| '…'));
        excerpt
    }

    /// Takes, masked, as much of a stream's `pending` text as cannot be the start of a value that is still arriving.
    pub fn release(&self, pending: &mut String) -> String {
        self.text(pending);
        let earliest = pending.len().saturating_sub(self.long.first().map_or(0, String::len));
        let begins_a_value =
            |at: &usize| pending.get(*at..).is_some_and(|tail| self.long.iter().any(|form| form.starts_with(tail)));
        let held = (earliest..pending.len()).find(begins_a_value).unwrap_or(pending.len());
        pending.drain(..held).collect()
    }

    fn occurs_in(&self, text: &str) -> bool {
        self.long.iter().any(|form| text.contains(form.as_str()))
    }
}

fn hide(forms: &[String], text: &mut String) {
    for form in forms {
        if text.contains(form.as_str()) {
            *text = text.replace(form.as_str(), HIDDEN);
        }
    }
}

fn encodings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let markup = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let percent = utf8_percent_encode(secret, COMPONENT).to_string();
    let lower = |escape: &str| escape[..2].to_lowercase() + &escape[2..];
    let mut pieces = percent.split('%');
    let lower_percent: Vec<_> = pieces.next().map(str::to_owned).into_iter().chain(pieces.map(lower)).collect();
    let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
    let mut forms = vec![
        secret.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        markup.replace('\'', "&#39;"),
        markup.replace('\'', "&#x27;"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        lower_percent.join("%"),
        percent.replace("%2F", "/"),
        percent,
        hex.to_uppercase(),
        hex,
    ];
    // Inside longer base64 a value starts at one of three offsets, and shares its outer digits with its neighbours.
    let inner = (0..3).map(|offset| {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        BASE64_STANDARD.encode(&shifted)[(offset * 8).div_ceil(6)..shifted.len() * 8 / 6].to_owned()
    });
    for base64 in inner.chain([BASE64_STANDARD.encode(secret), BASE64_STANDARD_NO_PAD.encode(secret)]) {
        forms.extend([base64.replace('+', "-").replace('/', "_"), base64]);
    }
    forms
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_URL_SAFE_NO_PAD;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn mask(secret: &str) -> Mask {
        let mut mask = Mask::default();
        mask.add(secret);
        mask
    }

    fn masked(secret: &str, text: &str) -> String {
        let mut text = text.to_owned();
        mask(secret).text(&mut text);
        text
    }

    #[test]
    fn a_value_is_hidden_in_its_common_encodings() {
        for echo in [
            r#"p/a"s s<w>?rd"#,
            r#"p/a\"s s<w>?rd"#,
            r#"p\/a\"s s<w>?rd"#,
            "p/a&quot;s s&lt;w&gt;?rd",
            "p%2Fa%22s%20s%3Cw%3E%3Frd",
            "p%2fa%22s%20s%3cw%3e%3frd",
            "p%2Fa%22s+s%3Cw%3E%3Frd",
            "cC9hInMgczx3Pj9yZA==",
            "702f61227320733c773e3f7264",
        ] {
            assert_eq!(masked("p/a\"s s<w>?rd\n", &format!("[{echo}]")), "[***]");
        }
    }

    #[test]
    fn the_credentials_inside_an_authorization_value_are_hidden_too() {
        assert_eq!(masked("Bearer sk-123456789", "bad token sk-123456789"), "bad token ***");
        let basic = format!("Basic {}", BASE64_STANDARD.encode("ann:open-sesame"));
        assert_eq!(masked(&basic, "ann said open-sesame"), "ann said ***");
    }

    #[test]
    fn a_short_value_is_hidden_only_in_error_messages() {
        assert_eq!(masked("admin", "the admin page"), "the admin page");
        assert_eq!(mask("admin").excerpt("wrong key:\n  admin"), "wrong key: ***");
    }

    #[test]
    fn json_keeps_its_shape() {
        let mut value = json!({"12345678": [12345678, 123456789, "a12345678b"], "other": true});
        mask("12345678").json(&mut value);
        assert_eq!(value, json!({"***": ["***", 123456789, "a***b"], "other": true}));
    }

    #[test]
    fn bytes_that_are_not_text_are_kept() {
        assert_eq!(&*mask("secret-value").bytes(b"\xff\x00secret-value\xfe"), b"\xff\x00***\xfe");
    }

    #[test]
    fn an_excerpt_never_ends_in_half_a_value() {
        let excerpt = mask("secret-value").excerpt(&format!("{}secret-value and more", "é".repeat(EXCERPT - 6)));
        assert!(excerpt.ends_with("é*** an…"), "{excerpt}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_value_is_hidden_anywhere_in_base64(before in ".{0,5}", secret in "[!-~]{8,20}", after in ".{0,5}") {
            let echo = BASE64_URL_SAFE_NO_PAD.encode(format!("{before}{secret}{after}"));
            prop_assert!(masked(&secret, &echo).contains(HIDDEN));
        }

        #[test]
        fn a_stream_is_masked_wherever_it_is_split(size in 1..30usize) {
            let (mask, mut pending, mut shown) = (mask("sk-sk-é1234"), String::new(), String::new());
            for piece in "a sk-sk-sk-é1234 and sk- b.".chars().collect::<Vec<_>>().chunks(size) {
                pending.extend(piece);
                shown += &mask.release(&mut pending);
            }
            prop_assert_eq!(shown, "a sk-*** and sk- b.");
        }
    }
}
