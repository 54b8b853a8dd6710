//! What the built-in checks look for.
//!
//! A regular expression finds candidates, and a function that sees only the candidate picks out what is real. So all
//! the context that a detector needs is inside its expression, which is what lets a stream be masked exactly.
//!
//! To keep time linear, no part of an expression may run on, and then fail, over text in which another part matches.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::api::nodes::{Check, Domains};

pub(super) type Spans = Vec<Range<usize>>;

pub(super) struct Detector {
    pub check: Check,
    /// What replaces a match, between angle brackets.
    pub label: &'static str,
    pub candidates: LazyLock<Regex>,
    pub pick: fn(&str) -> Spans,
}

/// `\b` is made ASCII, which is fast and finds what Chinese text runs into. `\<` stands for the start of a word, which
/// in JSON text may follow an escape such as `\n`.
fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\<", r"(?:\\[nrt]|\b)").replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]");
    Regex::new(&format!("(?x){pattern}")).expect("the built-in patterns are tested")
}

macro_rules! detectors {
    ($($check:ident $label:literal $pick:ident $pattern:expr;)*) => {
        pub(super) static DETECTORS: [Detector; [$($label),*].len()] = [$(Detector {
            check: Check::$check,
            label: $label,
            candidates: LazyLock::new(|| compile($pattern)),
            pick: $pick,
        }),*];
    };
}

/// How the names of fields that hold secrets end.
const SECRET_NAME: &str = r"(?i-u: pass(?:word|wd|phrase) | secret | token | (?:api|access|secret|private)[_-]?key )";

detectors! {
    Email "EMAIL" email
        r"(?:\\[nrt])? [\p{Latin}\d_] [\p{Latin}\d._%+'-]* @ (?:[\p{Latin}\d-]+\.)+ [A-Za-z]{2,}";
    Phone "PHONE" phone
        r"(?-u:\B) \+[1-9] (?:[\ .-]? (?:\(\d{1,4}\) | \d)){6,14} \b
        | (?:\<1[\ .-])? (?:\(\d{3}\)\ ? | \<\d{3}[\ .-]) \d{3}[\ .-]\d{4} (?:[.-]\d+)* \b
        | \<0[1-9] (?:\d{0,3}[\ -]\d{3,4}[\ -]?\d{3,4} | (?:[\ .]\d\d){4}) (?:[.-]\d+)* \b";
    Card "CARD" cards r"\<\d+ (?:[\ \xA0.-]\d+)* \b";
    Iban "IBAN" ibans r"\< (?: [A-Z]{2}\d\d (?:\ ?[A-Z\d])+ | [a-z]{2}\d\d [a-z\d]{11,30} ) \b";
    Ssn "SSN" ssn r"\< (?: \d+(?:-\d+){2,} | \d{3}\ \d\d\ \d{4} | (?i-u:ssn)[:=\ ]{1,3}\d{9} ) \b";
    Ip "IP" ip r"\< (?: \d+(?:\.\d+){3,} | [[:xdigit:]]{4} (?::[[:xdigit:]]{0,4}){1,6} :[[:xdigit:]]{1,4} ) \b";
    Secrets "SECRET" token
        r"\< (?: (?:AKIA|ASIA)[A-Z\d]{16}\b
            | (?: gh[pousr]_ | github_pat_ | glpat- | xox[abeprs]- | xapp- | sk- | [sr]k_(?:live|test)_ | whsec_ | AIza
                | ya29\. | hf_ | npm_ | pypi- | gsk_ | dop_v1_ | shpat_ | hvs\. ) [[:word:]-]{16,}
            | hooks\.slack\.com/services/[[:word:]/]{20,} )";
    Secrets "SECRET" token r"\< (?: SG\.[[:word:]-]{16,} | eyJ[[:word:]-]{8,}\.eyJ[[:word:]-]{8,} ) \.[[:word:]-]*";
    // A key that was cut off is masked as far as it goes.
    Secrets "SECRET" whole r"-----BEGIN[A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*----- (?:-?[^-])* (?:-----END[A-Z\ ]*-----)?";
    Secrets "SECRET" url_password r"://[^\s:/@]*:[^\s/]+@";
    Secrets "SECRET" credential r"\< (?i-u:bearer|basic) \ [[:word:].~+/-]{16,}=*";
    Secrets "SECRET" assigned &format!(r#"{SECRET_NAME} \\?["']? \ * [:=] \ * \\?["']? [^\s"'\\,;&]{{8,}}"#);
}

