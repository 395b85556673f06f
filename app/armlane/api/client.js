/** The browser client of Armlane's HTTP API. */
export class Armlane {
  #url;
  #fetchToken;
  #token;

  /** `token` is an async function that gets a token from your own server. */
  constructor({ token, url = new URL(".", import.meta.url) }) {
    this.#url = String(url).replace(/\/$/, "");
    this.#fetchToken = token;
  }

  /** `options` are those of POST /recommend, such as `{ n: 4, details: true }`. */
  recommend(options = {}) {
    return this.#post("/recommend", options);
  }

  /** `itemId` is one id, or the array of a basket's ids. */
  similar(itemId, options = {}) {
    const anchor = Array.isArray(itemId) ? { item_ids: itemId } : { item_id: itemId };
    return this.#post("/similar", { ...anchor, ...options });
  }

  /** `lists` names placements, as in `[{ placement: "home", n: 8 }]`. No item appears twice. */
  page(lists, options = {}) {
    return this.#post("/page", { lists, ...options });
  }

  /** `recommendation` is one of the lists above, or null for an organic event. */
  feedback(recommendation, itemId, fields = {}) {
    return this.#post("/feedback", {
      item_id: itemId,
      recommendation_id: recommendation?.recommendation_id,
      event_id: createEventId(),
      ...fields,
    });
  }

  /** Discards the cached token. Call it when another user signs in. */
  reset() {
    this.#token = undefined;
  }

  async #post(path, body) {
    let response = await this.#send(path, body);
    if (response.status === 401) {
      this.reset(); // The token has expired.
      response = await this.#send(path, body);
    }
    const content = await response.json();
    if (!response.ok) throw new ArmlaneError(response.status, content.error);
    return content;
  }

  async #send(path, body) {
    this.#token ??= await this.#fetchToken();
    return fetch(this.#url + path, {
      method: "POST",
      headers: { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" },
      body: JSON.stringify({ user_id: getTokenSubject(this.#token), ...body }),
      keepalive: path === "/feedback", // A click usually navigates away from the page.
    });
  }
}

/** An error reply, with its HTTP `status` and the `code` and `field` of its `error` object. */
export class ArmlaneError extends Error {
  name = "ArmlaneError";

  constructor(status, { code, field, message }) {
    super(`Armlane: ${message}`);
    this.status = status;
    this.code = code;
    this.field = field;
  }
}

// crypto.randomUUID is unavailable on pages that are served without TLS.
function createEventId() {
  return crypto.getRandomValues(new BigUint64Array(2)).join("-");
}

// atob is sufficient because the claims are ASCII: the server escapes all other characters.
function getTokenSubject(token) {
  const base64Claims = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
  return JSON.parse(atob(base64Claims)).sub;
}
