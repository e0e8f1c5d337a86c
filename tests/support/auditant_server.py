"""A fake Auditant control plane on loopback.

`/v1/decide` answers `verdict`, or the one that `verdicts` has for the action. `/v1/approvals` is
modelled on what BitExact sends: Auditant's package has no such call to check it against.
"""

import json

from tests.support.model_server import LoopbackServer, QuietHandler


class AuditantServer(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.verdict = {"effect": "allow", "policyId": "default-allow", "engine": "auditant"}
        self.verdicts = {}
        # By path, for those that should not answer 200.
        self.statuses = {}
        self.requests = []

    def bodies(self, path):
        return [body for asked, body in self.requests if asked == path]

    def handle(self):
        """Return a real Auditant handle that talks to this server. Shut it down after use."""
        import auditant

        return auditant.init(
            "ak_test",
            "bank/test",
            agent_id="payer",
            endpoint=self.url,
            instrument=False,
            heartbeat=False,
        )


class _Handler(QuietHandler):
    def do_POST(self):
        server = self.server.owner
        body = json.loads(self.read_body())
        server.requests.append((self.path, body))
        answer = {"ok": True}
        if self.path == "/v1/decide":
            answer = server.verdicts.get(body.get("action"), server.verdict)
        text = json.dumps(answer).encode()
        self.send_response(server.statuses.get(self.path, 200))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
