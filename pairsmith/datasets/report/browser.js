// Rows are users' text, so they reach the page as text nodes only.
const entries = JSON.parse(document.getElementById("data").textContent);
const [table, search, count, list, more] = ["table", "search", "count", "rows", "more"].map(id => document.getElementById(id));
const PAGE = 10;
const PROMPTS = ["prompt", "prompt_1", "prompt_2", "prompt_chosen", "prompt_rejected"];
const RESPONSES = ["completion", "chosen", "rejected", "response", "response_1", "response_2"];
const TAGS = ["operation", "condition", "category", "conflict", "source", "pass_rate"];
let shown = PAGE;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const isTurns = value => Array.isArray(value) && value.length > 0 && typeof value[0]?.content === "string";
const cell = (title, ...children) => make("div", "cell", make("h4", "", title), ...children);

function turns(messages, changed = []) {
  const text = messages.map(turn => (messages.length > 1 ? `[${turn.role}] ` : "") + turn.content).join("\n\n");
  const mark = changed.find(constraint => text.includes(constraint));
  if (!mark) return make("div", "text", text);
  const at = text.lastIndexOf(mark);
  return make("div", "text", text.slice(0, at), make("mark", "", mark), text.slice(at + mark.length));
}

// The constraints that only one of a row's two prompts has.
function changedIn(row) {
  const [a, b] = [row.constraints_1 ?? row.constraints_chosen, row.constraints_2 ?? row.constraints_rejected]
    .map(side => (side ?? []).map(constraint => constraint.text));
  return [...a.filter(text => !b.includes(text)), ...b.filter(text => !a.includes(text))];
}

function verdicts(row, prompt, response, changed) {
  const found = (row.verdicts ?? []).filter(verdict => verdict.prompt === prompt && verdict.response === response);
  const place = verdict => verdict.gate ? Infinity : textOf(row[prompt]).lastIndexOf(verdict.constraint);
  const lines = found.sort((a, b) => place(a) - place(b) || 0).map(verdict => make("div", "",
    verdict.applies === false ? make("b", "quiet", "n/a ") : make("b", verdict.passed ? "pass" : "fail", verdict.passed ? "✓ " : "✗ "),
    changed.includes(verdict.constraint) ? make("mark", "", verdict.constraint) : verdict.constraint,
    make("small", "", ` ${verdict.by}${verdict.score === null ? "" : `, ${verdict.score}/10`}${verdict.reason && ": "}${verdict.reason}`)));
  if (!found.length) return make("div", "cell quiet", row.samples ? "No verdict: a reader might dispute the result" : "Given, not checked");
  return make("div", `cell ${found.every(verdict => verdict.passed) ? "passes" : "fails"}`, ...lines);
}

// Prompts down the side, responses across the top, and the verdicts where they meet.
function grid(row, prompts) {
  const changed = changedIn(row);
  const responses = RESPONSES.filter(name => isTurns(row[name]));
  const origin = name => (row.origins ?? []).filter(o => o.response === name).map(o => [o.how, o.note].filter(Boolean).join(": ")).join("");
  const cells = responses.length
    ? [make("div", ""), ...responses.map(name => cell(name, turns(row[name]), make("small", "", origin(name))))]
    : [];
  for (const prompt of prompts) {
    cells.push(cell(prompt, turns(row[prompt], changed)));
    cells.push(...(responses.length ? responses : ["prompt"]).map(name => verdicts(row, prompt, name, changed)));
  }
  const element = make("div", "grid", ...cells);
  element.style.gridTemplateColumns = `repeat(${Math.max(responses.length, 1) + 1}, 1fr)`;
  return element;
}

// An `rl` row: the prompt, then each of the policy's samples with its verdicts.
function samples(row) {
  const lines = row.samples.map((sample, place) =>
    [cell(`sample ${place + 1}`, turns([sample])), verdicts(row, "prompt", `samples[${place}]`, [])]);
  const element = make("div", "grid", ...lines.flat());
  element.style.gridTemplateColumns = "3fr 2fr";
  return make("div", "", cell("prompt", turns(row.prompt)), element);
}

function fields(row) {
  const filled = Object.entries(row).filter(([name, value]) =>
    !["id", "seed_id", "split", "carried"].includes(name) && value !== null && value.length !== 0);
  return make("div", "grid", ...filled.map(([name, value]) => cell(name,
    isTurns(value) ? turns(value) : make("div", "text", typeof value === "string" ? value : JSON.stringify(value, null, 1)))));
}

function parsed(text) {
  try { return JSON.parse(text); } catch { return { row: text }; }  // A long row is cut short.
}

function card(name, row) {
  if (name.startsWith("rejected: ")) {
    const why = make("div", "", make("b", "fail", row.reason), make("small", "", ` ${row.id}`));
    return make("article", "", why, make("div", "text quiet", row.detail), fields(parsed(row.row)));
  }
  const tags = TAGS.filter(tag => tag in row).map(tag => `${tag}: ${row[tag]}`);
  const prompts = PROMPTS.filter(column => isTurns(row[column]));
  const hasVerdicts = prompts.length && Array.isArray(row.verdicts);
  const body = !hasVerdicts ? fields(row) : isTurns(row.samples) ? samples(row) : grid(row, prompts);
  return make("article", "", make("div", "quiet", [row.id, ...tags].join(" · ")), body);
}

const textOf = value => value && typeof value === "object" ? Object.values(value).map(textOf).join(" ") : String(value);

function show() {
  const wanted = search.value.toLowerCase();
  const found = entries.filter(([name, row]) => name === table.value && (!wanted || textOf(row).toLowerCase().includes(wanted)));
  list.replaceChildren(...found.slice(0, shown).map(([name, row]) => card(name, row)));
  count.textContent = `${Math.min(shown, found.length)} of ${found.length}`;
  more.hidden = shown >= found.length;
}

table.append(...[...new Set(entries.map(([name]) => name))].map(name => new Option(name, name)));
table.onchange = search.oninput = () => { shown = PAGE; show(); };
more.onclick = () => { shown += PAGE; show(); };
show();
