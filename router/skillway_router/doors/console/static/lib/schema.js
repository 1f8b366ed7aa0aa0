// Reads as much of a JSON Schema as a form needs. The router does the checking.

const DEEPEST = 4;
const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };

/** The top-level fields, each with its `name`, `type` in words, and an `example` of its shape. */
export function fieldsOf(schemaJson) {
  const root = JSON.parse(schemaJson || "{}");

  /** Follows a reference, and takes "this or null" as this. */
  function resolve(schema, depth = 0) {
    const { $ref, anyOf, ...rest } = Object(schema);
    const options = anyOf?.filter((each) => each.type !== "null");
    const steps = $ref?.split("/").slice(1);
    const inner = steps?.reduce((part, step) => part?.[step], root) ?? only(options);
    if (inner && depth < DEEPEST) return { ...resolve(inner, depth + 1), ...rest };
    const types = [rest.type ?? []].flat().filter((type) => type !== "null");
    return { ...rest, type: only(types), options: options ?? types.map((type) => ({ type })) };
  }

  function describe(schema, depth = 0) {
    const { type, items, options } = resolve(schema);
    if (depth === DEEPEST) return "…";
    if (items) return `list of ${describe(items, depth + 1)}`;
    return type ?? (options.map((each) => describe(each, depth + 1)).join(" or ") || "anything");
  }

  function example(schema, depth = 0) {
    const { type, items, properties, enum: choices } = resolve(schema);
    const inner = (each) => (depth < DEEPEST ? example(each, depth + 1) : null);
    if (items) return [inner(items)];
    if (!properties) return choices?.[0] ?? BLANKS[type] ?? null;
    return Object.fromEntries(Object.entries(properties).map(([key, each]) => [key, inner(each)]));
  }

  const { properties = {}, required = [] } = resolve(root);
  return Object.entries(properties).map(([name, schema]) => {
    const { type, description, default: preset, enum: choices, ...rest } = resolve(schema);
    return {
      name,
      description,
      preset,
      type: describe(schema),
      example: JSON.stringify(example(schema)),
      choices: choices ?? (type === "boolean" ? [true, false] : null),
      required: required.includes(name),
      secret: rest.writeOnly === true || rest.format === "password",
    };
  });
}

const only = (list) => (list?.length === 1 ? list[0] : undefined);
