// The prompt's text, one span for each piece. A redraw touches only the spans whose shade has changed.

const FIRST_TOKEN = "(first token)";
const TEMPLATE = "(template)";
const ANSWER = "(answer)";
const SHADES = 8;
const RESTING_FRAMES = 3;

/** Buffers arrive as views that need not be aligned. */
const typed = (Type, view) => view && new Type(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
/** A square root, so that the many small weights stay visible beside the few large ones. */
const shadeOf = (value, most) => Math.sign(value) * Math.min(SHADES, Math.floor(SHADES * Math.sqrt(Math.abs(value) / most)));
const shadeClass = (shade) => (shade ? (shade > 0 ? `p${shade}` : `n${-shade}`) : "");
const legible = (text) => text.replaceAll("\n", "↵").replace(/^ +$/, "␣") || "∅";

/** The pieces, with each one's section, and the piece that holds a token. */
function readPage(page) {
  const starts = typed(Int32Array, page.starts);
  const sectionOf = [];
  const sections = page.sections.map(([owner, count]) => {
    const section = { owner, from: sectionOf.length, to: sectionOf.length + count };
    while (sectionOf.length < section.to) sectionOf.push(section);
    return section;
  });
  const pieceAt = (token) => Math.max(0, Math.min(sectionOf.length - 1, starts.findLastIndex((start) => start <= token)));
  return { ...page, starts, sections, sectionOf, pieceAt, tokens: starts.at(-1) };
}

/** `on` has select(from, to) for a run of pieces, hover(piece), block(name) and scroll(). */
function createText(page, on) {
  const spans = page.texts.map((text, piece) => Object.assign(document.createElement("span"), { textContent: text, piece }));
  for (const span of spans) if (/^\s*\n\s*$/.test(page.texts[span.piece])) span.setAttribute("data-break", "");
  const shades = new Int8Array(spans.length);
  const views = page.sections.map(({ owner, from, to }) => {
    const [body, score] = [h(".cl-text", { dir: "auto" }), h("span")];
    for (let piece = from; piece < to; piece++) body.append(spans[piece]);
    const template = owner === TEMPLATE;
    const title = !template && h("header", { onclick: () => on.block(owner) }, h("b.cl-clip", {}, owner), score);
    const blank = template && !page.texts.slice(from, to).join("").trim();
    const kind = blank ? "blank" : template ? "template" : owner === FIRST_TOKEN ? "first" : "block";
    // Sections out of sight are not laid out, which is what keeps a long prompt quick.
    const height = blank ? 8 : 24 + 21 * Math.ceil((to - from) / 18);
    const node = h("section", { class: kind, style: { "contain-intrinsic-size": `auto ${height}px` } }, title, body);
    return { owner, node, score, from, to };
  });
  const node = h(
    ".cl-prose",
    {
      tabindex: 0,
      role: "region",
      "aria-label": "The prompt. Left and right arrows select a token, with Shift several",
      onpointerover: (event) => on.hover(event.target.piece),
      onpointerleave: () => on.hover(),
      onpointerup: pick,
      onscroll: on.scroll,
      onwheel: () => cancelAnimationFrame(following),
      onpointerdown: () => cancelAnimationFrame(following),
      onkeydown: step,
    },
    views.map((view) => view.node),
  );
  let [marked, anchor, cursor, following] = [[0, 0], null, null, null];

  function pick(event) {
    const selection = getSelection();
    if (event.button) return;
    if (!selection.isCollapsed && node.contains(selection.anchorNode)) {
      const range = selection.getRangeAt(0);
      const inside = spans.filter((span) => range.intersectsNode(span));
      // A selection that only touches the edge of a piece does not take it.
      if (range.startContainer === inside[0]?.firstChild && range.startOffset === range.startContainer.length) inside.shift();
      if (range.endContainer === inside.at(-1)?.firstChild && range.endOffset === 0) inside.pop();
      if (!inside.length) return;
      [anchor, cursor] = [inside[0].piece, inside.at(-1).piece];
    } else if (event.target.piece !== undefined) anchor = cursor = event.target.piece;
    else return;
    on.select(anchor, cursor + 1);
  }

  function step(event) {
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!way) return;
    event.preventDefault();
    getSelection().removeAllRanges();
    const first = cursor === null;
    cursor = first ? Math.ceil(visible()[0]) : cursor + way;
    cursor = Math.max(0, Math.min(spans.length - 1, cursor));
    if (first || !event.shiftKey) anchor = cursor;
    on.select(Math.min(anchor, cursor), Math.max(anchor, cursor) + 1);
    spans[cursor].scrollIntoView({ block: "nearest" });
  }

  /** The pieces at the top and the bottom of the pane, estimated from their sections. */
  function visible() {
    return [node.scrollTop, node.scrollTop + node.clientHeight].map((y) => {
      const view = views.findLast((each) => each.node.offsetTop <= y) ?? views[0];
      const share = Math.max(0, Math.min(1, (y - view.node.offsetTop) / (view.node.offsetHeight || 1)));
      return view.from + share * (view.to - view.from);
    });
  }

  return {
    node,
    visible,
    shade(values, most) {
      spans.forEach((span, piece) => {
        const apart = page.sectionOf[piece].owner === FIRST_TOKEN;
        const shade = values && !apart ? shadeOf(values[piece], most) || 0 : 0;
        if (shade !== shades[piece]) span.className = shadeClass((shades[piece] = shade));
      });
    },
    /** `describe(owner, from)` gives a section's label, shade as a whole, and whether it is selected or unseen. */
    label(describe) {
      for (const { owner, node, score, from } of views) {
        const { text, shade, selected, unseen } = describe(owner, from);
        score.textContent = text;
        node.lastChild.className = `cl-text ${shadeClass(shade)}`;
        node.classList.toggle("selected", selected);
        node.classList.toggle("unseen", unseen);
      }
    },
    mark(from, to) {
      if (from === marked[0] && to === marked[1]) return;
      for (const span of spans.slice(...marked)) span.removeAttribute("data-selected");
      for (const span of spans.slice(from, to)) span.setAttribute("data-selected", "");
      marked = [from, to];
      if (from === to) cursor = null;
      else if (cursor !== from && cursor !== to - 1) [anchor, cursor] = [from, to - 1];
    },
    /** Sections take their true height only once they are in sight, so it follows the target until that rests. */
    reveal(piece, centred) {
      const target = centred ? spans[piece] : views.find((view) => view.to > piece).node;
      const follow = (frames) => {
        const [before, offset] = [node.scrollTop, target.getBoundingClientRect().top - node.getBoundingClientRect().top];
        node.scrollTop += offset - (centred ? node.clientHeight / 2 : 6);
        const left = Math.abs(node.scrollTop - before) > 1 ? RESTING_FRAMES : frames - 1;
        if (left) following = requestAnimationFrame(() => follow(left));
        else on.scroll();
      };
      cancelAnimationFrame(following);
      follow(RESTING_FRAMES);
    },
    inSight(piece) {
      const [pane, box] = [node, spans[piece]].map((each) => each.getBoundingClientRect());
      return box.top >= pane.top && box.bottom <= pane.bottom;
    },
  };
}
