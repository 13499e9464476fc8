// The layout studio. Every change replaces `_edit` whole; `_view` answers the edit whose revision it carries.

const UNDO_STEPS = 100;
const KEYS = [
  ["↑↓", "select"],
  ["Shift ↑↓", "move"],
  ["Space", "on/off"],
  ["Enter", "edit"],
  ["V", "volatility"],
  ["B", "breakpoint"],
  ["Z", "undo"],
];

function render({ model, el }) {
  const facts = model.get("_facts");
  const edit = () => model.get("_edit");
  const history = [];
  const send = (next) => save(model, { _edit: { ...next, revision: `${Date.now()} ${Math.random()}` } });
  const change = (values) => {
    if (history.push(edit()) > UNDO_STEPS) history.shift();
    send({ ...edit(), ...values });
  };
  const undo = () => history.length && send(history.pop());
  const stack = createStack({
    stack: () => edit().stack,
    setStack: (rows) => change({ stack: rows }),
    selected: () => model.get("selected"),
    select: (name) => name === model.get("selected") || save(model, { selected: name }),
  });

  function addBlock() {
    const rows = [...edit().stack];
    const taken = new Set([...rows, ...edit().baseline].map((row) => row.name));
    let number = 1;
    while (taken.has(`new block ${number}`)) number++;
    const name = `new block ${number}`;
    const at = rows.findIndex((row) => row.name === model.get("selected")) + 1 || rows.length - 1;
    rows.splice(at, 0, { name, kind: "text", on: true, text: "", role: "user", cache: null, volatility: "static" });
    change({ stack: rows });
    stack.edit(name);
  }

  const button = (label, title, onclick) => h("button.cl-button", { title, onclick }, label);
  const running = () => model.get("_run").state === "running";
  const buttons = {
    pin: button("Pin as baseline", "Measure changes from this layout", () => change({ baseline: edit().stack })),
    reset: button("Reset", "Go back to the baseline", () => change({ stack: edit().baseline })),
    undo: button("Undo", "Take back the last change (Z)", undo),
    add: button("Add block", "Add a block after the selected one", addBlock),
    run: button("", "Run the layout and the baseline over the question set", () => model.send(running() ? "stop" : "run")),
    code: button("Python", "Show the layout as Python code", () => ((codePanel.hidden = !codePanel.hidden), draw())),
  };
  const expected = h("input.cl-input", {
    "aria-label": "Expected answer",
    placeholder: "expected answer",
    title: "The expected answer. Leave it empty to score the baseline's reply",
    onchange: () => change({ answer: expected.value }),
  });
  const query = h("select.cl-input", { "aria-label": "Query", onchange: () => change({ query: query.value }) });
  const heads = h(
    "select.cl-input",
    { "aria-label": "Heads", hidden: !facts.retrieval_heads, onchange: () => save(model, { heads: heads.value }) },
    h("option", { value: "retrieval" }, "retrieval heads"),
    h("option", { value: "all" }, "all heads"),
  );
  const bodies = { answer: h(".cl-body"), attention: h(".cl-body"), cache: h(".cl-body") };
  const card = (title, body, ...controls) =>
    h("section.cl-card", {}, h("header", {}, h("span.cl-heading", {}, title), controls), body);
  const error = h(".cl-error", { role: "alert" });
  const cards = h(
    ".cl-cards",
    {},
    card("Answer", bodies.answer, expected),
    card("Attention", bodies.attention, query, heads),
    card("Cache", bodies.cache, h("span.cl-note", {}, "on the next request")),
    error,
  );
  const [status, meter] = [h("span.cl-status.cl-note.cl-clip", { role: "status" }), h("i")];
  const [map, notes, runBody] = [h(".cl-map", { "aria-hidden": "true" }), h(".cl-notes"), h("div")];
  const dismiss = button("Close", "The result stays in Python", () => save(model, { _run: {} }));
  const runPanel = h(".cl-run.cl-card", {}, runBody, dismiss);
  const code = h("pre", { tabindex: 0, "aria-label": "Python code" });
  const copy = button("Copy", "Copy the code", async () => {
    getSelection().selectAllChildren(code);
    const written = navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    copy.textContent = (await written) ? "Copied" : "Press Ctrl+C";
  });
  const codePanel = h(".cl-code", { hidden: true }, code, copy);
  const legend = (...items) => items.map(([kind, label]) => h("span", {}, h("i.cl-swatch", { class: kind }), label));
  const rounding = facts.dtype === "float32" ? "" : ", whose rounding can flip a close answer";

  const root = fill(
    mount(el, "cl-studio"),
    h(".cl-toolbar", {}, buttons.pin, buttons.reset, buttons.undo, buttons.add, status, buttons.run, buttons.code),
    h(".cl-meter", {}, meter),
    codePanel,
    runPanel,
    cards,
    map,
    h(
      ".cl-legend.cl-note",
      {},
      legend(["attention", "attention"], ...VOLATILITIES.map((level) => [level, VOLATILITY_LABELS[level]])),
      legend(["reused", "reused next request"], ["breaks", "breakpoint"]),
    ),
    h(
      ".cl-table",
      {},
      h(".cl-line.cl-heading", {}, ["Block", "Tokens", "Attention", "Changes", "Cache"].map((name) => h("span", {}, name))),
      stack.node,
    ),
    notes,
    h(
      ".cl-toolbar.cl-note",
      {},
      h("span.cl-keys", {}, KEYS.map(([key, effect]) => h("span", {}, h("kbd", {}, key), effect))),
      h(".cl-spacer"),
      h("span", {}, `Measured on ${facts.model}, ${facts.dtype}${rounding}. Claude’s answers and attention may differ.`),
    ),
  );
  root.addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() !== "z" || event.target.matches("textarea, select, input:not([type=checkbox])")) return;
    event.preventDefault();
    undo();
  });

  function drawStatus() {
    const [view, run] = [model.get("_view"), model.get("_run")];
    const busy = view.revision !== edit().revision;
    const [done, total] = running() ? [run.done, run.total] : model.get("_progress");
    root.setAttribute("aria-busy", busy);
    root.classList.toggle("working", busy || running());
    meter.style.width = total ? `${Math.max(2, (100 * done) / total)}%` : "2%";
    buttons.run.textContent = running() ? "Stop" : "Run questions";
    if (running()) status.textContent = busy ? "Your edit will be read after the run" : "Running…";
    else if (busy) status.textContent = total ? `Reading… ${fixed(done)} of ${fixed(total)} tokens` : "Reading…";
    else if (view.error) status.textContent = "";
    else if (!view.update) status.textContent = "No token needed recomputing";
    else {
      const { computed, reused, from } = view.update;
      status.textContent = `Computed ${fixed(computed)} token${computed === 1 ? "" : "s"}${from ? ` from “${from}” on` : ""}, kept ${fixed(reused)}`;
    }
    status.title = status.textContent;
    [runPanel.hidden, runPanel.dataset.state, dismiss.hidden] = [!run.state, run.state, running()];
    if (running()) fill(runBody, h("span.cl-heading", {}, "Running"), h("span", {}, total ? `${done} of ${total} trials done` : ""));
    else fill(runBody, run.state === "done" ? runOutcome(run, edit()) : h(".cl-error", { role: "alert" }, run.error));
  }

  function draw() {
    const [view, { stack: rows, baseline, answer }] = [model.get("_view"), edit()];
    const [{ now }, selected] = [view, model.get("selected")];
    const massOf = (reading) => {
      const shares = Object.entries(reading?.mass[model.get("heads")] ?? reading?.mass.all ?? {});
      return byName(shares.filter(([name]) => !reading.unseen.includes(name)));
    };
    const shown = { sizes: byName(Object.entries(view.sizes ?? {})), now, mass: massOf(now), baselineMass: massOf(view.baseline) };
    buttons.pin.disabled = buttons.reset.disabled = JSON.stringify(rows) === JSON.stringify(baseline);
    buttons.undo.disabled = !history.length;
    buttons.code.setAttribute("aria-pressed", !codePanel.hidden);
    if (document.activeElement !== expected) expected.value = answer;
    const inBaseline = new Set(baseline.filter(hasText).map((row) => row.name));
    const queries = [ANSWER, ...rows.filter((row) => hasText(row) && inBaseline.has(row.name)).map((row) => row.name)];
    if (queries.join("\n") !== [...query.options].map((option) => option.value).join("\n")) {
      fill(query, queries.map((name) => h("option", { value: name }, `from ${name === ANSWER ? "answer" : name}`)));
    }
    [query.value, heads.value] = [queries.includes(edit().query) ? edit().query : ANSWER, model.get("heads")];
    error.hidden = !view.error;
    fill(error, h("b", {}, "This layout cannot be read. "), view.error, h(".cl-note", {}, "Your edits are kept."));
    fill(bodies.answer, now && answerReading(view, view.expected));
    fill(bodies.attention, now && attentionReading(view, shown, rows, selected, facts, stack.focus));
    fill(bodies.cache, now && cacheReading(view, facts));
    fill(map, promptMap(shown, rows, selected, stack.focus));
    const short = now && now.reused < now.stable;
    const remarks = [
      view.baseline_error && `There is nothing to compare with until you pin another baseline. ${view.baseline_error}`,
      short && `${fixed(now.stable)} tokens could be reused, but ${facts.why_no_reuse ?? "the local cache does not hold them"}.`,
      ...(now?.notes ?? []),
    ];
    fill(notes, remarks.filter(Boolean).map((remark) => h("p", {}, remark)));
    if (code.textContent !== (view.code ?? "")) [code.textContent, copy.textContent] = [view.code ?? "", "Copy"];
    copy.disabled = view.revision !== edit().revision;
    stack.draw(shown);
    drawStatus();
  }

  for (const name of ["_progress", "_run"]) model.on(`change:${name}`, drawStatus);
  watch(model, ["_edit", "_view", "selected", "heads"], draw);
}

const hasText = (row) => row.on && row.text.trim() !== "";
// With no prototype, a block named "constructor" is like any other.
const byName = (entries) => Object.assign(Object.create(null), Object.fromEntries(entries));

export default { render };
