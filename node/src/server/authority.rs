//! A cluster's own certificate authority.

use std::fs::{self, Permissions};
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::private_file::write_private;

const DAY: Duration = Duration::from_hours(24);
const AUTHORITY_DAYS: u32 = 3650;
/// Apple's systems refuse more than 825.
const NODE_DAYS: u32 = 800;

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    pub(super) const CERTIFICATE: &str = "ca.pem";
    const KEY: &str = "ca.key";

    /// The one in `folder`, which is made if there is none.
    pub(super) fn open(folder: &Path, cluster: &str) -> Result<Self> {
        let (certificate_file, key_file) = (folder.join(Self::CERTIFICATE), folder.join(Self::KEY));
        if !certificate_file.exists() {
            let (mut params, key) =
                (params(&format!("Tercet {cluster} CA"), Vec::new(), AUTHORITY_DAYS)?, new_key()?);
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            write_private(&key_file, &key.serialize_pem())?;
            write_public(&certificate_file, &params.self_signed(&key)?.pem())?;
        }
        ensure!(
            key_file.exists(),
            "signing a certificate takes {}; put it back",
            key_file.display()
        );
        let read = |path: PathBuf| {
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (certificate, key) = (read(certificate_file)?, KeyPair::from_pem(&read(key_file)?)?);
        Ok(Self { issuer: Issuer::from_ca_cert_pem(&certificate, key)?, certificate })
    }

    pub(super) fn copy_certificate_to(&self, folder: &Path) -> Result<()> {
        write_public(&folder.join(Self::CERTIFICATE), &self.certificate)
    }

    /// Writes a certificate for the `hosts` that serves for clients and between nodes alike.
    pub(super) fn issue(
        &self,
        hosts: Vec<String>,
        certificate_file: &Path,
        key_file: &Path,
    ) -> Result<()> {
        let (mut params, key) = (params("Tercet node", hosts, NODE_DAYS)?, new_key()?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        write_private(key_file, &key.serialize_pem())?;
        write_public(certificate_file, &params.signed_by(&key, &self.issuer)?.pem())
    }
}

/// The names and addresses that a certificate is for. None if it cannot be read.
pub(super) fn hosts_in(certificate_file: &Path) -> Vec<String> {
    let text = |name: &GeneralName<'_>| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    };
    let read = || {
        let chain = tercet_tls::certificates(certificate_file).ok()?;
        let (_, own) = parse_x509_certificate(&chain[0]).ok()?;
        let names = own.subject_alternative_name().ok()??;
        Some(names.value.general_names.iter().filter_map(text).collect())
    };
    read().unwrap_or_default()
}

fn params(name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams> {
    let (mut params, now) = (CertificateParams::new(hosts)?, SystemTime::now());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // Other machines' clocks may be behind.
    (params.not_before, params.not_after) = ((now - DAY).into(), (now + DAY * days).into());
    Ok(params)
}

fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

fn write_public(path: &Path, text: &str) -> Result<()> {
    write_private(path, text)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o644))?)
}
