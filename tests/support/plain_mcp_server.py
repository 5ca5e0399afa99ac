"""An MCP server over stdio that takes the liberties which the protocol allows and the SDK does not.

Its argument is JSON: for each cursor, the names of that page's tools and the next cursor. The first
page is under "first". Each tool gives its arguments as its whole result.
"""

import json
import sys

PAGES = json.loads(sys.argv[1])


def outcome(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        return {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        names, cursor = PAGES[params.get("cursor", "first")]
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        return {"result": {"tools": tools} | ({} if cursor is None else {"nextCursor": cursor})}
    if method == "tools/call":
        return {"result": params["arguments"]}
    return {"error": {"code": -32601, "message": "No such method."}}


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        found = outcome(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **found}), flush=True)
