function render({ model, el }) {
  mount(el, "cl-trace-viewer").append(createTracePanel(model));
}

export default { render };