pub(super) static URLS: LazyLock<Regex> = LazyLock::new(|| {
    let (host, path) = (r#"[^\s/?\#<>\\"`\[\]，、；！？）」]"#, r#"(?:[/?\#\\] [^\s<>"`\[\]，、；！？）」]*)?"#);
    compile(&format!(
        r"(?: \<[A-Za-z][A-Za-z\d+]{{0,30}}:[/\\]{{2,}} | (?-u:\B)// ) (?:[^\s/?\#\\]*@)? (?:\[[[:xdigit:]:.]+\])? {host}* {path}
        | \< (?i-u:https?|javascript|vbscript|data): [/\\]? {host}+ {path}
        | (?:@|\<) (?i-u: www(?:\.[a-z\d-]+){{2,}}
            | (?:[a-z\d-]+\.)+ (?:com|net|org|edu|gov|io|co|ai|biz|xyz|ly|ru|cn|uk|de)\b (?:\.[a-z\d-]+)* )
            (?:@{host}* | :\d+)? {path}"
    ))
});

/// The candidate without the punctuation around it, if it leads anywhere but to the domains.
pub(super) fn foreign_url(candidate: &str, domains: &Domains) -> Spans {
    let url = candidate.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '}', '\'', '*', '_', '\\', '。']);
    let head = url.split(['/', '\\']).next().unwrap_or_default();
    let scheme = head.split_once(':').map(|(scheme, _)| scheme).filter(|scheme| !scheme.contains('.'));
    let is_text = match scheme {
        Some(scheme) => url.ends_with("://") || scheme.eq_ignore_ascii_case("data") && !url.contains('/'),
        // An email address, or a comment in code.
        None => head == url && url.contains('@') || !url.contains(['.', '[']),
    };
    let absolute = if scheme.is_some() { url.into() } else { format!("https://{}", url.trim_start_matches('/')) };
    // A URL inside another is where a redirect leads, or the next of a list.
    let mut inner = absolute.split("://").skip(2);
    only(url, !(is_text || domains.allow(&absolute) && inner.all(|rest| domains.allow(&format!("https://{rest}")))))
}

/// Whether a field of an object is a secret by its name.
pub(super) fn is_secret_field(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{SECRET_NAME}$")));
    NAME.is_match(name) && is_secret_value(name, value)
}

fn is_secret_value(name: &str, value: &str) -> bool {
    let stands_in = value.starts_with(['$', '<', '{', '%', '*', '[']) || value.contains(['(', ' ']);
    let name = name.to_ascii_lowercase();
    // A cursor is called a token, and is no secret.
    let is_cursor = ["page", "next", "continuation"].iter().any(|word| name.contains(word));
    value.len() >= 8 && !stands_in && !is_cursor && (looks_random(value) || name.contains("pass") && is_mixed(value))
}

fn looks_random(text: &str) -> bool {
    let capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
    let has_letter = text.contains(|c: char| c.is_ascii_alphabetic());
    has_letter && (digits(text).next().is_some() || text.len() >= 20 && capitals >= 6 && !text.contains("_KEY"))
}

/// Whether it is more than a word, such as `required`, or a name in code.
fn is_mixed(text: &str) -> bool {
    text.len() >= 16 && !text.contains(['.', '_']) || text.contains(|c: char| !c.is_alphabetic() && !"._".contains(c))
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> {
    text.chars().filter_map(|c| c.to_digit(10))
}

fn span(range: Range<usize>, real: bool) -> Spans {
    real.then_some(range).into_iter().collect()
}

fn only(text: &str, real: bool) -> Spans {
    span(0..text.len(), real)
}

pub(super) fn whole(text: &str) -> Spans {
    only(text, true)
}

fn email(text: &str) -> Spans {
    // `logo@2x.png` and `git@host.com` have the form and are nobody's.
    let is_file = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".js"].iter().any(|end| text.ends_with(end));
    only(text, !is_file && !text.starts_with("git@"))
}

fn phone(text: &str) -> Spans {
    let count = digits(text).count();
    let is_decimal = text.matches('.').count() == 1 && !text.contains([' ', '-']);
    only(text, if text.starts_with('+') { count >= 8 && !is_decimal } else { (10..=11).contains(&count) })
}

