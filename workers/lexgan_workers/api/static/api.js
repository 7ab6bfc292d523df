// Renders the server's OpenAPI document.

import { sendRequest } from "./client.js";
import { createElement, createErrorMessage, getElement, updateChildren } from "./dom.js";
import { startPage } from "./shell.js";

// Return the strings and links that describe the type of `schema`.
function renderType(schema) {
  const schemaName = schema.$ref?.split("/").at(-1);
  if (schemaName) return [createElement("a", { href: `#${schemaName}` }, schemaName)];
  if (schema.anyOf) return schema.anyOf.flatMap((alternative) => [" or ", ...renderType(alternative)]).slice(1);
  if (schema.items) return ["list of ", ...renderType(schema.items)];
  const enumValues = schema.enum?.map((value) => JSON.stringify(value));
  return [enumValues?.join(" or ") ?? schema.type];
}

function renderOperation(path, method, { description, parameters = [], requestBody, responses }) {
  const heading = createElement("h3", {}, createElement("code", {}, `${method.toUpperCase()} ${path}`));
  const bodyTypes = Object.entries({ Request: requestBody, Response: responses[200] })
    .map(([label, body]) => [label, body?.content?.["application/json"]?.schema])
    .filter(([, schema]) => schema?.$ref)
    .map(([label, schema]) => createElement("p", { className: "muted" }, `${label}: `, ...renderType(schema)));
  const parameterNames = parameters.map((parameter) => parameter.name).join(", ");
  const parameterLine = parameterNames && createElement("p", { className: "muted" }, `Parameters: ${parameterNames}`);
  return [heading, createElement("p", {}, description), parameterLine, ...bodyTypes];
}

function renderSchema(schemaName, { description = "", properties = {}, required = [] }) {
  const rows = Object.entries(properties).map(([fieldName, schema]) => {
    const optionalSuffix = required.includes(fieldName) ? "" : " (optional)";
    const typeCell = createElement("td", {}, ...renderType(schema), optionalSuffix);
    return createElement("tr", {}, createElement("th", { scope: "row" }, fieldName), typeCell);
  });
  const heading = createElement("h3", { id: schemaName }, schemaName);
  return [heading, createElement("p", {}, description), createElement("table", {}, ...rows)];
}

function renderReference({ paths, components }) {
  const operationElements = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).flatMap(([method, operation]) => renderOperation(path, method, operation)),
  );
  const schemaElements = Object.entries(components.schemas).flatMap(([name, schema]) => renderSchema(name, schema));
  return [
    createElement("p", {}, "From /openapi.json. Send your token as Authorization: Bearer TOKEN."),
    createElement("h2", {}, "Routes"),
    ...operationElements,
    createElement("h2", {}, "Types"),
    ...schemaElements,
  ];
}

await startPage("docs");
const elements = await sendRequest("openapi.json").then(renderReference, (error) => [
  createErrorMessage(`The reference can't be loaded: ${error.message}.`),
]);
updateChildren(getElement("reference"), ...elements);
