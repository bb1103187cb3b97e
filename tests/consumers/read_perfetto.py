"""read_perfetto.py BUILD FILE QUERY...: loads FILE in Perfetto's trace processor, and prints each query's rows."""

import json
import subprocess
import sys
from pathlib import Path

from perfetto.common.query_result_iterator import QueryResultIterator
from perfetto.trace_processor.platform import PlatformDelegate
from perfetto.trace_processor.protos import ProtoFactory


def main(build: str, file: str, *queries: str) -> None:
    protos = ProtoFactory(PlatformDelegate())
    rpc, requests = protos.TraceProcessorRpc, protos.TraceProcessorRpcStream()
    requests.msg.add(request=rpc.TPM_APPEND_TRACE_DATA, append_trace_data=Path(file).read_bytes())
    requests.msg.add(request=rpc.TPM_FINALIZE_TRACE_DATA)
    for query in queries:
        requests.msg.add(request=rpc.TPM_QUERY_STREAMING).query_args.sql_query = query

    command = ["node", str(Path(__file__).with_name("trace-processor.mjs")), build]
    printed = subprocess.run(command, input=requests.SerializeToString(), stdout=subprocess.PIPE, check=True).stdout
    tables = []
    for reply in protos.TraceProcessorRpcStream.FromString(printed).msg:
        result = reply.query_result
        if error := reply.fatal_error or reply.append_result.error or reply.finalize_data_result.error or result.error:
            sys.exit(error)
        if reply.HasField("query_result"):
            rows = QueryResultIterator(result.column_names, result.batch)
            tables.append([[getattr(row, name) for name in result.column_names] for row in rows])
    print(json.dumps(tables))


if __name__ == "__main__":
    main(*sys.argv[1:])
