// The dashboard's three charts. Numbers arrive with their labels, so that they round as the run's report does.

const PLOT = { width: 440, height: 232, left: 40, right: 14, top: 10, bottom: 38 };

function costScale(costs) {
  const [least, most] = [Math.min(...costs), Math.max(...costs)];
  const round = (power) => [1, 2, 5].map((digit) => Number(`${digit}e${power}`));
  const steps = Array.from({ length: 16 }, (_, power) => round(power - 6)).flat();
  if (least > 0 && most > 20 * least) {
    const [low, high] = [least / 1.5, most * 1.5];
    const ticks = steps.filter((step, at) => step >= low && step <= high && (high / low < 300 || at % 3 === 0));
    return { ticks, share: (cost) => Math.log(cost / low) / Math.log(high / low), isLog: true };
  }
  const high = 1.15 * most || 1;
  const step = steps.find((size) => high / size <= 6);
  return { ticks: Array.from({ length: Math.floor(high / step) + 1 }, (_, at) => at * step), share: (cost) => cost / high };
}

function costChart(board, selected, choose) {
  const arms = board.arms.filter((arm) => known(arm.accuracy) && known(arm.cost));
  if (!arms.length) return h(".cl-empty", {}, "No arm has both a score and a known cost.");
  const scale = costScale(arms.map((arm) => arm.cost));
  const [right, bottom] = [PLOT.width - PLOT.right, PLOT.height - PLOT.bottom];
  const x = (cost) => PLOT.left + scale.share(cost) * (right - PLOT.left);
  const y = (share) => bottom - 6 - share * (bottom - 6 - PLOT.top);
  const tickLabel = (cost) => `$${cost.toLocaleString("en-US", { minimumFractionDigits: scale.ticks.every(Number.isInteger) ? 0 : 2, maximumFractionDigits: 6 })}`;
  const taken = arms.map((arm) => ({ x: x(arm.cost) - 5, y: y(arm.accuracy), width: 10 }));
  const whiskers = arms.map((arm) => ({ x: x(arm.cost), from: y(arm.high), to: y(arm.low) }));

  /** The nearest place beside the point that covers no other label or point, and if possible no interval. */
  function label(arm) {
    const name = arm.name.length > 20 ? `${arm.name.slice(0, 19)}…` : arm.name;
    const [width, at, level] = [6.3 * name.length, x(arm.cost), y(arm.accuracy)];
    const places = [0, -13, 13, -26, 26, -39, 39, -52, -65].flatMap((shift) => [at + 9, at - 9 - width].map((left) => ({ x: left, y: level + shift, width })));
    const price = (place) =>
      Math.abs(place.y - level) +
      (place.x < PLOT.left || place.x + width > PLOT.width || place.y < 6 || place.y > bottom - 5 ? 1000 : 0) +
      200 * taken.filter((box) => Math.abs(box.y - place.y) < 12 && box.x < place.x + width && place.x < box.x + box.width).length +
      10 * whiskers.filter((line) => line.x > place.x && line.x < place.x + width && place.y > line.from - 5 && place.y < line.to + 5).length;
    const best = places.reduce((a, b) => (price(b) < price(a) ? b : a));
    taken.push(best);
    const side = best.x > at ? 1 : -1;
    return [
      best.y !== level && svg("line.leader", { x1: at, y1: level, x2: at + 8 * side, y2: best.y }),
      svg("text.name", { x: at + 9 * side, y: best.y + 4, "text-anchor": side > 0 ? "start" : "end" }, name),
    ];
  }
  const group = (arm, ...children) =>
    svg("g.cl-point", { class: `${arm.isControl ? "control" : ""} ${selected !== null && arm.key !== selected ? "faded" : ""}`, onclick: () => choose(arm.key) }, svg("title", {}, `${arm.name}: ${arm.labels.accuracy} ${arm.labels.interval}, ${arm.labels.cost}`), children);
  return svg(
    "svg.cl-scatter",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `${board.score} against cost; the table has the same numbers` },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [svg("line.grid", { x1: PLOT.left, x2: right, y1: y(share), y2: y(share) }), svg("text", { x: PLOT.left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share))]),
    scale.ticks.map((cost) => svg("text", { x: x(cost), y: bottom + 14, "text-anchor": "middle" }, tickLabel(cost))),
    svg("text", { x: (PLOT.left + right) / 2, y: PLOT.height - 4, "text-anchor": "middle" }, board.costUnit + (scale.isLog ? ", log scale" : "")),
    arms.map((arm) => group(arm, svg("path.interval", { d: `M${x(arm.cost) - 3} ${y(arm.low)}h6m-3 0V${y(arm.high)}m-3 0h6` }))),
    arms.map((arm) => group(arm, label(arm), svg("circle", { cx: x(arm.cost), cy: y(arm.accuracy), r: 4.5 }))),
  );
}

