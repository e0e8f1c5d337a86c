"""A fake Bedrock on loopback. botocore's own signer decides whether a request's signature holds."""

import base64
import json
import re
import struct
import zlib

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer, Reply

EVENT_STREAM = "application/vnd.amazon.eventstream"
REGION = "eu-west-1"


class BedrockServer(ModelServer):
    """`accounts` maps an access key to its secret and its session token, if it needs one."""

    def __init__(self, accounts):
        super().__init__()
        self.accounts = accounts
        self.signers = []

    def answer(self, request):
        signer = self._signer(request)
        self.signers.append(signer)
        if signer is None:
            # As the real one does, it quotes the request back, session token and all.
            message = f"The signature does not match. The request was {request.headers}"
            kind = {"x-amzn-ErrorType": "InvalidSignatureException"}
            return Reply([json.dumps({"message": message}).encode()], 403, headers=kind)
        return super().answer(request)

    def reply_to(self, path, body):
        operation = path.rpartition("/")[2]
        usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": 18}
        measures = {"usage": usage, "metrics": {"latencyMs": 1}}
        if operation == "converse":
            output = {"message": {"role": "assistant", "content": [{"text": self.text}]}}
            return Reply([_json({"output": output, "stopReason": "end_turn", **measures})])
        if operation == "converse-stream":
            delta = {"contentBlockIndex": 0, "delta": {"text": self.text}}
            return event_stream(
                event("messageStart", {"role": "assistant"}),
                event("contentBlockDelta", delta),
                event("messageStop", {"stopReason": "end_turn"}),
                event("metadata", measures),
            )
        if operation == "invoke":
            counts = {
                "X-Amzn-Bedrock-Input-Token-Count": INPUT_TOKENS,
                "X-Amzn-Bedrock-Output-Token-Count": OUTPUT_TOKENS,
            }
            return Reply([_json({"generation": self.text})], headers=counts)
        counts = {"inputTokenCount": INPUT_TOKENS, "outputTokenCount": OUTPUT_TOKENS}
        last = {"generation": "", "amazon-bedrock-invocationMetrics": counts}
        parts = (base64.b64encode(_json(p)).decode() for p in ({"generation": self.text}, last))
        return event_stream(*(event("chunk", {"bytes": part}) for part in parts))

    def _signer(self, request):
        """The access key whose signature holds for the request as it arrived here, or None."""
        stated = re.fullmatch(
            rf"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/{REGION}/bedrock/aws4_request, "
            r"SignedHeaders=(\S+), Signature=(\w+)",
            request.headers.get("authorization", ""),
        )
        if not stated or stated[1] not in self.accounts:
            return None
        secret, token = self.accounts[stated[1]]
        signed = {name: request.headers.get(name, "") for name in stated[2].split(";")}
        if signed.get("x-amz-security-token") != token or f"http://{signed['host']}" != self.url:
            return None
        seen = AWSRequest(request.method, self.url + request.path, signed, request.body)
        seen.context["timestamp"] = signed["x-amz-date"]
        signer = SigV4Auth(Credentials(stated[1], secret, token), "bedrock", REGION)
        text = signer.string_to_sign(seen, signer.canonical_request(seen))
        return stated[1] if signer.signature(text, seen) == stated[3] else None


def event(name, document, kind="event"):
    headers = {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}
    block = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in headers.items()
    )
    payload = _json(document)
    lengths = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + block + payload
    return message + struct.pack(">I", zlib.crc32(message))


def event_stream(*events):
    return Reply(list(events), content_type=EVENT_STREAM, streamed=True)


def _json(document):
    return json.dumps(document).encode()
