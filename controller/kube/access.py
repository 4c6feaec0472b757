"""Where an API server is, and how we prove to it who we are."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit


class ConnectionConfigError(Exception):
    """A connection cannot be set up as asked. The message never holds a credential."""


@dataclass(frozen=True, slots=True)
class Tls:
    """Certificates and key are PEM. No authority means those of the system."""

    authority: bytes = field(default=b"", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    server_name: str = ""
    insecure: bool = False


@dataclass(frozen=True, slots=True)
class Access:
    server: str
    tls: Tls = Tls()
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    proxy: str = field(default="", repr=False)
    follows_redirects: bool = True


class AccessSource(Protocol):
    """`str()` names the source for people."""

    async def load(self, *, rejected: bool) -> Access:
        """Reads afresh. `rejected` says that the server refused what was loaded last."""


def read_file(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConnectionConfigError(
            f"cannot read {what} {path}: {error.strerror}. Check the path and its permissions."
        ) from None


def header(name: str, value: str) -> tuple[str, str]:
    value = value.strip()
    if not value.isprintable():
        raise ConnectionConfigError(
            f"the value for the {name} header holds a line break or control character. Remove it."
        )
    return name, value


def bearer(token: str) -> tuple[str, str]:
    return header("Authorization", f"Bearer {token.strip()}")


def server_url(text: str) -> str:
    """The URL without its query or a trailing slash. A bare host means HTTPS."""
    if "@" in text:
        raise ConnectionConfigError("the server's URL holds a user name. Use a token instead.")
    address = text.strip().partition("?")[0]
    try:
        url = urlsplit(address if "://" in address else f"https://{address}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
    except ValueError:
        pass
    raise ConnectionConfigError(f"the server {address!r} is no URL. Write it as https://HOST:PORT.")


def proxy_for(server: str, environ: Mapping[str, str]) -> str:
    """Applies the proxy variables as other Kubernetes clients do: NO_PROXY may hold CIDRs."""

    def variable(name: str) -> str:
        return (environ.get(name.upper()) or environ.get(name) or "").strip()

    url = urlsplit(server)
    host = url.hostname or ""
    port = url.port or (443 if url.scheme == "https" else 80)
    exemptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    proxy = variable(f"{url.scheme}_proxy")
    if not proxy or any(_exempts(entry.strip(), host, port) for entry in exemptions):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    for name in (entry, entry.removesuffix(f":{port}").strip("[]")):
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
        except ValueError:
            if name and (host == name or host.endswith("." + name.lstrip("*."))):
                return True
    return False