function armTable(board, selected, choose) {
  const slowest = Math.max(0, ...board.arms.map((arm) => arm.p95 ?? 0));
  const meter = (kind, share, text) => h("td", {}, h(".cl-gauge", {}, h("span", {}, known(share) && h(`i.${kind}`, { style: { width: percent(share) } })), text));
  const row = (arm) =>
    h(
      "tr",
      { "data-arm": arm.name, class: arm.key === selected ? "selected" : "", onclick: () => choose(arm.key) },
      h("td", {}, h("button.cl-clip.cl-plain", { title: arm.name, "aria-pressed": arm.key === selected, "data-focus": `arm ${arm.key}` }, arm.name)),
      h("td", { title: `95% interval, over ${fixed(arm.scored)} scored` }, h("b", {}, arm.labels.accuracy), " ", h("span.cl-note", {}, arm.labels.interval)),
      h("td", {}, arm.labels.cost),
      meter("hits", arm.hitRate, arm.labels.hitRate),
      meter("latency", known(arm.p95) ? arm.p95 / (slowest || 1) : null, arm.labels.p95),
    );
  const headings = ["", board.score, "Cost", "Cache hits", "p95 latency"];
  return h("table.cl-arms", {}, h("thead", {}, h("tr", {}, headings.map((name) => h("th.cl-heading", {}, name)))), h("tbody", {}, board.arms.map(row)));
}

/** `choose(arm, cause)` filters the failures; either may be null for all. */
function causeChart(board, selected, choose) {
  const paint = (cause) => ({ class: `${cause.isScored ? "" : "unscored"} ${cause.isDark ? "dark" : ""}`, style: { "--hue": cause.colour } });
  const bar = (arm) => {
    const total = arm.counts.reduce((sum, count) => sum + count, 0);
    const segments = board.causes.map((cause, at) => {
      const count = arm.counts[at];
      const faded = (selected.arm !== null && selected.arm !== arm.key) || (selected.cause !== null && selected.cause !== cause.name);
      const { class: look, style } = paint(cause);
      const title = `${arm.name}: ${cause.name}, ${fixed(count)} of ${fixed(total)}`;
      const onclick = () => cause.isFailure && choose(arm.key, cause.name);
      return count > 0 && h(".cl-segment", { class: `${look} ${faded ? "faded" : ""} ${cause.isFailure ? "failure" : ""}`, style: { ...style, flex: count }, title, onclick }, count / total > 0.06 && fixed(count));
    });
    return [h("span.cl-clip", { title: arm.name }, arm.name), h(".cl-segments", {}, segments)];
  };
  const key = (cause) =>
    h(
      "button.cl-plain.cl-key",
      { disabled: !cause.isFailure, "aria-pressed": cause.name === selected.cause, "data-focus": `cause ${cause.name}`, onclick: () => choose(selected.arm, cause.name) },
      h("i.cl-swatch", paint(cause)),
      cause.name + (cause.isScored ? "" : " (not scored)"),
    );
  return [h(".cl-cause-bars", {}, board.arms.map(bar)), h(".cl-keys", {}, board.causes.map(key))];
}
