// The controls for a service's input, made from its schema.

import { h } from "../lib/dom.js";
import { select } from "./widgets.js";

/** A schema with no named fields takes any object, which is then typed whole. */
const WHOLE = { name: "", type: "object", example: "{}", description: "The whole input." };

export function inputControls(fields) {
  return (fields.length ? fields : [WHOLE]).map((field) => {
    const hint = `${field.type}${field.required ? "" : ", optional"}`;
    return h(
      "label.field",
      { key: field.name },
      h("span", field.name || "JSON", " ", h("small", hint)),
      control(field),
      field.description && h("small", field.description),
    );
  });
}

/** The input as JSON text, with `more` added. What is typed as JSON goes exactly as typed. */
export function readInput(form, fields, more = {}) {
  const typed = (field) => form.elements[`input.${field.name}`].value;
  if (!fields.length) return typed(WHOLE).trim() || JSON.stringify(more);
  const isText = (field) => field.type === "string" && !field.choices;
  const members = fields
    .filter((field) => (isText(field) ? field.required || typed(field) : typed(field).trim()))
    .map((field) => [field.name, isText(field) ? JSON.stringify(typed(field)) : typed(field)])
    .concat(Object.entries(more).map(([name, value]) => [name, JSON.stringify(value)]));
  return `{${members.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

function control({ name, type, choices, preset, example, required, secret }) {
  const props = { name: `input.${name}`, autocomplete: "off" };
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const placeholder = preset == null ? null : shown(preset);
  if (choices) {
    const options = choices.map((choice) => [JSON.stringify(choice), shown(choice)]);
    return select({ ...props, required }, [
      ["", placeholder && `default: ${placeholder}`],
      ...options,
    ]);
  }
  if (type === "string") {
    if (secret) return h("input", { ...props, type: "password" });
    return h("textarea", { ...props, placeholder, rows: 1 });
  }
  const isNumber = type === "integer" || type === "number";
  const asJson = { ...props, required, spellcheck: "false", oninput: checkJson };
  if (isNumber) return h("input", { ...asJson, placeholder });
  return h("textarea.json", { ...asJson, placeholder: example, rows: 1 });
}

function checkJson({ target }) {
  try {
    JSON.parse(target.value.trim() || "null");
    target.setCustomValidity("");
  } catch (error) {
    target.setCustomValidity(`This must be JSON, with any text in quotes. ${error.message}`);
  }
}
