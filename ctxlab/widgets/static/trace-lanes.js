// Every call of a trace as a bar, in the lane that made it. All lanes share one scale.

const TOKEN_KINDS = { read: "read from the cache", written: "written to it", uncached: "uncached", scripted: "scripted, no model call" };
const FEWEST_SLOTS = 8; // so that a short trace does not get huge bars

/** `choose(index)` is called as the pointer presses or drags. */
function createLanes(trace, choose) {
  const count = trace.lane.length;
  const slots = Math.max(count, FEWEST_SLOTS);
  const top = trace.tokens.reduce((most, tokens) => Math.max(most, tokens ?? 0), 1);
  const along = (index) => `${(100 * index) / slots}%`;
  const gap = count > 150 ? 0 : 0.09;
  const rewrites = new Set(trace.rewrites);
  const endingOf = (index) => trace.endings[trace.ending[index]];
  const shown = new Set();

  function parts(index) {
    const [tokens, read, written] = [trace.tokens[index] ?? 0, trace.cache_read[index], trace.cache_write[index]];
    if (read === null) return endingOf(index) === "scripted" ? { scripted: tokens } : { lost: tokens };
    return { read, written, uncached: Math.max(0, tokens - read - written) };
  }

  function track(lane) {
    const [paths, marks] = [{}, []];
    const mark = (index, kind, sign) => {
      shown.add(kind);
      marks.push(h(`i.cl-mark.${kind}`, { style: { left: along(index + 0.5), bottom: `${(100 * (trace.tokens[index] ?? 0)) / top}%` } }, sign));
    };
    let peak = null;
    trace.lane.forEach((own, index) => {
      if (own !== lane) return;
      if (known(trace.tokens[index])) peak = Math.max(peak, trace.tokens[index]);
      let base = top;
      for (const [kind, tokens] of Object.entries(parts(index))) {
        if (!tokens) continue;
        shown.add(kind);
        paths[kind] = `${paths[kind] ?? ""}M${index + gap} ${base}v${-tokens}h${1 - 2 * gap}v${tokens}z`;
        base -= tokens;
      }
      if ("lost" in parts(index)) mark(index, "failed", "✕");
      else if (rewrites.has(index)) mark(index, "rewrite", "▼");
    });
    const bars = svg("svg", { viewBox: `0 0 ${slots} ${top}`, preserveAspectRatio: "none" }, Object.entries(paths).map(([kind, d]) => svg(`path.${kind}`, { d })));
    const label = h(".cl-lane-name", { title: trace.lanes[lane] }, h("span.cl-clip", {}, trace.lanes[lane]), h("span.cl-note", {}, `peak ${fixed(peak)}`));
    return h(".cl-lane", {}, label, h(".cl-track", {}, bars, marks));
  }

  const order = trace.lanes.map((_, lane) => lane).sort((a, b) => (trace.lanes[b] === "main") - (trace.lanes[a] === "main"));
  const lanes = new Map(order.map((lane) => [lane, track(lane)]));
  const cursor = h(".cl-lane-cursor", { style: { width: along(1) } });
  const under = (event) => {
    const box = surface.getBoundingClientRect();
    return Math.max(0, Math.min(count - 1, Math.floor((slots * (event.clientX - box.left)) / box.width)));
  };
  const surface = h(
    ".cl-lane-surface",
    {
      onpointerdown: (event) => event.button || (surface.setPointerCapture(event.pointerId), choose(under(event))),
      onpointermove: (event) => {
        const index = under(event);
        surface.title = `Call ${index}, ${trace.lanes[trace.lane[index]]}: ${fixed(trace.tokens[index])} tokens, ${endingOf(index)}`;
        if (surface.hasPointerCapture(event.pointerId)) choose(index);
      },
    },
    cursor,
  );
  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => count / step <= 14);
  const ticks = trace.lane.map((_, index) => index % every === 0 && h("span", { style: { left: along(index + 0.5) } }, index));
  const height = lanes.size === 1 ? 84 : lanes.size === 2 ? 62 : 38;
  const slider = h(
    ".cl-lanes",
    { tabindex: 0, role: "slider", "aria-label": "Call", "aria-valuemin": 0, "aria-valuemax": count - 1, style: { "--lane": `${height}px` } },
    h(".cl-lane-stack", {}, [...lanes.values()], surface),
  );
  const legend = h(
    ".cl-legend.cl-note",
    {},
    Object.entries(TOKEN_KINDS).map(([kind, name]) => shown.has(kind) && h("span", {}, h(`i.cl-swatch.${kind}`), name)),
    shown.has("rewrite") && h("span", {}, h("i.rewrite", {}, "▼"), " earlier text changed"),
    shown.has("failed") && h("span", {}, h("i.failed", {}, "✕"), " no reply"),
  );
  const node = h(".cl-timeline", {}, slider, h(".cl-ticks.cl-note", {}, h("", {}, ticks)), legend);

  function show(index) {
    cursor.style.left = along(index);
    slider.setAttribute("aria-valuenow", index);
    for (const [lane, row] of lanes) row.classList.toggle("selected", lane === trace.lane[index]);
    requestAnimationFrame(() => reveal(slider, lanes.get(trace.lane[index])));
  }
  return { node, show };
}

/** Scroll `box` alone, and not the notebook, until `row` is in view. */
function reveal(box, row) {
  if (!row) return;
  const [above, below] = [row.offsetTop - box.scrollTop, row.offsetTop + row.offsetHeight - box.scrollTop - box.clientHeight];
  if (above < 0 || below > 0) box.scrollTop = row.offsetTop - (box.clientHeight - row.offsetHeight) / 2;
}
