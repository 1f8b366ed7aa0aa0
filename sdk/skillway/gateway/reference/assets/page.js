// Contracts are other people's text, so all of it goes in by textContent.

const token = document.querySelector("#token");
const notice = document.querySelector("#notice");
const DEEPEST = 4;
const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };
let components = {};

function request(path, options = {}) {
  const headers = { "content-type": "application/json" };
  const pasted = token.value.trim().replace(/^Bearer /i, "");
  if (pasted) headers.authorization = `Bearer ${pasted}`;
  return fetch(path, { ...options, headers });
}

function resolve(schema) {
  const { $ref, ...rest } = Object(schema);
  return { ...components[$ref?.split("/").pop()], ...rest };
}

function typeOf(schema, depth = 0) {
  const { anyOf, oneOf, enum: choices, items, type } = resolve(schema);
  if (depth > DEEPEST) return "…";
  if (anyOf ?? oneOf) return (anyOf ?? oneOf).map((each) => typeOf(each, depth + 1)).join(" or ");
  if (choices) return choices.map((each) => JSON.stringify(each)).join(" or ");
  return items ? `list of ${typeOf(items, depth + 1)}` : [type ?? "anything"].flat().join(" or ");
}

function* fields(schema, prefix = "", depth = 0) {
  if (depth > DEEPEST) return;
  const { properties = {}, required = [], items, anyOf, oneOf } = resolve(schema);
  for (const each of anyOf ?? oneOf ?? []) yield* fields(each, prefix, depth + 1);
  if (items) yield* fields(items, `${prefix}[]`, depth + 1);
  for (const [name, field] of Object.entries(properties)) {
    const { description = "", default: preset } = resolve(field);
    const path = prefix ? `${prefix}.${name}` : name;
    const fallback = preset === undefined ? ", optional" : ` = ${JSON.stringify(preset)}`;
    yield [path, typeOf(field) + (required.includes(name) ? "" : fallback), description];
    yield* fields(field, path, depth + 1);
  }
}

function fill(table, schema) {
  const rows = [...fields(schema)];
  for (const cells of rows.length ? rows : [["", "No named fields."]]) {
    const row = table.insertRow();
    for (const text of cells) row.insertCell().textContent = text;
  }
}

function show(path, operation) {
  const section = document.querySelector("#service").content.cloneNode(true).firstElementChild;
  const part = (selector) => section.querySelector(selector);
  const name = operation.operationId;
  const input = components[`${name}.Input`];
  section.id = `service-${name}`;
  part("h2").textContent = name;
  part(".facts").textContent = `POST ${path} · ${operation["x-version"]} · ${operation["x-effects"]}`;
  part(".description").textContent = operation.description;
  fill(part(".input"), input);
  fill(part(".output"), components[`${name}.Output`]);
  const blank = (key) => [key, BLANKS[resolve(input.properties?.[key]).type] ?? null];
  part("textarea").value = JSON.stringify(Object.fromEntries((input.required ?? []).map(blank)), null, 2);
  part("form").onsubmit = async (event) => {
    event.preventDefault();
    part("pre").textContent = "Calling…";
    try {
      const response = await request(path.slice(1), { method: "POST", body: part("textarea").value });
      part("pre").textContent = `${response.status}\n${await response.text()}`;
    } catch (error) {
      part("pre").textContent = `No answer: ${error.message}`;
    }
  };
  return section;
}

async function load() {
  let sections = [];
  try {
    const response = await request("openapi.json");
    const body = await response.json();
    if (!response.ok) throw new Error(body.detail);
    components = body.components.schemas;
    sections = Object.entries(body.paths).map(([path, { post }]) => show(path, post));
    notice.textContent = sections.length ? "" : "No service that you may call is running.";
  } catch (error) {
    notice.textContent = error.message;
  }
  document.querySelector("main").replaceChildren(...sections);
}

document.querySelector("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  load();
};
load();
