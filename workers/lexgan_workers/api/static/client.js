// Requests to the HTTP API, with the token of this tab.

const REQUEST_TIMEOUT_MS = 20_000; // longer than the server waits for Kafka
const RETRY_DELAY_MS = 1000;

// Dispatches a "rejected" event, whose `detail` is the error, for each response with status 401 or 403,
// and a "signout" event before the token is removed.
export const tokenEvents = new EventTarget();

export class RequestError extends Error {
  // `status` is 0 if no complete response arrived. `body` is the parsed error response.
  constructor(status, body) {
    super(typeof body.detail === "string" ? body.detail : `the server returned status ${status}`);
    Object.assign(this, { status, body });
  }

  get isClientError() {
    return this.status >= 400 && this.status < 500;
  }
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

// POST `body` to `path`, or GET `path` without one, and return the parsed response. Throw RequestError on failure.
export async function sendRequest(path, body, { timeoutMs = REQUEST_TIMEOUT_MS, keepalive = false } = {}) {
  let response;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${sessionStorage.token ?? ""}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs),
      keepalive,
    });
    if (response.ok) return await response.json();
  } catch {
    throw new RequestError(0, { detail: "the server did not respond" });
  }
  const error = new RequestError(response.status, await response.json().catch(() => ({})));
  if ([401, 403].includes(error.status)) tokenEvents.dispatchEvent(new CustomEvent("rejected", { detail: error }));
  throw error;
}

// POST an idempotent write until its outcome is known, calling `onRetry` with the error before each retry.
export async function sendUntilAnswered(path, body, onRetry) {
  for (let attemptIndex = 0; ; attemptIndex++) {
    try {
      return await sendRequest(path, body);
    } catch (error) {
      // `recorded: false` describes one attempt. An earlier attempt may still have been written.
      if (error.isClientError || (attemptIndex === 0 && error.body.recorded === false)) throw error;
      onRetry(error);
      await sleep(RETRY_DELAY_MS);
    }
  }
}
