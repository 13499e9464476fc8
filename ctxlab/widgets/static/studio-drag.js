// Reorder the children of a scrolling list with the pointer. The others make room, and Escape puts everything back.

const DRAG_THRESHOLD = 4; // pixels, under which it is a click
const SCROLL_EDGE = 36;

/** Call it on pointerdown. `drop(index)` is told the row's new place, if it has one. */
function dragRow(down, list, row, drop) {
  const rows = [...list.children];
  const from = rows.indexOf(row);
  const middles = rows.map((each) => each.offsetTop + each.offsetHeight / 2);
  const [top, height, scrolledAtStart] = [row.offsetTop, row.offsetHeight, list.scrollTop];
  const end = rows.at(-1).offsetTop + rows.at(-1).offsetHeight;
  const listening = new AbortController();
  const on = (type, handle) => window.addEventListener(type, handle, { signal: listening.signal, capture: true });
  let [y, to, frame] = [down.clientY, from, null];

  function place() {
    const moved = Math.max(-top, Math.min(end - top - height, y - down.clientY + list.scrollTop - scrolledAtStart));
    const passed = (index) => (index < from ? top + moved < middles[index] : top + moved + height > middles[index]);
    to = from;
    rows.forEach((each, index) => {
      const way = index === from || !passed(index) ? 0 : Math.sign(index - from);
      to += way;
      each.style.transform = `translateY(${index === from ? moved : -way * height}px)`;
    });
  }

  function scroll() {
    const box = list.getBoundingClientRect();
    const past = Math.min(0, y - box.top - SCROLL_EDGE) + Math.max(0, y - box.bottom + SCROLL_EDGE);
    if (past * (y - down.clientY) > 0) list.scrollTop += past / 3;
    place();
    frame = requestAnimationFrame(scroll);
  }

  function finish(dropped) {
    listening.abort();
    if (frame === null) return;
    cancelAnimationFrame(frame);
    list.classList.remove("dragging");
    row.classList.remove("lifted");
    for (const each of rows) each.style.transform = "";
    if (dropped && to !== from) drop(to);
  }

  on("pointermove", (event) => {
    y = event.clientY;
    if (frame !== null) return place();
    if (Math.abs(y - down.clientY) < DRAG_THRESHOLD) return;
    list.classList.add("dragging");
    row.classList.add("lifted");
    scroll();
  });
  on("pointerup", () => finish(true));
  on("pointercancel", () => finish(false));
  on("keydown", (event) => {
    event.stopPropagation(); // the order must not change under the pointer
    event.preventDefault();
    if (event.key === "Escape") finish(false);
  });
}
