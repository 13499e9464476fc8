// The stack of blocks. A row keeps its element between draws, so focus, typing and dragging survive new readings.

const VOLATILITIES = ["static", "conversation", "request"];
const VOLATILITY_LABELS = { static: "static", conversation: "per chat", request: "per request" };
const LIFETIMES = [null, "5m", "1h"];
// A row grows with its tokens. The more large blocks there are, the less each grows, so that the stack stays in sight.
const ROW_PIXELS = { least: 26, line: 17, leastGrowth: 8, mostGrowth: 70, allGrowth: 120 };
const TYPING_PAUSE_MS = 500;

const after = (options, value) => options[(options.indexOf(value) + 1) % options.length];
const points = (share) => fixed(100 * share, 1);

/** `studio` gives the stack and takes changes to it: stack(), setStack(rows), selected(), select(name). */
function createStack(studio) {
  const list = h(".cl-stack", { role: "list", "aria-label": "Blocks, in prompt order", onkeydown: onKey });
  const spoken = h(".cl-spoken", { "aria-live": "polite" });
  const rows = new Map();
  const find = (name) => studio.stack().find((block) => block.name === name);
  const change = (name, values) =>
    studio.setStack(studio.stack().map((block) => (block.name === name ? { ...block, ...values } : block)));
  const actions = {
    toggle: (name) => change(name, { on: !find(name).on }),
    volatility: (name) => change(name, { volatility: after(VOLATILITIES, find(name).volatility) }),
    breakpoint: (name) => change(name, { cache: after(LIFETIMES, find(name).cache) }),
    edit: (name) => rows.get(name).toggleEditor(),
  };

  function move(name, to) {
    const stack = studio.stack().filter((block) => block.name !== name);
    stack.splice(to, 0, find(name));
    studio.setStack(stack);
    spoken.textContent = `${name} is now block ${to + 1} of ${stack.length}`;
    focus(name);
  }

  function focus(name) {
    const { node } = rows.get(name);
    node.focus({ preventScroll: true });
    node.scrollIntoView({ block: "nearest" });
  }

  function onKey(event) {
    const name = event.target.dataset.block;
    if (name === undefined || event.ctrlKey || event.metaKey) return;
    const names = studio.stack().map((block) => block.name);
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    const action = { " ": "toggle", enter: "edit", b: "breakpoint", v: "volatility" }[event.key.toLowerCase()];
    if (step) {
      const to = Math.max(0, Math.min(names.length - 1, names.indexOf(name) + step));
      if (!event.shiftKey && !event.altKey) focus(names[to]);
      else if (names[to] !== name) move(name, to);
    } else if (action) actions[action](name);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  function createRow(name) {
    const control = (tag, action, attributes) =>
      h(tag, { tabindex: -1, onclick: () => (actions[action](name), action === "edit" || focus(name)), ...attributes });
    const parts = {
      on: control("input", "toggle", { type: "checkbox", "aria-label": `Include ${name}`, title: "Include (Space)" }),
      role: h("span.cl-tag"),
      preview: h("span.cl-preview", { dir: "auto" }),
      tokens: h(".cl-count"),
      attention: h(".cl-share"),
      volatility: control("button.cl-chip.volatility", "volatility", { title: "How often it changes (V)" }),
      breakpoint: control("button.cl-chip.breakpoint", "breakpoint", { title: "Cache breakpoint after it (B)" }),
    };
    const onpointerdown = (event) => {
      if (event.button || event.target.closest("button, input")) return;
      if (event.pointerType === "touch" && !event.target.closest(".cl-grip")) return; // a finger elsewhere scrolls
      dragRow(event, list, node, (to) => move(name, to));
    };
    const line = h(
      ".cl-line",
      { onpointerdown, ondblclick: (event) => event.target.closest("button, input") || actions.edit(name) },
      h(".cl-grip", { title: "Drag to move (Shift+↑↓)" }),
      parts.on,
      h(".cl-words", {}, h("b.cl-clip", { title: name }, name), parts.role, parts.preview),
      [parts.tokens, parts.attention, parts.volatility, parts.breakpoint],
      control("button.cl-chip.edit", "edit", { "aria-label": `Edit ${name}`, title: "Edit the text (Enter)" }),
    );
    const onfocusin = () => studio.select(name);
    const node = h(".cl-row", { role: "listitem", "data-block": name, "aria-label": name, onfocusin }, line);
    let editor = null;

    function toggleEditor() {
      if (editor) {
        focus(name); // the editor saves as it loses the focus
        editor.node.remove();
        editor = null;
      } else {
        editor = createEditor(find(name), (values) => change(name, values), toggleEditor);
        node.append(editor.node);
        editor.focus();
      }
    }
    return { node, line, parts, toggleEditor, showText: (block) => editor?.show(block) };
  }

  function draw({ sizes, now, mass, baselineMass }) {
    const stack = studio.stack();
    const tokens = stack.map(({ name }) => sizes[name] ?? 0);
    const [total, largest] = [tokens.reduce((sum, size) => sum + size, 1), Math.max(1, ...tokens)];
    const growth = Math.max(ROW_PIXELS.leastGrowth, Math.min(ROW_PIXELS.mostGrowth, (ROW_PIXELS.allGrowth * largest) / total));
    const most = Math.max(1e-9, ...stack.flatMap(({ name }) => [mass[name] ?? 0, baselineMass[name] ?? 0]));
    const tabStop = find(studio.selected())?.name ?? stack[0].name;
    for (const [name, row] of rows) if (!find(name)) row.node.remove(), rows.delete(name);
    const focused = list.contains(document.activeElement) ? document.activeElement : null;
    stack.forEach((block, index) => {
      const { name } = block;
      if (!rows.has(name)) rows.set(name, createRow(name));
      const { node, line, parts, showText } = rows.get(name);
      if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
      const grown = Math.round((growth * tokens[index]) / largest);
      line.style.setProperty("--height", `${ROW_PIXELS.least + grown}px`);
      line.style.setProperty("--lines", 1 + Math.floor((grown + 3) / ROW_PIXELS.line));
      node.tabIndex = name === tabStop ? 0 : -1;
      node.dataset.volatility = block.volatility;
      node.classList.toggle("off", !block.on);
      node.classList.toggle("selected", name === studio.selected());
      node.classList.toggle("breaks", Boolean(block.cache) && block.on);
      node.classList.toggle("invalidates", name === now?.first_invalidated && block.on);
      parts.on.checked = block.on;
      parts.role.hidden = block.role === "user" && block.kind === "text";
      parts.role.textContent = block.kind === "text" ? block.role : block.kind.replace("_", " ");
      parts.preview.textContent = (block.shown ?? block.text).slice(0, 700).trim().replace(/\s*\n\s*/g, " ↵ ");
      parts.tokens.textContent = fixed(sizes[name]);
      parts.volatility.textContent = VOLATILITY_LABELS[block.volatility];
      parts.breakpoint.textContent = block.cache ?? "+";
      parts.breakpoint.setAttribute("aria-label", `Breakpoint after ${name}: ${block.cache ?? "none"}`);
      if (block.on && now?.unseen.includes(name)) fill(parts.attention, h("span.cl-note", {}, "after the query"));
      else fill(parts.attention, block.on && known(mass[name]) && shareCells(mass[name], baselineMass[name], most));
      showText(block);
    });
    if (focused && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  return { node: [list, spoken], draw, focus, edit: actions.edit };
}

/** A bar with a tick at the baseline, the share, and its change in points. */
function shareCells(share, before, most) {
  const along = (value) => `${Math.min(100, (100 * value) / most)}%`;
  const moved = known(before) && points(Math.abs(share - before)) !== "0.0";
  return [
    h(".cl-bar", {}, h("i", { style: { width: along(share) } }), moved && h("u", { style: { left: along(before) } })),
    h("span", {}, percent(share, 1)),
    h("span.cl-note", { title: "Change from the baseline, in points" }, moved && signed(share - before, points)),
  ];
}

function createEditor(block, change, close) {
  let [timer, saved] = [null, block.text];
  const commit = () => {
    clearTimeout(timer);
    if (timer === null) return;
    timer = null;
    saved = text.value.toWellFormed?.() ?? text.value;
    change({ text: saved });
  };
  const text = h("textarea.cl-input", {
    rows: Math.min(12, 2 + block.text.split("\n").length + Math.floor(block.text.length / 200)),
    dir: "auto",
    "aria-label": `Text of ${block.name}`,
    readonly: !["text", "tool_result"].includes(block.kind),
    oninput: () => (clearTimeout(timer), (timer = setTimeout(commit, TYPING_PAUSE_MS))),
    onblur: commit,
  });
  const role = h(
    "select.cl-input",
    { disabled: block.kind !== "text", onchange: () => change({ role: role.value }) },
    ["system", "user", "assistant"].map((name) => h("option", {}, name)),
  );
  [text.value, role.value] = [block.text, block.role];
  const onkeydown = (event) => {
    if (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey))) return;
    event.stopPropagation();
    close();
  };
  const tools = h(
    ".cl-toolbar",
    {},
    h("label.cl-note", {}, "Role ", role),
    h(".cl-spacer"),
    h("button.cl-button", { onclick: close, title: "Esc" }, "Done"),
  );
  const node = h(".cl-editor", { onkeydown }, text, tools);
  return {
    node,
    focus: () => (text.focus({ preventScroll: true }), node.scrollIntoView({ block: "nearest" })),
    show(now) {
      if (now.text !== saved && timer === null) text.value = saved = now.text; // by undo, or from Python
      role.value = now.role;
    },
  };
}
