//! HTTP clients that share one TLS setup.

/// A client builder for requests to `url`.
pub fn client_for(url: &str) -> reqwest::ClientBuilder {
    // Fails only if the program has chosen a provider already, which is as good.
    // Ring lacks post-quantum key exchange, but starts in no time where aws-lc takes 25 ms.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("deputize/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(std::time::Duration::from_secs(20));
    // Loading root certificates takes milliseconds that a plain endpoint need not spend.
    if url.starts_with("http://") { builder.tls_certs_only([]) } else { builder }
}

/// An error's innermost cause, which says more than its wrappers do.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
