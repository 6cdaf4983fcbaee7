// Sends requests to the server. None waits for ever, and none takes effect after the page has given it up.

export const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// The tab's id outlives a reload. It is stored only in between, so a duplicate of the tab gets its own.
const tab = sessionStorage.tab ?? newId();
addEventListener("pageshow", () => delete sessionStorage.tab);
addEventListener("pagehide", () => (sessionStorage.tab = tab));

let clockAhead = null; // seconds by which the server's clock is ahead of ours

export function setServerClock(seconds) {
  clockAhead = seconds - Date.now() / 1000;
}

// With a body it is a POST. An error has a `status` if the server answered. The page waits `seconds` for the
// answer, and the server refuses a POST that takes more than `arrival` seconds to get there.
export async function request(path, body, { version, seconds = 30, arrival = seconds } = {}) {
  const headers = { "Edgenavi-Tab": tab };
  if (version) headers["If-Match"] = `"${version}"`;
  if (body && clockAhead !== null) headers["Edgenavi-Deadline"] = Date.now() / 1000 + clockAhead + arrival;
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers["Content-Type"] = "application/json";
  let response, result;
  try {
    response = await fetch(`/api/${path}`, {
      method: body ? "POST" : "GET",
      body: isJson ? JSON.stringify(body) : body,
      headers,
      signal: AbortSignal.timeout(1000 * seconds),
    });
    result = await response.json();
  } catch {
    if (response?.ok !== false) throw new Error("the console does not answer");
  }
  if (response.ok) return result;
  const message = result?.error ?? `the console answered with error ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}
