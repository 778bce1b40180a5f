"""The same page over HTTPS, for logins from other machines. Waitress has no TLS, so Cheroot serves it."""

import datetime
import logging
import socket
import ssl
from pathlib import Path

from cheroot.ssl.builtin import BuiltinSSLAdapter
from cheroot.wsgi import Server
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flask import Flask

from speckleqc.errors import InputError
from speckleqc.settings.station import WebSettings
from speckleqc.store.edits.users import FOLDER
from speckleqc.store.folder import replacing
from speckleqc.worker import Worker

VALID_DAYS = 3650
SILENT_CLIENT_S = 3

log = logging.getLogger(__name__)


class Https(Worker):
    def __init__(self, app: Flask, web: WebSettings, data_dir: Path, threads: int) -> None:
        """Raises InputError if it cannot listen."""
        super().__init__("https")
        assert web.https_port
        pem = web.https_certificate or _own_certificate(data_dir / FOLDER / "https.pem")
        self._server = _QuietServer(
            (web.host, web.https_port),
            app,
            numthreads=threads,
            server_name="speckleqc",
            request_queue_size=100,
            timeout=SILENT_CLIENT_S,
            shutdown_timeout=2,
        )
        self._server.max_request_header_size = 32_000
        self._server.max_request_body_size = app.config["MAX_CONTENT_LENGTH"]
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            self._server.ssl_adapter = BuiltinSSLAdapter(str(pem), str(pem), private_key_password="-")
        except OSError as error:
            cause = "it is not valid" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(
                f"Cannot use the certificate {pem}: {cause}. "
                "It must be one PEM file with the certificate and its unencrypted key."
            ) from None
        try:
            self._server.prepare()
        except OSError:
            raise InputError(
                f"Cannot serve the page on {web.host}:{web.https_port}. "
                "Set web.https_port to a free port above 1023."
            ) from None

    def run(self) -> None:
        self._server.serve()

    def stop(self) -> None:
        self._server.stop()
        self.join()


class _QuietServer(Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """A browser that does not know the certificate yet breaks off many connections."""
        log.debug(msg, exc_info=traceback)


def _own_certificate(path: Path) -> Path:
    """Made once, and signed by itself. The log gives its fingerprint, to compare with the browser's."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with replacing(path) as file:
                file.write(_new_pem())
        digest = x509.load_pem_x509_certificate(path.read_bytes()).fingerprint(hashes.SHA256())
    except (OSError, ValueError):
        raise InputError(f"Cannot make or read {path}. Delete it, and check the disk.") from None
    log.info("The page's certificate has the SHA-256 fingerprint %s", digest.hex())
    return path


def _new_pem() -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    host = socket.gethostname().encode("ascii", "ignore").decode() or "localhost"
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host), x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + private
