//! The client for the few destinations that a flag can name.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It trusts the system's certificates, and `timeout` covers a whole exchange. It follows no redirect, which would send
/// private text to a place that the user did not name. Every status is the caller's to judge.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the provider that has takes minutes to build"
)]
pub fn client(destination: &Uri, timeout: Duration) -> ureq::Agent {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("deeds/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT.min(timeout)))
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false);
    // The environment's proxy would take this machine's address for its own.
    if is_loopback(destination) { config.proxy(None) } else { config }.build().new_agent()
}

/// An `http` or `https` URL with a host, and with no credentials.
pub fn parse_url(text: &str) -> Result<Uri, &'static str> {
    const MALFORMED: &str = "it must be a URL that begins with http:// or https:// and names a host";
    let url: Uri = text.trim().parse().map_err(|_| MALFORMED)?;
    let authority = url.authority().filter(|it| !it.host().is_empty()).ok_or(MALFORMED)?;
    if !matches!(url.scheme_str(), Some("http" | "https")) {
        Err(MALFORMED)
    } else if authority.as_str().contains('@') {
        Err("it must hold no user name or password")
    } else if authority.as_str() != authority.host() && authority.port_u16().is_none() {
        Err("its port must be a number up to 65535")
    } else {
        Ok(url)
    }
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
