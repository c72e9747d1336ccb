// The map of entities. An entity is known by its index, and the first ones have a dot each.

const MOST_SUGGESTIONS = 8;
// Pixels from a label to the centre of its own dot, and at least to that of any other, so that it is plain whose it is.
const OWN_GAP = 7;
const OTHERS_GAP = 12;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function centre(dot) {
  const box = dot.getBoundingClientRect();
  return { x: box.left + box.width / 2, y: box.top + box.height / 2 };
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/** Labels the dots that have room, commonest first. A label covers no dot and no other label. */
function placeLabels(area, dots) {
  const bounds = area.getBoundingClientRect();
  const labels = dots.map((dot) => dot.firstElementChild);
  for (const label of labels) label.hidden = false;
  const sizes = labels.map((label) => label.getBoundingClientRect());
  const centres = dots.map(centre);
  const aroundDots = centres.map(({ x, y }) => (
    { left: x - OTHERS_GAP, right: x + OTHERS_GAP, top: y - OTHERS_GAP, bottom: y + OTHERS_GAP }
  ));
  const placed = [];

  labels.forEach((label, index) => {
    const { x, y } = centres[index];
    const { width, height } = sizes[index];
    const above = [-width / 2, -OWN_GAP - height];
    const below = [-width / 2, OWN_GAP];
    const after = [OWN_GAP, -height / 2];
    const before = [-OWN_GAP - width, -height / 2];
    const obstacles = [...placed, ...aroundDots.filter((_, other) => other !== index)];
    const box = [above, below, after, before]
      .map(([dx, dy]) => ({ left: x + dx, right: x + dx + width, top: y + dy, bottom: y + dy + height }))
      .filter(({ left, right }) => left >= bounds.left && right <= bounds.right)
      .find((place) => !obstacles.some((obstacle) => overlap(place, obstacle)));
    label.hidden = !box;
    if (box) {
      placed.push(box);
      label.style.translate = `${box.left - x}px ${box.top - y}px`;
    }
  });
}

/** Left and right go through all dots in reading order; up and down go to the nearest on that side. */
function dotAfterKey(key, from, dots) {
  const here = centre(from);
  const all = dots.map((dot) => ({ dot, ...centre(dot) })).sort((a, b) => a.y - b.y || a.x - b.x);
  const position = all.findIndex(({ dot }) => dot === from);
  const distance = ({ x, y }) => Math.hypot(x - here.x, y - here.y);
  const nearest = (others) => others.sort((a, b) => distance(a) - distance(b))[0]?.dot ?? from;
  switch (key) {
    case "ArrowLeft": return all.at(position - 1).dot;
    case "ArrowRight": return all[(position + 1) % all.length].dot;
    case "ArrowUp": return nearest(all.filter(({ y }) => y < here.y));
    case "ArrowDown": return nearest(all.filter(({ y }) => y > here.y));
    default: return null;
  }
}

function setUpMap() {
  const ids = ["entity-search", "suggestions", "neighbours", "dots", "entities"];
  const [box, suggestions, panel, area, data] = ids.map((id) => document.getElementById(id));
  const slug = (text) => fold(text).trim().replace(/\s+/g, "-");
  const entities = JSON.parse(data.textContent).map(([name, neighbours, cosines], index) => (
    { name, neighbours, cosines, index, key: slug(name) }
  ));
  const dots = [...area.children];

  function entityButton(entity) {
    const button = element("button", entity.name);
    button.addEventListener("click", () => {
      choose(entity);
      panel.querySelector("b").focus({ preventScroll: true }); // the button itself is gone
    });
    return button;
  }

  /** Marks an entity and its neighbours on the map, and lists them. Without an entity, says how to choose one. */
  function show(entity) {
    dots.forEach((dot, index) => {
      dot.classList.toggle("chosen", index === entity?.index);
      dot.classList.toggle("neighbour", entity?.neighbours.includes(index) ?? false);
    });
    if (!entity) {
      panel.replaceChildren(element("small", "For an entity's nearest neighbours, search for it, tap or click its dot, or Tab to the map and use the arrow keys."));
      return;
    }
    const buttons = entity.neighbours.map((index, rank) => {
      const button = entityButton(entities[index]);
      button.append(" ", element("small", entity.cosines[rank].toFixed(2)));
      return button;
    });
    const name = Object.assign(element("b", entity.name), { tabIndex: -1 });
    const hasDot = entity.index < dots.length;
    panel.replaceChildren(name, element("small", hasDot ? "is nearest to" : "is too rare for a dot, and is nearest to"), ...buttons);
    if (hasDot) dots.forEach((dot, index) => (dot.tabIndex = index === entity.index ? 0 : -1));
  }

  function choose(entity) {
    box.value = entity.name;
    suggestions.replaceChildren();
    show(entity);
    remember(box);
  }

  function search() {
    const key = slug(box.value);
    const exact = entities.find((entity) => entity.key === key);
    const partial = key ? entities.filter((entity) => entity !== exact && entity.key.includes(key)) : [];
    show(exact);
    suggestions.replaceChildren(...partial.slice(0, MOST_SUGGESTIONS).map(entityButton));
    if (partial.length) suggestions.prepend(element("small", "Longer names:"));
    if (partial.length > MOST_SUGGESTIONS) suggestions.append(element("small", `and ${partial.length - MOST_SUGGESTIONS} more`));
    if (key && !exact && !partial.length) suggestions.append(element("small", "No entity has that name."));
  }

  watchSearchBox(box, search);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !panel.querySelector("b")) suggestions.querySelector("button")?.click();
  });
  dots.forEach((dot, index) => {
    dot.addEventListener("click", () => choose(entities[index]));
    dot.addEventListener("keydown", (event) => {
      const next = event.altKey || event.metaKey ? null : dotAfterKey(event.key, dot, dots);
      if (next) {
        event.preventDefault();
        next.click();
        next.focus();
      }
    });
  });
  new ResizeObserver(() => placeLabels(area, dots)).observe(area);
}

if (document.getElementById("map")) setUpMap();
