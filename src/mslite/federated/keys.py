"""A federation's keys: the server's certificate, and one file for each client that lets it in."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.supercore.primitives.asymmetric import private_key_to_bytes, public_key_to_bytes

from mslite._files import PathLike, reading
from mslite.errors import Error

DEFAULT_ADDRESS = "127.0.0.1:9092"
_SERVER, _ALLOWED = "server.pem", "allowed"
_LARGEST_FILE = 1 << 16
_MAKE_KEYS = "make keys with `mslite federated keys FOLDER NAME...`"


@dataclass(frozen=True)
class ServerKeys:
    """`identity` holds the TLS key and certificate. `clients` are names, by public key."""

    identity: Path
    clients: dict[bytes, str]


@dataclass(frozen=True)
class ClientKey:
    address: str
    certificate: str
    private_key: ec.EllipticCurvePrivateKey


def make_keys(folder: PathLike, names: Sequence[str], address: str = DEFAULT_ADDRESS) -> list[Path]:
    """Adds clients to a federation, which it founds if need be. Gives the files to hand out."""
    split_address(address)
    root = Path(folder)
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            raise Error(f"'{name}' cannot name a client", "use up to 64 letters, digits and _.-")
        paths = root / _ALLOWED / f"{name}.pub", root / f"{name}.key"
        if names.count(name) > 1 or any(map(os.path.lexists, paths)):
            raise Error(
                f"there is already a client '{name}'",
                f"choose another name, or delete '{paths[0]}' and '{paths[1]}'",
            )
    try:
        (root / _ALLOWED).mkdir(parents=True, exist_ok=True)
        if not (root / _SERVER).exists():
            _write_secret(root / _SERVER, _new_identity())
        certificate = _read_certificate(root / _SERVER).encode()
        for name in names:
            key = ec.generate_private_key(ec.SECP256R1())
            public = public_key_to_bytes(key.public_key())
            parts = f"server: {address}\n".encode(), certificate, public, private_key_to_bytes(key)
            _write_secret(root / f"{name}.key", b"".join(parts))
            (root / _ALLOWED / f"{name}.pub").write_bytes(public)
    except OSError as error:
        raise Error(f"cannot write keys in '{folder}': {error.strerror}") from None
    return [root / f"{name}.key" for name in names]


def read_server_keys(folder: PathLike) -> ServerKeys:
    root, clients = Path(folder), dict[bytes, str]()
    if not (paths := sorted((root / _ALLOWED).glob("*.pub"))):
        raise Error(f"'{folder}' holds no client's key", _MAKE_KEYS)
    _read_certificate(root / _SERVER)
    for path in paths:
        try:
            key = serialization.load_pem_public_key(_read(path))
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise Error(f"'{path}' is not a client's public key", _MAKE_KEYS)
        clients[public_key_to_bytes(key)] = path.stem
    return ServerKeys(root / _SERVER, clients)


def read_client_key(path: PathLike) -> ClientKey:
    text = _read(path)
    try:
        key = serialization.load_pem_private_key(text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    address = re.match(rb"server: ([!-~]+)", text)
    if not address or not isinstance(key, ec.EllipticCurvePrivateKey):
        raise Error(f"'{path}' is not a client's key file", _MAKE_KEYS)
    return ClientKey(address[1].decode(), _read_certificate(path), key)


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", address, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise Error(f"'{address}' is not an address", f"write HOST:PORT, as in {DEFAULT_ADDRESS}")
    return match[1] or match[2], int(match[3])


def _new_identity() -> bytes:
    """Clients trust this one certificate and no authority, so it needs no host name or end."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mslite federated server")])
    ever = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *ever
    ).add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    certificate = builder.sign(key, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM) + private_key_to_bytes(key)


def _read_certificate(path: PathLike) -> str:
    try:
        certificate = x509.load_pem_x509_certificate(_read(path))
    except ValueError:
        raise Error(f"'{path}' does not hold the server's certificate", _MAKE_KEYS) from None
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _read(path: PathLike) -> bytes:
    with reading(path) as file:
        return file.read(_LARGEST_FILE)


def _write_secret(path: Path, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
