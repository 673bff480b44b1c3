// Search, and the highlighting in graphs. Every page can be read without it.
// Contract text is only ever set as textContent, so markup in it stays text.
"use strict";

const KINDS = /^(contract|table|column|meaning|tag|team|consumer):(.*)$/;
const MOST_MATCHES = 3;

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function parseQuery(query) {
  return (plain(query).match(/(?:[^\s"]|"[^"]*"?)+/g) ?? [])
    .map((word) => word.replaceAll('"', ""))
    .map((word) => (KINDS.test(word) ? word.match(KINDS).slice(1) : ["", word]))
    .map(([kind, text]) => ({ kind, text }))
    .filter((term) => term.text);
}

function matches(thing, term) {
  if (term.kind === "meaning") return thing.meaningText.includes(term.text);
  if (term.kind) return thing.kind === term.kind && thing.nameText.includes(term.text);
  return thing.nameText.includes(term.text) || thing.meaningText.includes(term.text);
}

function marked(text, terms) {
  const lower = plain(text);
  // Where folding changed the length, positions in one are not those in the other.
  const term = lower.length === text.length && terms.find((each) => lower.includes(each.text));
  if (!term) return [text];
  const start = lower.indexOf(term.text);
  const end = start + term.text.length;
  const lead = start > 60 ? `…${text.slice(start - 40, start)}` : text.slice(0, start);
  return [lead, element("mark", text.slice(start, end)), ...marked(text.slice(end, end + 200), terms)];
}

function describe(thing, terms, page) {
  const link = element("a", ...marked(thing.name, terms));
  link.href = thing.anchor ? `${page}#${thing.anchor}` : page;
  return element("li", element("span", thing.kind), link, " ", ...marked(thing.meaning, terms));
}

function show(contract, terms) {
  const score = (thing) => terms.filter((term) => matches(thing, term)).length;
  const found = contract.things.filter((thing) => thing.kind !== "contract" && score(thing));
  // Every column has its table's name in its own, which says nothing more once the table is shown.
  const tables = found.filter((thing) => thing.kind === "table");
  const telling = found.filter((thing) => !tables.some((t) => thing.name.startsWith(`${t.name}.`) && score(t) >= score(thing)));
  telling.sort((a, b) => score(b) - score(a));
  const items = telling.slice(0, MOST_MATCHES).map((thing) => describe(thing, terms, contract.page));
  if (telling.length > MOST_MATCHES) items.push(element("li", `and ${telling.length - MOST_MATCHES} more`));
  contract.row.querySelector(".matches").replaceChildren(...items);
}

function setUpSearch(form) {
  const body = document.querySelector("#contracts tbody");
  const contracts = JSON.parse(document.getElementById("findable").textContent).map((things, index) => ({
    row: body.rows[index],
    page: body.rows[index].querySelector("a").getAttribute("href"),
    things: things.map(([kind, name, meaning, other, anchor]) => ({
      kind, name, meaning, anchor,
      nameText: plain(`${name} ${other}`),
      meaningText: plain(meaning),
    })),
  }));
  const fields = ["q", "team", "health"].filter((name) => form.elements[name]);
  const links = () => [...body.querySelectorAll("tr:not([hidden]) a.name")];

  function apply() {
    const chosen = new URLSearchParams(fields.map((name) => [name, form.elements[name].value]).filter(([, value]) => value));
    const terms = parseQuery(chosen.get("q") ?? "");
    for (const contract of contracts) {
      const kept = ["team", "health"].every((name) => !chosen.has(name) || contract.row.dataset[name] === chosen.get(name));
      contract.row.hidden = !(kept && terms.every((term) => contract.things.some((thing) => matches(thing, term))));
      if (!contract.row.hidden) show(contract, terms);
    }
    // A contract that is called what was typed comes before one that only mentions it.
    const named = (contract) => terms.every((term) => contract.things[0].nameText.includes(term.text));
    const order = [...contracts].sort((a, b) => named(b) - named(a)).map((contract) => contract.row);
    if (order.some((row, index) => row !== body.rows[index])) body.append(...order);
    const shown = links().length;
    document.getElementById("nothing").hidden = shown > 0;
    document.getElementById("tally").textContent = shown < contracts.length ? `${shown} of ${contracts.length} shown` : "";
    return chosen.toString();
  }

  function changed() {
    const query = apply();
    history.replaceState(null, "", query ? `?${query}` : location.pathname);
  }

  const given = new URLSearchParams(location.search);
  for (const name of fields) if (given.has(name)) form.elements[name].value = given.get(name);
  if (form.elements.team.selectedIndex < 0) form.elements.team.value = "";
  form.hidden = false;
  if (apply()) form.elements.q.focus();
  form.addEventListener("input", changed);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.elements.q.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Enter") links()[0]?.click();
    else if (event.key === "ArrowDown") links()[0]?.focus();
    else if (event.key === "Escape") {
      form.elements.q.value = "";
      changed();
    } else return;
    event.preventDefault();
  });
  body.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = links().indexOf(event.target.closest("tr").querySelector("a.name")) + step;
    (next < 0 ? form.elements.q : links()[next])?.focus();
  });
}

function setUpGraph(frame) {
  const edges = [...frame.querySelectorAll(".edge")];
  const nodes = [...frame.querySelectorAll(".node")];

  function trace(event) {
    const start = event.target.closest(".node")?.dataset.node;
    const lit = new Set();
    for (const [near, far] of start ? [["from", "to"], ["to", "from"]] : []) {
      const reached = new Set([start]);
      for (const node of reached) {
        lit.add(nodes[node]);
        for (const edge of edges.filter((each) => each.dataset[near] === node)) {
          lit.add(edge);
          reached.add(edge.dataset[far]);
        }
      }
    }
    for (const part of [...edges, ...nodes]) part.classList.toggle("faded", lit.size > 0 && !lit.has(part));
  }

  for (const name of ["pointerover", "pointerleave", "focusin"]) frame.addEventListener(name, trace);
  frame.addEventListener("focusout", () => trace({ target: frame }));
  // The corner of a large graph may be empty.
  const centre = frame.querySelector(".here") ?? nodes.find((node) => location.hash === `#${node.id}`) ?? nodes[0];
  const [box, view] = [centre.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollBy(box.x - view.x + (box.width - view.width) / 2, box.y - view.y + (box.height - view.height) / 2);
}

function warnIfOutdated(banner) {
  const hours = Math.floor((Date.now() - Date.parse(document.getElementById("built").dateTime)) / 3.6e6);
  banner.querySelector("span").textContent = hours < 48 ? `${hours} hours ago` : `${Math.floor(hours / 24)} days ago`;
  banner.hidden = hours < 2;
}

function followSections(contents) {
  const links = [...contents.querySelectorAll("a")];
  const mark = () => {
    const current = links.findLast((link) => document.querySelector(link.hash).getBoundingClientRect().top < 160);
    for (const link of links) link.classList.toggle("current", link === (current ?? links[0]));
  };
  addEventListener("scroll", mark, { passive: true });
  mark();
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input[type=search], select")) return;
  event.preventDefault();
  document.getElementById("search").focus();
});
document.querySelectorAll("#filters").forEach(setUpSearch);
document.querySelectorAll(".graph").forEach(setUpGraph);
document.querySelectorAll("#outdated").forEach(warnIfOutdated);
document.querySelectorAll(".contents").forEach(followSections);
