// Every page works without this. It keeps a list fresh under one rule: an entry that can be acted on never moves.
// So a new entry goes to the end, and one that is over keeps its room until nothing can be displaced by its going.

const LINGER = 10_000, MOST_OVER = 50;
const SPANS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const list = document.querySelector("[data-live]");

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function count() {
  for (const time of all("time[data-relative]")) {
    if (time.closest("[data-over]")) continue;
    const ahead = (Date.parse(time.dateTime) - Date.now()) / 1000;
    const [size, unit] = SPANS.find(([size]) => Math.abs(ahead) >= size) ?? SPANS.at(-1);
    const amount = `${Math.floor(Math.abs(ahead) / size)} ${unit}`;
    write(time, ahead > 0 ? `in ${amount}` : `${amount} ago`);
  }
}

function settle(entry, word) {
  entry.dataset.over ??= Date.now();
  write(entry.querySelector("output"), word);
}

function sweep() {
  const entries = all("[data-entry]", list), over = entries.filter((entry) => entry.dataset.over);
  const isInUse = list.matches(":hover, :has(:focus-visible)") || !getSelection().isCollapsed;
  if (document.hidden || (!isInUse && over.length > MOST_OVER)) {
    over.forEach((entry) => entry.remove());
    if (over.length) rearm();
  } else if (!isInUse) {
    while (Date.now() - entries.at(-1)?.dataset.over > LINGER) entries.pop().remove();
  }
}

// The style sheet has a button ignore the pointer for its first moment.
function rearm() {
  list.classList.add("moved");
  void list.offsetWidth;
  list.classList.remove("moved");
}

function merge(html) {
  const fresh = new Map(all("[data-entry]", parse(html)).map((entry) => [entry.id, entry]));
  for (const entry of all("[data-entry]", list)) {
    const twin = fresh.get(entry.id);
    fresh.delete(entry.id);
    if (twin) all("time", entry).forEach((time, place) => (time.dateTime = all("time", twin)[place].dateTime));
    else if (!entry.dataset.over) settle(entry, list.dataset.gone);
  }
  list.querySelector(".empty").before(...fresh.values());
}

function show({ counts, stopped, html }) {
  for (const number of all("[data-count]")) write(number, (number.dataset.value = `${counts[number.dataset.count]}`));
  const stop = document.querySelector("[data-stop]");
  stop.classList.toggle("on", stopped);
  write(stop.querySelector("span"), stopped ? "Stopped" : "Emergency stop");
  if (html) merge(html);
}

// A browser has few connections to each host, so a hidden tab gives its own up.
function follow() {
  const sign = document.querySelector("[data-liveness]");
  const say = (state) => write(sign, (sign.dataset.liveness = state));
  let source, retry;
  function close() {
    source?.close();
    clearTimeout(retry);
  }
  function open() {
    close();
    if (document.hidden) return sweep();
    source = new EventSource(`/dashboard/live/${list.dataset.live}`);
    source.onmessage = ({ data }) => (show(JSON.parse(data)), say("Live"));
    source.onerror = () => {
      say("Not live");
      if (source.readyState === EventSource.CLOSED) retry = setTimeout(open, 30_000);
    };
    source.addEventListener("over", () => (close(), say("Signed out")));
  }
  document.addEventListener("visibilitychange", open);
  setInterval(sweep, 1000);
  open();
}

async function act(event) {
  const form = event.target, entry = form.closest("[data-entry]");
  if (!form.matches("[data-acts]")) return;
  event.preventDefault();
  if (entry.dataset.over || entry.ariaBusy) return;
  entry.ariaBusy = "true";
  const url = event.submitter?.getAttribute("formaction") ?? form.action;
  const body = new URLSearchParams(new FormData(form));
  const options = { method: "POST", body, headers: { Accept: "text/plain" }, redirect: "manual" };
  const answer = await fetch(url, options).catch(() => null);
  if (answer?.ok) {
    settle(entry, await answer.text());
  } else {
    form.action = url; // The server's own page then says what is wrong.
    form.submit();
  }
  entry.ariaBusy = null;
}

// Each look is a record, so they grow rarer.
async function awaitVerdicts(pause) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  const page = parse(await (await fetch(location.pathname)).text());
  if (!page.querySelector("[data-running]")) return location.reload();
  document.querySelector("[data-progress]").replaceWith(page.querySelector("[data-progress]"));
  awaitVerdicts(Math.min(pause * 1.3, 15_000));
}

setInterval(count, 1000);
if (list) {
  list.addEventListener("submit", act);
  follow();
}
if (document.querySelector("[data-running]")) awaitVerdicts(1500);
