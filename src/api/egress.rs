//! What a Flow may reach, and send, without a Connection. The checks warn by these rules and the clients enforce them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};

/// The blocks that are not on the public internet. The first that holds an address names it.
const SPECIAL: &[(&str, &str)] = &[
    ("0.0.0.0/8", "unspecified"),
    ("10.0.0.0/8", "private"),
    ("100.64.0.0/10", "private"),
    ("127.0.0.0/8", "loopback"),
    // Azure's host agent is the one metadata service at an otherwise public address.
    ("168.63.129.16/32", "metadata"),
    ("169.254.0.0/16", "link-local"),
    ("172.16.0.0/12", "private"),
    ("192.0.0.0/24", "reserved"),
    ("192.0.2.0/24", "documentation"),
    ("192.88.99.0/24", "reserved"),
    ("192.168.0.0/16", "private"),
    ("198.18.0.0/15", "reserved"),
    ("198.51.100.0/24", "documentation"),
    ("203.0.113.0/24", "documentation"),
    ("224.0.0.0/4", "multicast"),
    ("240.0.0.0/4", "reserved"),
    ("::/128", "unspecified"),
    ("::1/128", "loopback"),
    ("2001::/23", "reserved"),
    ("2001:db8::/32", "documentation"),
    ("3fff::/20", "documentation"),
    ("fc00::/7", "private"),
    ("fe80::/10", "link-local"),
    ("ff00::/8", "multicast"),
    // All that lies outside 2000::/3, the only block that is given out.
    ("::/3", "reserved"),
    ("4000::/2", "reserved"),
    ("8000::/1", "reserved"),
];

/// The kind of special block that an address is in, such as `private`, or nothing for a public address.
pub fn special_range(address: IpAddr) -> Option<&'static str> {
    static BLOCKS: LazyLock<Vec<(IpNet, &str)>> =
        LazyLock::new(|| SPECIAL.iter().map(|(block, kind)| (block.parse().expect("a CIDR block"), *kind)).collect());
    let address = match address {
        IpAddr::V6(v6) => embedded(v6).map_or(address, IpAddr::V4),
        IpAddr::V4(_) => address,
    };
    BLOCKS.iter().find(|(block, _)| block.contains(&address)).map(|(_, kind)| *kind)
}

/// The IPv4 address at which packets for a mapped, NAT64 or 6to4 address arrive.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

/// Why a URL is not public HTTPS, as far as that can be told before its host is looked up.
pub fn why_not_public(url: &Url) -> Option<String> {
    let range = match url.host() {
        Some(Host::Ipv4(address)) => special_range(address.into()),
        Some(Host::Ipv6(address)) => special_range(address.into()),
        Some(Host::Domain(name)) => match name.trim_end_matches('.').rsplit('.').next() {
            Some("localhost") => Some("loopback"),
            Some("local" | "internal" | "svc") => Some("private"),
            _ => None,
        },
        None => None,
    };
    match range {
        Some(range) => Some(format!("{} is not a public address ({range})", url.host_str().unwrap_or_default())),
        None => (url.scheme() != "https").then(|| "it is not an https:// URL".into()),
    }
}

/// Whether a header says how a message is framed or carried, which only the HTTP client can know.
pub fn is_framing_header(name: &str) -> bool {
    const NAMES: [&str; 10] = [
        "accept-encoding",
        "connection",
        "content-length",
        "expect",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    NAMES.iter().any(|framing| name.eq_ignore_ascii_case(framing))
}

/// Whether a Flow may not set a header. With `Host` it could reach another service behind the same address.
pub fn is_reserved_header(name: &str) -> bool {
    is_framing_header(name) || name.eq_ignore_ascii_case("host")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(address: &str) -> Option<&'static str> {
        special_range(address.parse().unwrap())
    }

    #[test]
    fn special_addresses_are_named() {
        for (kind, addresses) in [
            ("loopback", "127.0.0.1 127.255.255.255 ::1"),
            ("unspecified", "0.0.0.0 0.1.2.3 ::"),
            ("private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 100.100.100.200 fd00:ec2::254"),
            ("link-local", "169.254.169.254 fe80::1"),
            ("metadata", "168.63.129.16"),
            ("multicast", "224.0.0.1 239.255.255.255 ff02::1"),
            ("documentation", "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff::1"),
            (
                "reserved",
                "192.0.0.192 198.19.0.1 255.255.255.255 ::8.8.8.8 64:ff9b:1::1 100::1 2001::1 5f00::1 fec0::1",
            ),
        ] {
            addresses.split(' ').for_each(|address| assert_eq!(range(address), Some(kind), "{address}"));
        }
    }

    #[test]
    fn the_neighbours_of_special_blocks_are_public() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.255.0.0 172.15.255.255 \
                         172.32.0.0 192.169.0.0 198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1111";
        addresses.split_whitespace().for_each(|address| assert_eq!(range(address), None, "{address}"));
    }

    #[test]
    fn an_ipv4_address_inside_an_ipv6_one_counts_as_itself() {
        for v4 in ["127.0.0.1", "169.254.169.254", "10.1.2.3", "8.8.8.8"] {
            let bits = u32::from(v4.parse::<Ipv4Addr>().unwrap());
            let six_to_four = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
            for v6 in [format!("::ffff:{v4}"), format!("64:ff9b::{v4}"), six_to_four] {
                assert_eq!(range(&v6), range(v4), "{v6}");
            }
        }
    }

    #[test]
    fn a_url_is_judged_however_its_address_is_spelled() {
        let why = |url: &str| why_not_public(&url.parse().unwrap());
        for host in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "[::ffff:7f00:1]", "LOCALHOST.", "a.b@x.localhost"]
        {
            assert!(why(&format!("https://{host}/")).unwrap().contains("loopback"), "{host}");
        }
        assert!(why("https://kubernetes.default.svc/").unwrap().contains("private"));
        assert!(["http://example.com/", "file:///etc/passwd"].iter().all(|url| why(url).unwrap().contains("https")));
        assert_eq!(why("https://localhost.example.com:8443/"), None);
    }
}
