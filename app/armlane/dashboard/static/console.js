// Keeps the page current, and submits its forms without leaving it. The markup controls it:
//   data-live          on #page: whether the "page" or only its "header" is refreshed
//   data-preserve      an element that a refresh leaves alone
//   data-confirmation  on a form: the question to ask first
//   data-navigates     on a form: go to the page that its reply redirects to
//   data-output        on a form or its button: the id of the element that shows the reply
//   data-automatic     on a button: submit it at load, and after each edit of its form
const REFRESH_INTERVAL_MS = 2000;
const STALE_AFTER_MS = 8000;
const REFRESH_TIMEOUT_MS = 30_000;
const EDIT_DELAY_MS = 400;
const MESSAGE_DURATION_MS = 3000;
const CLIENT_ATTRIBUTES = new Set(["open", "aria-busy", "aria-invalid"]);

const pageElement = document.getElementById("page");
const stalenessElement = document.getElementById("staleness");
const progressElement = document.getElementById("progress");
let refreshedAt = new Date();
let latestRefresh;
let latestPreview;
let editTimer;
let messageTimer;

// Refreshing

function isEdited(control) {
  if (control instanceof HTMLSelectElement) {
    return Array.from(control.options).some((option) => option.selected !== option.defaultSelected);
  }
  if (control?.type === "checkbox") return control.checked !== control.defaultChecked;
  return control?.defaultValue !== undefined && control.value !== control.defaultValue;
}

function shouldMorph(node) {
  if (!(node instanceof Element)) return true;
  // The hidden field initial_NAME must keep describing what the operator saw before editing NAME.
  const trackedName = node.getAttribute("name")?.match(/^initial_(.+)/)?.[1];
  const control = trackedName ? node.form.elements[trackedName] : node;
  return !node.hasAttribute("data-preserve") && !isEdited(control);
}

async function parseReply(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** `id` is "page" or "header". */
async function refreshElement(id) {
  const refresh = (latestRefresh = Symbol());
  const url = id === "page" ? location.href : "/dashboard/live";
  const response = await fetch(url, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
  const reply = await parseReply(response);
  if (!response.ok) throw new Error(describeFailure(response, reply));
  if (response.redirected || !reply.getElementById(id)) return location.reload(); // signed out
  if (refresh !== latestRefresh) return;
  Idiomorph.morph(document.getElementById(id), reply.getElementById(id), {
    callbacks: {
      beforeNodeMorphed: shouldMorph,
      beforeAttributeUpdated: (name) => !CLIENT_ATTRIBUTES.has(name),
    },
  });
}

function describeFailure(response, reply) {
  return reply.getElementById("error")?.textContent ?? `The reply has status ${response.status}`;
}

function describeError(error) {
  const isNetworkError = error instanceof TypeError || error instanceof DOMException;
  return isNetworkError ? "Armlane is not responding" : error.message;
}

function showStaleness(cause = "Armlane is not responding") {
  const text = `Not current: last updated at ${refreshedAt.toLocaleTimeString()}. ${cause}.`;
  if (stalenessElement.textContent !== text) stalenessElement.textContent = text;
}

async function pollServer() {
  if (!document.hidden) {
    // A frozen process accepts the connection, so its request neither fails nor completes.
    const staleTimer = setTimeout(showStaleness, STALE_AFTER_MS);
    try {
      await refreshElement(pageElement.dataset.live);
      refreshedAt = new Date();
      stalenessElement.textContent = "";
    } catch (error) {
      showStaleness(describeError(error));
    }
    clearTimeout(staleTimer);
  }
  setTimeout(pollServer, REFRESH_INTERVAL_MS);
}

// Forms

function createRequest(form, button, options) {
  const url = button?.getAttribute("formaction") ?? form.action;
  const fields = new FormData(form, button);
  const file = form.querySelector("[type=file]")?.files[0];
  if (!file) return new Request(url, { ...options, body: new URLSearchParams(fields) });

  const headers = { "X-CSRF-Token": fields.get("csrf") };
  fields.delete("csrf");
  fields.set("name", file.name);
  const query = new URLSearchParams(Array.from(fields).filter(([, value]) => value !== ""));
  return new Request(`${url}?${query}`, { ...options, headers, body: file });
}

function clearProblems(form) {
  for (const element of form.querySelectorAll(".problem")) element.textContent = "";
  for (const control of form.elements) control.removeAttribute("aria-invalid");
}

/** Shows `message` beside `field` and returns its control, or else shows it below the form. */
function showProblem(form, message, field) {
  const control = field ? document.getElementById(`${form.id}-${field}`) : null;
  const text = control ? message.replace(`${field}: `, "") : message;
  document.getElementById(`${(control ?? form).id}-problem`).textContent = text;
  control?.setAttribute("aria-invalid", "true");
  control?.closest("details")?.setAttribute("open", "");
  return control;
}

function showProgress(text, durationMs) {
  clearTimeout(messageTimer);
  progressElement.textContent = text;
  if (durationMs) messageTimer = setTimeout(showProgress, durationMs, "");
}

/** Returns whether the server accepted the form. With a `signal`, the focus does not move. */
async function sendForm(form, button, signal) {
  const output = document.getElementById(button?.dataset.output ?? form.dataset.output);
  const navigates = "navigates" in form.dataset;
  const redirect = navigates ? "follow" : "manual";
  const response = await fetch(createRequest(form, button, { method: "POST", redirect, signal }));
  const reply = await parseReply(response);
  clearProblems(form);
  if (response.status >= 400) {
    const field = reply.getElementById("error")?.dataset.field;
    const control = showProblem(form, describeFailure(response, reply), field);
    output?.replaceChildren();
    if (!signal) control?.focus();
    return false;
  }
  if (navigates) {
    location.assign(response.url);
    await new Promise((resolve) => addEventListener("pageshow", resolve)); // Stay busy until then.
  } else if (output && response.ok) {
    output.replaceChildren(...reply.body.childNodes);
  } else {
    form.reset();
    await refreshElement("page");
    schedulePreview(form);
  }
  return true;
}

async function submitForm(event) {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  if (form.dataset.confirmation && !confirm(form.dataset.confirmation)) return;

  cancelPreview();
  form.setAttribute("aria-busy", "true");
  showProgress("Working…");
  try {
    showProgress((await sendForm(form, event.submitter)) ? "Done." : "", MESSAGE_DURATION_MS);
  } catch (error) {
    showProblem(form, `${describeError(error)}. The change may not have been applied.`);
    showProgress("");
  }
  form.removeAttribute("aria-busy");
}

function cancelPreview() {
  clearTimeout(editTimer);
  latestPreview?.abort();
}

function schedulePreview(form) {
  const button = form?.querySelector("[data-automatic]");
  if (!button) return;
  cancelPreview();
  latestPreview = new AbortController();
  // It fails only if it is superseded, or if the service is down, which polling reports.
  const sendPreview = () => sendForm(form, button, latestPreview.signal).catch(() => {});
  editTimer = setTimeout(sendPreview, EDIT_DELAY_MS);
}

// A fast reply can arrive between the two clicks of a double click.
function ignoreRepeatedClick(event) {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
}

document.addEventListener("submit", submitForm);
document.addEventListener("click", ignoreRepeatedClick);
document.addEventListener("input", (event) => schedulePreview(event.target.form));
for (const form of document.forms) schedulePreview(form);
setTimeout(pollServer, REFRESH_INTERVAL_MS);
