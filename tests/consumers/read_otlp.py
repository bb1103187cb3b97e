"""read_otlp.py FILE: parses OTLP's JSON with OpenTelemetry's own messages, strictly, and prints its spans."""

import base64
import json
import sys
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ID_BYTES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def with_ids_in_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP departs from protobuf's JSON here, and writes ids in hexadecimal."""
    for name in ID_BYTES.keys() & fields.keys():
        identifier = bytes.fromhex(fields[name])
        assert len(identifier) == ID_BYTES[name] and any(identifier), fields[name]
        fields[name] = base64.b64encode(identifier).decode()
    return fields


def plain(value: Any) -> Any:
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def described(item: Any) -> dict[str, Any]:
    return {"name": item.name, **{pair.key: plain(pair.value) for pair in item.attributes}}


def main(file: str) -> None:
    document = json.loads(Path(file).read_text(encoding="utf-8"), object_hook=with_ids_in_base64)
    request = json_format.ParseDict(document, ExportTraceServiceRequest())
    spans = [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]
    places = {span.span_id: place for place, span in enumerate(spans)}
    assert len(places) == len(spans) and len({span.trace_id for span in spans}) == 1
    assert all(span.start_time_unix_nano <= span.end_time_unix_nano for span in spans)
    rows = [
        {
            **described(span),
            "parent": places[span.parent_span_id] if span.parent_span_id else None,
            "status": span.status.code,
            "events": [described(event) for event in span.events],
        }
        for span in spans
    ]
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
