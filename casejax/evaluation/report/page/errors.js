// The searchable list of errors.

const FIRST_ROWS = 25;
const LETTER = String.raw`[\p{L}\p{M}\p{N}_]`;
// As in the tokenizer, the marks of c++, c#, .net and node.js belong to the word. An ellipsis does not.
const WORD_START = String.raw`(?<!${LETTER}|(?<!\.)\.)`;
const WORD_END = String.raw`(?!${LETTER}|#|\.${LETTER}|\+(?!${LETTER}))`;

/** Matches a whole word, or its beginning if it ends in a star. */
function wordPattern(word) {
  const stem = word.replace(/\*$/, "");
  const start = /^\.?[\p{L}\p{N}]/u.test(stem) ? WORD_START : "";
  const end = /[\p{L}\p{M}\p{N}+#]$/u.test(word) ? WORD_END : "";
  return new RegExp(start + stem.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + end, "u");
}

/** Headings and numbers are left out, or "model" would match every row. */
function searchableText(row) {
  const parts = [...row.querySelector(".question").childNodes, ...row.querySelectorAll("span")];
  return fold(parts.map((part) => part.textContent).join(" "));
}

function setUpErrors() {
  const [box, count, more] = ["error-search", "count", "more"].map((id) => document.getElementById(id));
  const rows = [...document.querySelectorAll("#errors li")].map((row) => ({ row, text: searchableText(row) }));
  let limit = FIRST_ROWS;
  let query = "";

  function show() {
    if (box.value !== query) limit = FIRST_ROWS;
    query = box.value;
    const patterns = fold(query).split(/\s+/).map(wordPattern);
    let found = 0;
    for (const { row, text } of rows) {
      const matches = patterns.every((pattern) => pattern.test(text));
      if (matches) found += 1;
      row.hidden = !matches || found > limit;
    }
    count.textContent = `Showing ${Math.min(found, limit)} of ${found}`;
    more.hidden = found <= limit;
  }

  watchSearchBox(box, show);
  more.addEventListener("click", () => {
    limit *= 4;
    show();
  });
  show();
}

setUpErrors();
