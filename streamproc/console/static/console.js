import { drawCharts } from "./charts.js";
import { handleForms } from "./forms.js";
import { patch } from "./patch.js";

const POLL_MS = 2000;
const live = document.querySelector("main[data-live]");
let shownTag = "";
let lastAsked = 0;

// The address holds all that the page shows, so fetching it again is the only kind of update.
async function refresh() {
  const asked = ++lastAsked;
  let response, text;
  try {
    const headers = shownTag ? { "If-None-Match": shownTag } : {};
    response = await fetch(location.href, { headers, signal: AbortSignal.timeout(30000) });
    text = await response.text();
  } catch {
    response = null;
  }
  if (asked !== lastAsked) return;
  if (response?.status === 401) return location.reload();
  const answered = Boolean(response) && response.status < 400;
  document.body.classList.toggle("stale", !answered);
  const pulse = document.getElementById("pulse");
  const words = answered ? "Live" : "No connection: this page is out of date";
  if (pulse.textContent !== words) pulse.textContent = words;
  if (response?.status !== 200) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  shownTag = response.headers.get("ETag");
  document.title = page.title;
  patch(live, page.querySelector("main"));
  await drawCharts(show);
}

// Changes the query, where null removes a name, or goes to a whole address.
function show(change) {
  const address = new URL(typeof change === "string" ? change : location.href);
  for (const [name, value] of Object.entries(typeof change === "string" ? {} : change)) {
    if (value === null) address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  history.replaceState(null, "", address);
  shownTag = "";
  return refresh();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  show(link.href);
});

handleForms(show);
if (live) {
  // plotly.js, which comes later in the page, has run by then.
  document.addEventListener("DOMContentLoaded", () => drawCharts(show));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(show));
  setTimeout(poll, POLL_MS);
}
