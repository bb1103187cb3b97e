"""read_in_toto.py PUBLIC_KEY FILE: checks each envelope's signature and statement, and prints the statements."""

import hashlib
import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from google.protobuf import json_format
from in_toto_attestation.predicates.test_result.v0.test_result_pb2 import TestResult
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey


def main(key_file: str, file: str) -> None:
    public = serialization.load_pem_public_key(Path(key_file).read_bytes())
    der = public.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    key = SSlibKey.from_crypto(public, keyid=hashlib.sha256(der).hexdigest())
    statements = []
    for line in Path(file).read_text().splitlines():
        envelope = Envelope.from_dict(json.loads(line))
        envelope.verify([key], 1)
        assert envelope.payload_type == "application/vnd.in-toto+json"
        Statement.copy_from_pb(json_format.Parse(envelope.payload, statement_pb2.Statement())).validate()
        statement = json.loads(envelope.payload)
        if "/test-result/" in statement["predicateType"]:
            for descriptor in json_format.ParseDict(statement["predicate"], TestResult()).configuration:
                ResourceDescriptor.copy_from_pb(descriptor).validate()
        statements.append(statement)
    print(json.dumps(statements))


if __name__ == "__main__":
    main(*sys.argv[1:])
