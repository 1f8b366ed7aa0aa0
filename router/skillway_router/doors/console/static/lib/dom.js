// Views describe the page with `h`, and `mount` changes only what differs, so focus, scroll and
// half-filled forms outlive each update. A string only ever becomes a text node or an attribute.

const SVG = "http://www.w3.org/2000/svg";
const NOTHING = { props: {}, nodes: new Map() };
const drawn = new WeakMap();
let draw;
let frame = 0;

class Tag {
  constructor(selector, props, children) {
    Object.assign(this, { selector, props, children });
  }
}

/** As in `h("a.quiet", { href }, "text")`. Falsy children are left out, and arrays are spread. */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Tag(selector, props, children);
}

export function mount(root, render) {
  draw = () => {
    const focused = document.activeElement;
    patch(root, h("div", render()));
    // An element that moves among its siblings loses focus.
    if (document.activeElement === document.body) focused.focus({ preventScroll: true });
  };
  draw();
}

/** Draws before the next frame. Event handlers need not call it. */
export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    draw();
  });
}

/** Does something to the page once it shows the latest state. */
export function afterDraw(action) {
  redraw();
  requestAnimationFrame(action);
}

/** Reuses the last result while the arguments are the same. Drawing then skips it whole. */
export function memo(build) {
  let last = null;
  return (...args) => {
    if (!last?.args.every((arg, index) => arg === args[index]))
      last = { args, result: build(...args) };
    return last.result;
  };
}

/** Names each child by its key or its place, so that one that comes or goes disturbs no other. */
function* slots(children, path = "") {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* slots(child, `${path}${index}.`);
    else if (child instanceof Tag) {
      yield [`${path}${child.props.key ?? index} ${child.selector}`, child];
    } else if (child) yield [`${path}${index}`, String(child)];
  }
}

function patch(element, tag) {
  const before = drawn.get(element) ?? NOTHING;
  if (tag === before.tag) return;
  const { selector, props, children } = tag;
  const classes = [...selector.split(".").slice(1), props.class].filter(Boolean).join(" ");
  const now = { tag, props: { ...props, key: null, class: classes || null }, nodes: new Map() };
  const wanted = new Map(slots(children));

  for (const [id, node] of before.nodes) if (!wanted.has(id)) node.remove();
  let next = element.firstChild;
  for (const [id, child] of wanted) {
    const node = before.nodes.get(id) ?? create(child, element);
    if (child instanceof Tag) patch(node, child);
    else if (node.textContent !== child) node.textContent = child;
    if (node === next) next = node.nextSibling;
    else element.insertBefore(node, next);
    now.nodes.set(id, node);
  }
  for (const name in { ...before.props, ...now.props }) {
    if (now.props[name] !== before.props[name]) assign(element, name, now.props[name]);
  }
  drawn.set(element, now);
}

function create(child, parent) {
  if (!(child instanceof Tag)) return document.createTextNode("");
  const [name] = child.selector.split(".");
  return document.createElementNS(name === "svg" ? SVG : parent.namespaceURI, name);
}

function assign(element, name, value) {
  if (name.startsWith("on")) {
    element[name] = (event) => {
      if (name === "onsubmit") event.preventDefault();
      value?.(event);
      redraw();
    };
  } else if (name === "value" || name === "checked") element[name] = value ?? "";
  else if (name.startsWith("aria-") ? value == null : value == null || value === false) {
    element.removeAttribute(name);
  } else element.setAttribute(name, value);
}
