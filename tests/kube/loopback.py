"""An HTTPS server that answers, or misbehaves, as a test tells it to."""

import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from tests.kube.connecting import connect
from tests.testbed.credentials import Certificates

TOKEN = "planted-secret-token"


class LoopbackServer:
    def __init__(self, folder, issuer=None):
        folder.mkdir()
        self.folder = folder
        self.certificates = Certificates(folder, issuer)
        self.requests = []
        self.handler = self.identify

    async def __aenter__(self):
        context = ssl.create_default_context(
            ssl.Purpose.CLIENT_AUTH, cafile=self.certificates.authority
        )
        context.load_cert_chain(self.certificates.certificate, self.certificates.key)
        context.verify_mode = ssl.CERT_OPTIONAL
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"https://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.requests.append(request)
        return await self.handler(request)

    async def identify(self, request):
        """Tells the client who it seems to be."""
        certificate = request.get_extra_info("peercert") or {}
        names = dict(part[0] for part in certificate.get("subject", ()))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return web.json_response({"user": names.get("commonName") or token, "port": self.port})

    def admit_only(self, token):
        async def handler(request):
            if request.headers.get("Authorization") == f"Bearer {token}":
                return await self.identify(request)
            return web.json_response({"message": "Unauthorized"}, status=401)

        self.handler = handler

    def answer(self, **response):
        async def handler(_):
            return web.Response(**response)

        self.handler = handler

    def write_kubeconfig(self, user, name="kubeconfig") -> str:
        return str(self.certificates.write_kubeconfig(self.folder / name, self.url, user))

    @asynccontextmanager
    async def client(self, user=None, **options):
        path = self.write_kubeconfig({"token": TOKEN} if user is None else user)
        async with connect(**{"kubeconfig": path, "environ": {}, "qps": 0, **options}) as both:
            yield both.workload
