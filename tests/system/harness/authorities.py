"""A certificate authority and a Kerberos KDC, for one test module each."""

import os
import socket
import subprocess
from pathlib import Path

from .net import free_port, release_port
from .process import Process
from .waiting import wait_until

STORE_PASSWORD = "store secret"


class CertificateAuthority:
    """Its own certificate is `ca.certificate`."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.certificate = self.directory / "ca.crt"
        self._request("ca", "/CN=Test CA")

    def issue(self, name, subject=None, names="DNS:localhost,IP:127.0.0.1"):
        """Writes NAME.crt, NAME.key, NAME.p12 and NAME.pem, which has both; returns the last."""
        self._request(name, subject or f"/CN={name}", "-CA", "ca.crt", "-CAkey", "ca.key",
                      "-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE")
        self._openssl("pkcs12", "-export", "-in", f"{name}.crt", "-inkey", f"{name}.key",
                      "-out", f"{name}.p12", "-passout", f"pass:{STORE_PASSWORD}")
        both = self.directory / f"{name}.pem"
        both.write_text("".join(both.with_suffix(kind).read_text() for kind in (".key", ".crt")))
        return both

    def _request(self, name, subject, *options):
        self._openssl("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                      "-noenc", "-utf8", "-subj", subject, "-keyout", f"{name}.key",
                      "-out", f"{name}.crt", *options)

    def _openssl(self, *words):
        subprocess.run(["openssl", *words], cwd=self.directory, check=True, capture_output=True)


class Kdc:
    """A realm on loopback. Programs find it through the variables in `env`."""

    REALM = "QUORUMFS.TEST"

    def __init__(self, directory):
        self.directory = Path(directory)
        self.port = free_port()
        self.config = self.directory / "krb5.conf"
        self.config.write_text(f"""
[libdefaults]
  default_realm = {self.REALM}
  dns_canonicalize_hostname = false
  dns_lookup_kdc = false
  qualify_shortname = ""
  rdns = false
[realms]
  {self.REALM} = {{
    kdc = 127.0.0.1:{self.port}
    kdc_listen = 127.0.0.1:{self.port}
    kdc_tcp_listen = 127.0.0.1:{self.port}
    database_name = {self.directory}/principals
    key_stash_file = {self.directory}/stash
  }}
""")
        self.env = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config),
                    "KRB5CCNAME": "MEMORY:", "KRB5RCACHEDIR": str(self.directory)}
        self._run("kdb5_util", "create", "-s", "-P", STORE_PASSWORD)
        self._process = Process(["krb5kdc", "-n"], self.directory / "log", self.env)
        wait_until(self._listens, "the KDC to listen")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        release_port(self.port)

    def keytab(self, principal):
        """Adds a principal, and returns the file that holds its key."""
        path = self.directory / (principal.replace("/", "_") + ".keytab")
        self._run("kadmin.local", "addprinc", "-randkey", principal)
        self._run("kadmin.local", "ktadd", "-k", path, principal)
        return path

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _run(self, *words):
        subprocess.run(words, env={**os.environ, **self.env}, check=True, capture_output=True)
