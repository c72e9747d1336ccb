const PAGE = 25;
const [search, count, more] = ["search", "count", "more"].map((id) => document.getElementById(id));
// Headings and numbers are left out, or "model" would match every row.
const rows = [...document.querySelectorAll("#errors li")].map((row) => ({
  row,
  text: [...row.querySelectorAll(".question, span")].map((part) => part.textContent).join(" ").toLowerCase(),
}));
let limit = PAGE;

function show() {
  const words = search.value.toLowerCase().split(/\s+/);
  let found = 0;
  for (const { row, text } of rows) {
    row.hidden = !(words.every((word) => text.includes(word)) && ++found <= limit);
  }
  count.textContent = `Showing ${Math.min(found, limit)} of ${found}`;
  more.hidden = found <= limit;
}

search.addEventListener("input", () => {
  limit = PAGE;
  show();
});
more.addEventListener("click", () => {
  limit *= 4;
  show();
});
show();

// On a narrow screen the map scrolls sideways, and starts at its middle.
const map = document.querySelector(".scroll");
if (map) map.scrollLeft = (map.scrollWidth - map.clientWidth) / 2;
