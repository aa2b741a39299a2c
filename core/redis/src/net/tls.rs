//! TLS settings from the URL's files. The server's certificate and name are always verified.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::config::TlsFiles;
use ackline_rules::{Error, Result};

pub fn client_config(files: &TlsFiles) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &files.authorities {
        Some(path) => certificates("tls_ca", path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions")
            .with_root_certificates(roots);
    let Some((certificate, key_path)) = &files.identity else {
        return Ok(Arc::new(builder.with_no_client_auth()));
    };
    let key = PrivateKeyDer::from_pem_file(key_path)
        .map_err(|error| unusable("tls_key", key_path, error))?;
    let config = builder.with_client_auth_cert(certificates("tls_cert", certificate)?, key);
    Ok(Arc::new(config.map_err(|error| unusable("tls_key", key_path, error))?))
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(parameter, path, "it holds no certificate")),
        found => found.map_err(|error| unusable(parameter, path, error)),
    }
}

fn unusable(parameter: &str, path: &Path, reason: impl Display) -> Error {
    Error::invalid(format!("cannot use {path:?} as `{parameter}` ({reason}); name a PEM file"))
}
