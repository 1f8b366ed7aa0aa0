// Everything that the console asks of the router.

const TOKEN = "skillway.token";
const PATIENCE_MS = 30_000;

/** The router's problem details, or the like for a request that got no answer. */
export class Problem extends Error {
  constructor({ detail, reason, status, run_id }) {
    super(detail);
    Object.assign(this, { reason, status, run_id });
  }
}

export const session = {
  /** The `Problem` for which the router wants a token, or another one. */
  refusal: null,
  get token() {
    return sessionStorage.getItem(TOKEN);
  },
  /** Loads the page again, so that nothing which one token was shown is left for the next. */
  restart(token) {
    if (token) sessionStorage.setItem(TOKEN, token);
    else sessionStorage.removeItem(TOKEN);
    location.reload();
  },
};

/** Calls a gRPC method, such as "Runs/GetRun". Its 64-bit integers come as strings. */
export async function rpc(method, request = {}) {
  // A poll that hung would hide that the router is gone. A command may take as long as it needs.
  const signal = /\/(Get|List|Describe)/.test(method) ? AbortSignal.timeout(PATIENCE_MS) : null;
  const response = await post(`v1/api/${method}`, JSON.stringify(request), { signal });
  return response.json().catch(cutOff);
}

export async function* rpcStream(method, request, signal) {
  const response = await post(`v1/api/${method}`, JSON.stringify(request), { signal });
  for await (const [name, data] of events(response)) {
    if (name === "message") yield JSON.parse(data);
  }
}

/** Calls a service. Its input and `output_json` stay text, since parsing rounds large integers. */
export async function invoke(name, inputJson, { params, signal, onEvent }) {
  const path = `v1/invoke/${encodeURIComponent(name)}?${new URLSearchParams(params)}`;
  const response = await post(path, inputJson, { signal, accept: "text/event-stream" });
  for await (const [kind, data] of events(response)) {
    if (kind === "event") onEvent(JSON.parse(data));
    else {
      const seam = data.lastIndexOf(',"run_id":');
      const output_json = data.slice('{"output":'.length, seam);
      return { output_json, ...JSON.parse(`{${data.slice(seam + 1)}`) };
    }
  }
  cutOff();
}

async function post(path, body, { signal, accept = "*/*" } = {}) {
  const headers = { accept, "content-type": "application/json" };
  if (session.token) headers.authorization = `Bearer ${session.token}`;
  const response = await fetch(path, { method: "POST", headers, body, signal }).catch(cutOff);
  if (response.ok) return response;
  const { status } = response;
  throw refused(await response.json().catch(() => ({ status, detail: `HTTP status ${status}.` })));
}

/** Server-sent events, by hand because `EventSource` can send neither a body nor a token. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let name = "";
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read().catch(cutOff)).done;) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) name = line.slice("event: ".length);
      if (!line.startsWith("data: ")) continue;
      const data = line.slice("data: ".length);
      if (name === "error") throw refused(JSON.parse(data));
      yield [name, data];
    }
  }
}

function refused(details) {
  const problem = new Problem(details);
  // A service can fail with this status too, but only once its call has begun.
  if (problem.status === 401 && !problem.run_id) session.refusal = problem;
  return problem;
}

/** Says that the connection failed, unless it was the caller who hung up. */
function cutOff(error) {
  if (error?.name === "AbortError") throw error;
  throw new Problem({ reason: "UNREACHABLE", detail: "The router does not answer." });
}
