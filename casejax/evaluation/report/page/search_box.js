// Search boxes that agree with their results after Back or a reload.
// Browsers refill a box without an input event, so the page turns that off and keeps the text in its history entry.

function remember(box) {
  history.replaceState({ ...history.state, [box.id]: box.value }, "");
}

function watchSearchBox(box, search) {
  box.addEventListener("input", () => {
    search();
    remember(box);
  });
  addEventListener("pageshow", () => {
    box.value = history.state?.[box.id] ?? "";
    search();
  });
}

function fold(text) {
  return text.normalize("NFKC").toLowerCase();
}
