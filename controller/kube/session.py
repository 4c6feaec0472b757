"""The connections to one API server under one set of certificates."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
from kubernetes_asyncio.client.rest import RESTClientObject

from controller.kube import write_permit
from controller.kube.access import Access, ConnectionConfigError, Tls

IDLE_SECONDS = 5
"""A connection is not used again after this, since a load balancer may have forgotten it."""


class HttpSession(RESTClientObject):
    """kubernetes-asyncio's REST client on our own aiohttp session, which it cannot configure."""

    def __init__(self, access: Access) -> None:
        self.server_hostname = access.tls.server_name
        self.proxy, self.proxy_headers = access.proxy, {}
        # Unlimited, so that no number of watches can keep a Lease renewal waiting for a connection.
        connector = aiohttp.TCPConnector(
            limit=0, ssl=_tls_context(access.tls), keepalive_timeout=IDLE_SECONDS
        )
        tracing = aiohttp.TraceConfig()
        tracing.on_request_headers_sent.append(_before_first_byte)
        session: Any = aiohttp.ClientSession(
            connector=connector,
            read_bufsize=2**21,
            trace_configs=[tracing],
            middlewares=[_write_once],
        )
        session.request = partial(session.request, allow_redirects=access.follows_redirects)
        self.pool_manager = session


async def _before_first_byte(
    _session: object, _context: object, request: aiohttp.TraceRequestHeadersSentParams
) -> None:
    if request.method != "GET":
        write_permit.recheck()


async def _write_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would repeat a DELETE or PUT, and that error would hide that the first succeeded."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionResetError from error


def _tls_context(tls: Tls) -> ssl.SSLContext:
    if bool(tls.certificate) != bool(tls.key):
        raise ConnectionConfigError("a client certificate and its key go together. Give both.")
    if b"ENCRYPTED" in tls.key:
        raise ConnectionConfigError("the client key has a passphrase. Give it decrypted.")
    try:
        with _as_file(tls.authority) as authority:
            context = ssl.create_default_context(cafile=authority if tls.authority else None)
        if tls.certificate:
            with _as_file(tls.certificate) as certificate, _as_file(tls.key) as key:
                context.load_cert_chain(certificate, key)
    except ssl.SSLError as error:
        raise ConnectionConfigError(
            f"cannot load the certificates ({error.reason or 'not PEM'}). The authority, the "
            "client certificate and its key must be PEM, and the last two must match."
        ) from None
    # As in client-go: any certificate can be the authority, be it no root or short of extensions.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if tls.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """OpenSSL wants a path. If it can, it gets one that needs no writable file system."""
    # Not every Python for Linux has it: conda-forge's does not.
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
