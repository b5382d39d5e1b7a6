// The pages work without this script. It adds refreshing, and a few aids for forms.
"use strict";

const refreshInterval = 3000; // ms
const byID = (id) => document.getElementById(id);
const boxes = () => [...document.querySelectorAll("input[form=selected]")];

// patch makes node like fresh, and keeps every element that it can. So focus, scrolling and typed text survive.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.isEqualNode(fresh) || isInUse(node)) return;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const wantedIDs = new Set(wanted.map((child) => child.id));
  const keyed = new Map();
  for (const child of [...node.children].filter((child) => child.id)) {
    if (wantedIDs.has(child.id)) keyed.set(child.id, child);
    else child.remove();
  }
  let next = node.firstChild;
  for (const child of wanted) {
    const old = child.id ? keyed.get(child.id) : next && !next.id && next.nodeName === child.nodeName && next;
    if (!old) {
      node.insertBefore(child, next);
      continue;
    }
    while (next && next !== old && !next.id) next = removeAndAdvance(next);
    if (old === next) next = next.nextSibling;
    else node.insertBefore(old, next);
    patch(old, child);
  }
  while (next) next = removeAndAdvance(next);
}

function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// The list of messages holds still while the reader is choosing from it, so that a click cannot land on another message.
function isInUse(node) {
  if (node.id !== "list") return false;
  const pointedAt = matchMedia("(hover: hover)").matches && node.querySelector("tbody:hover");
  const inUse = Boolean(pointedAt || node.querySelector(":checked, tbody :focus-visible") || hasSelectedText(node));
  node.classList.toggle("held", inUse);
  return inUse;
}

function hasSelectedText(node) {
  const selection = getSelection();
  return !selection.isCollapsed && node.contains(selection.anchorNode);
}

async function refresh() {
  let problem = "";
  try {
    // Without the user name and password that the address may have, which fetch refuses.
    const reply = await fetch(location.origin + location.pathname + location.search, {
      headers: { "Leaseq-Refresh": "1" },
      redirect: "error",
      signal: AbortSignal.timeout(10000),
    });
    const text = await reply.text();
    if (reply.ok) patch(byID("content"), new DOMParser().parseFromString(text, "text/html").getElementById("content"));
    else problem = text.slice(0, 300);
  } catch {
    problem = "the server cannot be reached";
  }
  byID("stale").hidden = !problem;
  byID("stale").textContent = problem && `This page is out of date: ${problem}`;
  showSelection();
}

const live = byID("live");
if (live) {
  live.hidden = false;
  live.onclick = () => (live.ariaPressed = String(live.ariaPressed !== "true"));
  const tick = async () => {
    if (live.ariaPressed === "true" && !document.hidden) await refresh();
    setTimeout(tick, refreshInterval);
  };
  setTimeout(tick, refreshInterval);
}

function showSelection() {
  const all = boxes();
  const chosen = all.filter((box) => box.checked).length;
  for (const button of document.querySelectorAll("#selected button")) button.disabled = chosen === 0;
  if (byID("select-all")) {
    byID("select-all").checked = chosen === all.length;
    byID("select-all").indeterminate = chosen > 0 && chosen < all.length;
  }
}

addEventListener("change", (event) => {
  if (event.target.id === "select-all") boxes().forEach((box) => (box.checked = event.target.checked));
  showSelection();
});

// A change can take long. It is shown as under way, and is not made twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.ariaBusy === "true") event.preventDefault();
  document.body.ariaBusy = "true";
  sessionStorage.setItem("leaseq-place", JSON.stringify({ page: location.pathname + location.search, y: scrollY }));
});

addEventListener("pageshow", () => {
  document.body.ariaBusy = null;
  showSelection();
  const place = JSON.parse(sessionStorage.getItem("leaseq-place"));
  sessionStorage.removeItem("leaseq-place");
  if (place?.page === location.pathname + location.search) scrollTo(0, place.y);
});

byID("notice")?.addEventListener("click", (event) => hasSelectedText(event.target) || event.target.remove());
