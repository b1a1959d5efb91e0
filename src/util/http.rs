//! HTTP clients that share one TLS setup.

use std::io;
use std::path::Path;

use super::environment::Environment;

/// A client builder for requests to `url`.
pub fn client_for(url: &str) -> reqwest::ClientBuilder {
    // Fails only if the program has chosen a provider already, which is as good.
    // Ring lacks post-quantum key exchange, but starts in no time where aws-lc takes 25 ms.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("deputize/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(std::time::Duration::from_secs(20));
    // A proxy would take this machine's address for its own, and would see what was meant to stay here.
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // Loading root certificates takes milliseconds that a plain endpoint need not spend.
    if url.starts_with("http://") {
        return builder.tls_certs_only([]);
    }
    // Where a company's proxy signs, this is set already for agents that run on Node.
    if let Some(file) = std::env::var_os("NODE_EXTRA_CA_CERTS") {
        builder = builder.tls_certs_merge(certificates(file.as_ref()).unwrap_or_default());
    }
    builder
}

/// The same, with the proxy and certificates that the settings' variables name.
pub fn client_in(environment: &Environment, url: &str) -> reqwest::ClientBuilder {
    let mut builder = client_for(url);
    let names = if url.starts_with("http://") {
        ["HTTP_PROXY", "http_proxy"]
    } else {
        ["HTTPS_PROXY", "https_proxy"]
    };
    let proxy = names.into_iter().find_map(|name| environment.set.get(name));
    if let Some(address) = proxy.filter(|_| !is_loopback(url)) {
        let direct = environment.get("NO_PROXY").or_else(|| environment.get("no_proxy"));
        let direct = direct.and_then(|hosts| reqwest::NoProxy::from_string(&hosts));
        builder = builder.no_proxy();
        if let Ok(proxy) = reqwest::Proxy::all(address) {
            builder = builder.proxy(proxy.no_proxy(direct));
        }
    }
    if let Some(file) = environment.set.get("NODE_EXTRA_CA_CERTS") {
        builder = builder.tls_certs_merge(certificates(file.as_ref()).unwrap_or_default());
    }
    builder
}

/// The certificates in a PEM file.
pub fn certificates(file: &Path) -> io::Result<Vec<reqwest::Certificate>> {
    match reqwest::Certificate::from_pem_bundle(&std::fs::read(file)?) {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(io::Error::other("it holds none in PEM form")),
    }
}

/// An address less any password or query in it.
pub fn without_secrets(address: &str) -> String {
    match url::Url::parse(address) {
        Ok(url) => {
            format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
        }
        Err(_) => "an address that cannot be read".into(),
    }
}

pub fn is_loopback(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    })
}

/// An error's innermost cause, which says more than its wrappers do.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