/// Where the runs of letters and digits are.
fn words(text: &str) -> Spans {
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    text.split(|c: char| !c.is_ascii_alphanumeric()).map(|word| start(word)..start(word) + word.len()).collect()
}

/// The runs of at most `most` words that `real` accepts, since a number is often followed by another.
fn runs(text: &str, most: usize, real: impl Fn(&[Range<usize>], Range<usize>) -> bool) -> Spans {
    let words = words(text);
    let from = |first: usize| {
        let runs = (first..words.len().min(first + most)).rev().map(|last| &words[first..=last]);
        runs.map(|run| (run, run[0].start..run[run.len() - 1].end)).find(|(run, span)| real(run, span.clone()))
    };
    (0..words.len()).filter_map(from).map(|(_, span)| span).collect()
}

fn cards(text: &str) -> Spans {
    runs(text, 5, |groups, span| {
        let grouped = match groups {
            [_] => !text[..span.start].ends_with('.') && !text[span.end..].starts_with('.'),
            _ => groups[0].len() == 4 && groups.iter().all(|group| (3..=6).contains(&group.len())),
        };
        grouped && is_card(&text[span])
    })
}

fn is_card(text: &str) -> bool {
    let issued = matches!(
        (digits(text).take(4).fold(0, |prefix, digit| prefix * 10 + digit), digits(text).count()),
        (4000..=4999, 13 | 16 | 19)
            | (2200..=2720 | 5000..=5899, 16)
            | (3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)
            | (3528..=3589 | 6000..=6999, 16 | 19)
    );
    let luhn = digits(text).rev().enumerate().map(|(place, d)| if place % 2 == 0 { d } else { d * 2 % 10 + d / 5 });
    issued && luhn.sum::<u32>() % 10 == 0
}

/// Each country with the length of its IBANs.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DK18 DO28 \
    EE20 EG29 ES24 FI18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 KZ20 LB28 \
    LC32 LI21 LT20 LU20 LV21 MC27 MD24 ME22 MK19 MR27 MT31 MU30 NL18 NO15 PK24 PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 \
    SC31 SE24 SI19 SK24 SM27 SV28 TN24 TR26 UA29 VA22 VG24 XK20";

fn ibans(text: &str) -> Spans {
    runs(text, 9, |groups, span| {
        let length: usize = groups.iter().map(Range::len).sum();
        if !(15..=34).contains(&length) {
            return false;
        }
        let iban = text[span].replace(' ', "").to_ascii_uppercase();
        let rotated = iban[4..].chars().chain(iban[..4].chars()).filter_map(|c| c.to_digit(36));
        let remainder = rotated.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97);
        remainder == 1 && IBAN_LENGTHS.contains(&format!("{}{length}", &iban[..2]))
    })
}

fn ssn(text: &str) -> Spans {
    let start = text.find(|c: char| c.is_ascii_digit()).unwrap_or_default();
    let number = digits(text).take(9).fold(0, |number, digit| number * 10 + digit);
    let issued = !matches!(number / 1_000_000, 0 | 666 | 900..) && number / 10_000 % 100 != 0 && number % 10_000 != 0;
    span(start..text.len(), issued && (start > 0 || text.split(['-', ' ']).map(str::len).eq([3, 2, 4])))
}

fn ip(text: &str) -> Spans {
    let v4 = |ip: Ipv4Addr| !ip.is_loopback() && !matches!(ip.octets()[0], 0 | 224..);
    let v6 = |ip: Ipv6Addr| matches!(ip.segments()[0], 0x2000..=0x3fff | 0xfc00..=0xfe80);
    only(text, text.parse().is_ok_and(v4) || text.parse().is_ok_and(v6))
}

fn token(text: &str) -> Spans {
    only(text, looks_random(text))
}

fn url_password(text: &str) -> Spans {
    let start = text[1..].find(':').unwrap_or_default() + 2;
    span(start..text.len() - 1, !text[start..].starts_with(['$', '<', '{', '*']))
}

fn credential(text: &str) -> Spans {
    let start = text.find(' ').unwrap_or_default() + 1;
    span(start..text.len(), looks_random(&text[start..]))
}

fn assigned(text: &str) -> Spans {
    let (name, rest) = text.split_once([':', '=']).unwrap_or_default();
    let value = rest.trim_start_matches([' ', '\\', '"', '\'']);
    span(text.len() - value.len()..text.len(), is_secret_value(name, value))
}
